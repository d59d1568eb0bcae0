"""Every error that this package raises. Each is a `DoggedlyError`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._message import Sent
    from ._record import Record


class DoggedlyError(Exception):
    """The base of all errors of this package."""

    #: Whether the same call may well work later.
    is_passing = False


class Unreachable(DoggedlyError, ConnectionError):
    """There was no connection to any server, so the call had no effect."""

    is_passing = True


class Interrupted(DoggedlyError, ConnectionError):
    """The call may have taken effect, but no whole reply came."""

    is_passing = True


class UnexpectedReply(DoggedlyError):
    """What answers at the URL is not Doggedly."""


class Refused(DoggedlyError):
    """The server has refused a request or one entry, or certainly would.

    A code that this release doesn't know has no subclass, and is passed on as text in `code`.
    """

    code = ""


class Invalid(Refused, ValueError):
    """Something is malformed or out of range, or can't be JSON."""

    code = "invalid"


class TooLarge(Refused, ValueError):
    """A body, a result or a note of progress is over its limit."""

    code = "too_large"


class Unauthorized(Refused):
    """The token is missing or wrong."""

    code = "unauthorized"


class Forbidden(Refused):
    """The token may not do this."""

    code = "forbidden"


class NotFound(Refused):
    """There is no such queue, message or schedule. A message that has ended is kept only for a time."""

    code = "not_found"


class Conflict(Refused):
    """The queue has a sink, or is set in the server's config file."""

    code = "conflict"


class QueueFull(Refused):
    """The queue has as many messages as its limits allow."""

    code = "queue_full"


class Unavailable(Refused):
    """The server can't store anything now. A send that ends with this may have been stored."""

    code = "unavailable"
    is_passing = True


class BatchError(DoggedlyError):
    """Some messages of a `send_many` have failed. The others were sent."""

    def __init__(self, message: str, results: list[Sent | DoggedlyError] | None = None) -> None:
        super().__init__(message)
        #: For each message in its order, what became of it.
        self.results = results or []


class _NoResult(DoggedlyError):
    def __init__(self, message: str, record: Record | None = None) -> None:
        super().__init__(message)
        #: The message as it was last seen.
        self.record = record


class JobDied(_NoResult):
    """The message whose result was asked for is dead."""


class JobCancelled(_NoResult):
    """The message whose result was asked for was cancelled."""


class ResultTimeout(_NoResult, TimeoutError):
    """The message has not ended in time. It goes on."""


_BY_CODE: dict[str, type[Refused]] = {
    kind.code: kind for kind in (Invalid, TooLarge, Unauthorized, Forbidden, NotFound, Conflict, QueueFull, Unavailable)
}
_BY_CODE["disk_full"] = Unavailable


def refusal(error: dict[str, Any]) -> Refused:
    """The exception for the `error` of a reply, or of one of its entries."""
    code = error["code"]
    kind = _BY_CODE.get(code)
    refused = kind(error["message"]) if kind else Refused(f"{error['message']} ({code})")
    refused.code = code
    return refused
