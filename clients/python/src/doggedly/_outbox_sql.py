"""The statements of the outbox helpers. Each has text parameters only, which every driver passes alike."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from . import _checks, _json
from ._message import BYTES, LARGEST_INTEGER, Message, checked_fields
from .errors import Invalid

#: For each field of a row: its column, and the expression that makes the column's value of the row's JSON.
_COLUMNS = {
    "queue": ("queue", "m ->> 'queue'"),
    "body": ("body", "m ->> 'body'"),
    "body_hex": ("body_bytes", "decode(m ->> 'body_hex', 'hex')"),
    "headers": ("headers", "CAST(m -> 'headers' AS jsonb)"),
    **{name: (name, f"m ->> '{name}'") for name in ("type", "lane", "order_key", "dedup_key", "on_duplicate", "tag")},
    **{name: (name, f"CAST(m ->> '{name}' AS bigint)") for name in ("priority", "max_failures", "weight", "size")},
    "expires_at": ("expires_at", "CAST(m ->> 'expires_at' AS timestamptz)"),
    "run_at": (
        "run_at",
        "coalesce(CAST(m ->> 'run_at' AS timestamptz), "
        "clock_timestamp() + make_interval(secs => CAST(m ->> 'delay' AS float8)))",
    ),
}


@dataclass(frozen=True)
class Statement:
    #: With `{0}`, `{1}` and so on for its parameters. It has no colon and no percent sign, which drivers would read.
    sql: str
    parameters: list[str]


def insert(queue: str, messages: Iterable[Message]) -> Statement:
    _checks.queue_name(queue)
    rows = [{"queue": queue, **_row(message)} for message in messages]
    # Only the columns that are used, so that an outbox of schema 1 takes what it can hold.
    used = {"queue", *("run_at" if field == "delay" else field for row in rows for field in row)}
    columns = [column for field, column in _COLUMNS.items() if field in used]
    sql = (
        f"INSERT INTO doggedly.outbox ({', '.join(name for name, _ in columns)}) "
        f"SELECT {', '.join(value for _, value in columns)} "
        "FROM json_array_elements(CAST(CAST({0} AS text) AS json)) WITH ORDINALITY AS given (m, place) ORDER BY place"
    )
    return Statement(sql, [_json.encode("message", rows).decode()])


def cancel(queue: str, tag: str) -> Statement:
    parameters = [_checks.queue_name(queue), _checks.label("tag", tag)]
    return Statement("SELECT doggedly.cancel(CAST({0} AS text), CAST({1} AS text)) IS NULL", parameters)


def _row(message: Message) -> dict[str, Any]:
    row = checked_fields(message)
    if row.get("max_failures") == "unlimited":
        row["max_failures"] = LARGEST_INTEGER
    if isinstance(message.body, BYTES):
        row["body_hex"] = message.body.hex()
    elif isinstance(message.body, str):
        if "\0" in message.body:
            raise Invalid("body: PostgreSQL's text can't hold a NUL; send it as bytes")
        row["body"] = message.body
    else:
        # The column is text. The header has a handler get the same as if the message had been sent over HTTP.
        row["body"] = _json.encode("body", message.body).decode()
        headers = row.setdefault("headers", {})
        if not any(name.lower() == "content-type" for name in headers):
            headers["content-type"] = "application/json"
            _checks.headers(headers)
    return row
