"""One run of a worker. It has at most one claim, one settle and one extension under way."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from ..errors import DoggedlyError, Unreachable
from . import reports
from .executor import Executor
from .handlers import Handlers
from .holdings import Extension, Holdings
from .job import Job
from .reports import Report, log
from .source import Entries, Source
from .threads import Threads

T = TypeVar("T")

#: The worker never abandons a claim, since that could leave messages to wait out their leases. So a claim waits only
#: briefly, and the worker can stop soon.
_CLAIM_WAIT = 2.0
_DRAINING_CLAIM_WAIT = 0.1
#: The pause before a request that has failed is repeated.
_RETRY_AFTER = 0.5
#: An extension may take as long as the time between two, and at least this.
_MIN_EXTEND_TIMEOUT = 1.0
#: How long the last reports are tried after the grace is over.
_FAREWELL = 5.0


@dataclass(frozen=True)
class Settings:
    concurrency: int
    grace: float
    drain: bool


@dataclass(frozen=True)
class _Claimed:
    deliveries: Entries
    results: Entries
    is_drained: bool


class Run:
    def __init__(
        self, source: Source, handlers: Handlers, settings: Settings, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self._source = source
        self._handlers = handlers
        self._settings = settings
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._executor = Executor(lambda report: self._inbox.put(partial(self._end_job, report)), loop)
        self._request_threads = Threads("doggedly-request")
        self._holdings = Holdings()
        self._running: set[Job] = set()
        #: While draining: the messages that have no handler.
        self._passed_over: set[tuple[str, str]] = set()

        #: Those of "claim", "settle" and "extend" that are under way.
        self._requests: set[str] = set()
        self._claim_carries_reports = False
        self._has_reached_a_server = False
        #: No claim and no settle is made before this time.
        self._paused_until = 0.0
        self._last_trouble = ""

        #: Once this is set, the worker only finishes what it has begun.
        self._is_ending = False
        self._error: Exception | None = None
        self._grace_ends_at: float | None = None
        self._give_up_at: float | None = None

    # From any thread, and from a signal handler.

    def stop(self) -> None:
        self._executor.is_stopping = True
        self._inbox.put(partial(self._begin_grace, self._settings.grace))

    def stop_now(self) -> None:
        self._inbox.put(partial(self._begin_grace, 0))

    def _report_progress(self, job: Job, progress: bytes) -> Future[None]:
        stored: Future[None] = Future()
        if job.cancelled:
            stored.set_result(None)
        else:
            self._inbox.put(partial(self._holdings.note_progress, job, progress, stored))
        return stored

    # The loop.

    def run(self) -> None:
        try:
            self._read_inbox(timeout=0)
            while not self._is_over():
                self._begin_requests()
                self._read_inbox(self._time_to_next_step())
                if self._grace_ends_at is not None and self._grace_ends_at <= time.monotonic():
                    self._end_grace()
        finally:
            for job in self._running:
                job.cancelled = True
            self._executor.close()
            self._request_threads.close()
            self._source.close()
        if self._error is not None:
            raise self._error

    def _is_over(self) -> bool:
        if self._give_up_at is not None and self._give_up_at <= time.monotonic():
            log.warning("the server has not answered the last reports; their messages return when their leases end")
            return True
        is_idle = not self._running and self._requests <= {"extend"} and self._holdings.is_empty()
        return self._is_ending and is_idle

    def _time_to_next_step(self) -> float | None:
        now = time.monotonic()
        times = [self._grace_ends_at, self._give_up_at]
        if self._paused_until:
            times.append(self._paused_until)
        if "extend" not in self._requests:
            times.append(self._holdings.next_extension())
        return min((max(0, each - now) for each in times if each is not None), default=None)

    def _read_inbox(self, timeout: float | None) -> None:
        """Takes in all that is there, so that jobs which have ended together are reported together."""
        try:
            self._inbox.get(timeout=timeout)()
        except Empty:
            return
        for _ in range(self._inbox.qsize()):
            self._inbox.get()()

    def _begin_requests(self) -> None:
        now = time.monotonic()
        extend_at = self._holdings.next_extension()
        if "extend" not in self._requests and extend_at is not None and extend_at <= now:
            extensions, interval = self._holdings.begin_extension()
            extend = partial(self._source.extend, extensions, max(interval, _MIN_EXTEND_TIMEOUT))
            self._begin("extend", extend, partial(self._end_extension, extensions))
        if self._paused_until > now:
            return
        self._paused_until = 0
        if "claim" not in self._requests and not self._is_ending and len(self._running) < self._settings.concurrency:
            self._begin_claim()
        # A claim that carries reports doesn't wait, so the next one comes soon. No report waits behind any other claim.
        next_claim_is_near = "claim" in self._requests and self._claim_carries_reports
        if "settle" not in self._requests and self._holdings.has_reports() and not next_claim_is_near:
            taken = self._holdings.take_reports()
            self._begin("settle", partial(self._source.settle, taken), partial(self._end_settle, taken))

    def _begin(self, name: str, request: Callable[[], T], end: Callable[[T | Exception], None]) -> None:
        """Makes a request on another thread, and then has `end` called on this one."""

        def make() -> None:
            outcome: T | Exception
            try:
                outcome = request()
            except Exception as error:
                outcome = error
            self._inbox.put(partial(finish, outcome))

        def finish(outcome: T | Exception) -> None:
            self._requests.remove(name)
            end(outcome)

        self._requests.add(name)
        self._request_threads.submit(make, len(self._requests))

    # Claiming.

    def _begin_claim(self) -> None:
        taken = self._holdings.take_reports()
        self._claim_carries_reports = bool(taken)
        free_slots = self._settings.concurrency - len(self._running)
        # The first claim doesn't wait, so that a wrong URL or token shows at once. Nor does one with reports, whose
        # results come only with its reply.
        wait = _DRAINING_CLAIM_WAIT if self._settings.drain else _CLAIM_WAIT
        if taken or not self._has_reached_a_server:
            wait = 0
        may_be_drained = self._settings.drain and not taken and not self._running
        passed_over = frozenset(self._passed_over if may_be_drained else ())

        def claim() -> _Claimed:
            deliveries, results = self._source.claim(free_slots, wait, taken)
            is_drained = may_be_drained and not deliveries and self._source.is_drained(passed_over)
            return _Claimed(deliveries, results, is_drained)

        self._begin("claim", claim, partial(self._end_claim, taken))

    def _end_claim(self, taken: list[Report], claimed: _Claimed | Exception) -> None:
        is_first = not self._has_reached_a_server
        self._has_reached_a_server = True
        if isinstance(claimed, Exception):
            self._holdings.put_back(taken)
            if _is_passing(claimed) and not (is_first and isinstance(claimed, Unreachable)):
                self._pause_after(claimed)
            else:
                self._fail(claimed)
            return
        self._last_trouble = ""
        self._end_settle(taken, claimed.results)
        self._is_ending |= claimed.is_drained
        for delivery in claimed.deliveries:
            self._begin_job(Job(delivery["queue"], delivery, self._report_progress))

    def _begin_job(self, job: Job) -> None:
        self._holdings.add(job)
        handler = self._handlers.find(job)
        if self._is_ending:
            self._holdings.report(reports.handed_back(job))
        elif handler is None:
            self._report(reports.without_handler(job))
        else:
            self._running.add(job)
            self._executor.start(job, handler)

    def _end_job(self, report: Report) -> None:
        if report.job in self._running:  # Otherwise it has been handed back.
            self._running.remove(report.job)
            self._report(report)

    def _report(self, report: Report) -> None:
        if report.has_no_handler:
            self._note_trouble(f"a message of {report.job.queue} waits, since {report.error}")
            if self._settings.drain:
                self._passed_over.add((report.job.queue, report.job.id))
        self._holdings.report(report)

    # Settling and extending.

    def _end_settle(self, taken: list[Report], results: Entries | Exception) -> None:
        if not isinstance(results, Exception):
            for job, refused in self._holdings.end_reports(taken, results):
                if refused.is_passing:
                    self._pause_after(refused)
                else:
                    log.warning("the report on %r was refused: %s", job, refused)
        elif _is_passing(results):
            self._holdings.put_back(taken)
            self._pause_after(results)
        else:
            self._holdings.give_up(taken)
            self._fail(results)

    def _end_extension(self, extensions: list[Extension], results: Entries | Exception) -> None:
        if isinstance(results, Exception):
            self._note_trouble(str(results))
        self._holdings.end_extension(extensions, None if isinstance(results, Exception) else results)

    def _pause_after(self, error: Exception) -> None:
        self._note_trouble(f"{error}; trying again")
        self._paused_until = time.monotonic() + _RETRY_AFTER

    def _note_trouble(self, text: str) -> None:
        if text != self._last_trouble:
            self._last_trouble = text
            log.warning("%s", text)

    # Ending.

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        self._begin_grace(self._settings.grace)

    def _begin_grace(self, seconds: float) -> None:
        self._is_ending = True
        if self._give_up_at is None:
            ends_at = time.monotonic() + seconds
            self._grace_ends_at = min(ends_at, self._grace_ends_at or ends_at)

    def _end_grace(self) -> None:
        self._grace_ends_at = None
        self._give_up_at = time.monotonic() + _FAREWELL
        for job in self._running:
            job.cancelled = True
            self._holdings.report(reports.handed_back(job))
        self._running.clear()
        self._executor.cancel_tasks()


def _is_passing(error: Exception) -> bool:
    return isinstance(error, DoggedlyError) and error.is_passing
