"""One recorded request and its answer, in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ..api import results, sse
from ..api.blocks import blocks_of
from ..api.conversation.history import History
from ..api.conversation.request import Request
from ..api.conversation.threads import Threads
from ..api.http import BATCHES, COUNT_TOKENS, MESSAGES
from ..api.models import ModelTable
from ..api.results import Delivery, Result
from ..api.secrets.credentials import CONVERSATION
from ..api.stand_ins import map_sealed, stand_in_for
from ..api.stream import Style, to_events, to_message
from ..api.values import Json, as_dict, as_list, dumps, fingerprint, map_strings, to_binary, to_bytes, to_text
from ..platforms.platform import Operation

# Every other header is dropped: it holds a secret, names an account, or changes on every run.
REQUEST_HEADERS = ("anthropic-version", "anthropic-beta")
RESPONSE_HEADERS = ("content-type", "retry-after", "x-should-retry", "x-amzn-errortype")


def allowed(headers: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
    return {
        name: headers[name]
        for name in names
        if name in headers and headers[name].isascii() and headers[name].isprintable()
    }


@dataclass
class Exchange:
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
    operation: Operation | None = field(default=None, compare=False, repr=False)  # as sent to a cloud; never saved

    @property
    def route(self) -> str:
        return self.path.partition("?")[0]

    @cached_property
    def message(self) -> Json | None:
        """The reply, or as much of it as was streamed."""
        message = as_dict(self.response if self.events is None else to_message(self.events))
        if self.status != 200 or self.route != MESSAGES or not isinstance(message.get("content"), list):
            return None
        return {**message, "content": blocks_of(message["content"])}

    @cached_property
    def identity(self) -> str:
        """What finds it again in a file that another process has rewritten."""
        body = self.request
        if messages := as_list(as_dict(body).get("messages")):  # all of them would take quadratic time
            body = {**body, "messages": [len(messages), messages[0], messages[-1]]}
        facts = [self.method, self.path, body, self.request_digest, self.status, self.response, self.events, self.text]
        # Real signatures give way to stand-ins when an old file is next written.
        return fingerprint(map_sealed(facts, stand_in_for)).hex()

    def body(self) -> bytes:
        if self.events is not None:
            return b"".join(map(sse.frame, self.events))
        return to_bytes(dumps(self.response)) if self.text is None else to_binary(self.text)


def exchange_of(operation: Operation, result: Result) -> Exchange:
    """In the Messages API's own form whichever platform it came from, so that it replays on any."""
    platform, body = operation.platform, result.body
    hide = partial(map_strings, change=partial(platform.without_account, operation))
    request = operation.json
    if request and operation.model_id:
        request = {name: value if name in CONVERSATION else hide(value) for name, value in request.items()}
    text = to_text(body) if isinstance(body, bytes) else None
    response = body if result.events is None and text is None else None
    return Exchange(
        method=operation.sent.method,
        path=operation.target,
        request_headers=allowed(operation.headers, REQUEST_HEADERS),
        request=request,
        status=result.status,
        response_headers=allowed(result.headers, RESPONSE_HEADERS),
        response=hide(response) if result.status >= 400 else response,
        events=result.events and [hide(each) if each.get("type") == "error" else each for each in result.events],
        text=hide(text) if result.status >= 400 else text,
        dropped=result.delivery.fault == "drop",
        request_digest=operation.digest,
        operation=operation if operation.model_id else None,
    )


def requests_of(exchanges: Iterable[Exchange], models: ModelTable) -> Iterator[tuple[Exchange, Request | None]]:
    """Each exchange with its request read and its thread rebuilt. No request for other routes."""
    threads, root = Threads(), History()
    links: dict[tuple[History, int], History] = {}  # a cassette shares its messages, so most are known by identity
    for exchange in list(exchanges):
        body, counting = exchange.request, exchange.route == COUNT_TOKENS
        if exchange.method != "POST" or exchange.route not in (MESSAGES, COUNT_TOKENS) or not isinstance(body, dict):
            yield exchange, None
            continue
        thread = threads.find(body)
        history = thread.history if thread else root
        for raw in as_list(body.get("messages")):
            key = (history, id(raw))
            history = links.get(key) or links.setdefault(key, history.extend([raw]))
        request = Request(
            body, exchange.request_headers, models, history, thread=thread, counting=counting, recorded=True
        )
        yield exchange, request
        if exchange.message:
            threads.store(request, exchange.message)


# A recording as a result, in whichever of JSON and events the request asks for.


def as_result(exchange: Exchange, stream: bool) -> Result:
    message, events, status = exchange.message, exchange.events, exchange.status
    delivery = Delivery(fault="drop" if exchange.dropped else None)
    if events is None and not (message and stream):
        headers = {**(results.retry_headers(status) if status >= 400 else {}), **exchange.response_headers}
        body = exchange.body() if exchange.response is None else exchange.response
        return Result(status, body, None, headers, delivery)
    if stream:
        return Result(status, message, to_events(message or {}, Style()) if events is None else events, {}, delivery)
    if message and message.get("stop_reason"):
        return Result(200, message)
    # A stream that failed, asked for whole.
    for event in events or ():
        if event.get("type") == "error":
            kind = as_dict(event.get("error")).get("type")
            status = next((status for status, (name, _) in results.STATUSES.items() if name == kind), 500)
            return Result(status, event, None, results.retry_headers(status))
    return Result(delivery=Delivery(fault="drop"))


# A real batch is polled for minutes. Only the last poll of a run says anything that a replay needs.


def needless_polls(exchanges: Sequence[Exchange]) -> set[int]:
    """The indexes of those that found a batch unfinished, and were followed by another with nothing done in between."""
    needless, pending = set(), dict[str, int]()
    for index, exchange in enumerate(exchanges):
        if exchange.route.startswith(f"{BATCHES}/"):
            id, _, action = exchange.route.removeprefix(f"{BATCHES}/").partition("/")
            earlier, is_poll = pending.pop(id, None), (exchange.method, action, exchange.status) == ("GET", "", 200)
            if is_poll and earlier is not None:
                needless.add(earlier)
            if is_poll and as_dict(exchange.response).get("processing_status") != "ended":
                pending[id] = index
    return needless
