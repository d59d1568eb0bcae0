"""Drives the batching of sends: from threads, and from tasks."""

from __future__ import annotations

import asyncio
import threading
from collections import deque

from ._batching import Entry, Line, Numbering, Result, withdraw
from ._transport import AsyncTransport, Transport
from .errors import DoggedlyError, Interrupted


def _cut_off() -> Interrupted:
    return Interrupted("the request that carried this message was cut off, so it may or may not have been sent")


class Sender:
    """Has no thread of its own. A caller who finds no request under way makes the next one, for all that wait."""

    def __init__(self, transport: Transport, patience: float) -> None:
        self.transport = transport
        self._patience = patience
        self._numbering = Numbering()
        self._changed = threading.Condition()
        self._lines: dict[str, Line] = {}
        #: The queues that have a request under way, each with the thread that makes it.
        self._busy: dict[str, int] = {}

    def send(self, queue: str, entries: list[Entry]) -> None:
        """Returns once each entry has its result."""
        pending = [entry for entry in entries if entry.result is None]
        if not pending:
            return
        if self._busy.get(queue) == threading.get_ident():
            # A signal handler has interrupted this thread's own request, and would wait for that for ever.
            Sender(self.transport, self._patience).send(queue, pending)
            return
        try:
            with self._changed:
                self._lines.setdefault(queue, Line()).waiting.extend(pending)
            while batch := self._wait_for_turn(queue, pending[-1]):
                self._make_request(queue, batch)
        except BaseException:
            withdraw(pending)
            raise

    def _wait_for_turn(self, queue: str, last: Entry) -> list[Entry]:
        """The next request's entries; or none, once the caller's own have their results."""
        with self._changed:
            self._changed.wait_for(lambda: last.result is not None or queue not in self._busy)
            if last.result is not None:
                return []
            self._busy[queue] = threading.get_ident()
            return self._lines[queue].take_batch()

    def _make_request(self, queue: str, batch: list[Entry]) -> None:
        outcome: list[Result] | DoggedlyError | None = None
        try:
            outcome = self.transport.make(self._numbering.call(queue, batch))
        except DoggedlyError as error:
            outcome = error
        finally:
            # Also after a KeyboardInterrupt, or the other callers would wait for ever.
            with self._changed:
                line = self._lines[queue]
                line.finish(batch, outcome or _cut_off(), self._patience)
                if not line.waiting:
                    del self._lines[queue]
                del self._busy[queue]
                self._changed.notify_all()


class _AsyncLine(Line):
    def __init__(self) -> None:
        super().__init__()
        #: Each caller's last entry, and what wakes that caller.
        self.callers: deque[tuple[Entry, asyncio.Future[None]]] = deque()


class AsyncSender:
    """Each queue's requests are made by a task of their own, so a caller who is cancelled takes no other along."""

    def __init__(self, transport: AsyncTransport, patience: float) -> None:
        self.transport = transport
        self._patience = patience
        self._numbering = Numbering()
        self._lines: dict[str, _AsyncLine] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def send(self, queue: str, entries: list[Entry]) -> None:
        """Returns once each entry has its result."""
        pending = [entry for entry in entries if entry.result is None]
        if not pending:
            return
        line = self._lines.get(queue)
        if line is None:
            line = self._lines[queue] = _AsyncLine()
            task = asyncio.create_task(self._serve(queue, line))
            self._tasks.add(task)
            task.add_done_callback(lambda _: self._end(queue, line, task))
        finished = asyncio.get_running_loop().create_future()
        line.waiting.extend(pending)
        line.callers.append((pending[-1], finished))
        try:
            await finished
        finally:
            for entry in pending:
                if entry.result is None:
                    entry.is_withdrawn = True
                    entry.result = _cut_off()

    async def _serve(self, queue: str, line: _AsyncLine) -> None:
        await asyncio.sleep(0)  # An eager task factory runs this before the first sender has put anything in line.
        while batch := line.take_batch():
            outcome: list[Result] | DoggedlyError
            try:
                outcome = await self.transport.make(self._numbering.call(queue, batch))
            except DoggedlyError as error:
                outcome = error
            line.finish(batch, outcome, self._patience)
            while line.callers and line.callers[0][0].result is not None:
                _wake(line.callers.popleft()[1])
        del self._lines[queue]

    def _end(self, queue: str, line: _AsyncLine, task: asyncio.Task[None]) -> None:
        """A task may be cancelled from outside, even before it has begun. No caller must be left waiting then."""
        self._tasks.discard(task)
        if self._lines.get(queue) is line:
            del self._lines[queue]
        for _, finished in line.callers:
            _wake(finished)

    async def flush(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)


def _wake(finished: asyncio.Future[None]) -> None:
    if not finished.done():
        finished.set_result(None)
