"""What every platform is: a wire format around the Messages API, of which nothing behind it knows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ..api.conversation.parsing import BodyParser
from ..api.conversation.request import Request
from ..api.http import COUNT_TOKENS, MESSAGES, HttpRequest, Response, UpstreamResponse, body_digest
from ..api.results import Result
from ..api.values import Json
from ..checks.findings import Finding
from ..checks.rule import Hit, hit
from ..checks.rules.capabilities import lacking_tools
from .features import FEATURES


class Operation(NamedTuple):
    """A request in the Messages API's own words, whichever platform it was sent to."""

    platform: "Platform"
    sent: HttpRequest  # as it came
    path: str
    headers: Mapping[str, str]
    body: Json | Hit | None  # a hit says why it cannot be read
    hits: Sequence[Hit] = ()  # the platform's own refusals and notices
    model_id: str = ""  # a cloud's own name for the model, where the body has the API's
    within: str = ""  # where the body lies in a larger one, such as "requests.3.params"
    recorded: bool = False  # something else answers it

    @property
    def target(self) -> str:
        return f"{self.path}?{self.sent.query}" if self.sent.query else self.path

    @property
    def is_question(self) -> bool:
        """Whether it holds a conversation, to answer or to count."""
        return self.sent.method == "POST" and self.path in (MESSAGES, COUNT_TOKENS)

    @property
    def json(self) -> Json | None:
        return None if isinstance(self.body, Hit) else self.body

    @property
    def digest(self) -> str | None:
        """What stands in for a body that is not JSON."""
        return None if self.json is not None else body_digest(self.sent.body)


class Platform(ABC):
    name: str  # as in `platforms=`; several formats may share one
    title: str
    id_prefixes: Mapping[str, str] = MappingProxyType({})  # in place of the API's own, such as "toolu_01"
    lacks: tuple[str, ...] = ()  # keys of FEATURES
    withdraws_tools = False  # whether it refuses a model's `withdrawn_tools`
    passes_messages_through = True  # its body has `messages` as the API takes them
    max_body_bytes: int | None = None  # where it is below the API's

    @abstractmethod
    def claims(self, host: str, path: str) -> bool:
        """Whether a request for this URL is for Claude. With an empty path: whether all for the host are."""

    @abstractmethod
    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        """None for a request in another platform's format."""

    @abstractmethod
    def encode(self, operation: Operation, result: Result, request_id: str, now: float) -> Response: ...

    @abstractmethod
    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        """The reverse of `encode`, for an answer that someone else gave. A body that it cannot read stays bytes."""

    def objections(self, operation: Operation, request: Request) -> list[Hit]:
        """What this platform adds to the rules."""
        hits, size = list(operation.hits), len(operation.sent.body)
        if self.max_body_bytes and size > self.max_body_bytes:
            hits.append(hit("platform-body-too-large", platform=self.title, limit=self.max_body_bytes))
        for feature in self.lacks:
            if path := FEATURES[feature](request):
                hits.append(hit("platform-feature-missing", path, feature=feature, platform=self.title))
        if self.withdraws_tools:
            hits += lacking_tools(request, request.model.withdrawn_tools)
        return hits

    def as_seen(self, content: list[Json]) -> list[Json]:
        """What a client can see of a reply's content, and so all that it can be expected to send back."""
        return content

    def reword(self, finding: Finding, operation: Operation) -> Finding:
        """The finding in the words of the request that was sent."""
        return finding

    def without_account(self, operation: Operation, text: str) -> str:
        """A parameter or an error's text as it may be saved."""
        return text
