"""How much of a scripted message gets through, and how: whole or as events, at what pace, and with which fault."""

from ..api.result import Delivery, Result
from ..api.stream import to_events, to_message
from ..checks.rule import Hit, hit
from ..common.values import Json, as_dict
from .compose import Draft
from .raw_input import raw_inputs
from .script import Failure, Point

_OVERLOADED: Json = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def deliver(message: Json, draft: Draft, stream: bool, source: bytes, request_id: str) -> tuple[Result, list[Hit]]:
    reply, style, hits = draft.reply, draft.style, list[Hit]()
    delivery = Delivery(reply.delay, reply.pace, reply.fault, source * style.padding, style.split_characters)
    headers = {name.lower(): value for name, value in reply.headers.items()}
    if not stream:  # there is no middle, so a fault takes the whole response
        whole = Result(200, None if reply.fault else message, None, headers, delivery)
        return Failure(529).result(request_id) if reply.fault == "error" else whole, hits
    events = to_events(message, style, raw_inputs(draft.limited.content))
    if not reply.fault:
        return Result(200, message, events, headers, delivery), hits
    if (cut := _cut_index(events, reply.at)) is None:
        text = f"the reply has no point {reply.at!r}, so the fault comes just before its end"
        hits.append(hit("reply-unrealistic", text=text))
    events = events[: -2 if cut is None else cut] + [_OVERLOADED] * (reply.fault == "error")
    return Result(200, to_message(events), events, headers, delivery), hits


def _cut_index(events: list[Json], point: Point | int) -> int | None:
    """How many events get through; None if the reply has no such point."""
    ending = len(events) - 2
    if isinstance(point, int):
        return min(point, ending)
    if point in ("start", "middle", "before_stop"):
        return {"start": 0, "middle": max(1, ending // 2), "before_stop": ending}[point]
    if point == "after_tool_use":
        calls = [event["index"] for event in events if as_dict(event.get("content_block")).get("type") == "tool_use"]
        return events.index({"type": "content_block_stop", "index": calls[0]}) + 1 if calls else None
    kind = {"in_text": "text_delta", "in_tool_input": "input_json_delta"}.get(point, "signature_delta")
    found = [index for index, event in enumerate(events) if as_dict(event.get("delta")).get("type") == kind]
    found = [index for index in found if events[index]["index"] == events[found[0]]["index"]]
    if not found:
        return None
    return found[0] + (point == "after_signature") if kind == "signature_delta" else found[(len(found) - 1) // 2] + 1
