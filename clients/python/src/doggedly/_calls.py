"""The calls that both clients make, but for sends."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from . import _checks, _json, _times
from ._record import Record
from ._times import Duration
from ._tries import TRY_TIMEOUT, Call
from .errors import Invalid, JobCancelled, JobDied, NotFound, ResultTimeout, refusal

_LONGEST_WAIT = 30.0


def queue_path(queue: str, rest: str = "") -> str:
    return f"/v1/queues/{_checks.queue_name(queue)}{rest}"


def any_route(method: str, path: str, body: object) -> Call[Any]:
    encoded = None if body is None else _json.encode("body", body)
    is_repeatable = method in ("GET", "PUT")
    return Call(method, path, lambda reply: reply, encoded, timeout=TRY_TIMEOUT if is_repeatable else None)


def message(queue: str, id: str, wait: float = 0) -> Call[Record]:
    if not id.strip("."):  # It would lead to another route.
        raise NotFound(f"{id!r} is not a message's id")
    path = queue_path(queue, f"/messages/{quote(id, safe='')}?wait={wait:.3f}")
    return Call("GET", path, lambda reply: Record(queue, reply), timeout=TRY_TIMEOUT + wait, wait=wait)


def cancel(queue: str, ids: tuple[str, ...], selector: Mapping[str, str]) -> Call[int]:
    for name, value in selector.items():
        if not value:
            raise Invalid(f"{name}: it is empty, and would select messages that were not meant")
    if bool(ids) == bool(selector):
        raise Invalid("give either the ids of the messages to cancel, or a selector such as tag=")
    body = _json.encode("selector", {"ids": ids} if ids else selector)
    return Call("POST", queue_path(queue, "/cancel"), lambda reply: int(reply["count"]), body, timeout=None)


def confirm(queue: str, id: str) -> Call[dict[str, Any]]:
    body = _json.encode("id", {"ids": [id]})
    return Call("POST", queue_path(queue, "/confirm"), lambda reply: dict(reply["results"][0]), body)


def state_of(entry: dict[str, Any]) -> str:
    if "error" in entry:
        raise refusal(entry["error"])
    return str(entry["state"])


class WaitForResult:
    """Asks for a message until it has ended or the time is up."""

    def __init__(self, queue: str, id: str, timeout: Duration | None) -> None:
        self._queue = queue
        self._id = id
        self._timeout = float("inf") if timeout is None else _times.seconds("timeout", timeout)
        self._deadline = time.monotonic() + self._timeout

    def next_call(self) -> Call[Record]:
        time_left = max(0, self._deadline - time.monotonic())
        return message(self._queue, self._id, min(time_left, _LONGEST_WAIT))

    def is_done(self, record: Record) -> bool:
        """Raises if there will be no result in time."""
        name = f"message {record.id} of {record.queue}"
        if record.state == "dead":
            raise JobDied(f"{name} is dead ({record.dead_reason}): {record.last_error or 'no error'}", record)
        if record.state == "cancelled":
            raise JobCancelled(f"{name} was cancelled", record)
        if record.state != "done" and time.monotonic() >= self._deadline:
            raise ResultTimeout(f"{name} is still {record.state} after {self._timeout:g} s", record)
        return record.state == "done"
