"""Taking secrets out of an exchange. The same text is scrubbed alike everywhere, so an exact echo stays exact."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple

from ..api import signatures
from ..api.exceptions import InvalidValue
from ..api.http import BATCHES, MESSAGES
from ..api.secrets.credentials import CONVERSATION, is_mcp, is_secret_field, is_url_field, safe_query, safe_url
from ..api.secrets.hiding import PLACEHOLDER, Found, Secrets, hide_credentials, hide_quoted
from ..api.secrets.known_values import merged
from ..api.stand_ins import BASE64_RUN, holds_an_id, is_sealed_field, is_stand_in, sealed_in, stand_in_for
from ..api.stream import TEXT_DELTAS
from ..api.values import Json, as_dict, as_int, as_str, dumps, freeze, read_json
from .exchange import Exchange
from .format.encoding import has_messages
from .placeholders import Placeholders

Pattern = str | re.Pattern[str]

# These hold no one's words, and a pattern that hit them by chance would break the conversation.
_STRUCTURE = frozenset(
    {"type", "role", "id", "tool_use_id", "tool_id", "model", "name", "tool_name", "media_type", "stop_reason", "ttl"}
    | {"previous_message_id", "display"}
)
_SHORTEST_IN_STRUCTURE = 12  # a password may be "user" or "text"
_FORM = re.compile(r"[\w.%-]+=\S*\s*")
_SEALED_IN_JSON = re.compile(rf'(?P<key>"(?:signature|data|encrypted_\w+)": ?")(?P<sealed>{BASE64_RUN.pattern})')


def compile_patterns(patterns: Pattern | Iterable[Pattern]) -> list[re.Pattern[str]]:
    """One pattern or several, compiled. Raises InvalidValue for one that cannot be used."""
    if isinstance(patterns, str | bytes | re.Pattern):
        patterns = [patterns]
    try:
        compiled = [re.compile(pattern) for pattern in patterns]
    except re.error as error:
        raise InvalidValue(f"a pattern is not a valid regular expression: {error}") from None
    if not all(isinstance(each.pattern, str) for each in compiled):
        raise InvalidValue("a pattern must be text, not bytes")
    return compiled


class _Place(Enum):
    """Where a value lies, which decides what its name says about it."""

    BODY = auto()  # the API's own fields, where `token` is a credential
    OTHER_ROUTE = auto()  # the same, but `name` and the keys may be the user's words
    MCP_SERVER = auto()
    CONVERSATION = auto()
    INPUT = auto()  # of a tool: every field is the user's own, whatever its name
    SECRET = auto()  # under a credential's name
    ERROR = auto()  # it may quote any part of the request

    def inner(self, key: str) -> "_Place":
        """The place of what an object here holds under this key."""
        if self in (_Place.INPUT, _Place.ERROR, _Place.SECRET):
            return self
        if key in ("input", "input_examples"):
            return _Place.INPUT
        if self is _Place.CONVERSATION:
            return self
        if key == "error":
            return _Place.ERROR
        if is_mcp(key):
            return _Place.MCP_SERVER
        if key in CONVERSATION:
            return _Place.CONVERSATION
        return self


class _StreamedText(NamedTuple):
    """Names one text that a stream sends in deltas."""

    blocks_started: int  # tells apart two blocks with the same index
    block_index: int | None
    field: str  # of each delta


def scrubbed(exchanges: Sequence[Exchange], secrets: Secrets, *, resign: bool = False) -> list[Exchange]:
    """A whole file's exchanges as they may be saved."""
    scrubber = Scrubber(secrets, Placeholders(), resign=resign)
    for exchange in exchanges:
        scrubber.learn(exchange)
    return [scrubber.exchange(exchange) for exchange in exchanges]


class Scrubber:
    """Hides what `secrets` finds.

    With `placeholders` the result is for a cassette: each secret gets a numbered placeholder, and each signature a
    stand-in. Without them it is only to be shown. mockclaude's own signatures hold no account's id, so they stay,
    unless `resign` is set.
    """

    def __init__(self, secrets: Secrets, placeholders: Placeholders | None = None, *, resign: bool = False) -> None:
        self.matched_a_pattern = False
        self._secrets = secrets
        self._placeholders = placeholders
        self._resign = resign
        self._sealed: set[str] = set()  # an app may quote one of these in a text
        # Each request repeats the messages of the one before.
        self._learned: set[bytes] = set()
        self._messages: dict[bytes, Any] = {}

    def learn(self, exchange: Exchange) -> bool:
        """Notes the secrets in an exchange. True if some are new, and so may be in those scrubbed before it."""
        secrets = self._secrets
        secrets.note_environment()
        _route, _mark, query = exchange.path.partition("?")
        secrets.note({}, query, [exchange.request, exchange.response])
        before = secrets.learned
        for part in _parts(exchange):
            key = freeze(part)
            if key in self._learned:
                continue
            self._learned.add(key)
            secrets.note_conversation(part)
            self._sealed.update(sealed_in(part))
            if self._placeholders:
                self._placeholders.reserve(dumps(part))
        if secrets.learned == before:
            return False
        self._messages.clear()
        return True

    def request(self, body: Any) -> Any:
        with self._secrets.in_force():
            return self._request(body, _Place.BODY)

    def exchange(self, exchange: Exchange) -> Exchange:
        route, mark, query = exchange.path.partition("?")
        place = _Place.OTHER_ROUTE
        if route.startswith((MESSAGES, BATCHES)):
            place = _Place.BODY
        response_place = place
        if exchange.status >= 300 or (route == MESSAGES and not exchange.message):
            response_place = _Place.ERROR

        # Placeholders are numbered as they are met, so the order of these steps shows in the file.
        with self._secrets.in_force():
            clean_route = self._structure(route)
            query = safe_query(query, hide=self._hide_secret)
            query = self._text(query)
            headers = {name: hide_credentials(value) for name, value in exchange.request_headers.items()}
            request = self._request(exchange.request, place)
            response = self._value(exchange.response, response_place)
            events = None
            if exchange.events is not None:
                events = self._events(exchange.events)
            text = None
            if exchange.text is not None:
                text = self._body_text(exchange.text, response_place, route)
            return replace(
                exchange,
                path=clean_route + mark + query,
                request_headers=headers,
                request=request,
                response=response,
                events=events,
                text=text,
            )

    def _request(self, body: Any, place: _Place) -> Any:
        if not has_messages(body):
            return self._value(body, place)
        fields = self._value({**body, "messages": []}, place)
        messages = [self._message(message) for message in body["messages"]]
        return {**fields, "messages": messages}

    def _message(self, message: Json) -> Any:
        key = freeze(message)
        if key not in self._messages:
            self._messages[key] = self._value(message, _Place.CONVERSATION)
        return self._messages[key]

    def _body_text(self, text: str, place: _Place, route: str) -> str:
        """JSON Lines and forms have fields too. A file's content is the user's own, whatever it looks like."""
        if route.endswith("/content"):
            return self._text(text, place)
        if place is not _Place.ERROR:
            lines = _json_lines(text)
            if lines:
                clean_lines = [self._value(line, place) for line in lines]
                return "".join(dumps(line) + "\n" for line in clean_lines)
            if _FORM.fullmatch(text):
                text = safe_query(text, hide=self._hide_secret)
        return self._unparsed(text, place)

    def _unparsed(self, text: str, place: _Place) -> str:
        """JSON that was cut short, perhaps inside a signature."""
        resealed = _SEALED_IN_JSON.sub(lambda match: match["key"] + self._reseal(match["sealed"]), text)
        return self._text(resealed, place)

    def _value(self, value: Any, place: _Place) -> Any:
        if isinstance(value, list):
            return [self._value(item, place) for item in value]
        if isinstance(value, dict):
            clean = {}
            for key in value:
                clean_key = self._key(key, place)
                clean[clean_key] = self._member(key, value, place)
            return clean
        if isinstance(value, str):
            if place is _Place.SECRET:
                return self._hide_secret(value)
            return self._text(value, place)
        is_number = type(value) in (int, float)  # not a bool
        if place is _Place.INPUT and is_number and self._find(str(value)):
            return self._hide(str(value), "number")
        return value

    def _key(self, key: str, place: _Place) -> str:
        if place in (_Place.INPUT, _Place.OTHER_ROUTE):
            # A password that is an ordinary word must not take the name of an argument with it.
            spans = [each for each in self._find(key) if each.kind == "value" or _is_long(each)]
            return self._replace(key, spans)
        return self._structure(key)

    def _member(self, key: str, holder: Json, place: _Place) -> Any:
        """What an object holds under a key, scrubbed as that key requires."""
        item = holder[key]
        is_the_apis = place in (_Place.BODY, _Place.OTHER_ROUTE)
        if is_the_apis and isinstance(item, dict | list) and is_secret_field(key.removesuffix("s")):
            return self._value(item, _Place.SECRET)
        if isinstance(item, str) and place is not _Place.INPUT:
            return self._field(key, holder, place.inner(key))
        is_metadata = key == "metadata" and place not in (_Place.INPUT, _Place.CONVERSATION)
        if is_metadata and as_str(as_dict(item).get("user_id")):
            item = {**item, "user_id": PLACEHOLDER}  # matching ignores it, so it needs no number
        return self._value(item, place.inner(key))

    def _field(self, key: str, holder: Json, place: _Place) -> str:
        """The same for a string outside a tool's input. The first rule that applies decides."""
        text: str = holder[key]
        if is_sealed_field(key, holder):
            return self._reseal(text)
        if key == "data" and holder.get("type") == "base64":
            return text
        if key == "authorization_token":
            return self._hide_secret(text)
        if text and place is not _Place.CONVERSATION and is_secret_field(key):
            return self._hide_secret(text)
        if key == "raw":  # an event that could not be read
            return self._unparsed(text, place)

        is_the_users_name = key == "name" and place is _Place.OTHER_ROUTE
        if key == "partial_json" or (key in _STRUCTURE and not is_the_users_name):
            if place is _Place.ERROR and key != "type":
                return hide_credentials(text, doubtful=True)
            return self._structure(text)
        if place is _Place.SECRET:
            return self._hide_secret(text)
        if place is not _Place.CONVERSATION and is_url_field(key):
            text = safe_url(text, every=place is _Place.MCP_SERVER, hide=self._hide_secret)
        return self._text(text, place)

    def _events(self, events: list[Json]) -> list[Json]:
        """Text is scrubbed whole, since a secret can straddle deltas. A block that changes gets one delta."""
        kept: dict[int, Json] = {}  # by position in the stream
        deltas: dict[_StreamedText, list[int]] = {}  # the positions of each text's deltas
        blocks_started = 0
        for position, event in enumerate(events):
            if event.get("type") == "content_block_start":
                blocks_started += 1
            delta = as_dict(event.get("delta"))
            delta_type = as_str(delta.get("type"))
            if delta_type in TEXT_DELTAS:
                delta_field, _block_field = TEXT_DELTAS[delta_type]
                streamed = _StreamedText(blocks_started, as_int(event.get("index")), delta_field)
                deltas.setdefault(streamed, []).append(position)
                kept[position] = event
            else:
                kept[position] = self._value(event, _Place.BODY)

        for streamed, positions in deltas.items():
            text = _joined_deltas(events, positions, streamed.field)
            if streamed.field == "partial_json":
                clean = self._input_json(text)
            else:
                clean = self._text(text)
            if clean == text:
                continue
            first, *others = positions
            whole_delta = {**events[first]["delta"], streamed.field: clean}
            kept[first] = {**events[first], "delta": whole_delta}
            for position in others:
                del kept[position]
        return list(kept.values())

    def _input_json(self, text: str) -> str:
        value = read_json(text)
        if value is None:
            return self._text(text)
        clean = self._value(value, _Place.INPUT)
        if clean == value:
            return text
        return json.dumps(clean, ensure_ascii=False)

    def _text(self, text: str, place: _Place = _Place.CONVERSATION) -> str:
        if place is _Place.ERROR:
            text = hide_quoted(text)
        spans = self._find(text)
        if self._placeholders:
            quoted = self._quoted_signatures(text)
            if quoted:
                spans = merged(spans + quoted, text)
        return self._replace(text, spans)

    def _quoted_signatures(self, text: str) -> list[Found]:
        quoted = []
        for run in BASE64_RUN.finditer(text):
            if self._is_sealed(run.group()):
                quoted.append(Found(run.start(), run.end(), "token"))
        return quoted

    def _is_sealed(self, run: str) -> bool:
        """A text may quote a signature. A replay may have the real one there or its stand-in, and a token fits both."""
        if run in self._sealed:
            return is_stand_in(run) or self._reseal(run) != run
        return holds_an_id(run)

    def _structure(self, text: str) -> str:
        """A text that holds no one's words. Only a long secret is hidden there, and no match of a pattern."""
        if len(text) < _SHORTEST_IN_STRUCTURE:
            return text
        spans = []
        for found in self._find(text):
            if found.kind != "value" and _is_long(found):
                spans.append(found)
        return self._replace(text, spans)

    def _find(self, text: str) -> list[Found]:
        return self._secrets.find(text)

    def _replace(self, text: str, spans: list[Found]) -> str:
        pieces = []
        done = 0
        for start, end, kind in spans:
            if kind == "value":
                self.matched_a_pattern = True
            pieces.append(text[done:start])
            pieces.append(self._hide(text[start:end], kind))
            done = end
        return "".join(pieces) + text[done:]

    def _hide(self, value: str, kind: str) -> str:
        if self._placeholders is None:
            return PLACEHOLDER
        return self._placeholders.for_value(value, kind)

    def _hide_secret(self, value: str) -> str:
        if value == PLACEHOLDER:
            return value
        return self._hide(value, "secret")

    def _reseal(self, sealed: str) -> str:
        if self._placeholders is None:
            return sealed
        if signatures.verify(sealed) and not self._resign:
            return sealed
        return stand_in_for(sealed)


def _is_long(found: Found) -> bool:
    return found.end - found.start >= _SHORTEST_IN_STRUCTURE


def _joined_deltas(events: list[Json], positions: list[int], field: str) -> str:
    pieces = []
    for position in positions:
        delta = events[position]["delta"]
        pieces.append(as_str(delta.get(field)))
    return "".join(pieces)


def _json_lines(text: str) -> list[Json]:
    """Empty unless every line is an object."""
    lines = [read_json(line) for line in text.split("\n") if line]
    if all(isinstance(line, dict) for line in lines):
        return lines
    return []


def _parts(exchange: Exchange) -> list[Any]:
    """All that an exchange says, with each message apart."""
    body = exchange.request
    parts: list[Any] = [exchange.path]
    if has_messages(body):
        parts.append({**body, "messages": []})
        parts.extend(body["messages"])
    else:
        parts.append(body)
    parts.append(exchange.message or exchange.response)
    text = exchange.text or ""
    parts.append(_json_lines(text) or text)
    return parts
