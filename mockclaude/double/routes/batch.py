"""One message batch, from its creation to its results."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from io import BytesIO
from random import Random
from typing import NamedTuple

from ...api import results
from ...api.exceptions import InvalidValue
from ...api.results import Result
from ...api.values import Json, as_dict, dumps, to_bytes
from ..state import Call
from .packing import unpack_result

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
    return Plan(polls, _custom_ids(expired), _custom_ids(canceled))


def _custom_ids(ids: object) -> set[str]:
    if isinstance(ids, str):
        return {ids}
    if isinstance(ids, Collection) and all(isinstance(id, str) for id in ids):
        return set(ids)
    raise InvalidValue("expired and canceled are lists of custom ids")


def _time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def entry_result(result: Result, request_id: str) -> Json:
    """An entry's response, as the batch's results show it."""
    if result.status != 200:
        return {"type": "errored", "error": result.body}
    if result.delivery.fault:  # a batch has no connection to lose
        error = results.envelope(500, results.describe(500)[1], request_id)
        return {"type": "errored", "error": error}
    message = as_dict(result.body)
    usage = {**as_dict(message.get("usage")), "service_tier": "batch"}
    return {"type": "succeeded", "message": {**message, "usage": usage}}


@dataclass
class Batch:
    """A batch that the double itself runs."""

    id: str
    created_at: float
    plan: Plan
    results: dict[str, Json | bytes | None]  # by custom id, in the order of the requests. Bytes are packed
    waiting: dict[str, Call] = field(default_factory=dict)  # checked, and not answered yet. They may be packed
    polls: int = 0
    listings: int = 0
    was_read: bool = False  # the client has fetched its results
    cancel_initiated_at: float | None = None
    ended_at: float | None = None
    counts: Counter[str] = field(default_factory=Counter)

    def end(self, now: float) -> None:
        self.ended_at = min(now, self.created_at + LIFETIME)
        self.counts = Counter(unpack_result(result)["type"] for result in self.results.values() if result)

    def is_archived(self, now: float) -> bool:
        return now >= self.created_at + RESULTS_KEPT

    def due(self) -> list[str]:
        """The custom ids of the entries that are still to get a reply."""
        unanswered = {*self.plan.expired, *self.plan.canceled}
        return [id for id in self.waiting if id not in unanswered]

    @property
    def status(self) -> str:
        if self.ended_at is not None:
            return "ended"
        if self.cancel_initiated_at:
            return "canceling"
        return "in_progress"

    def describe(self, now: float, results_url: str) -> Json:
        counts = {"processing": len(self.results)}
        for kind in ("succeeded", "errored", "canceled", "expired"):
            counts[kind] = self.counts[kind]
        description: Json = {
            "id": self.id,
            "type": "message_batch",
            "processing_status": self.status,
            "request_counts": counts,
            "ended_at": _time(self.ended_at),
            "created_at": _time(self.created_at),
            "expires_at": _time(self.created_at + LIFETIME),
            "archived_at": None,
            "cancel_initiated_at": _time(self.cancel_initiated_at),
            "results_url": None,
        }
        if self.ended_at is not None:
            counts["processing"] = 0
            description["results_url"] = results_url
        if self.is_archived(now):
            description["archived_at"] = _time(self.created_at + RESULTS_KEPT)
        return description

    def lines(self) -> bytes:
        """Never in the order of the requests, since relying on that is the classic bug."""
        ids = list(self.results)
        Random(self.id).shuffle(ids)
        if ids == list(self.results):
            ids.reverse()
        lines = BytesIO()
        for id in ids:
            result = self.results[id]
            line = dumps({"custom_id": id, "result": result and unpack_result(result)})
            lines.write(to_bytes(line) + b"\n")
        return lines.getvalue()
