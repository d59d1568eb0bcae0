"""A message as the server gives it back."""

from __future__ import annotations

import base64
import json
from functools import cached_property
from typing import Any

from ._outcomes import Rejected


class Content:
    """What a job and a record have in common."""

    def __init__(self, queue: str, fields: dict[str, Any]) -> None:
        #: The message's queue.
        self.queue = queue
        #: All that the server has said, also what this release has no attribute for.
        self.fields = fields
        #: The message's id, which is the same in every delivery.
        self.id: str = fields["id"]
        self.type: str | None = fields.get("type")
        #: How often it was handed out.
        self.deliveries: int = fields["deliveries"]
        #: How many deliveries counted against `max_failures`.
        self.failures: int = fields["failures"]

    @cached_property
    def body(self) -> Any:
        """Parsed, if it was sent as JSON or its `content-type` says so. Otherwise the `str` or `bytes` that were sent.

        A body that should be JSON and is not raises `Rejected`, since no retry can mend that.
        """
        if "body_json" in self.fields or self._says_json():
            try:
                return json.loads(self.raw)
            except (ValueError, RecursionError) as error:
                raise Rejected(f"the body can't be read as JSON: {error}") from None
        return self.raw if "body_base64" in self.fields else self.fields.get("body")

    @property
    def raw(self) -> bytes:
        """The body's bytes."""
        if "body_base64" in self.fields:
            return base64.b64decode(self.fields["body_base64"])
        body = self.fields.get("body_json", self.fields.get("body"))
        return (body if isinstance(body, str) else json.dumps(body)).encode()

    def _says_json(self) -> bool:
        for name, value in self.headers.items():
            if name.lower() == "content-type":
                media_type = value.partition(";")[0].strip().lower()
                return media_type == "application/json" or media_type.endswith("+json")
        return False

    @property
    def headers(self) -> dict[str, str]:
        headers: dict[str, str] = self.fields.get("headers", {})
        return headers

    @property
    def priority(self) -> int:
        priority: int = self.fields.get("priority", 0)
        return priority

    @property
    def lane(self) -> str | None:
        return self.fields.get("lane")

    @property
    def order_key(self) -> str | None:
        return self.fields.get("order_key")

    @property
    def dedup_key(self) -> str | None:
        return self.fields.get("dedup_key")

    @property
    def tag(self) -> str | None:
        return self.fields.get("tag")

    @property
    def source(self) -> dict[str, Any] | None:
        """The `queue` and the `id` of the message of which this is a copy or a follow-up."""
        return self.fields.get("source")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} of {self.queue}, type={self.type!r}>"
