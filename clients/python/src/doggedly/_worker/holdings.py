"""The leases that a worker holds, each from its claim until its report is answered."""

from __future__ import annotations

import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from .. import _json, _times
from ..errors import Forbidden, Invalid, NotFound, Refused, TooLarge, refusal
from .job import FOLLOW_UP_BYTES, Job
from .reports import Report

#: A lease is extended after a third of its time, but no sooner than this.
_MIN_EXTEND_AFTER = 0.05
#: A lease is extended at least this often, so that a cancel is noticed soon, and a wrong clock on this machine can't
#: cost the lease.
_MAX_EXTEND_AFTER = 2.0
#: Even if each has the largest result, so many reports fit in one request.
_REPORTS_PER_REQUEST = 256
_FOLLOW_UPS_PER_REQUEST = 100_000


@dataclass(slots=True)
class _Lease:
    extend_every: float
    #: The latest note of progress that the server has yet to store.
    progress: bytes | None = None
    #: Each ends with the next extension that begins.
    waiting: list[Future[None]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Extension:
    """One lease's part of a request."""

    job: Job
    progress: bytes | None
    waiting: list[Future[None]]

    def encode(self) -> bytes:
        encoded = _json.encode("lease", {"queue": self.job.queue, "receipt": self.job.fields["receipt"]})
        return encoded if self.progress is None else _json.with_field(encoded, "progress", self.progress)


class Holdings:
    def __init__(self) -> None:
        #: One that is lost or cancelled is no longer here.
        self._leases: dict[Job, _Lease] = {}
        #: Those that have yet to be sent.
        self._reports: deque[Report] = deque()
        #: The jobs whose last note of progress has not been tried, each with its report once there is one. A report
        #: that overtook the note would end the lease, and the next delivery could not resume.
        self._behind_progress: dict[Job, Report | None] = {}
        self._extend_at = 0.0

    def add(self, job: Job) -> None:
        time_left = _unix_time(job.fields["lease_expires_at"]) - time.time()
        extend_every = min(max(time_left / 3, _MIN_EXTEND_AFTER), _MAX_EXTEND_AFTER)
        extend_at = time.monotonic() + extend_every
        self._extend_at = min(self._extend_at, extend_at) if self._leases else extend_at
        self._leases[job] = _Lease(extend_every)

    # Extending.

    def note_progress(self, job: Job, progress: bytes, stored: Future[None]) -> None:
        lease = self._leases.get(job)
        if lease is None:
            stored.set_result(None)
            return
        lease.progress = progress
        lease.waiting.append(stored)
        self._behind_progress.setdefault(job, None)
        self._extend_at = 0

    def next_extension(self) -> float | None:
        return self._extend_at if self._leases else None

    def begin_extension(self) -> tuple[list[Extension], float]:
        """All leases, so that they share one request; and the seconds until the next."""
        extensions = []
        for job, lease in self._leases.items():
            extensions.append(Extension(job, lease.progress, lease.waiting))
            lease.waiting = []
        interval = min(lease.extend_every for lease in self._leases.values())
        self._extend_at = time.monotonic() + interval
        return extensions, interval

    def end_extension(self, extensions: list[Extension], results: list[dict[str, Any]] | None) -> None:
        """`results` is `None` if the request has failed."""
        for place, extension in enumerate(extensions):
            job = extension.job
            lease = self._leases.get(job)
            if lease is not None and results is not None:
                if "error" not in results[place]:
                    if lease.progress is extension.progress:
                        lease.progress = None
                elif not refusal(results[place]["error"]).is_passing:
                    job.cancelled = True
                    self._drop(job)
                else:
                    lease.progress = (
                        lease.progress if lease.waiting else None
                    )  # It may be what the disk has no room for.
            for stored in extension.waiting:
                stored.set_result(None)
            has_newer_note = lease is not None and lease.waiting
            if not has_newer_note and (report := self._behind_progress.pop(job, None)):
                self._reports.append(report)

    def _drop(self, job: Job) -> None:
        lease = self._leases.pop(job, None)
        if lease is not None and lease.waiting:
            for stored in lease.waiting:
                stored.set_result(None)
            lease.waiting = []

    # Reporting.

    def report(self, report: Report) -> None:
        if report.job in self._behind_progress:
            self._behind_progress[report.job] = report
        else:
            self._reports.append(report)

    def has_reports(self) -> bool:
        """Whether any can be sent now."""
        return bool(self._reports)

    def is_empty(self) -> bool:
        return not self._reports and not self._leases

    def take_reports(self) -> list[Report]:
        taken: list[Report] = []
        count = size = 0
        while self._reports and len(taken) < _REPORTS_PER_REQUEST:
            if follow_ups := self._reports[0].follow_ups:
                count += len(follow_ups)
                size += sum(map(len, follow_ups))
                if count > _FOLLOW_UPS_PER_REQUEST or size > FOLLOW_UP_BYTES:
                    break
            taken.append(self._reports.popleft())
        return taken

    def put_back(self, reports: list[Report]) -> None:
        """Has reports whose request got no answer sent again."""
        self._reports.extend(reports)

    def give_up(self, reports: list[Report]) -> None:
        for report in reports:
            self._drop(report.job)

    def end_reports(self, reports: list[Report], results: list[dict[str, Any]]) -> list[tuple[Job, Refused]]:
        """Takes in the answers to reports, and returns the refusals among them."""
        refusals = []
        for report, result in zip(reports, results, strict=True):
            if "error" not in result:
                self._drop(report.job)
                continue
            refused = refusal(result["error"])
            if refused.is_passing:
                self._reports.append(report)
            elif isinstance(refused, Invalid | TooLarge | Forbidden | NotFound) and not report.is_plain_failure:
                # The lease would otherwise run out, with nothing in the record to say why.
                self._reports.append(Report(report.job, "failed", str(refused)))
            else:
                self._drop(report.job)
            refusals.append((report.job, refused))
        return refusals


@lru_cache(maxsize=16)  # The leases of one claim end together.
def _unix_time(text: str) -> float:
    return _times.parse_time(text).timestamp()
