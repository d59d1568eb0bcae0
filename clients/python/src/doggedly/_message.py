"""A message as it is sent."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict

from . import _checks, _json, _times, _tracing
from ._times import Duration
from .errors import Invalid

LARGEST_INTEGER = 2**31 - 1
BYTES = (bytes, bytearray, memoryview)


class MessageOptions(TypedDict, total=False):
    """The keyword arguments of a send. `Message` says what each means."""

    type: str | None
    priority: int | None
    delay: Duration | None
    run_at: datetime | str | None
    expires_at: datetime | str | None
    lane: str | None
    order_key: str | None
    dedup_key: str | None
    on_duplicate: Literal["keep", "replace"] | None
    tag: str | None
    headers: Mapping[str, str] | None
    max_failures: int | Literal["unlimited"] | None
    weight: int | None
    size: int | None


@dataclass(frozen=True, slots=True)
class Message:
    """A message to send."""

    #: A `str` travels as its text, `bytes` as they are, and anything else as JSON.
    body: Any
    _: KW_ONLY
    #: What kind of message it is, such as `"order.paid"`. A worker picks its handler by that.
    type: str | None = None
    #: From -10 to 10, and by default 0. The highest goes first.
    priority: int | None = None
    #: It is not delivered before this much time has passed.
    delay: Duration | None = None
    #: It is not delivered before this time. Give this or `delay`.
    run_at: datetime | str | None = None
    #: It is dead at this time, in place of the queue's `max_age`.
    expires_at: datetime | str | None = None
    #: The unit of fairness and of limits, such as a tenant.
    lane: str | None = None
    #: Messages that share this go one at a time, in the order sent.
    order_key: str | None = None
    #: A second send with this adds nothing.
    dedup_key: str | None = None
    #: With `"replace"`, a second send with the `dedup_key` takes the place of the first. With `delay` that debounces.
    on_duplicate: Literal["keep", "replace"] | None = None
    #: A label by which to list, cancel, replay or erase.
    tag: str | None = None
    #: Headers that travel with the body.
    headers: Mapping[str, str] | None = None
    #: In place of the queue's `max_failures`.
    max_failures: int | Literal["unlimited"] | None = None
    #: What it counts against `in_flight` limits; by default 1.
    weight: int | None = None
    #: What it counts against `in_flight_bytes` limits; by default the body's length.
    size: int | None = None


@dataclass(frozen=True, slots=True)
class Sent:
    """A message that is on the server's disk."""

    #: The message's id; for a duplicate, the first message's.
    id: str
    #: Such as `"ready"` or `"scheduled"`.
    state: str
    #: Whether its dedup key was taken, so that no message was added.
    duplicate: bool = False
    #: Whether it has taken the place of the message that had its dedup key.
    replaced: bool = False


def encode(message: Message, **more: str) -> bytes:
    """The message as the API takes it, with any `more` fields."""
    fields = checked_fields(message) | more
    if isinstance(message.body, BYTES):
        return _json.encode("message", fields | {"body_base64": base64.b64encode(message.body).decode()})
    return _json.with_field(_json.encode("message", fields), "body", _json.encode("body", message.body))


def checked_fields(message: Message) -> dict[str, Any]:
    """Those fields beside the body that the message has, as values for JSON."""
    if not isinstance(message, Message):
        raise Invalid(f"expected a doggedly.Message, and not a {type(message).__name__}; write Message(body)")
    fields: dict[str, Any] = {}
    for name in ("type", "lane", "order_key", "dedup_key", "tag"):
        if (text := getattr(message, name)) is not None:
            fields[name] = _checks.label(name, text)
    if message.priority is not None:
        fields["priority"] = _checks.whole_number("priority", message.priority, -10, 10)
    if message.weight is not None:
        fields["weight"] = _checks.whole_number("weight", message.weight, 1, LARGEST_INTEGER)
    if message.size is not None:
        fields["size"] = _checks.whole_number("size", message.size, 0, 2**63 - 1)
    if message.max_failures == "unlimited":
        fields["max_failures"] = "unlimited"
    elif message.max_failures is not None:
        fields["max_failures"] = _checks.whole_number("max_failures", message.max_failures, 1, LARGEST_INTEGER)
    if message.on_duplicate is not None:
        fields["on_duplicate"] = _on_duplicate(message)
    if headers := _with_trace(message.headers or {}):
        fields["headers"] = _checks.headers(headers)
    return fields | _time_fields(message)


def _on_duplicate(message: Message) -> str:
    if message.on_duplicate not in ("keep", "replace"):
        raise Invalid(f'on_duplicate: {message.on_duplicate!r} is neither "keep" nor "replace"')
    if message.on_duplicate == "replace" and not message.dedup_key:
        raise Invalid("on_duplicate: replace needs a dedup_key, which says what to replace")
    return message.on_duplicate


def _with_trace(headers: Mapping[str, str]) -> Mapping[str, str]:
    trace = _tracing.headers()
    if not trace or any(name.lower() == "traceparent" for name in headers):
        return headers
    return {**trace, **headers}


def _time_fields(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if message.delay is not None:
        if message.run_at is not None:
            raise Invalid("delay: give either delay or run_at, not both")
        fields["delay"] = _times.seconds("delay", message.delay)
    if message.run_at is not None:
        fields["run_at"] = _times.time_text("run_at", message.run_at)
    if message.expires_at is not None:
        fields["expires_at"] = _times.time_text("expires_at", message.expires_at)
    return fields
