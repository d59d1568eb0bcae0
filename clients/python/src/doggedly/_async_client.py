"""The client for asyncio."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from . import _calls, _checks, _recording, _times
from ._batching import Entry, all_results, only_result
from ._message import Message, MessageOptions, Sent
from ._record import Record
from ._senders import AsyncSender
from ._servers import Servers, Urls
from ._times import Duration
from ._transport import AsyncTransport

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncClient:
    """As `Client`, for asyncio. One may be made at a module's import, and used from any event loop."""

    def __init__(self, url: Urls | None = None, token: str | None = None, *, patience: Duration = 30) -> None:
        self._servers = Servers(url, token)
        self._patience = _times.seconds("patience", patience)
        self._senders: dict[tuple[int, asyncio.AbstractEventLoop], AsyncSender] = {}

    @property
    def _sender(self) -> AsyncSender:
        # Connections belong to one event loop of one process.
        place = (os.getpid(), asyncio.get_running_loop())
        sender = self._senders.get(place)
        if sender is None:
            sender = AsyncSender(AsyncTransport(self._servers, self._patience), self._patience)
            in_use = {key: other for key, other in list(self._senders.items()) if not key[1].is_closed()}
            self._senders = in_use | {place: sender}
        return sender

    async def send(self, queue: str, body: Any, **options: Unpack[MessageOptions]) -> Sent:
        """As `Client.send`. Sends that tasks make at the same time share a request."""
        message = Message(body, **options)
        if _recording.recordings:
            return _recording.record(queue, [message])[0]
        entries = [Entry(message)]
        await self._sender.send(_checks.queue_name(queue), entries)
        return only_result(entries)

    async def send_many(self, queue: str, messages: Iterable[Message]) -> list[Sent]:
        """As `Client.send_many`."""
        if _recording.recordings:
            return _recording.record(queue, messages)
        entries = [Entry(message) for message in messages]
        await self._sender.send(_checks.queue_name(queue), entries)
        return all_results(entries)

    async def result(self, queue: str, id: str, timeout: Duration | None = None) -> Any:
        """As `Client.result`."""
        wait = _calls.WaitForResult(queue, id, timeout)
        while True:
            record = await self._sender.transport.make(wait.next_call())
            if wait.is_done(record):
                return record.result

    async def message(self, queue: str, id: str) -> Record:
        """As `Client.message`."""
        return await self._sender.transport.make(_calls.message(queue, id))

    async def cancel(self, queue: str, *ids: str, **selector: str) -> int:
        """As `Client.cancel`."""
        return await self._sender.transport.make(_calls.cancel(queue, ids, selector))

    async def confirm(self, queue: str, id: str) -> str:
        """As `Client.confirm`."""
        return _calls.state_of(await self._sender.transport.make(_calls.confirm(queue, id)))

    async def request(self, method: str, path: str, body: Any = None) -> Any:
        """As `Client.request`."""
        return await self._sender.transport.make(_calls.any_route(method, path, body))

    async def close(self) -> None:
        """Waits for the sends that are under way, and closes this event loop's connections."""
        await self._sender.flush()
        await self._sender.transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
