"""A stream in a cassette: the events of each block folded into the block itself, and a line of delta sizes.

A block is folded only if unfolding gives back the very same events. Anything else stays as it came.
"""

from typing import Any

from ...api.blocks import streamed_text
from ...api.sse import PING
from ...api.stream import DELTA_OF, TEXT_DELTAS, opening, to_message
from ...api.values import Json, as_dict, as_list, as_str, freeze


def fold(events: list[Json]) -> list[Json]:
    items: list[Json] = []
    start = 0
    while start < len(events):
        end = _block_end(events, start)
        group = events[start:end]
        item = _fold_block(group) if len(group) > 1 else None
        if item and _same(_unfold_block(item), group):
            items.append(item)
        else:
            items += group
        start = end
    return items


def unfold(items: list[Json]) -> list[Json]:
    events = []
    for item in items:
        if is_folded(item):
            events += _unfold_block(item)
        else:
            events.append(item)
    return events


def is_folded(item: Json) -> bool:
    """An event has a type, or is raw, so that it cannot be taken for a folded block."""
    return "type" not in item and "raw" not in item


def _same(first: list[Json], second: list[Json]) -> bool:
    return first == second and len(freeze(first)) == len(freeze(second))


def _block_end(events: list[Json], start: int) -> int:
    if events[start].get("type") == "content_block_start":
        for end in range(start + 1, len(events)):
            if events[end].get("type") == "content_block_stop":
                return end + 1
            if events[end].get("type") == "content_block_start":
                break
    return start + 1


def _fold_block(events: list[Json]) -> Json | None:
    blocks = as_dict(to_message([{"type": "message_start"}, *events]))["content"]
    steps: list[str] = []
    for event in events[1:-1]:
        delta = as_dict(event.get("delta"))
        kind = as_str(delta.get("type"))
        if kind in TEXT_DELTAS:
            steps.append(str(len(as_str(delta.get(TEXT_DELTAS[kind][0])))))
        else:
            steps.append({"signature_delta": "signature", "citations_delta": "citation"}.get(kind, "ping"))
    if len(blocks) != 1 or (blocks[0]["type"] not in DELTA_OF and set(steps) - {"ping"}):
        return None
    return {"index": events[0].get("index"), "block": blocks[0], "deltas": " ".join(steps)}


def _unfold_block(item: Json) -> list[Json]:
    block = item["block"]
    index = item["index"]
    steps = item["deltas"].split()
    text = streamed_text(block)
    citations = iter(as_list(block.get("citations")))

    last_text = None
    for position, step in enumerate(steps):
        if step.isdigit() and int(step):
            last_text = position
    if last_text is None and text and block["type"] in DELTA_OF:
        steps.insert(0, "1")
        last_text = 0

    events: list[Json] = [{"type": "content_block_start", "index": index, "content_block": opening(block)}]
    offset = 0
    for position, step in enumerate(steps):
        delta: dict[str, Any]
        if step == "ping":
            events.append(PING)
            continue
        if step == "signature":
            delta = {"type": "signature_delta", "signature": block.get("signature")}
        elif step == "citation":
            delta = {"type": "citations_delta", "citation": next(citations, None)}
        else:
            # The last delta takes what is left, so that a text can be edited by hand.
            end = len(text) if position == last_text else offset + int(step)
            kind = DELTA_OF[block["type"]]
            delta = {"type": kind, TEXT_DELTAS[kind][0]: text[offset:end]}
            offset = end
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    return [*events, {"type": "content_block_stop", "index": index}]
