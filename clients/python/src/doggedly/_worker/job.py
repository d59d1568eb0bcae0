"""A message in the hands of its handler."""

from __future__ import annotations

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable, Generator
from contextvars import ContextVar
from typing import Any

from .. import _json
from .._content import Content
from .._tries import CONNECT_TIMEOUT, TRY_TIMEOUT

_PROGRESS_BYTES = 4 << 10

#: Takes a note of progress. The future ends when the request that carries the note has.
ReportProgress = Callable[["Job", bytes], "concurrent.futures.Future[None]"]


class Job(Content):
    """One delivery of a message. It may be delivered again, with the same `id`, so make the work safe to repeat."""

    def __init__(self, queue: str, fields: dict[str, Any], report_progress: ReportProgress) -> None:
        super().__init__(queue, fields)
        #: Becomes true when the handler should stop: the message was cancelled, its lease is lost, or the worker has
        #: handed it back.
        self.cancelled = False
        self._report_progress = report_progress

    @property
    def last_progress(self) -> Any:
        """How far an earlier delivery had come, or `None`."""
        return self.fields.get("progress")

    def progress(self, value: Any) -> Awaitable[None]:
        """Says how far the work has come, with any JSON up to 4 KiB. The next delivery has that in `last_progress`.

        In a `def` handler, this returns once the server has stored the value, or has failed to answer. An `async def`
        handler may await the same.
        """
        stored = self._report_progress(self, _json.encode("progress", value, _PROGRESS_BYTES))
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            concurrent.futures.wait([stored], timeout=CONNECT_TIMEOUT + TRY_TIMEOUT)
        return _Stored(stored)


class _Stored:
    """Unlike a coroutine, this need not be awaited."""

    def __init__(self, future: concurrent.futures.Future[None]) -> None:
        self._future = future

    def __await__(self) -> Generator[Any, None, None]:
        return asyncio.shield(asyncio.wrap_future(self._future)).__await__()


CURRENT: ContextVar[Job] = ContextVar("doggedly.job")


def current_job() -> Job:
    """The job that this thread or task handles. A function with `@worker.task` gets its own in this way."""
    job = CURRENT.get(None)
    if job is None:
        raise LookupError("no job is being handled here")
    return job
