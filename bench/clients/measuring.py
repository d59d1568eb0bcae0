"""What the two Python programs share. `bench/src/suites/clients.rs` says how they are called."""

import itertools
import json
import random
import resource
import string
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

THREADS = 32
BODY = "".join(random.choices(string.ascii_letters + string.digits, k=256))

STEP = sys.argv[1]
PORT = int(sys.argv[2])
COUNT = int(sys.argv[3])


def send_all(send: Callable[[], object]) -> None:
    def send_share(thread: int) -> None:
        for _ in range(thread, COUNT, THREADS):
            send()

    began = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(send_share, range(THREADS)))
    print(json.dumps({"seconds": time.perf_counter() - began, "memory": []}))


class Tally:
    """Counts the handler's calls. The time runs from the first to the last."""

    def __init__(self) -> None:
        self.has_all = threading.Event()
        self._numbers = itertools.count(1)
        self._began = 0.0
        self._memory: list[int] = []

    def count(self) -> None:
        number = next(self._numbers)
        if number == 1:
            self._began = time.perf_counter()
        if number % (COUNT // 10) == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            self._memory.append(pages * resource.getpagesize())
        if number == COUNT:
            print(json.dumps({"seconds": time.perf_counter() - self._began, "memory": self._memory}))
            self.has_all.set()
