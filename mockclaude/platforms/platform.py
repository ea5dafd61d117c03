"""What every platform is: a wire format around the Messages API, of which nothing behind it knows.

    HTTP       -- decode -->   Operation   which routes, rules and cassettes read
    Result     -- encode -->   HTTP        for the client
    HTTP       -- read ---->   Result      of an answer that the upstream gave

A platform also has refusals of its own, its `objections`, and a `vocabulary` for findings.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from ..api.conversation.history import with_nested
from ..api.conversation.parsing import BodyParser
from ..api.conversation.request import THE_API, Cloud, Request
from ..api.http import COUNT_TOKENS, MESSAGES, Chunk, Drop, HttpRequest, Pause, Response, UpstreamResponse, body_digest
from ..api.results import Result
from ..api.values import Json, as_dict, as_str, dumps, to_bytes
from ..checks.findings import MESSAGES_API, Vocabulary
from ..checks.rule import Hit, hit
from ..checks.rules.tools import lacking_tools

_UP_TO_A_SPLIT = re.compile(rb"[\x00-\xbf]{0,96}.", re.DOTALL)  # ends on the first byte of any long character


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
        if self.sent.query:
            return f"{self.path}?{self.sent.query}"
        return self.path

    @property
    def is_question(self) -> bool:
        """Whether it holds a conversation, to answer or to count."""
        return self.sent.method == "POST" and self.path in (MESSAGES, COUNT_TOKENS)

    @property
    def json(self) -> Json | None:
        if isinstance(self.body, Hit):
            return None
        return self.body

    @property
    def digest(self) -> str | None:
        """What stands in for a body that is not JSON."""
        if self.json is not None:
            return None
        return body_digest(self.sent.body)


class Platform(ABC):
    """One way of reaching Claude over HTTP. It has no state."""

    name: str  # as in `platforms=`; several formats may share one
    title: str
    cloud: Cloud = THE_API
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
    def encode(self, operation: Operation, result: Result, request_id: str, now: float) -> Response:
        """The result in this platform's format."""

    @abstractmethod
    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        """The reverse of `encode`, for an answer that someone else gave. A body that it cannot read stays bytes."""

    def objections(self, operation: Operation, request: Request) -> list[Hit]:
        """What this platform adds to the rules."""
        hits = list(operation.hits)
        limit = self.max_body_bytes
        if limit and len(operation.sent.body) > limit:
            hits.append(hit("platform-body-too-large", platform=self.title, limit=limit))
        for feature in self.lacks:
            if path := FEATURES[feature](request):
                hits.append(self.missing(feature, path))
        if self.withdraws_tools:
            hits += lacking_tools(request, request.model.withdrawn_tools)
        return hits

    def missing(self, feature: str, path: str) -> Hit:
        return hit("platform-feature-missing", path, feature=feature, platform=self.title)

    def as_seen(self, content: list[Json]) -> list[Json]:
        """What a client can see of a reply's content, and so all that it can be expected to send back."""
        return content

    def vocabulary(self, operation: Operation) -> Vocabulary:
        """The words for findings about this request."""
        return MESSAGES_API

    def without_account(self, operation: Operation, text: str) -> str:
        """A parameter or an error's text as it may be saved."""
        return text


# Features that some platform lacks. Each function gives the path at which a request uses its feature, or None.


def _field(name: str, request: Request) -> str | None:
    if request.fields.get(name):
        return name
    return None


def _tool(type_prefix: str, request: Request) -> str | None:
    if not request.tools.built_in:
        return None
    for index, tool in enumerate(request.tools.items):
        if as_str(tool.get("type")).startswith(type_prefix):
            return f"tools.{index}"
    return None


def _source(kind: str, request: Request) -> str | None:
    if request.history.features.isdisjoint(("image", "document")):
        return None
    for link in request.history.links():
        for position, block in enumerate(link.message.blocks):
            for part in with_nested([block]):
                if as_dict(part.get("source")).get("type") == kind:
                    return f"{link.path}.content.{position}"
    return None


def _output_format(request: Request) -> str | None:
    if request.output_format:
        return "output_config.format"
    return None


FEATURES: dict[str, Callable[[Request], str | None]] = {
    "web search": partial(_tool, "web_search_"),
    "web fetch": partial(_tool, "web_fetch_"),
    "code execution": partial(_tool, "code_execution_"),
    "MCP servers": partial(_field, "mcp_servers"),
    "fallbacks": partial(_field, "fallbacks"),
    "structured outputs": _output_format,
    "URL sources": partial(_source, "url"),
    "file sources": partial(_source, "file"),
}
SERVER_SIDE = ("web search", "web fetch", "code execution", "MCP servers", "file sources")


# A result's delivery, acted out over a platform's frames.


def respond(result: Result, headers: Mapping[str, str], frames: list[bytes]) -> Response:
    """`frames` are a stream's events, or a whole body. With none, a lost connection comes before the status line."""
    delivery = result.delivery
    if not delivery.fault:  # a client that has read the stop reason has the whole reply, even if it leaves then
        frames = [*frames[:-2], b"".join(frames[-2:])]

    before: list[Pause | Drop] = []
    if delivery.delay:
        before.append(Pause(delivery.delay))

    chunks: list[Chunk] = []
    for index, frame in enumerate(frames):
        if delivery.pace and index > 0:
            chunks.append(Pause(delivery.pace))
        if delivery.split_characters:
            chunks += _UP_TO_A_SPLIT.findall(frame)
        else:
            chunks.append(frame)

    interruption = _interruption(result)
    if interruption is not None:
        if frames:
            chunks.append(interruption)
        else:
            before.append(interruption)

    all_headers = {**headers, **result.headers}
    return Response(result.status, list(all_headers.items()), chunks, before)


def _interruption(result: Result) -> Pause | Drop | None:
    fault = result.delivery.fault
    if fault == "stall":
        return Pause(math.inf)
    if fault == "drop":
        return Drop()
    if fault and result.events is None:  # only a stream can end early, or hold an error
        return Drop()
    return None


def respond_whole(result: Result, headers: Mapping[str, str]) -> Response:
    if result.body is None:
        frames = []
    elif isinstance(result.body, bytes):
        frames = [result.body]
    else:
        frames = [to_bytes(dumps(result.body))]
    return respond(result, {"content-type": "application/json", **headers}, frames)
