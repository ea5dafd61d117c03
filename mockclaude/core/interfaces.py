"""What passes through the pipeline, and the sources that answer it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..api.result import Result
from ..api.signatures import Seal
from ..checks.review import Review
from ..checks.rule import Hit
from ..common.http import Forward
from ..common.values import Json
from ..journal.records import Entry
from ..platforms.platform import Operation

Outcome = Result | Forward


class Call(NamedTuple):
    """An operation on its way through the pipeline."""

    operation: Operation
    entry: Entry
    request_id: str
    arrived_at: float
    review: Review  # holds the request; it has hits only after `Pipeline.check`


class Answer(NamedTuple):
    result: Result
    response: Json | None = None  # if it is a message, the ledger learns it
    seals: dict[str, Seal] | None = None  # by signature; None where the API signed it
    cursor: object = None  # handed back when this reply is echoed
    notices: Sequence[Hit] = ()


class Offer(NamedTuple):
    """What a source would answer. Nothing is used up until `take` is called."""

    name: str
    take: Callable[[], Answer | Forward]
    hits: Sequence[Hit] = ()


class Source(ABC):
    """Something that can answer a request."""

    @abstractmethod
    def offer(self, call: Call) -> Offer | None: ...

    def explain_miss(self, call: Call) -> str:
        """Why it offered nothing; empty if nobody would expect it to."""
        return ""

    def standing(self, call: Call) -> Sequence[Hit]:
        """The hits that count if this source answers. What the API really said outranks a rule."""
        return call.review.hits

    def leftovers(self) -> list[Hit]:
        """About what was never used."""
        return []
