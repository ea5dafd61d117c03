"""The points of a stream at which a fault can strike, and what gets through ahead of each."""

from ..api import sse
from ..api.stream import TEXT_DELTAS
from ..api.values import Json, as_dict
from .script import Point


def events_before(point: Point | int, events: list[Json]) -> list[Json] | None:
    """The events that get through; None if the reply has no such point."""
    before_stop = events[:-2]  # all but message_delta and message_stop
    match point:
        case int():
            return before_stop[:point]
        case "start":
            return []
        case "middle":
            return events[: max(1, len(before_stop) // 2)]
        case "before_stop":
            return before_stop
        case "after_tool_use":
            return _through_first_call(events)
        case "in_thinking":
            return _halfway_through("thinking_delta", events)
        case "in_text":
            return _halfway_through("text_delta", events)
        case "in_tool_input":
            return _halfway_through("input_json_delta", events) or _up_to_first("input_json_delta", events, 1)
        case "before_signature":
            return _up_to_first("signature_delta", events, 0)
        case "after_signature":
            return _up_to_first("signature_delta", events, 1)


def share_of(part: list[Json], events: list[Json]) -> float:
    """How much of a stream's bytes are in this part of it."""
    return _length(part) / _length(events)


def _length(events: list[Json]) -> int:
    return sum(len(sse.frame(event, 0)) for event in events)


def _through_first_call(events: list[Json]) -> list[Json] | None:
    for event in events:
        if as_dict(event.get("content_block")).get("type") == "tool_use":
            stop = {"type": "content_block_stop", "index": event["index"]}
            return events[: events.index(stop) + 1]
    return None


def _up_to_first(kind: str, events: list[Json], more: int) -> list[Json] | None:
    """The events ahead of the first delta of this kind, and `more` after those."""
    for position, event in enumerate(events):
        if as_dict(event.get("delta")).get("type") == kind:
            return events[: position + more]
    return None


def _halfway_through(kind: str, events: list[Json]) -> list[Json] | None:
    """Of the first block that streams any text in deltas of this kind."""
    field, _ = TEXT_DELTAS[kind]
    positions: list[int] = []
    for position, event in enumerate(events):
        delta = as_dict(event.get("delta"))
        if delta.get("type") == kind and delta.get(field):
            positions.append(position)
        elif positions and event["type"] == "content_block_stop":
            break
    if not positions:
        return None
    if len(positions) > 1:
        middle = positions[(len(positions) - 1) // 2]
        return events[: middle + 1]

    [only] = positions
    event = events[only]
    text = event["delta"][field]
    half = text[: len(text) // 2]
    if not half:
        return events[:only]
    return [*events[:only], {**event, "delta": {**event["delta"], field: half}}]
