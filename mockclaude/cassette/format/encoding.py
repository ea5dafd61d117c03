"""Writing the cassette format, which docs/reference/cassettes.md describes.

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
    if not isinstance(messages, list):
        return False
    return all(isinstance(each, dict) and "role" in each for each in messages)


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
    replies: dict[bytes, _Call] = field(default_factory=dict)  # the first call that got each, by `_echo_key`

    def remember(self, call: _Call, exchange: Exchange) -> None:
        self.last = call
        for number in call.numbers:
            self.messages[number] = call
        if exchange.message:
            reply = {"role": "assistant", "content": exchange.message["content"]}
            self.replies.setdefault(_echo_key(reply), call)

    def call_that_replied(self, message: Json) -> _Call | None:
        """The call whose reply this message echoes, if there is one."""
        if not self.replies:
            return None
        return self.replies.get(_echo_key(message))


class _StoredMessages(NamedTuple):
    """A request's messages as its entry holds them."""

    items: list[Json]  # each is a new message, or a reference
    source: _Call | None  # what the last reference refers to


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
        self._numbers: dict[bytes, int] = {}  # of messages, by their content
        self._by_identity: dict[int, _Message] = {}  # each request repeats the messages of the one before
        for exchange in exchanges:
            self.add(exchange)

    def add(self, exchange: Exchange) -> None:
        owner = exchange.tests[:1]  # the first test that uses it, if any does
        test = self._tests[owner]
        messages = self._messages_of(exchange)
        call = _Call(
            name=self._next_name(owner),
            request=_request_of(exchange),
            response=_response_of(exchange),
            numbers=[message.number for message in messages],
        )

        stored_messages = _with_references(messages, call.numbers, test)
        request = call.request | _own_request_of(exchange, messages, stored_messages.items)
        response = call.response | _own_response_of(exchange)

        entry = _heading(call.name, exchange)
        base_request = None
        base_response = None
        # A call of the same conversation is likely to differ least.
        like = stored_messages.source or test.last
        if like:
            entry["like"] = like.name
            base_request = like.request
            base_response = like.response
        entry["request"] = self._packer.pack(request, base_request, (call.name, "request"), owner)
        entry["response"] = self._packer.pack(response, base_response, (call.name, "response"), owner)

        self.entries.append("  " + opened(entry, depth=2))
        test.remember(call, exchange)

    def text(self, **notes: Any) -> str:
        """The whole file. `notes` are further keys at its top."""
        head = {"format": FORMAT, "version": VERSION, **notes}
        lines = ["{"]
        for key, value in head.items():
            member = lay_out(value, depth=1, label=f"{json.dumps(key)}: ")
            lines.append(f" {member},")
        lines.append(' "exchanges": [')
        lines.append(",\n".join(self.entries))
        return "\n".join(lines) + CLOSING

    def _next_name(self, owner: tuple[str, ...]) -> str:
        prefix = ""
        if owner:
            test_hash = digest(to_bytes(owner[0])).hex()
            prefix = test_hash[:6] + "-"
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix]}"

    def _messages_of(self, exchange: Exchange) -> list[_Message]:
        if not has_messages(exchange.request):
            return []
        messages = []
        for sent in exchange.request["messages"]:
            message = self._by_identity.get(id(sent))
            if message is None:
                message = self._read(sent)
                self._by_identity[id(sent)] = message
            messages.append(message)
        return messages

    def _read(self, sent: Json) -> _Message:
        bare, markers = _without_markers(sent)
        next_number = len(self._numbers)
        number = self._numbers.setdefault(freeze(bare), next_number)
        return _Message(number, bare, markers, sent)


def _heading(name: str, exchange: Exchange) -> Json:
    heading: Json = {"exchange": name}
    if exchange.tests:
        heading["tests"] = list(exchange.tests)
    if exchange.date is not None:
        heading["date"] = exchange.date
    if exchange.spare:
        heading["spare"] = True
    return heading


def _request_of(exchange: Exchange) -> Json:
    """The parts of a request that tend to repeat in the next one."""
    request: Json = {"method": exchange.method, "path": exchange.path, "headers": exchange.request_headers}
    if has_messages(exchange.request):
        request["body"] = {key: value for key, value in exchange.request.items() if key != "messages"}
    elif exchange.request is not None:
        request["body"] = exchange.request
    return request


def _own_request_of(exchange: Exchange, messages: list[_Message], items: list[Json]) -> Json:
    """The parts of a request that are never inherited. `items` are its messages as they are stored."""
    request: Json = {}
    if has_messages(exchange.request):
        request["messages"] = items
    if exchange.request_digest:
        request["digest"] = exchange.request_digest
    markers = _markers_of(messages)
    if markers:
        request["cache_control"] = markers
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
        # Without message_start, message_delta and message_stop.
        response["events"] = fold(exchange.events[1:-2])
    elif exchange.events is not None:
        response["events"] = fold(exchange.events)
    if exchange.text is not None:
        response["text"] = exchange.text
    if exchange.dropped:
        response["dropped"] = True
    return response


def _is_whole(events: list[Json]) -> bool:
    """Whether a stream opens and closes as the API's do."""
    if len(events) < 3:
        return False
    return (
        events[0].get("type") == "message_start"
        and events[-2].get("type") == "message_delta"
        and events[-1] == {"type": "message_stop"}
    )


def _with_references(messages: list[_Message], numbers: list[int], test: _Test) -> _StoredMessages:
    """The messages, with a reference for each run that the test has sent and each reply that it has had."""
    items: list[Json] = []
    source = None
    index = 0
    while index < len(messages):
        message = messages[index]
        sender = test.messages.get(message.number)
        if sender:
            start = sender.numbers.index(message.number)
            count = run_length(numbers, index, sender.numbers, start)
            items.append({"request": sender.name, "from": start, "count": count})
            source = sender
            index += count
            continue

        replier = test.call_that_replied(message.bare)
        if replier:
            items.append({"reply": replier.name})
            source = replier
        else:
            items.append(message.bare)
        index += 1
    return _StoredMessages(items, source)


def _echo_key(message: Json) -> bytes:
    """The same for a reply and its echo. An SDK may reorder a block's keys, which matters only in a tool's input."""
    blocks = as_list(message.get("content"))
    inputs = [as_dict(block).get("input") for block in blocks]
    with_sorted_keys = json.dumps(message, sort_keys=True)
    return digest(with_sorted_keys.encode(), freeze(inputs))


def _without_markers(message: Json) -> tuple[Json, dict[int, Any]]:
    """The message without its `cache_control` markers, and those markers by the index of their block."""
    blocks = list(as_list(message.get("content")))
    markers = {}
    for position, block in enumerate(blocks):
        if "cache_control" in as_dict(block):
            bare_block = dict(block)
            markers[position] = bare_block.pop("cache_control")
            blocks[position] = bare_block
    if not markers:
        return message, markers
    return {**message, "content": blocks}, markers


def _markers_of(messages: list[_Message]) -> Json:
    """Every marker of a request, by `MESSAGE.BLOCK`."""
    markers = {}
    for index, message in enumerate(messages):
        for position, marker in message.markers.items():
            markers[f"{index}.{position}"] = marker
    return markers
