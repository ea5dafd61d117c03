"""Writing the cassette format, which docs/cassettes.md describes: each message once, and the rest as differences."""

import json
from collections.abc import Iterable
from typing import Any

from ..common.values import ABSENT, Json, as_dict, as_list, first_difference
from .exchange import Exchange
from .folding import fold

FORMAT = "mockclaude-cassette"
VERSION = 2  # adds `tests` and `request.digest`. A file that needs neither is written as version 1
CLOSING = "\n ]\n}\n"
REMOVED = "$removed"
_ONE_LINE = 110
_LISTS_TO_OPEN = ("messages", "content", "events", "tools", "system")


def flat(exchange: Exchange) -> Json:
    """The parts of an exchange that tend to repeat in the next one."""
    request: Json = {"method": exchange.method, "path": exchange.path, "headers": exchange.request_headers}
    response: Json = {"status": exchange.status, "headers": exchange.response_headers}
    if exchange.request is not None:
        request["body"] = exchange.request
        if has_messages(exchange.request):
            request["body"] = {key: value for key, value in exchange.request.items() if key != "messages"}
    if exchange.response is not None:
        response["body"] = exchange.response
    if exchange.events and is_regular(exchange.events):
        response |= {"message_start": exchange.events[0], "message_delta": exchange.events[-2]}
    return {"request": request, "response": response}


def has_messages(body: object) -> bool:
    messages = as_dict(body).get("messages")
    return isinstance(messages, list) and all("role" in as_dict(message) for message in messages)


def is_regular(events: list[Json]) -> bool:
    outer = [event.get("type") for event in (events[0], *events[-2:])]
    return outer[:2] == ["message_start", "message_delta"] and events[-1] == {"type": "message_stop"}


def patched(base: Any, patch: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    merged = {**base, **{key: patched(base.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in merged.items() if not (key in base and patch.get(key) == REMOVED)}


def _patch(base: Any, new: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(new, dict)):
        return new
    changed = {key: value for key, value in new.items() if key not in base or _key(base[key]) != _key(value)}
    removed = dict.fromkeys((key for key in base if key not in new), REMOVED)
    return {**{key: _patch(base.get(key, ABSENT), value) for key, value in changed.items()}, **removed}


def _key(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _without_markers(message: Json, index: int, markers: Json) -> Json:
    blocks = as_list(message.get("content"))
    marked = [position for position, block in enumerate(blocks) if "cache_control" in as_dict(block)]
    if not marked:
        return message
    blocks = list(blocks)
    for position in marked:
        blocks[position] = dict(blocks[position])
        markers[f"{index}.{position}"] = blocks[position].pop("cache_control")
    return {**message, "content": blocks}


class Encoder:
    """Takes exchanges one at a time, so that a long recording can be saved after each."""

    def __init__(self, exchanges: Iterable[Exchange] = ()) -> None:
        self.entries: list[str] = []
        self._version = 1
        self._flat: list[Json] = []
        self._requests: list[list[int]] = []  # the messages of each request, by number
        self._numbers: dict[str, int] = {}
        self._last_seen: dict[int, tuple[int, int]] = {}  # message: (exchange, index)
        self._replies: dict[str, int] = {}
        for exchange in exchanges:
            self.add(exchange)

    def add(self, exchange: Exchange) -> None:
        count = len(self.entries)
        markers: Json = {}
        sent = exchange.request["messages"] if has_messages(exchange.request) else []
        messages, base = self._references([_without_markers(message, i, markers) for i, message in enumerate(sent)])

        whole = flat(exchange)
        entry: Json = {"exchange": count + 1, **whole}
        if count:
            base = count - 1 if base is None else base
            patch = _patch(self._flat[base], whole)
            if not first_difference(patched(self._flat[base], patch), whole, ""):
                entry = {"exchange": count + 1, "like": base + 1, "request": {}, "response": {}, **patch}
        request, response = dict(entry["request"]), dict(entry["response"])
        if has_messages(exchange.request):
            request["messages"] = messages
        if exchange.request_digest:
            request["digest"] = exchange.request_digest
        if markers:
            request["cache_control"] = markers
        if exchange.events is not None:
            response["events"] = fold(
                exchange.events[1:-2] if "message_start" in whole["response"] else exchange.events
            )
        if exchange.text is not None:
            response["text"] = exchange.text
        if exchange.dropped:
            response["dropped"] = True

        self._flat.append(whole)
        if exchange.tests:
            entry = {"exchange": count + 1, "tests": list(exchange.tests), **entry}
        self._version = VERSION if exchange.tests or exchange.request_digest else self._version
        self.entries.append("  " + _layout({**entry, "request": request, "response": response}, 2))
        if exchange.message:
            self._replies.setdefault(_key({"role": "assistant", "content": exchange.message["content"]}), count)

    def _references(self, messages: list[Json]) -> tuple[list[Json], int | None]:
        """The messages with each run seen before as a reference, and the exchange that the last run came from."""
        keys = [_key(message) for message in messages]
        numbers = [self._numbers.setdefault(key, len(self._numbers)) for key in keys]
        items: list[Json] = []
        base, index = None, 0
        while index < len(messages):
            run = 1
            if seen := self._last_seen.get(numbers[index]):
                source, start = seen
                earlier = self._requests[source]
                while index + run < len(numbers) and earlier[start + run : start + run + 1] == [numbers[index + run]]:
                    run += 1
                items.append({"request": source + 1, "from": start, "count": run})
                base = source
            elif keys[index] in self._replies:
                base = self._replies[keys[index]]
                items.append({"reply": base + 1})
            else:
                items.append(messages[index])
            index += run
        for position in reversed(range(len(numbers))):
            self._last_seen[numbers[position]] = (len(self._requests), position)
        self._requests.append(numbers)
        return items, base

    def text(self, **notes: Any) -> str:
        """`notes` are further keys at the top. An `unfinished` file may yet need the newest version."""
        head = {"format": FORMAT, "version": VERSION if notes.get("unfinished") else self._version, **notes}
        lines = "".join(f" {json.dumps(key)}: {json.dumps(value)},\n" for key, value in head.items())
        return f'{{\n{lines} "exchanges": [\n' + ",\n".join(self.entries) + CLOSING


def _layout(value: Any, depth: int, key: str = "") -> str:
    """JSON with one message or block to a line, so that a review shows which one changed."""
    line = json.dumps(value, ensure_ascii=False)
    holds_list = isinstance(value, dict) and any(isinstance(value.get(name), list) for name in _LISTS_TO_OPEN)
    if len(line) <= _ONE_LINE or depth > 6:
        return line
    if isinstance(value, dict) and (depth <= 3 or (holds_list and key != "content")):
        parts = [
            f"{json.dumps(name, ensure_ascii=False)}: {_layout(item, depth + 1, name)}" for name, item in value.items()
        ]
    elif isinstance(value, list) and key in _LISTS_TO_OPEN:
        parts = [_layout(item, depth + 1, key) for item in value]
    else:
        return line
    inner = " " * (depth + 1)
    return f"{line[0]}\n{inner}" + f",\n{inner}".join(parts) + f"\n{' ' * depth}{line[-1]}"
