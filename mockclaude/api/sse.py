"""Server-sent events as text: one dict an event, and `{"raw": ...}` for any frame that is not an ordinary one."""

import re

from .values import Json, as_dict, as_str, dumps, read_json, to_bytes

PING: Json = {"type": "ping"}
CONTENT_TYPE = "text/event-stream; charset=utf-8"

_LINE_END = re.compile(r"\r\n?")
_EVENT_TYPE = re.compile(r"\S+")
_UNNAMED = ("", "message")  # the specification takes one for the other


def frame(event: Json, padding: int = 0) -> bytes:
    """`padding` is the number of spaces before the closing brace."""
    if "type" not in event:
        return to_bytes(event["raw"])
    if event == PING:
        return b'event: ping\ndata: {"type": "ping"}\n\n'
    data = dumps(event)[:-1] + " " * padding + "}"
    return to_bytes(f"event: {event['type']}\ndata: {data}\n\n")


def parse(text: str) -> list[Json]:
    text = _LINE_END.sub("\n", text).lstrip("\ufeff\n")
    *frames, rest = text.split("\n\n")
    events = []
    for whole in frames:
        if whole.strip("\n"):
            events.append(_event(whole) or {"raw": whole + "\n\n"})
    if rest.strip("\n"):
        # Recorders trim the final blank line; anything else is a frame that was cut.
        events.append(_event(rest) or {"raw": rest})
    return events


def _event(text: str) -> Json | None:
    """As the specification reads a frame: the last name counts. Comments, `id`, `retry` and the rest hold no data."""
    name = ""
    data = []
    for line in text.split("\n"):
        field, _, value = line.partition(":")
        if field == "event":
            name = value.strip()
        elif field == "data":
            data.append(value)

    event = as_dict(read_json("\n".join(data)))
    kind = as_str(event.get("type"))
    if _EVENT_TYPE.fullmatch(kind) and name in (kind, *_UNNAMED):
        return event
    return None
