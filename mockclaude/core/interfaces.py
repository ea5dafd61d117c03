"""What passes through the pipeline, and the two seams at its ends: platforms and sources."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from ..api.result import Result
from ..api.signatures import Seal
from ..cassette.exchange import Exchange, body_digest
from ..checks.review import Review
from ..checks.rule import Hit
from ..common.http import Forward, HttpRequest, Response, UpstreamResponse
from ..common.values import Json
from ..conversation.parsing import BodyParser
from ..journal.records import Entry

Outcome = Result | Forward


class Operation(NamedTuple):
    """A request in the Messages API's own words, whichever platform it was sent to."""

    platform: "Platform"
    sent: HttpRequest  # as it came
    path: str
    headers: Mapping[str, str]
    body: Json | Hit | None  # a hit says why it cannot be read

    @property
    def target(self) -> str:
        return f"{self.path}?{self.sent.query}" if self.sent.query else self.path

    @property
    def digest(self) -> str | None:
        """What stands in for a body that is not JSON."""
        return None if self.json is not None else body_digest(self.sent.body)

    @property
    def json(self) -> Json | None:
        return None if isinstance(self.body, Hit) else self.body


class Call(NamedTuple):
    """An operation on its way through the pipeline."""

    operation: Operation
    entry: Entry
    request_id: str
    arrived_at: float
    review: Review  # holds the request; it has hits only after `Pipeline.check`


class Platform(Protocol):
    """One wire format. Nothing behind it knows which."""

    def claims(self, host: str) -> bool:
        """Whether requests for this host are intercepted."""

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        """None for a request in another platform's format."""

    def encode(self, call: Call, result: Result) -> Response: ...

    def read(self, operation: Operation, response: UpstreamResponse) -> Exchange:
        """The reverse of `encode`, for an answer that someone else gave."""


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
