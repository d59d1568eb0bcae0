"""The back end: it enqueues through the outbox, and reads results from the server."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils import timezone

from .. import _calls, _recording, outbox
from .._client import Client
from .._outcomes import NoHandler
from .._record import Record
from ..errors import Invalid, NotFound
from . import _results
from ._finding import find_task
from ._framework import BaseTaskBackend, Task, TaskResult, TaskResultDoesNotExist, signals

_OPTIONS = ("database", "url", "token")


class Backend(BaseTaskBackend):
    """Its `OPTIONS` are `database`, the alias of the one with the outbox; and `url` and `token`, as for `Client`."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if unknown := self.options.keys() - set(_OPTIONS):
            raise ImproperlyConfigured(f"TASKS[{alias!r}]: {unknown.pop()!r} is none of the OPTIONS {_OPTIONS}")
        self.database: str = self.options.get("database", DEFAULT_DB_ALIAS)
        self.client = Client(self.options.get("url"), self.options.get("token"))

    def check(self, **kwargs: Any) -> Iterable[checks.CheckMessage]:
        if connections[self.database].vendor != "postgresql":
            yield checks.Error(self._needs_postgresql(), id="doggedly.E001")

    def _needs_postgresql(self) -> str:
        return (
            f"TASKS[{self.alias!r}] enqueues in a transaction of the database {self.database!r}, which is no PostgreSQL"
        )

    def enqueue(self, task: Task[..., Any], args: Any, kwargs: Any) -> TaskResult[Any]:
        """The task runs if and only if the transaction that is open now commits."""
        self.validate_task(task)
        connection = connections[self.database]
        if connection.vendor != "postgresql" and not _recording.recordings:
            raise ImproperlyConfigured(self._needs_postgresql())
        # The id names the queue, so that a result can be found by it alone.
        id = f"{uuid.uuid4().hex}.{task.queue_name}"
        result = _results.waiting(task, id, {"args": args, "kwargs": kwargs, "enqueued_at": timezone.now().isoformat()})
        outbox.send_many(connection, task.queue_name, [_results.message_of(result)])
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> TaskResult[Any]:
        queue = result_id.partition(".")[2]
        # In the order in which a message moves, so that one which moves meanwhile is found at its next place.
        row = self._row_in_outbox(queue, result_id)
        if row is not None:
            return _results.waiting(self._task(row[0], queue, result_id), result_id, json.loads(row[1]))
        record = self._record(queue, result_id)
        if record is None:
            raise TaskResultDoesNotExist(result_id)
        return _results.of_record(self._task(record.type, queue, result_id), result_id, record)

    def _row_in_outbox(self, queue: str, result_id: str) -> tuple[str, str] | None:
        with connections[self.database].cursor() as cursor:
            cursor.execute(
                "SELECT type, body FROM doggedly.outbox WHERE queue = %s AND dedup_key = %s", [queue, result_id]
            )
            row: tuple[str, str] | None = cursor.fetchone()
        return row

    def _record(self, queue: str, result_id: str) -> Record | None:
        for state in ({}, {"state": "done"}, {"state": "cancelled"}):
            try:
                query = urlencode({"dedup_key": result_id, **state})
                found = self.client.request("GET", _calls.queue_path(queue, f"/messages?{query}"))["messages"]
            except (NotFound, Invalid):
                return None
            if found:
                return Record(queue, found[-1])
        return None

    def _task(self, path: str | None, queue: str, result_id: str) -> Task[..., Any]:
        try:
            task = find_task(path)
        except NoHandler as error:
            raise TaskResultDoesNotExist(f"{result_id}: {error}") from None
        return task.using(queue_name=queue, backend=self.alias)
