"""A message with all that has happened to it."""

from __future__ import annotations

from typing import Any

from ._content import Content


class Record(Content):
    """A message with all that has happened to it. `fields` has the rest, as the API names it."""

    def __init__(self, queue: str, fields: dict[str, Any]) -> None:
        super().__init__(queue, fields)
        #: Such as `"ready"`, `"leased"`, `"done"` or `"dead"`. A later server may have others.
        self.state: str = fields["state"]
        #: What its handler returned.
        self.result: Any = fields.get("result")
        #: How far a handler last said that it had come.
        self.progress: Any = fields.get("progress")
        self.last_error: str | None = fields.get("last_error")
        self.dead_reason: str | None = fields.get("dead_reason")
        #: Its first failure and its last ten deliveries that have ended, oldest first.
        self.history: list[dict[str, Any]] = fields["history"]

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "dead", "cancelled")
