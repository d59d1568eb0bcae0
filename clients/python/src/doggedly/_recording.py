"""Where sends go while `doggedly.testing.record` is in force."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

from . import _checks, _json
from ._message import BYTES, Message, Sent, encode


@dataclasses.dataclass(frozen=True, slots=True)
class Recorded:
    """A message that would have been sent."""

    queue: str
    message: Message
    #: Whether it would have gone through the outbox.
    by_outbox: bool

    @property
    def body(self) -> Any:
        """As a handler would get it."""
        return self.message.body

    @property
    def type(self) -> str | None:
        return self.message.type


#: The innermost is last. They hold for all threads, so that a test sees what its server's threads send.
recordings: list[list[Recorded]] = []


def record(queue: str, messages: Iterable[Message], *, by_outbox: bool = False) -> list[Sent]:
    """Refuses what a real send would, and keeps a copy of each body."""
    _checks.queue_name(queue)
    recording = recordings[-1]
    sent = []
    for message in messages:
        encode(message)
        body = bytes(message.body) if isinstance(message.body, BYTES) else json.loads(_json.encode("", message.body))
        recording.append(Recorded(queue, dataclasses.replace(message, body=body), by_outbox))
        sent.append(Sent(f"recorded-{len(recording)}", "ready"))
    return sent
