"""Reading the cassette format."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..common.values import Json, as_dict, as_int, as_list
from .encoding import VERSION, patched
from .exchange import REQUEST_HEADERS, RESPONSE_HEADERS, Exchange, allowed
from .folding import unfold

_MOST_MESSAGES = 100_000  # the API's own limit on one request
_MOST_IN_ALL = 20_000_000  # references could otherwise fill the memory


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Request(_Strict):
    method: str
    path: str
    headers: dict[str, str]
    body: Any = None
    messages: list[Any] | None = None
    cache_control: dict[str, Any] = {}
    digest: str | None = None


class _Response(_Strict):
    status: int = Field(ge=200, le=599)
    headers: dict[str, str]
    body: Any = None
    message_start: dict[str, Any] | None = None
    message_delta: dict[str, Any] | None = None
    events: list[Any] | None = None
    text: Any = None
    dropped: bool = False


class _Entry(_Strict):
    request: _Request
    response: _Response
    tests: list[str]


_NOT_INHERITED = ("messages", "cache_control", "digest", "events", "text", "dropped")


def decode(document: Json) -> list[Exchange]:
    """Raises ValueError, naming the place and the cause."""
    version = as_int(document.get("version"))
    if version is not None and version > VERSION:
        raise ValueError(
            f"it has format version {version}, from a newer release; this one reads {VERSION}. Upgrade mockclaude"
        )
    if version not in range(1, VERSION + 1) or not isinstance(document.get("exchanges"), list):
        raise ValueError(f"a cassette needs version 1 or {VERSION} and a list of exchanges")
    decoder = _Decoder()
    for position, entry in enumerate(document["exchanges"], 1):
        try:
            decoder.add(as_dict(entry))
        except ValidationError as failure:
            error = failure.errors()[0]
            raise ValueError(f"exchange {position}: {'.'.join(map(str, error['loc']))}: {error['msg']}") from None
        except ValueError as error:
            raise ValueError(f"exchange {position}: {error}") from None
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"exchange {position} is damaged ({type(error).__name__}: {error})") from None
    return [exchange for exchange, _, _ in decoder.decoded.values()]


class _Decoder:
    def __init__(self) -> None:
        # By the exchange's own number, so that deleting one that nothing refers to leaves the rest intact.
        self.decoded: dict[int | None, tuple[Exchange, Json, list[Any]]] = {}
        self._total = 0

    def _earlier(self, number: object) -> tuple[Exchange, Json, list[Any]]:
        if as_int(number) not in self.decoded:
            raise ValueError(f"it refers to exchange {number!r:.20}, which does not come before it")
        return self.decoded[as_int(number)]

    def add(self, entry: Json) -> None:
        number = as_int(entry.get("exchange"))
        if number is None or number in self.decoded:
            raise ValueError("'exchange' must be a number that no other exchange has")
        own = {key: value for key, value in entry.items() if key not in ("exchange", "like", "tests")}
        whole = patched(self._earlier(entry["like"])[1], own) if "like" in entry else own
        parsed = _Entry.model_validate({**whole, "tests": entry.get("tests", [])})
        request, response = parsed.request, parsed.response

        messages = self._messages(request.messages or [])
        body = request.body
        if request.messages is not None:
            body = {**body, "messages": _with_markers(messages, request.cache_control)}
        events = None if response.events is None else unfold(response.events)
        if events is not None and response.message_start and response.message_delta:
            events = [response.message_start, *events, response.message_delta, {"type": "message_stop"}]
        if not all(isinstance(as_dict(event).get("type", as_dict(event).get("raw")), str) for event in events or ()):
            raise ValueError("each event needs a type")
        if not isinstance(response.text, str | None):
            raise ValueError("response.text must be a string")
        exchange = Exchange(
            method=request.method,
            path=request.path,
            request_headers=allowed(request.headers, REQUEST_HEADERS),
            request=body,
            status=response.status,
            response_headers=allowed(response.headers, RESPONSE_HEADERS),
            response=response.body,
            events=events,
            text=response.text,
            dropped=response.dropped,
            request_digest=request.digest,
            tests=tuple(parsed.tests),
        )
        inherited = {
            side: {k: v for k, v in fields.items() if k not in _NOT_INHERITED} for side, fields in whole.items()
        }
        self.decoded[number] = (exchange, inherited, messages)

    def _messages(self, items: list[Any]) -> list[Any]:
        messages: list[Any] = []
        for item in items:
            if "role" in item:
                messages.append(item)
            elif "reply" in item:
                reply = self._earlier(item["reply"])[0].message
                if reply is None:
                    raise ValueError(f"it refers to the reply of exchange {item['reply']}, which has none")
                messages.append({"role": "assistant", "content": reply["content"]})
            else:
                run = self._earlier(item["request"])[2][item["from"] : item["from"] + item["count"]]
                if len(run) != item["count"]:
                    raise ValueError(f"it refers to more messages than exchange {item['request']} has")
                messages += run
            if len(messages) > _MOST_MESSAGES or self._total + len(messages) > _MOST_IN_ALL:
                raise ValueError(f"over the limit of {_MOST_MESSAGES:,} messages a request, or {_MOST_IN_ALL:,} in all")
        self._total += len(messages)
        return messages


def _with_markers(messages: list[Any], markers: Json) -> list[Any]:
    messages = list(messages) if markers else messages
    for place, marker in markers.items():
        index, position = map(int, place.split("."))
        blocks = list(as_list(messages[index]["content"]))
        blocks[position] = {**blocks[position], "cache_control": marker}
        messages[index] = {**messages[index], "content": blocks}
    return messages
