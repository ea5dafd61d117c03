"""Writing the cassette format, which docs/cassette-format.md describes.

Each exchange becomes one entry, which refers only to earlier ones, so that a recording can be appended to. Within a
test, an entry holds its new messages and what else differs from an earlier call. Between tests nothing is shared but
long values (see `packing`), and each test numbers its own exchanges. So recording one test again leaves the lines of
the others alone.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...api.values import Json, as_dict, as_list, digest, freeze, to_bytes
from ..exchange import Exchange
from .folding import fold
from .layout import lay_out, opened
from .packing import Packer, run_length

FORMAT = "mockclaude-cassette"
VERSION = 3
CLOSING = "\n ]\n}\n"


def has_messages(body: object) -> bool:
    """Whether the body has a list of messages that each have a role."""
    messages = as_dict(body).get("messages")
    return isinstance(messages, list) and all(isinstance(each, dict) and "role" in each for each in messages)


class _Message(NamedTuple):
    """A message, with its cache markers taken out so that a moving one does not make a new message."""

    number: int  # the same for equal messages. It is never written
    bare: Json
    markers: dict[int, Any]  # by the block's index
    sent: Json  # kept so that no other object takes its identity


@dataclass
class _Call:
    """An exchange that has been written, and what later ones of its test can take from it."""

    name: str
    request: Json  # the fields that are inherited
    response: Json
    numbers: list[int]  # of its messages


@dataclass
class _Test:
    """What the exchanges of one test have held so far."""

    last: _Call | None = None
    messages: dict[int, _Call] = field(default_factory=dict)  # the last call that sent each, by number
    replies: dict[bytes, _Call] = field(default_factory=dict)


class Encoder:
    """Writes a cassette. It takes exchanges one at a time, so that a long recording can be saved after each.

    Attributes:
        entries: The text of each exchange. Adding one never changes those before it.
    """

    def __init__(self, exchanges: Iterable[Exchange] = ()) -> None:
        self.entries: list[str] = []
        self._packer = Packer()
        self._tests: defaultdict[tuple[str, ...], _Test] = defaultdict(_Test)
        self._counts: Counter[str] = Counter()  # of exchanges, by the prefix of their names
        self._numbers: dict[bytes, int] = {}
        self._by_identity: dict[int, _Message] = {}  # each request repeats the messages of the one before
        for exchange in exchanges:
            self.add(exchange)

    def add(self, exchange: Exchange) -> None:
        owner = exchange.tests[:1]
        test = self._tests[owner]
        sent = exchange.request["messages"] if has_messages(exchange.request) else None
        messages = [self._by_identity.get(id(each)) or self._read(each) for each in sent or ()]
        numbers = [message.number for message in messages]
        call = _Call(self._next_name(owner), _request_of(exchange, sent), _response_of(exchange), numbers)

        items, source = _references(messages, numbers, test)
        request = dict(call.request)
        if sent is not None:
            request["messages"] = items
        if exchange.request_digest:
            request["digest"] = exchange.request_digest
        if markers := _markers_of(messages):
            request["cache_control"] = markers
        response = call.response | _own_response_of(exchange)

        entry = _heading(call.name, exchange)
        base_request, base_response = None, None
        if like := source or test.last:
            entry["like"] = like.name
            base_request, base_response = like.request, like.response
        entry["request"] = self._packer.pack(request, base_request, (call.name, "request"), owner)
        entry["response"] = self._packer.pack(response, base_response, (call.name, "response"), owner)
        self.entries.append("  " + opened(entry, 2))

        test.last = call
        test.messages.update(dict.fromkeys(numbers, call))
        if exchange.message:
            reply = {"role": "assistant", "content": exchange.message["content"]}
            test.replies.setdefault(_echo_key(reply), call)

    def text(self, **notes: Any) -> str:
        """The whole file. `notes` are further keys at its top."""
        head = {"format": FORMAT, "version": VERSION, **notes}
        lines = [lay_out(value, 1, f"{json.dumps(key)}: ") for key, value in head.items()]
        return "{\n " + ",\n ".join(lines) + ',\n "exchanges": [\n' + ",\n".join(self.entries) + CLOSING

    def _next_name(self, owner: tuple[str, ...]) -> str:
        prefix = ""
        if owner:
            prefix = digest(to_bytes(owner[0])).hex()[:6] + "-"
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix]}"

    def _read(self, sent: Json) -> _Message:
        bare, markers = _without_markers(sent)
        number = self._numbers.setdefault(freeze(bare), len(self._numbers))
        message = self._by_identity[id(sent)] = _Message(number, bare, markers, sent)
        return message


def _heading(name: str, exchange: Exchange) -> Json:
    heading: Json = {"exchange": name}
    if exchange.tests:
        heading["tests"] = list(exchange.tests)
    if exchange.date is not None:
        heading["date"] = exchange.date
    if exchange.spare:
        heading["spare"] = True
    return heading


def _request_of(exchange: Exchange, messages: list[Json] | None) -> Json:
    """The parts of a request that tend to repeat in the next one."""
    request: Json = {"method": exchange.method, "path": exchange.path, "headers": exchange.request_headers}
    if messages is not None:
        request["body"] = {key: value for key, value in exchange.request.items() if key != "messages"}
    elif exchange.request is not None:
        request["body"] = exchange.request
    return request


def _response_of(exchange: Exchange) -> Json:
    """The parts of a response that tend to repeat in the next one."""
    response: Json = {"status": exchange.status, "headers": exchange.response_headers}
    if exchange.response is not None:
        response["body"] = exchange.response
    if exchange.events and _is_whole(exchange.events):
        response["message_start"] = exchange.events[0]
        response["message_delta"] = exchange.events[-2]
    return response


def _own_response_of(exchange: Exchange) -> Json:
    """The parts of a response that are never inherited."""
    response: Json = {}
    if exchange.events and _is_whole(exchange.events):
        response["events"] = fold(exchange.events[1:-2])
    elif exchange.events is not None:
        response["events"] = fold(exchange.events)
    if exchange.text is not None:
        response["text"] = exchange.text
    if exchange.dropped:
        response["dropped"] = True
    return response


def _is_whole(events: list[Json]) -> bool:
    outer = [event.get("type") for event in (events[0], *events[-2:])]
    return outer[:2] == ["message_start", "message_delta"] and events[-1] == {"type": "message_stop"}


def _references(messages: list[_Message], numbers: list[int], test: _Test) -> tuple[list[Json], _Call | None]:
    """The messages with each run that the test has seen as a reference, and the call that the last one refers to."""
    items: list[Json] = []
    source = None
    index = 0
    while index < len(messages):
        count = 1
        if seen := test.messages.get(numbers[index]):
            source = seen
            start = source.numbers.index(numbers[index])
            count = run_length(numbers, index, source.numbers, start)
            items.append({"request": source.name, "from": start, "count": count})
        elif test.replies and (replied := test.replies.get(_echo_key(messages[index].bare))):
            source = replied
            items.append({"reply": source.name})
        else:
            items.append(messages[index].bare)
        index += count
    return items, source


def _echo_key(message: Json) -> bytes:
    """The same for a reply and its echo. An SDK may reorder a block's keys, which matters only in a tool's input."""
    inputs = [as_dict(block).get("input") for block in as_list(message.get("content"))]
    return digest(json.dumps(message, sort_keys=True).encode(), freeze(inputs))


def _without_markers(message: Json) -> tuple[Json, dict[int, Any]]:
    blocks = list(as_list(message.get("content")))
    markers = {}
    for position, block in enumerate(blocks):
        if "cache_control" in as_dict(block):
            blocks[position] = dict(block)
            markers[position] = blocks[position].pop("cache_control")
    if not markers:
        return message, markers
    return {**message, "content": blocks}, markers


def _markers_of(messages: list[_Message]) -> Json:
    markers = {}
    for index, message in enumerate(messages):
        if message.markers:
            markers.update({f"{index}.{position}": marker for position, marker in message.markers.items()})
    return markers
