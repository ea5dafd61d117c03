"""Reading the cassette format, in any of its versions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...api.blocks import streamed_text
from ...api.documents import TOO_DEEP, Budget
from ...api.exceptions import InvalidValue
from ...api.values import Json, as_dict, as_int, as_list
from ..exchange import REQUEST_HEADERS, RESPONSE_HEADERS, Exchange, allowed
from . import old_versions
from .encoding import VERSION
from .folding import is_folded, unfold
from .unpacking import Unpacker

_MOST_MESSAGES = 100_000  # the API's own limit on one request
_MOST_IN_ALL = 20_000_000  # references could otherwise fill the memory
_SIDES = ("request", "response")
_NOT_INHERITED = ("messages", "cache_control", "digest", "events", "text", "dropped")


class _Strict(BaseModel):
    """A part of an entry. An unknown key or a value of another type is an error."""

    model_config = ConfigDict(extra="forbid", strict=True)


class _Request(_Strict):
    """An entry's request, with what it inherits."""

    method: str
    path: str
    headers: dict[str, str]
    body: Any = None
    messages: list[Any] | None = None
    cache_control: dict[str, Any] = {}
    digest: str | None = None


class _Response(_Strict):
    """An entry's response, with what it inherits."""

    status: int = Field(ge=200, le=599)
    headers: dict[str, str]
    body: Any = None
    message_start: dict[str, Any] | None = None
    message_delta: dict[str, Any] | None = None
    events: list[Any] | None = None
    text: Any = None
    dropped: bool = False


class _Entry(_Strict):
    """One item of a cassette's `exchanges`, without its name and its `like`."""

    request: _Request
    response: _Response
    tests: list[str] = []
    date: str | None = None
    spare: bool = False


def decode(document: Json) -> list[Exchange]:
    """The exchanges of a parsed cassette. Raises ValueError, naming the place and the cause."""
    version = as_int(document.get("version"))
    entries = document.get("exchanges")
    if version is not None and version > VERSION:
        raise InvalidValue(
            f"it has format version {version}, from a newer release; this one reads {VERSION}. Upgrade mockclaude"
        )
    if version is None or version < 1 or not isinstance(entries, list):
        raise InvalidValue(f"a cassette needs a version from 1 to {VERSION} and a list of exchanges")

    decoder = _Decoder(version, Budget(file_bytes=len(repr(entries))))
    exchanges = []
    for position, item in enumerate(entries, start=1):
        entry = as_dict(item)
        place = _name_in_errors(entry, position)
        try:
            exchanges.append(decoder.read(entry))
        except ValidationError as failure:
            error = failure.errors()[0]
            field = ".".join(str(step) for step in error["loc"])
            raise InvalidValue(f"{place}: {field}: {error['msg']}") from None
        except ValueError as error:
            raise InvalidValue(f"{place}: {error}") from None
        except RecursionError:
            raise InvalidValue(f"{place}: {TOO_DEEP}") from None
        except (LookupError, TypeError, AttributeError) as error:
            raise InvalidValue(f"{place} is damaged ({type(error).__name__}: {error})") from None
    return exchanges


def _name_in_errors(entry: Json, position: int) -> str:
    name = entry.get("exchange")
    if isinstance(name, str) and name.isprintable():
        return f"exchange {name:.40}"
    return f"exchange {position}"


@dataclass
class _Decoded:
    """An exchange, and what later entries can take from it."""

    exchange: Exchange
    inherited: Json
    messages: list[Any]  # without their cache markers
    sizes: list[int]  # of each message

    @cached_property
    def reply(self) -> Json | None:
        if self.exchange.message is None:
            return None
        return {"role": "assistant", "content": self.exchange.message["content"]}


class _Decoder:
    """Reads the entries of one file, in order."""

    def __init__(self, version: int, budget: Budget) -> None:
        self._is_old = version < 3
        self._budget = budget
        self._unpacker = Unpacker(budget)
        # By name, so that deleting an exchange that nothing refers to leaves the rest intact.
        self._decoded: dict[int | str, _Decoded] = {}
        self._message_count = 0

    def read(self, entry: Json) -> Exchange:
        name = self._name_of(entry)
        sides = self._sides(name, entry)
        notes = {key: value for key, value in entry.items() if key not in ("exchange", "like")}
        parsed = _Entry.model_validate(notes | sides)
        request = parsed.request
        response = parsed.response
        if not isinstance(response.text, str | None):
            raise InvalidValue("response.text must be a string")

        messages, sizes = self._messages(request.messages or [])
        body = request.body
        if request.messages is not None:
            body = {**body, "messages": _with_markers(messages, request.cache_control)}
        if not self._is_old:
            self._check_size(sides, request, response, sizes)

        exchange = Exchange(
            method=request.method,
            path=request.path,
            request_headers=allowed(request.headers, REQUEST_HEADERS),
            request=body,
            status=response.status,
            response_headers=allowed(response.headers, RESPONSE_HEADERS),
            response=response.body,
            events=_events_of(response),
            text=response.text,
            dropped=response.dropped,
            request_digest=request.digest,
            tests=tuple(parsed.tests),
            spare=parsed.spare,
            date=parsed.date,
        )
        self._decoded[name] = _Decoded(exchange, _inherited(sides), messages, sizes)
        return exchange

    def _name_of(self, entry: Json) -> int | str:
        name = entry.get("exchange")
        if self._is_old:
            if type(name) is not int or name in self._decoded:
                raise InvalidValue("'exchange' must be a number that no other exchange has")
        elif not isinstance(name, str) or name in self._decoded:
            raise InvalidValue("'exchange' must be a string that no other exchange has")
        return name

    def _earlier(self, name: Any) -> _Decoded:
        if type(name) not in (int, str) or name not in self._decoded:
            raise InvalidValue(f"it refers to exchange {name!r:.40}, which does not come before it")
        return self._decoded[name]

    def _sides(self, name: int | str, entry: Json) -> Json:
        """The request and the response, with what they inherit."""
        own = {side: entry[side] for side in _SIDES if side in entry}
        base: Json = {}
        if "like" in entry:
            base = self._earlier(entry["like"]).inherited
        if self._is_old:
            patch = old_versions.with_new_placeholders(own)
            return as_dict(old_versions.patched(base, patch))
        return self._unpacker.unpack(str(name), own, base)

    def _messages(self, items: list[Any]) -> tuple[list[Any], list[int]]:
        """The messages that the items stand for, and the size of each."""
        messages: list[Any] = []
        sizes: list[int] = []
        for item in items:
            if "role" in item:
                messages.append(item)
                sizes.append(self._budget.size_of(item))
            elif "reply" in item:
                reply = self._earlier(item["reply"]).reply
                if reply is None:
                    raise InvalidValue(f"it refers to the reply of exchange {item['reply']}, which has none")
                messages.append(reply)
                sizes.append(self._budget.size_of(reply))
            else:
                earlier = self._earlier(item["request"])
                start = item["from"]
                count = item["count"]
                run = slice(start, start + count)
                if len(earlier.messages[run]) != count:
                    raise InvalidValue(f"it refers to more messages than exchange {item['request']} has")
                messages += earlier.messages[run]
                sizes += earlier.sizes[run]
            if len(messages) > _MOST_MESSAGES or self._message_count + len(messages) > _MOST_IN_ALL:
                raise InvalidValue(
                    f"over the limit of {_MOST_MESSAGES:,} messages a request, or {_MOST_IN_ALL:,} in all"
                )
        self._message_count += len(messages)
        return messages, sizes

    def _check_size(self, sides: Json, request: _Request, response: _Response, message_sizes: list[int]) -> None:
        budget = self._budget
        size = budget.size_of(sides)
        budget.count_entry(size)

        # A reference counts as the messages that it stands for.
        size += sum(message_sizes)
        for item in request.messages or ():
            size -= budget.size_of(item)

        for item in response.events or ():
            if not is_folded(item):
                continue
            block = item["block"]
            deltas = item["deltas"]
            budget.count_deltas(len(deltas))
            budget.spend(len(streamed_text(block)))
            # Each event repeats the index, and each of a signature's events the whole signature.
            size += len(deltas) * budget.size_of(item["index"])
            size += deltas.count("signature") * budget.size_of(block.get("signature"))
        budget.check_exchange(size)


def _inherited(sides: Json) -> Json:
    inherited = {}
    for side in _SIDES:
        inherited[side] = {key: value for key, value in sides[side].items() if key not in _NOT_INHERITED}
    return inherited


def _events_of(response: _Response) -> list[Json] | None:
    if response.events is None:
        return None
    events = unfold(response.events)
    if response.message_start and response.message_delta:
        events = [response.message_start, *events, response.message_delta, {"type": "message_stop"}]
    for event in map(as_dict, events):
        type_or_raw = event.get("type", event.get("raw"))
        if not isinstance(type_or_raw, str):
            raise InvalidValue("each event needs a type")
    return events


def _with_markers(messages: list[Any], markers: Json) -> list[Any]:
    """The messages with their cache markers back. Other exchanges share them, so one that changes is copied."""
    if not markers:
        return messages
    messages = list(messages)
    for place, marker in markers.items():
        index, position = map(int, place.split("."))
        blocks = list(as_list(messages[index]["content"]))
        blocks[position] = {**blocks[position], "cache_control": marker}
        messages[index] = {**messages[index], "content": blocks}
    return messages
