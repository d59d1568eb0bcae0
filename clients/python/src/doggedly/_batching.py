"""Has sends share requests. Nothing here does I/O or takes a lock.

Each queue has one request under way at a time, and whatever is sent meanwhile goes in the next. The requests are
numbered, so the queue adds nothing for a repeat.
"""

from __future__ import annotations

import copy
import itertools
import time
import uuid
from collections import deque
from collections.abc import Iterable
from typing import Any

from . import _json
from ._calls import queue_path
from ._message import Message, Sent, encode
from ._tries import Call
from .errors import BatchError, DoggedlyError, refusal

_MESSAGES_PER_REQUEST = 1000
#: A request takes no further message beyond this.
_BYTES_PER_REQUEST = 8 << 20

Result = Sent | DoggedlyError


class Entry:
    """One message on its way."""

    __slots__ = ("encoded", "is_withdrawn", "result", "since")

    def __init__(self, message: Message) -> None:
        self.encoded = b""
        self.since = time.monotonic()
        self.result: Result | None = None
        #: Its caller has given up, so it is left out unless it is under way already.
        self.is_withdrawn = False
        try:
            self.encoded = encode(message)
        except DoggedlyError as error:
            self.result = error


class Line:
    """The entries that wait for one queue's next request."""

    def __init__(self) -> None:
        self.waiting: deque[Entry] = deque()

    def take_batch(self) -> list[Entry]:
        batch: list[Entry] = []
        size = 0
        while self.waiting and len(batch) < _MESSAGES_PER_REQUEST:
            if batch and size + len(self.waiting[0].encoded) > _BYTES_PER_REQUEST:
                break
            entry = self.waiting.popleft()
            if not entry.is_withdrawn:
                size += len(entry.encoded)
                batch.append(entry)
        return batch

    def finish(self, batch: list[Entry], outcome: list[Result] | DoggedlyError, patience: float) -> None:
        """Gives out a request's results. If it has failed, so do the entries that have waited as long behind it."""
        if isinstance(outcome, DoggedlyError):
            overdue = time.monotonic() - patience
            while outcome.is_passing and self.waiting and self.waiting[0].since <= overdue:
                self.waiting.popleft().result = outcome
            outcome = [outcome] * len(batch)
        for entry, result in zip(batch, outcome, strict=True):
            entry.result = result


class Numbering:
    """One sender's name, and the numbers of its requests."""

    def __init__(self) -> None:
        self._sender = uuid.uuid4().hex
        self._numbers = itertools.count(1)

    def call(self, queue: str, batch: list[Entry]) -> Call[list[Result]]:
        request = {"sender": self._sender, "number": next(self._numbers)}
        messages = _json.array([entry.encoded for entry in batch])

        def body(**more: float) -> bytes:
            return _json.with_field(_json.encode("request", {"request": request | more}), "messages", messages)

        def read(reply: Any) -> list[Result]:
            return [_result(result) for _, result in zip(batch, reply["results"], strict=True)]

        return Call("POST", queue_path(queue, "/messages"), read, body(), lambda age: body(age=age))


def _result(entry: dict[str, Any]) -> Result:
    if "error" in entry:
        return refusal(entry["error"])
    return Sent(entry["id"], entry["state"], entry["duplicate"], entry.get("replaced", False))


def withdraw(entries: Iterable[Entry]) -> None:
    for entry in entries:
        entry.is_withdrawn = True


def only_result(entries: list[Entry]) -> Sent:
    result = entries[0].result
    assert result is not None
    if isinstance(result, DoggedlyError):
        raise copy.copy(result)  # Several callers may share it, and each raise would add to its traceback.
    return result


def all_results(entries: list[Entry]) -> list[Sent]:
    results = [entry.result for entry in entries if entry.result is not None]
    errors = [(place, result) for place, result in enumerate(results) if isinstance(result, DoggedlyError)]
    if not errors:
        return [result for result in results if isinstance(result, Sent)]
    place, first = errors[0]
    if len(errors) == len(results) and all(error.args == first.args for _, error in errors):
        raise copy.copy(first)
    raise BatchError(f"{len(errors)} of {len(results)} messages have failed; the first, at {place}: {first}", results)
