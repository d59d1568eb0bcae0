"""The requests that a worker makes. Each is tried once on each server at most, since the worker repeats them itself."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlencode

from .. import _calls, _json
from .._servers import Servers
from .._transport import Transport
from .._tries import TRY_TIMEOUT, Call
from ..errors import Invalid, NotFound
from .holdings import Extension
from .reports import Report

_ENTRIES = 1000

Entries = list[dict[str, Any]]


class Source:
    """Where a worker's messages come from."""

    def __init__(self, servers: Servers, queues: list[str], name: str, lanes: list[str] | None) -> None:
        self._transport = Transport(servers, patience=0)
        self._queues = queues
        self._lanes = lanes
        self._claim: dict[str, Any] = {"worker": name}
        self._only_queue = queues[0] if len(queues) == 1 and "*" not in queues[0] else None
        if self._only_queue is not None:
            # A queue's own route takes lanes, and in a cluster it asks only the queue's owner.
            self._claim_path = _calls.queue_path(self._only_queue, "/claim")
            if lanes is not None:
                self._claim["lanes"] = lanes
        elif lanes is None:
            self._claim_path = "/v1/claim"
            self._claim["queues"] = queues
        else:
            raise Invalid("lanes: they belong to one queue, and this worker has handlers for several")

    def claim(self, most: int, wait: float, reports: list[Report]) -> tuple[Entries, Entries]:
        """The deliveries, each with its `queue`; and the results of the reports."""
        body = _json.encode("claim", self._claim | {"max": min(most, _ENTRIES), "wait": wait})
        if reports:
            body = _json.with_field(body, "settle", _json.array([report.encode() for report in reports]))

        def read(reply: Any) -> tuple[Entries, Entries]:
            for delivery in reply["messages"]:
                delivery.setdefault("queue", self._only_queue)
            return reply["messages"], _one_for_each(reports, reply.get("results", []))

        path = f"{self._claim_path}?json_as_text=true"
        return self._transport.make(Call("POST", path, read, body, timeout=TRY_TIMEOUT + wait))

    def settle(self, reports: list[Report]) -> Entries:
        return self._batch("/v1/settle", "results", [report.encode() for report in reports], TRY_TIMEOUT)

    def extend(self, extensions: list[Extension], timeout: float) -> Entries:
        results = []
        for start in range(0, len(extensions), _ENTRIES):
            leases = [extension.encode() for extension in extensions[start : start + _ENTRIES]]
            results += self._batch("/v1/extend", "leases", leases, timeout)
        return results

    def _batch(self, path: str, field: str, entries: list[bytes], timeout: float) -> Entries:
        body = _json.with_field(b"{}", field, _json.array(entries))
        call = Call("POST", path, lambda reply: _one_for_each(entries, reply["results"]), body, timeout=timeout)
        return self._transport.make(call)

    def is_drained(self, passed_over: frozenset[tuple[str, str]]) -> bool:
        """Whether nothing is on its way, ready, retrying or leased, but for those `passed_over`, by queue and id."""
        # A follow-up may move from a queue that has yet to be looked at to one that has been. The second look finds it.
        for _ in range(2):
            queues = self._queue_names()
            if any(self._has_work(queue, passed_over) or self._sends_follow_ups(queue, queues) for queue in queues):
                return False
        return True

    def _sends_follow_ups(self, queue: str, served: set[str]) -> bool:
        """Whether anything is on its way from this queue, unless it is held up in front of one that is not `served`."""
        try:
            if "transfers_waiting" not in self._get(_calls.queue_path(queue)):
                return False
            links = self._get(_calls.queue_path(queue, "/transfers"))["outgoing"]
        except NotFound:
            return False
        return any("cause" not in link or link["to"] in served for link in links)

    def _has_work(self, queue: str, passed_over: frozenset[tuple[str, str]]) -> bool:
        try:
            counts = self._counts_of(queue)
            if any(each["ready"] or each["leased"] for each in counts):
                return True
            retrying: int = sum(each["retrying"] for each in counts)
            if retrying == 0 or retrying > len(passed_over):
                return retrying > 0
            # Other workers may have ended those that this one passed over, so their number proves nothing.
            path = _calls.queue_path(queue, "/messages")
            records = self._all_pages(path, "messages", state="retrying", preview="0")
            return retrying > sum((queue, record["id"]) in passed_over for record in records)
        except NotFound:
            return False

    def _queue_names(self) -> set[str]:
        names = {queue for queue in self._queues if "*" not in queue}
        if len(names) < len(self._queues):
            for queue in self._all_pages("/v1/queues", "queues"):
                if "sink" not in queue and any(fnmatchcase(queue["name"], text) for text in self._queues):
                    names.add(queue["name"])
        return names

    def _counts_of(self, queue: str) -> Entries:
        if self._lanes is None:
            return [self._get(_calls.queue_path(queue))["counts"]]
        lanes = self._all_pages(_calls.queue_path(queue, "/lanes"), "lanes")
        return [lane["counts"] for lane in lanes if lane["lane"] in self._lanes]

    def _all_pages(self, path: str, field: str, **query: str) -> Entries:
        query["limit"] = str(_ENTRIES)
        entries: Entries = []
        while True:
            page = self._get(f"{path}?{urlencode(query)}")
            entries += page[field]
            if "cursor" not in page:
                return entries
            query["cursor"] = page["cursor"]

    def _get(self, path: str) -> Any:
        return self._transport.make(_calls.any_route("GET", path, None))

    def close(self) -> None:
        self._transport.close()


def _one_for_each(entries: list[Any], results: Entries) -> Entries:
    if len(results) != len(entries):
        raise ValueError(f"{len(results)} results for {len(entries)} entries")
    return results
