"""A message in the hands of its handler."""

from __future__ import annotations

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable, Generator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from .. import _checks, _json
from .._content import Content
from .._message import Message, MessageOptions, encode
from .._tries import CONNECT_TIMEOUT, TRY_TIMEOUT
from ..errors import TooLarge

if TYPE_CHECKING:
    from typing_extensions import Unpack

_PROGRESS_BYTES = 4 << 10
_FOLLOW_UPS = 1000
#: The follow-ups of one request's reports may take so much. The rest of the request is for results and errors.
FOLLOW_UP_BYTES = 8 << 20

#: Takes a note of progress. The future ends when the request that carries the note has.
ReportProgress = Callable[["Job", bytes], "concurrent.futures.Future[None]"]


class Job(Content):
    """One delivery of a message. It may be delivered again, with the same `id`, so make the work safe to repeat."""

    def __init__(self, queue: str, fields: dict[str, Any], report_progress: ReportProgress) -> None:
        super().__init__(queue, fields)
        #: Becomes true when the handler should stop: the message was cancelled, its lease is lost, or the worker has
        #: handed it back.
        self.cancelled = False
        #: What `then` was given, each as the JSON of the API.
        self.follow_ups: list[bytes] = []
        self._follow_up_bytes = 0
        self._report_progress = report_progress

    def then(self, queue: str, body: Any, **options: Unpack[MessageOptions]) -> None:
        """Has a message sent if and only if this delivery ends its job as done. `Message` explains the arguments.

        So it is sent once, however often the job is tried. A job may have 1,000 follow-ups, with 8 MiB in all.
        """
        encoded = encode(Message(body, **options), queue=_checks.queue_name(queue))
        if len(self.follow_ups) == _FOLLOW_UPS or self._follow_up_bytes + len(encoded) > FOLLOW_UP_BYTES:
            raise TooLarge(f"then: a job may have {_FOLLOW_UPS} follow-ups, with {FOLLOW_UP_BYTES >> 20} MiB in all")
        self.follow_ups.append(encoded)
        self._follow_up_bytes += len(encoded)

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
