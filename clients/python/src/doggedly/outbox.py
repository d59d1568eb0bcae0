"""Sends messages in your own PostgreSQL transaction, so that they go if and only if that commits.

`connection` is the one that has the transaction: of psycopg, SQLAlchemy or Django, and for the functions that end in
`_async`, of psycopg, SQLAlchemy or asyncpg. A server with `--outbox URL` moves the rows to their queues.

A message that is wrong raises before any statement has run, so the transaction can go on.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from . import _drivers, _outbox_sql, _recording
from ._message import Message, MessageOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["cancel", "cancel_async", "send", "send_async", "send_many", "send_many_async"]


def send(connection: object, queue: str, body: Any, **options: Unpack[MessageOptions]) -> None:
    """Sends one message. `Message` explains the arguments."""
    send_many(connection, queue, [Message(body, **options)])


def send_many(connection: object, queue: str, messages: Iterable[Message]) -> None:
    """Sends messages in their order, with one statement."""
    if _recording.recordings:
        _recording.record(queue, messages, by_outbox=True)
    else:
        _drivers.execute(connection, _outbox_sql.insert(queue, messages))


def cancel(connection: object, queue: str, tag: str) -> None:
    """Cancels the messages that were sent with a tag until now, if the transaction commits."""
    statement = _outbox_sql.cancel(queue, tag)
    if not _recording.recordings:
        _drivers.execute(connection, statement)


async def send_async(connection: object, queue: str, body: Any, **options: Unpack[MessageOptions]) -> None:
    """As `send`."""
    await send_many_async(connection, queue, [Message(body, **options)])


async def send_many_async(connection: object, queue: str, messages: Iterable[Message]) -> None:
    """As `send_many`."""
    if _recording.recordings:
        _recording.record(queue, messages, by_outbox=True)
    else:
        await _drivers.execute_async(connection, _outbox_sql.insert(queue, messages))


async def cancel_async(connection: object, queue: str, tag: str) -> None:
    """As `cancel`."""
    statement = _outbox_sql.cancel(queue, tag)
    if not _recording.recordings:
        await _drivers.execute_async(connection, statement)
