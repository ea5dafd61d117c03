"""What a saved reply must say for its stream to come out the same: raw inputs, a shape, and where a fault strikes."""

from ..api.stream import TEXT_DELTAS, Style, to_events
from ..api.values import Json, as_dict, as_str
from ..replies.fitting import raw_inputs
from ..replies.shapes import SHAKEN, Shape

_ENDINGS = ("message_delta", "message_stop", "error")

_Outline = list[tuple[str, str]]  # each event's type, or its delta's, and any text


def streamed_inputs(events: list[Json]) -> dict[str, str]:
    """By a call's id, the text that its deltas add up to."""
    pieces: dict[str, list[str]] = {}
    id = ""
    for event in events:
        if "content_block" in event:
            id = as_str(as_dict(event["content_block"]).get("id"))
        piece = as_str(as_dict(event.get("delta")).get("partial_json"))
        pieces.setdefault(id, []).append(piece)
    return {id: "".join(each) for id, each in pieces.items()}


def shape_of(events: list[Json], content: list[Json]) -> Shape | None:
    """The shape that streams this content in these events, if it takes one and there is one."""
    sent = _outline(events)
    if _begins_with(_outline_of(content, Style()), sent):
        return None
    for shape in SHAKEN:
        if shape.style == Style() or shape.arrange(content) != content:
            continue
        if _begins_with(_outline_of(content, shape.style), sent):
            return shape
    return None


def point_of(events: list[Json], content: list[Json], shape: Shape | None) -> str | int:
    """Where the fault strikes a reply whose content is what got through."""
    sent = _outline(events)
    planned = _outline_of(content, shape.style if shape else Style())
    kinds = [kind for kind, _ in sent if kind != "ping"]
    if not content or kinds[-1] == "content_block_stop":
        return "before_stop"
    if _begins_with(planned, sent):
        return len(sent)

    # The deltas were of other sizes. The last block stays open, and unsigned if it was.
    count = len(planned) - 1
    if content[-1]["type"] == "thinking" and kinds[-1] != "signature_delta":
        count = max(index for index, (kind, _) in enumerate(planned) if kind == "signature_delta")
    return count


def _begins_with(planned: _Outline, sent: _Outline) -> bool:
    return planned[: len(sent)] == sent


def _outline_of(content: list[Json], style: Style) -> _Outline:
    return _outline(to_events({"content": content}, style, raw_inputs(content)))


def _outline(events: list[Json]) -> _Outline:
    outline = []
    for event in events:
        if event.get("type") in _ENDINGS:
            break
        delta = as_dict(event.get("delta"))
        kind = as_str(delta.get("type") or event.get("type"))
        text = ""
        if kind in TEXT_DELTAS:
            field, _ = TEXT_DELTAS[kind]
            text = as_str(delta.get(field))
        outline.append((kind, text))
    return outline
