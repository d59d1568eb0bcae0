"""Turns the way a handler has ended into a report."""

from __future__ import annotations

import logging
import traceback
from dataclasses import dataclass
from typing import Any

from .. import _json
from .._outcomes import ACCEPTED, NoHandler, Outcome
from ..errors import DoggedlyError
from .job import Job

log = logging.getLogger("doggedly")

_RESULT_BYTES = 64 << 10
#: The server keeps this much of an error.
_ERROR_BYTES = 2 << 10
_SUMMARY_BYTES = 600


@dataclass(frozen=True, slots=True)
class Report:
    job: Job
    outcome: str
    error: str | None = None
    retry_after: float | None = None
    result: bytes | None = None
    has_no_handler: bool = False

    def encode(self) -> bytes:
        fields: dict[str, Any] = {
            "queue": self.job.queue,
            "receipt": self.job.fields["receipt"],
            "outcome": self.outcome,
        }
        if self.error:
            fields["error"] = self.error
        if self.retry_after is not None:
            fields["retry_after"] = self.retry_after
        encoded = _json.encode("report", fields)
        if self.follow_ups:
            encoded = _json.with_field(encoded, "then", _json.array(self.follow_ups))
        return encoded if self.result is None else _json.with_field(encoded, "result", self.result)

    @property
    def follow_ups(self) -> list[bytes]:
        return self.job.follow_ups if self.outcome == "done" else []

    @property
    def is_plain_failure(self) -> bool:
        return self.outcome == "failed" and self.retry_after is None


def of_return(job: Job, value: object) -> Report:
    if value is None:
        return Report(job, "done")
    if value is ACCEPTED:
        return Report(job, "accepted")
    try:
        return Report(job, "done", result=_json.encode("result", value, _RESULT_BYTES))
    except DoggedlyError as error:
        log.error("%r has failed: %s", job, error)
        return Report(job, "failed", _summary(error))


def of_exception(job: Job, error: BaseException) -> Report:
    if isinstance(error, Outcome):
        text = _start(str(error), _ERROR_BYTES)
        return Report(job, error.outcome, text, error.retry_after, has_no_handler=isinstance(error, NoHandler))
    log.error("%r has failed", job, exc_info=error)
    # The server keeps an error's start, and a traceback says most at its end.
    summary = _summary(error)
    frames = error.__traceback__ and error.__traceback__.tb_next  # The first is the worker's own.
    whole = "".join(traceback.format_exception(type(error), error, frames))
    without_summary = whole.removesuffix("".join(traceback.format_exception_only(error))).rstrip()
    room = _ERROR_BYTES - len(summary.encode()) - len("\n\n")
    return Report(job, "failed", f"{summary}\n\n{_bytes(without_summary)[-room:].decode(errors='ignore')}")


def handed_back(job: Job) -> Report:
    """The message is due again at once, in its old place and with no failure."""
    return Report(job, "not_ready", retry_after=0)


def without_handler(job: Job) -> Report:
    return of_exception(job, NoHandler(f"this worker has no handler for the type {job.type or ''!r}"))


def _summary(error: BaseException) -> str:
    return _start("".join(traceback.format_exception_only(error)).strip(), _SUMMARY_BYTES)


def _start(text: str, size: int) -> str:
    return _bytes(text)[:size].decode(errors="ignore")


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
