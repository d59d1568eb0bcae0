"""Runs handlers: each `def` on a thread, and each `async def` as a task."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext

from .. import _tracing
from . import reports
from .handlers import Handler
from .job import CURRENT, Job
from .reports import Report
from .threads import Threads

#: How long tasks that were cancelled at the end get to clean up.
_CLEAN_UP = 2.0


class Executor:
    def __init__(self, finished: Callable[[Report], None], loop: asyncio.AbstractEventLoop | None) -> None:
        """Tasks run on `loop`, or else on an event loop that has a thread of its own."""
        self._finished = finished
        self._threads = Threads("doggedly-handler")
        self._loop = loop
        self._loop_thread: threading.Thread | None = None
        self._closing: Future[None] = Future()
        self._tasks: set[asyncio.Task[None]] = set()
        #: The jobs that have a thread.
        self._on_threads: set[Job] = set()
        #: Whether the worker has been told to stop.
        self.is_stopping = False

    def start(self, job: Job, handler: Handler) -> None:
        if handler.is_async:
            self._event_loop().call_soon_threadsafe(self._start_task, job, handler)
        else:
            self._on_threads.add(job)
            # A context of its own, so that what one handler leaves in context variables doesn't reach the next.
            self._threads.submit(lambda: contextvars.Context().run(self._call, job, handler), len(self._on_threads))

    def _call(self, job: Job, handler: Handler) -> None:
        try:
            with _surroundings(job):
                report = reports.of_return(job, handler.function(job))
        except BaseException as error:  # Also `sys.exit`: a handler ends its job, and never the worker.
            report = reports.of_exception(job, error)
        self._on_threads.discard(job)
        self._finished(report)

    def _start_task(self, job: Job, handler: Handler) -> None:
        task = asyncio.create_task(self._await(job, handler))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _await(self, job: Job, handler: Handler) -> None:
        try:
            with _surroundings(job):
                report = reports.of_return(job, await handler.function(job))
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError | GeneratorExit) and job.cancelled:
                self._finished(reports.handed_back(job))
                raise
            if isinstance(error, asyncio.CancelledError):
                # An event loop that shuts down cancels all its tasks at once. The worker's own stops it in this turn.
                await asyncio.sleep(0)
                if self.is_stopping:
                    self._finished(reports.handed_back(job))
                    raise
            report = reports.of_exception(job, error)
        self._finished(report)

    def _event_loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            started: Future[asyncio.AbstractEventLoop] = Future()

            async def serve() -> None:
                started.set_result(asyncio.get_running_loop())
                await asyncio.wrap_future(self._closing)

            self._loop_thread = threading.Thread(target=asyncio.run, args=[serve()], name="doggedly-loop", daemon=True)
            self._loop_thread.start()
            self._loop = started.result()
        return self._loop

    def cancel_tasks(self) -> None:
        """A thread can't be cancelled. It goes on until it heeds `job.cancelled`, or the process ends."""
        if self._loop is not None and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(lambda: [task.cancel() for task in self._tasks])

    def close(self) -> None:
        self._threads.close()
        self._closing.set_result(None)
        if self._loop_thread is not None:
            self._loop_thread.join(_CLEAN_UP)


def _surroundings(job: Job) -> AbstractContextManager[None]:
    CURRENT.set(job)
    return _tracing.continuing(job.headers) if _tracing.is_in_use() else nullcontext()
