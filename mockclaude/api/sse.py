"""Server-sent events as text: one dict an event, and `{"raw": ...}` for any frame that is not an ordinary one."""

import json
import re

from .values import Json, as_dict, as_str, dumps, to_bytes

PING: Json = {"type": "ping"}
CONTENT_TYPE = "text/event-stream; charset=utf-8"

_LINE_END = re.compile(r"\r\n?")
_EVENT_TYPE = re.compile(r"\S+")
_UNNAMED = ("", "message")  # the specification takes one for the other


def frame(event: Json, padding: int = 0) -> bytes:
    if "type" not in event:
        return to_bytes(event["raw"])
    if event == PING:
        return b'event: ping\ndata: {"type": "ping"}\n\n'
    return to_bytes(f"event: {event['type']}\ndata: {dumps(event)[:-1]}{' ' * padding}}}\n\n")


def parse(text: str) -> list[Json]:
    *frames, rest = _LINE_END.sub("\n", text).lstrip("\ufeff\n").split("\n\n")
    events = [_event(frame) or {"raw": frame + "\n\n"} for frame in frames if frame.strip("\n")]
    if rest.strip("\n"):
        # Recorders trim the final blank line; anything else is a frame that was cut.
        events.append(_event(rest) or {"raw": rest})
    return events


def _event(text: str) -> Json | None:
    """As the specification reads a frame: the last name counts. Comments, `id`, `retry` and the rest hold no data."""
    name, data = "", []
    for line in text.split("\n"):
        field, _, value = line.partition(":")
        if field == "event":
            name = value.strip()
        elif field == "data":
            data.append(value)
    try:
        event = as_dict(json.loads("\n".join(data)))
    except (ValueError, RecursionError):
        return None
    kind = as_str(event.get("type"))
    return event if _EVENT_TYPE.fullmatch(kind) and name in (kind, *_UNNAMED) else None
