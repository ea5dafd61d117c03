"""An exchange: one recorded request and its answer.

It is held in the Messages API's own form, whichever platform or recorder it came from, so it replays on any platform.
`double/exchanges.py` makes one from HTTP. This module reads it back: its request with `requests_of`, and its answer
with `as_result`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..api import results, sse
from ..api.blocks import blocks_of
from ..api.catalog.models import ModelTable
from ..api.conversation.history import History
from ..api.conversation.request import Request
from ..api.conversation.threads import Threads
from ..api.http import BATCHES, COUNT_TOKENS, MESSAGES, HttpRequest
from ..api.results import Delivery, Result
from ..api.stand_ins import map_sealed, stand_in_for
from ..api.stream import Style, to_events, to_message
from ..api.values import Json, as_dict, as_list, dumps, fingerprint, to_binary, to_bytes

# Marks a request that was worked out from a stored conversation, and so is not all that was sent.
STORED_HEADER = "x-mockclaude-stored"
UNANSWERED = 0  # the status of a stored conversation's last request

# Every other header is dropped: it holds a secret, names an account, or changes on every run.
REQUEST_HEADERS = ("anthropic-version", "anthropic-beta", STORED_HEADER)
RESPONSE_HEADERS = ("content-type", "retry-after", "x-should-retry", "x-amzn-errortype")


@dataclass
class Exchange:
    """A request and its answer. Two are equal if they say the same and belong to the same tests."""

    method: str = "POST"
    path: str = MESSAGES  # with its query
    request_headers: dict[str, str] = field(default_factory=dict)
    request: Any = None  # None where the body was empty or not JSON
    status: int = 200
    response_headers: dict[str, str] = field(default_factory=dict)

    # The answer is one of these three.
    response: Any = None
    events: list[Json] | None = None
    text: str | None = None

    dropped: bool = False  # the connection was lost
    request_digest: str | None = None  # of a body that was not JSON
    tests: tuple[str, ...] = ()  # that use it, where tests can share the cassette
    spare: bool = False  # it may be in use, but no test fails for leaving it unused
    date: str | None = field(default=None, compare=False)  # when it was recorded, as 2026-12-29, in UTC

    # The request as a cloud got it, for that platform's own rules. It is never saved.
    sent_to_cloud: HttpRequest | None = field(default=None, compare=False, repr=False)
    # The index of an earlier exchange of its file, whose messages go ahead of this request's. `whole` puts them in.
    follows: int | None = None

    @property
    def route(self) -> str:
        return self.path.partition("?")[0]

    @property
    def is_question(self) -> bool:
        """Whether it is on a route that takes a conversation, to answer or to count."""
        return self.method == "POST" and self.route in (MESSAGES, COUNT_TOKENS)

    def may_belong_to(self, test: str | None) -> bool:
        """One that names no test may be any test's."""
        return not self.tests or test in self.tests

    @cached_property
    def message(self) -> Json | None:
        """The reply, or as much of it as was streamed."""
        if self.status != 200 or self.route != MESSAGES:
            return None
        if self.events is None:
            message = as_dict(self.response)
        else:
            message = as_dict(to_message(self.events))
        if not isinstance(message.get("content"), list):
            return None
        return {**message, "content": blocks_of(message["content"])}

    @cached_property
    def identity(self) -> str:
        """What finds it again in a file that another process has rewritten."""
        body = self.request
        messages = as_list(as_dict(body).get("messages"))
        if messages:  # all of them would take quadratic time
            body = {**body, "messages": [len(messages), messages[0], messages[-1]]}
        facts = [self.method, self.path, body, self.request_digest, self.status, self.response, self.events, self.text]
        # Real signatures give way to stand-ins when an old file is next written.
        return fingerprint(map_sealed(facts, stand_in_for)).hex()

    def body(self) -> bytes:
        """Of the answer."""
        if self.events is not None:
            return b"".join(sse.frame(event) for event in self.events)
        if self.text is not None:
            return to_binary(self.text)
        return to_bytes(dumps(self.response))


def allowed(headers: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
    """The headers that an exchange keeps."""
    kept = {}
    for name in names:
        value = headers.get(name)
        if value is not None and value.isascii() and value.isprintable():
            kept[name] = value
    return kept


def whole(exchanges: Iterable[Exchange]) -> list[Exchange]:
    """A file's exchanges, each with all of its messages."""
    found: list[Exchange] = []
    for exchange in exchanges:
        if exchange.follows is not None:
            messages = found[exchange.follows].request["messages"] + exchange.request["messages"]
            exchange = replace(exchange, request={**exchange.request, "messages": messages}, follows=None)
        found.append(exchange)
    return found


def requests_of(exchanges: Iterable[Exchange], models: ModelTable) -> Iterator[tuple[Exchange, Request | None]]:
    """Each exchange with its request read and its thread rebuilt. There is no request for other routes."""
    threads = Threads()
    empty = History()
    # A cassette shares its messages, so most are known by identity.
    longer: dict[tuple[History, int], History] = {}
    histories: dict[int, History] = {}

    for index, exchange in enumerate(list(exchanges)):
        body = exchange.request
        if not exchange.is_question or not isinstance(body, dict):
            yield exchange, None
            continue

        thread = threads.find(body)
        history = thread.history if thread else empty
        if exchange.follows is not None:
            history = histories[exchange.follows]
        for message in as_list(body.get("messages")):
            key = (history, id(message))
            if key not in longer:
                longer[key] = history.extend([message])
            history = longer[key]
        histories[index] = history

        counting = exchange.route == COUNT_TOKENS
        headers = exchange.request_headers
        request = Request(body, headers, models, history, thread=thread, counting=counting, recorded=True)
        yield exchange, request
        if exchange.message:
            threads.store(request, exchange.message)


def as_result(exchange: Exchange, stream: bool) -> Result:
    """The answer, in whichever of JSON and events the request asks for."""
    delivery = Delivery(fault="drop" if exchange.dropped else None)
    message = exchange.message

    if exchange.events is not None:
        if stream:
            return Result(exchange.status, message, exchange.events, {}, delivery)
        if message and message.get("stop_reason"):
            return Result(200, message)
        return _failure_of_stream(exchange.events)

    if message and stream:
        return Result(exchange.status, message, to_events(message, Style()), {}, delivery)

    headers: dict[str, str] = {}
    if exchange.status >= 400:
        headers.update(results.retry_headers(exchange.status))
    headers.update(exchange.response_headers)
    body = exchange.response
    if body is None:
        body = exchange.body()
    return Result(exchange.status, body, None, headers, delivery)


def _failure_of_stream(events: list[Json]) -> Result:
    """What a client that does not stream gets in place of a stream that failed."""
    for event in events:
        if event.get("type") == "error":
            status = _status_of(as_dict(event.get("error")).get("type"))
            return Result(status, event, None, results.retry_headers(status))
    return Result(delivery=Delivery(fault="drop"))


def _status_of(error_type: object) -> int:
    for status, (name, _) in results.STATUSES.items():
        if name == error_type:
            return status
    return 500


def needless_polls(exchanges: Sequence[Exchange]) -> set[int]:
    """The indexes of the polls that a replay does not need.

    A real batch is polled for minutes. A poll is needless if it found the batch unfinished, and another followed it
    with nothing done to the batch in between.
    """
    needless = set()
    unfinished: dict[str, int] = {}  # by batch: the poll that was the last thing done to it
    for index, exchange in enumerate(exchanges):
        if not exchange.route.startswith(f"{BATCHES}/"):
            continue
        batch, _, action = exchange.route.removeprefix(f"{BATCHES}/").partition("/")
        earlier = unfinished.pop(batch, None)
        is_poll = exchange.method == "GET" and not action and exchange.status == 200
        if not is_poll:
            continue
        if earlier is not None:
            needless.add(earlier)
        if as_dict(exchange.response).get("processing_status") != "ended":
            unfinished[batch] = index
    return needless
