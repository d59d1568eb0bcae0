"""What to send for a call, how to read the reply, and whether to try again. Nothing here does I/O."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import httpcore

from ._servers import Servers
from .errors import Conflict, DoggedlyError, Interrupted, UnexpectedReply, Unreachable, refusal

T = TypeVar("T")

CONNECT_TIMEOUT = 5.0
#: How long one try may take, beyond any wait that it asks for. The next try goes to another node.
TRY_TIMEOUT = 10.0
RETRY_AFTER = 0.2

#: All that httpcore raises for a connection that fails.
NETWORK_ERRORS = (httpcore.NetworkError, httpcore.TimeoutException, httpcore.ProtocolError)


@dataclass(frozen=True)
class Call(Generic[T]):
    """One request to the API."""

    method: str
    path: str
    #: Makes the caller's result of the reply's JSON.
    read: Callable[[Any], T]
    body: bytes | None = None
    #: For a numbered send: makes the body of a repeat, given the seconds since the first try.
    body_of_repeat: Callable[[float], bytes] | None = None
    #: `None` for a call whose work has no bound, and which must not be made twice.
    timeout: float | None = TRY_TIMEOUT
    #: How long the server may hold its reply back, which uses up none of the client's patience.
    wait: float = 0


class Tries(Generic[T]):
    """The tries of one call."""

    def __init__(self, servers: Servers, call: Call[T], patience: float) -> None:
        self._servers = servers
        self._call = call
        self._patience = patience + call.wait
        self._began = time.monotonic()
        self._server = ""
        self._without_connection = 0
        #: The error of the last try that may have had an effect.
        self._lost_reply: DoggedlyError | None = None

    def next_request(self) -> dict[str, Any]:
        """The arguments for httpcore's `request`."""
        call = self._call
        self._server = self._servers.current()
        body = call.body
        if self._lost_reply and call.body_of_repeat:
            body = call.body_of_repeat(time.monotonic() - self._began)
        connect_timeout = min(CONNECT_TIMEOUT, call.timeout or CONNECT_TIMEOUT)
        return {
            "method": call.method,
            "url": self._server + call.path,
            "headers": self._servers.headers(),
            "content": body,
            "extensions": {"timeout": {"connect": connect_timeout, "write": call.timeout, "read": call.timeout}},
        }

    def read(self, response: httpcore.Response) -> T:
        self._servers.was_reached = True
        try:
            reply = json.loads(response.content)
            if response.status == 200:
                result = self._call.read(reply)
                self._servers.has_answered = True
                return result
            refused = refusal(reply["error"])
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            if self._is_from_a_proxy(response.status):
                raise Interrupted(f"no whole reply came from {self._server}: HTTP {response.status}") from None
            raise UnexpectedReply(
                f"what answers at {self._server} doesn't look like Doggedly: HTTP {response.status}, {error!r}"
            ) from None
        refused.is_passing = response.status in (429, 502, 503, 504, 507)
        raise refused

    def _is_from_a_proxy(self, status: int) -> bool:
        """Whether a reply that is not Doggedly's is what a proxy gives in front of a server that is restarting."""
        return status in (502, 503, 504) or (
            self._servers.has_answered and (status in (404, 408, 429) or status >= 500)
        )

    def pause_after(self, failure: Exception) -> float:
        """The seconds to wait before the next try. Raises the call's error if there is to be none."""
        error = failure if isinstance(failure, DoggedlyError) else self._of_network(failure)
        if not error.is_passing:
            if isinstance(error, Conflict) and self._lost_reply and self._call.body_of_repeat:
                raise self._lost_reply from error  # The queue can't tell whether it has had the first try.
            raise error from None
        self._servers.leave(self._server)

        if isinstance(error, Unreachable):
            self._without_connection += 1
            if self._without_connection % len(self._servers.urls()) != 0:
                return 0
            may_repeat = self._servers.was_reached
        else:
            self._servers.was_reached = True
            self._lost_reply = error
            may_repeat = self._call.timeout is not None
        if not may_repeat or time.monotonic() - self._began >= self._patience:
            # The caller must not take the last try's error for proof that nothing has happened.
            raise (self._lost_reply or error) from None
        return RETRY_AFTER

    def _of_network(self, failure: Exception) -> DoggedlyError:
        cause = str(failure) or type(failure).__name__
        if isinstance(failure, httpcore.ConnectError | httpcore.ConnectTimeout):
            return Unreachable(f"no server answers at {self._server}: {cause}")
        return Interrupted(f"no whole reply came from {self._server}: {cause}")
