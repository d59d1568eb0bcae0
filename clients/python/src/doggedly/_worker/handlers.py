"""Which function handles which message."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from .. import _checks
from ..errors import Invalid
from .job import Job


@dataclass(frozen=True, slots=True)
class Handler:
    function: Callable[[Job], Any]
    is_async: bool


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


class Handlers:
    def __init__(self) -> None:
        #: By queue or pattern, and then by type. `None` stands for every other type.
        self._table: dict[str, dict[str | None, Handler]] = {}
        #: The longest first, so that the most specific one wins.
        self._patterns: list[str] = []

    def add(self, queue: str, type: str | None, handler: Handler) -> None:
        _checks.queue_name(queue.replace("*", "x"))
        by_type = self._table.setdefault(queue, {})
        if type in by_type:
            raise Invalid(f"queue {queue!r} has a handler for {'all types' if type is None else repr(type)} already")
        by_type[type] = handler
        self._patterns = sorted((name for name in self._table if "*" in name), key=len, reverse=True)

    def to_serve(self, chosen: Sequence[str] | None) -> list[str]:
        """The names and patterns to claim from: all, or those that are chosen."""
        if not self._table:
            raise Invalid("this worker has no handler; import the modules that have them before it runs")
        if chosen is None:
            return list(self._table)
        queues = [chosen] if isinstance(chosen, str) else list(chosen)
        for queue in queues:
            if not any(fnmatchcase(queue, known) for known in self._table):
                raise Invalid(f"queues: this worker has no handler for {queue!r}, but for {', '.join(self._table)}")
        return queues

    def find(self, job: Job) -> Handler | None:
        handler = self._find_under(job.queue, job)
        for pattern in self._patterns:
            if handler is None and fnmatchcase(job.queue, pattern):
                handler = self._find_under(pattern, job)
        return handler

    def _find_under(self, queue: str, job: Job) -> Handler | None:
        by_type = self._table.get(queue, {})
        return by_type.get(job.type) or by_type.get(None)
