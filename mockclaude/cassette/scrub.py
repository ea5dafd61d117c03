"""Taking secrets out of an exchange. The same text is scrubbed alike everywhere, so an exact echo stays exact."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import Enum, auto
from typing import Any

from ..api.endpoints import MESSAGES
from ..api.signatures import lookalike
from ..api.stream import TEXT_DELTAS
from ..common.credentials import CONVERSATION, is_mcp, is_secret_field, is_url_field, safe_query, safe_url
from ..common.secrets import PLACEHOLDER, Secrets, hide_credentials, hide_patterns, hide_quoted, secrets_in_force
from ..common.values import Json, as_dict, as_int, as_str, dumps, freeze, read_json
from .encoding import has_messages
from .exchange import Exchange

Pattern = str | re.Pattern[str]

# These hold no one's words, and a pattern that hit them by chance would break the conversation.
_STRUCTURE = frozenset(
    {"type", "role", "id", "tool_use_id", "tool_id", "model", "name", "tool_name", "media_type", "stop_reason", "ttl"}
    | {"previous_message_id", "display"}
)
_FORM = re.compile(r"[\w.%-]+=\S*\s*")
_SEALED = frozenset({"signature", "encrypted_content", "encrypted_index", "encrypted_stdout"})


def compile_patterns(patterns: Pattern | Iterable[Pattern]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(pattern) for pattern in ([patterns] if isinstance(patterns, str | re.Pattern) else patterns)]
    except re.error as error:
        raise ValueError(f"a pattern is not a valid regular expression: {error}") from None


class _Place(Enum):
    """Where a value lies, which decides what its name says about it."""

    BODY = auto()  # the API's own fields, where `token` is a credential
    MCP_SERVER = auto()
    CONVERSATION = auto()
    INPUT = auto()  # of a tool: every field is the user's own, whatever its name
    SECRET = auto()  # under a credential's name
    ERROR = auto()  # it may quote any part of the request

    def inner(self, key: str) -> "_Place":
        if self in (_Place.INPUT, _Place.ERROR, _Place.SECRET):
            return self
        if key in ("input", "input_examples"):
            return _Place.INPUT
        if self is _Place.CONVERSATION:
            return self
        if key == "error":
            return _Place.ERROR
        return _Place.MCP_SERVER if is_mcp(key) else _Place.CONVERSATION if key in CONVERSATION else self


class Scrubber:
    def __init__(self, patterns: Pattern | Iterable[Pattern] = (), *, resign: bool = False) -> None:
        self._patterns = compile_patterns(patterns)
        self._reseal: Callable[[str], str] = lookalike if resign else str
        self._messages: dict[bytes, Any] = {}  # each request repeats the ones before
        self._secrets = Secrets()  # for a file, where no double has seen the traffic

    def request(self, body: Any) -> Any:
        if not has_messages(body):
            return self._value(body)
        return {**self._value({**body, "messages": []}), "messages": [self._message(each) for each in body["messages"]]}

    def exchange(self, exchange: Exchange) -> Exchange:
        route, mark, query = exchange.path.partition("?")
        secrets = secrets_in_force() or self._secrets
        secrets.note({}, query, [exchange.request, exchange.response])
        failed = exchange.status >= 300 or (route == MESSAGES and not exchange.message)
        place = _Place.ERROR if failed else _Place.BODY
        with secrets.in_force():
            return replace(
                exchange,
                path=hide_credentials(route) + mark + self._text(safe_query(query)),
                request_headers={name: hide_credentials(value) for name, value in exchange.request_headers.items()},
                request=self.request(exchange.request),
                response=self._value(exchange.response, place),
                events=None if exchange.events is None else self._events(exchange.events),
                text=None if exchange.text is None else self._body_text(exchange.text, place, route),
            )

    def _body_text(self, text: str, place: _Place, route: str) -> str:
        """JSON Lines and forms have fields too. A file's content is the user's own, whatever it looks like."""
        if place is _Place.BODY and not route.endswith("/content"):
            lines = [read_json(line) for line in text.split("\n") if line]
            if lines and all(isinstance(line, dict) for line in lines):
                return "".join(f"{dumps(self._value(line))}\n" for line in lines)
            if _FORM.fullmatch(text):
                text = safe_query(text)
        return self._text(text, place)

    def _text(self, text: str, place: _Place = _Place.CONVERSATION) -> str:
        return hide_patterns(hide_quoted(text) if place is _Place.ERROR else hide_credentials(text), self._patterns)

    def _message(self, message: Json) -> Any:
        key = freeze(message)
        if key not in self._messages:
            self._messages[key] = self._value(message, _Place.CONVERSATION)
        return self._messages[key]

    def _value(self, value: Any, place: _Place = _Place.BODY) -> Any:
        is_input = place is _Place.INPUT
        if isinstance(value, list):
            return [self._value(item, place) for item in value]
        if not isinstance(value, dict):
            if is_input and type(value) in (int, float) and self._text(str(value)) != str(value):
                return PLACEHOLDER
            if place is _Place.SECRET and isinstance(value, str):
                return PLACEHOLDER
            return self._text(value, place) if isinstance(value, str) else value
        result = {}
        for key, item in value.items():
            if place is _Place.BODY and isinstance(item, dict | list) and is_secret_field(key.removesuffix("s")):
                item = self._value(item, _Place.SECRET)
            elif is_input or not isinstance(item, str):
                item = self._value(item, place.inner(key))
            else:
                item = self._field(key, item, value.get("type"), place.inner(key))
            if (
                key == "metadata"
                and place not in (_Place.INPUT, _Place.CONVERSATION)
                and as_str(as_dict(item).get("user_id"))
            ):
                item["user_id"] = PLACEHOLDER
            result[self._text(key) if is_input else hide_credentials(key)] = item
        return result

    def _field(self, key: str, text: str, kind: object, place: _Place) -> str:
        if key in _SEALED or (key == "data" and kind == "redacted_thinking"):
            return self._reseal(text)
        if key == "authorization_token" or (text and place is not _Place.CONVERSATION and is_secret_field(key)):
            return PLACEHOLDER
        if key in _STRUCTURE or key == "partial_json" or (key == "data" and kind == "base64"):
            return hide_credentials(text, doubtful=place is _Place.ERROR and key != "type")
        if place is _Place.SECRET:
            return PLACEHOLDER
        if place is not _Place.CONVERSATION and is_url_field(key):
            text = safe_url(text, every=place is _Place.MCP_SERVER)
        return self._text(text, place)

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
        clean = self._value(value, _Place.INPUT)
        return text if clean == value else json.dumps(clean, ensure_ascii=False)
