"""Taking secrets out of an exchange. The same text is scrubbed alike everywhere, so an exact echo stays exact."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ..api.signatures import lookalike
from ..api.stream import TEXT_DELTAS
from ..common.secrets import PLACEHOLDER, hide_keys
from ..common.values import Json, as_dict, as_int, as_str, freeze
from .encoding import has_messages
from .exchange import Exchange, read_json

Pattern = str | re.Pattern[str]

# These hold no one's words, and a pattern that hit them by chance would break the conversation.
_STRUCTURE = frozenset(
    {"type", "role", "id", "tool_use_id", "tool_id", "model", "name", "tool_name", "media_type", "stop_reason", "ttl"}
    | {"previous_message_id", "display"}
)
_SEALED = frozenset({"signature", "encrypted_content", "encrypted_index", "encrypted_stdout"})


def compile_patterns(patterns: Pattern | Iterable[Pattern]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(pattern) for pattern in ([patterns] if isinstance(patterns, str | re.Pattern) else patterns)]
    except re.error as error:
        raise ValueError(f"a pattern is not a valid regular expression: {error}") from None


class Scrubber:
    def __init__(self, patterns: Pattern | Iterable[Pattern] = (), *, resign: bool = False) -> None:
        self._patterns = compile_patterns(patterns)
        self._reseal: Callable[[str], str] = lookalike if resign else str
        self._messages: dict[bytes, Any] = {}  # each request repeats the ones before

    def request(self, body: Any) -> Any:
        if not has_messages(body):
            return self._value(body)
        return {**self._value({**body, "messages": []}), "messages": [self._message(each) for each in body["messages"]]}

    def exchange(self, exchange: Exchange) -> Exchange:
        return replace(
            exchange,
            path=hide_keys(exchange.route) + self._text(exchange.path.removeprefix(exchange.route)),
            request_headers={name: hide_keys(value) for name, value in exchange.request_headers.items()},
            request=self.request(exchange.request),
            response=self._value(exchange.response),
            events=None if exchange.events is None else self._events(exchange.events),
            text=None if exchange.text is None else self._text(exchange.text),
        )

    def _text(self, text: str) -> str:
        text = hide_keys(text)
        for pattern in self._patterns:
            text = pattern.sub(lambda match: match[0] and PLACEHOLDER, text)
        return text

    def _message(self, message: Json) -> Any:
        key = freeze(message)
        if key not in self._messages:
            self._messages[key] = self._value(message)
        return self._messages[key]

    def _value(self, value: Any, is_input: bool = False) -> Any:
        """Inside a tool's input every field is the user's own, whatever its name."""
        if isinstance(value, list):
            return [self._value(item, is_input) for item in value]
        if not isinstance(value, dict):
            if is_input and type(value) in (int, float) and self._text(str(value)) != str(value):
                return PLACEHOLDER
            return self._text(value) if isinstance(value, str) else value
        result = {}
        for key, item in value.items():
            if is_input or not isinstance(item, str):
                item = self._value(item, is_input or key in ("input", "input_examples"))
            elif key in _SEALED or (key == "data" and value.get("type") == "redacted_thinking"):
                item = self._reseal(item)
            elif key == "authorization_token":
                item = PLACEHOLDER
            elif key in _STRUCTURE or key == "partial_json" or (key == "data" and value.get("type") == "base64"):
                item = hide_keys(item)
            else:
                item = self._text(item)
            result[self._text(key) if is_input else hide_keys(key)] = item
        return result

    def _events(self, events: list[Json]) -> list[Json]:
        """Text is scrubbed whole, since a secret can straddle deltas. A block that changes gets one delta."""
        runs: dict[tuple[int, int | None, str], list[int]] = {}
        starts = 0
        for position, event in enumerate(events):
            starts += event.get("type") == "content_block_start"
            kind = as_str(as_dict(event.get("delta")).get("type"))
            if kind in TEXT_DELTAS:
                runs.setdefault((starts, as_int(event.get("index")), TEXT_DELTAS[kind][0]), []).append(position)

        in_runs = {position for positions in runs.values() for position in positions}
        result: list[Json | None] = [event if i in in_runs else self._value(event) for i, event in enumerate(events)]
        for (_, _, field), positions in runs.items():
            text = "".join(as_str(events[position]["delta"].get(field)) for position in positions)
            clean = self._input_json(text) if field == "partial_json" else self._text(text)
            if clean != text:
                for position in positions:
                    result[position] = None
                first = events[positions[0]]
                result[positions[0]] = {**first, "delta": {**first["delta"], field: clean}}
        return [event for event in result if event is not None]

    def _input_json(self, text: str) -> str:
        value = read_json(text)
        if value is None:
            return self._text(text)
        clean = self._value(value, is_input=True)
        return text if clean == value else json.dumps(clean, ensure_ascii=False)
