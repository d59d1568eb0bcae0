"""The client for code that blocks."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from . import _calls, _checks, _recording, _times
from ._batching import Entry, all_results, only_result
from ._message import Message, MessageOptions, Sent
from ._record import Record
from ._senders import Sender
from ._servers import Servers, Urls
from ._times import Duration
from ._transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Client:
    """Sends messages, and asks what became of them.

    Make one, and share it: it is safe for threads, survives a `fork`, and connects on first use.
    """

    def __init__(self, url: Urls | None = None, token: str | None = None, *, patience: Duration = 30) -> None:
        """
        Args:
            url: The server, or all nodes of a cluster. By default `DOGGEDLY_SERVER`, or else `http://127.0.0.1:7733`.
            token: By default `DOGGEDLY_TOKEN`.
            patience: How long a call is repeated through a restart or a failover. A client that has never reached a
                server fails at once.
        """
        self._servers = Servers(url, token)
        self._patience = _times.seconds("patience", patience)
        self._sender_of_process: dict[int, Sender] = {}

    @property
    def _sender(self) -> Sender:
        # A forked process must share neither connections, nor locks, nor the numbers of requests with its parent.
        sender = self._sender_of_process.get(os.getpid())
        if sender is None:
            sender = Sender(Transport(self._servers, self._patience), self._patience)
            self._sender_of_process = {os.getpid(): sender}
        return sender

    def send(self, queue: str, body: Any, **options: Unpack[MessageOptions]) -> Sent:
        """Sends one message, and returns once it is on the server's disk. `Message` explains the arguments.

        Sends that threads make at the same time share a request. A repeat after a lost reply never doubles one.
        """
        message = Message(body, **options)
        if _recording.recordings:
            return _recording.record(queue, [message])[0]
        entries = [Entry(message)]
        self._sender.send(_checks.queue_name(queue), entries)
        return only_result(entries)

    def send_many(self, queue: str, messages: Iterable[Message]) -> list[Sent]:
        """Sends any number of messages, in their order. If only some fail, `BatchError` says what became of each."""
        if _recording.recordings:
            return _recording.record(queue, messages)
        entries = [Entry(message) for message in messages]
        self._sender.send(_checks.queue_name(queue), entries)
        return all_results(entries)

    def result(self, queue: str, id: str, timeout: Duration | None = None) -> Any:
        """Waits for a message to be done, and returns what its handler returned.

        Raises `JobDied`, `JobCancelled` or `ResultTimeout` otherwise. The token needs the scope `read`.
        """
        wait = _calls.WaitForResult(queue, id, timeout)
        while True:
            record = self._sender.transport.make(wait.next_call())
            if wait.is_done(record):
                return record.result

    def message(self, queue: str, id: str) -> Record:
        """A message as it is now."""
        return self._sender.transport.make(_calls.message(queue, id))

    def cancel(self, queue: str, *ids: str, **selector: str) -> int:
        """Cancels messages by their ids, or by a selector such as `tag="job-42"`, and counts them."""
        return self._sender.transport.make(_calls.cancel(queue, ids, selector))

    def confirm(self, queue: str, id: str) -> str:
        """Says that an accepted message has had its effect. Returns the message's state."""
        return _calls.state_of(self._sender.transport.make(_calls.confirm(queue, id)))

    def request(self, method: str, path: str, body: Any = None) -> Any:
        """Calls any route of the HTTP API, as in `request("PUT", "/v1/queues/mail", {"lease": "1m"})`."""
        return self._sender.transport.make(_calls.any_route(method, path, body))

    def close(self) -> None:
        """Closes the connections. A later call opens new ones."""
        self._sender.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
