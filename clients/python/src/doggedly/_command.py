"""The options of the commands that run a worker, and the processes that they start."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import threading
import time
from typing import Any

from . import _times
from ._worker.reports import log
from ._worker.signals import on_stop_signals
from ._worker.worker import Worker
from .errors import DoggedlyError

#: Set for a process that another has started. That one stops it by closing its standard input.
_SUPERVISED = "DOGGEDLY_SUPERVISED"
#: The exit code of such a process that no restart would help. It is `EX_UNAVAILABLE`.
_REFUSED = 69
_RESTART_AFTER = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--processes", type=_count, default=1, metavar="N", help="how many processes work")
    parser.add_argument("--concurrency", type=_count, metavar="N", help="how many handlers each process runs at once")
    parser.add_argument("--queue", action="append", metavar="NAME", help="serve only this queue; may be repeated")
    parser.add_argument("--grace", type=_duration, metavar="DURATION", help="how long handlers may go on after SIGTERM")
    parser.add_argument(
        "--drain", action="store_true", help="stop when nothing is ready, retrying, leased or on its way"
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _duration(text: str) -> float:
    try:
        return _times.seconds("it", text)
    except DoggedlyError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration, such as 30s") from None


def run(worker: Worker, options: dict[str, Any]) -> int:
    """Returns the exit code."""
    is_supervised = os.environ.pop(_SUPERVISED, None) is not None
    if options["processes"] > 1 and not is_supervised:
        return _Supervisor(options["processes"], options["drain"]).run()
    if is_supervised:
        threading.Thread(target=_stop_at_end_of_input, args=[worker], daemon=True).start()
    if options["concurrency"] is not None:
        worker.concurrency = options["concurrency"]
    if options["grace"] is not None:
        worker.grace = options["grace"]
    try:
        worker.run(drain=options["drain"], queues=options["queue"])
    except DoggedlyError as error:
        print(f"doggedly: {error}", file=sys.stderr)
        return _REFUSED if is_supervised else 1
    return 0


def _stop_at_end_of_input(worker: Worker) -> None:
    """The input also ends if the supervisor is killed. A signal from it would count as the second under systemd."""
    os.read(0, 1)
    worker.stop()


class _Supervisor:
    """Runs this program's own command line several times, and again where a process dies."""

    def __init__(self, count: int, drain: bool) -> None:
        self._drain = drain
        self._processes = [_start() for _ in range(count)]
        self._first_ones = set(self._processes)
        #: For each process that has died, when another takes its place.
        self._restarts: list[float] = []
        self._is_stopping = False
        self._exit_code = 0

    def run(self) -> int:
        with on_stop_signals(self._stop, self._stop):
            while self._processes or self._restarts:
                time.sleep(0.05)
                for process in [process for process in self._processes if process.poll() is not None]:
                    self._processes.remove(process)
                    self._note_end(process)
                if self._is_stopping:
                    self._restarts.clear()
                    for process in self._processes:
                        _close_input(process)
                elif self._restarts and self._restarts[0] <= time.monotonic():
                    self._restarts.pop(0)
                    self._processes.append(_start())
        return self._exit_code

    def _stop(self) -> None:
        self._is_stopping = True

    def _note_end(self, process: subprocess.Popen[bytes]) -> None:
        _close_input(process)
        if process.returncode == _REFUSED and process in self._first_ones:
            self._exit_code = 1
            self._stop()
        elif not self._is_stopping and not (self._drain and process.returncode == 0):
            log.warning("process %d has ended with code %d; starting another", process.pid, process.returncode)
            self._restarts.append(time.monotonic() + _RESTART_AFTER)


def _start() -> subprocess.Popen[bytes]:
    command = [sys.executable, *sys.orig_argv[1:]]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {_SUPERVISED: "1"})


def _close_input(process: subprocess.Popen[bytes]) -> None:
    if process.stdin is not None:
        process.stdin.close()
