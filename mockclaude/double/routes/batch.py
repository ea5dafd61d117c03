"""One message batch, from its creation to its results."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random
from typing import NamedTuple

from ...api import results
from ...api.exceptions import InvalidValue
from ...api.results import Result
from ...api.values import Json, as_dict, dumps, to_bytes
from ..state import Call

LIFETIME = 24 * 3600
RESULTS_KEPT = 29 * 24 * 3600


class Plan(NamedTuple):
    """How a test wants a batch to go."""

    polls: int = 0  # how many find it still in progress
    expired: Collection[str] = ()  # custom ids
    canceled: Collection[str] = ()


def make_plan(polls: object = 0, expired: object = (), canceled: object = ()) -> Plan:
    """Raises ValueError."""
    if type(polls) is not int or polls < 0:
        raise InvalidValue(f"polls is a whole number from 0; got {polls!r}")
    lists = [[ids] if isinstance(ids, str) else ids for ids in (expired, canceled)]
    named = [set(ids) for ids in lists if isinstance(ids, Collection) and all(isinstance(id, str) for id in ids)]
    if len(named) < len(lists):
        raise InvalidValue("expired and canceled are lists of custom ids")
    return Plan(polls, *named)


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def entry_result(result: Result, request_id: str) -> Json:
    if result.status == 200 and not result.delivery.fault:
        usage = {**as_dict(as_dict(result.body).get("usage")), "service_tier": "batch"}
        return {"type": "succeeded", "message": {**as_dict(result.body), "usage": usage}}
    failed = results.envelope(500, results.describe(500)[1], request_id)  # a batch has no connection to lose
    return {"type": "errored", "error": result.body if result.status != 200 else failed}


@dataclass
class Batch:
    id: str
    created_at: float
    plan: Plan
    results: dict[str, Json | None]  # by custom id, in the order of the requests
    waiting: dict[str, Call] = field(default_factory=dict)  # the entries that were checked, and have no answer yet
    polls: int = 0
    listings: int = 0
    cancel_initiated_at: float | None = None
    ended_at: float | None = None
    counts: Counter[str] = field(default_factory=Counter)

    def end(self, now: float) -> None:
        self.ended_at = min(now, self.created_at + LIFETIME)
        self.counts = Counter(result["type"] for result in self.results.values() if result)

    def is_archived(self, now: float) -> bool:
        return now >= self.created_at + RESULTS_KEPT

    def describe(self, now: float, results_url: str) -> Json:
        ended = self.ended_at is not None
        counts = {kind: self.counts[kind] for kind in ("succeeded", "errored", "canceled", "expired")}
        return {
            "id": self.id,
            "type": "message_batch",
            "processing_status": "ended" if ended else "canceling" if self.cancel_initiated_at else "in_progress",
            "request_counts": {"processing": 0 if ended else len(self.results), **counts},
            "ended_at": _time(self.ended_at),
            "created_at": _time(self.created_at),
            "expires_at": _time(self.created_at + LIFETIME),
            "archived_at": _time(self.created_at + RESULTS_KEPT if self.is_archived(now) else None),
            "cancel_initiated_at": _time(self.cancel_initiated_at),
            "results_url": results_url if ended else None,
        }

    def lines(self) -> bytes:
        """Never in the order of the requests, since relying on that is the classic bug."""
        ids = list(self.results)
        Random(self.id).shuffle(ids)
        if ids == list(self.results):
            ids.reverse()
        return b"".join(to_bytes(dumps({"custom_id": id, "result": self.results[id]})) + b"\n" for id in ids)
