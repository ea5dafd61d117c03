"""Server-sent events as text: one dict an event, and `{"raw": ...}` for any frame that is not an ordinary one."""

import json
import re

from ..common.values import Json, dumps, to_bytes

PING: Json = {"type": "ping"}
CONTENT_TYPE = "text/event-stream; charset=utf-8"

_LINE_END = re.compile(r"\r\n?")


def frame(event: Json, padding: int = 0) -> bytes:
    if "type" not in event:
        return to_bytes(event["raw"])
    if event == PING:
        return b'event: ping\ndata: {"type": "ping"}\n\n'
    return to_bytes(f"event: {event['type']}\ndata: {dumps(event)[:-1]}{' ' * padding}}}\n\n")


def parse(text: str) -> list[Json]:
    *frames, rest = _LINE_END.sub("\n", text).split("\n\n")
    events = [_event(frame) or {"raw": frame + "\n\n"} for frame in frames if frame.strip("\n")]
    if rest.strip("\n"):
        # Recorders trim the final blank line; anything else is a frame that was cut.
        events.append(_event(rest) or {"raw": rest})
    return events


def _event(text: str) -> Json | None:
    names, data = [], []
    for line in text.strip("\n").split("\n"):
        field, _, value = line.partition(":")
        if field == "event":
            names.append(value.strip())
        elif field == "data":
            data.append(value)
        else:
            return None
    try:
        event = json.loads("\n".join(data))
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) and names == [event.get("type")] else None
