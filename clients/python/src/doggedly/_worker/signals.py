"""Has SIGTERM and SIGINT stop a run."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_stop_signals(first: Callable[[], None], later: Callable[[], None]) -> Iterator[None]:
    """Only the main thread can catch signals. On any other, this does nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    count = 0
    worker_process = os.getpid()

    def handle(number: int, _: object) -> None:
        nonlocal count
        if os.getpid() != worker_process:
            # A handler has forked this process, which must end as it would outside a worker.
            signal.signal(number, earlier[signal.Signals(number)])
            signal.raise_signal(number)
            return
        count += 1
        if count == 1:
            first()
        else:
            later()

    earlier = {number: signal.signal(number, handle) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
