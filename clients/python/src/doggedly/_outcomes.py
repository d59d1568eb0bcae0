"""What a handler raises or returns to end a delivery otherwise than as done."""

from typing import Final

from . import _times
from ._times import Duration


class Outcome(Exception):
    """The base of the exceptions that stand for an outcome. They are neither logged nor given a traceback."""

    outcome = "failed"
    #: Also for a subclass that has an `__init__` of its own.
    retry_after: float | None = None

    def __init__(self, message: object = "", *, retry_after: Duration | None = None) -> None:
        """`retry_after` is the delay to use in place of the queue's."""
        super().__init__(message)
        self.retry_after = None if retry_after is None else _times.seconds("retry_after", retry_after)


class Failed(Outcome):
    """The work went wrong, and may work later. Any other exception means the same."""


class NotReady(Outcome):
    """Nothing was done, since something is missing. This counts as no failure."""

    outcome = "not_ready"


class NoHandler(NotReady):
    """The worker can't handle the message's type. A newer one may be on its way, in a rolling deploy."""


class Busy(Outcome):
    """What the handler calls is overloaded. The message's whole lane rests, and this counts as no failure."""

    outcome = "busy"


class Contended(Outcome):
    """Something was sent that may yet take effect."""

    outcome = "contended"


class Rejected(Outcome):
    """The message can never work. It is dead at once, and kept for a replay."""

    outcome = "rejected"


class _Accepted:
    def __repr__(self) -> str:
        return "doggedly.ACCEPTED"


#: A handler returns this where someone will confirm the effect later. Until then the message is sent again and again.
ACCEPTED: Final = _Accepted()
