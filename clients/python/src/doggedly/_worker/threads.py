"""Threads that don't keep the process from ending, as those of `ThreadPoolExecutor` would."""

from __future__ import annotations

import threading
from collections.abc import Callable
from queue import SimpleQueue


class Threads:
    def __init__(self, name: str) -> None:
        self._name = name
        self._work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._count = 0

    def submit(self, work: Callable[[], None], at_once: int) -> None:
        """`at_once` is how much work is under way, this included. There will be a thread for each."""
        while self._count < at_once:
            self._count += 1
            threading.Thread(target=self._serve, name=f"{self._name}-{self._count}", daemon=True).start()
        self._work.put(work)

    def _serve(self) -> None:
        while work := self._work.get():
            work()

    def close(self) -> None:
        """Each thread ends once it has finished its work."""
        for _ in range(self._count):
            self._work.put(None)
