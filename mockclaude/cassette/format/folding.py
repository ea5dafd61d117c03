"""A stream in a cassette: the events of each block folded into the block itself, and a line of delta sizes.

A block is folded only if unfolding gives back the very same events. Anything else stays as it came.
"""

from typing import Any

from ...api.blocks import streamed_text
from ...api.sse import PING
from ...api.stream import DELTA_OF, TEXT_DELTAS, opening, to_message
from ...api.values import Json, as_dict, as_list, as_str, freeze


def fold(events: list[Json]) -> list[Json]:
    """The events, with those of each content block as one item."""
    items: list[Json] = []
    start = 0
    while start < len(events):
        end = _block_end(events, start)
        group = events[start:end]
        item = None
        if len(group) > 1:
            item = _fold_block(group)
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
    # To Python, 1 equals 1.0 and True.
    return first == second and len(freeze(first)) == len(freeze(second))


def _block_end(events: list[Json], start: int) -> int:
    """Where the content block that starts here ends. Any other event, or a block that never stops, ends at once."""
    if events[start].get("type") != "content_block_start":
        return start + 1
    for position in range(start + 1, len(events)):
        event_type = events[position].get("type")
        if event_type == "content_block_stop":
            return position + 1
        if event_type == "content_block_start":
            break
    return start + 1


def _fold_block(events: list[Json]) -> Json | None:
    start, *between, _stop = events
    message = to_message([{"type": "message_start"}, *events])
    blocks = as_dict(message)["content"]
    if len(blocks) != 1:
        return None
    block = blocks[0]

    steps = [_step_for(event) for event in between]
    has_deltas = any(step != "ping" for step in steps)
    if block["type"] not in DELTA_OF and has_deltas:
        return None
    return {"index": start.get("index"), "block": block, "deltas": " ".join(steps)}


def _step_for(event: Json) -> str:
    """The word in `deltas` for an event: the length of its text, or what else it is."""
    delta = as_dict(event.get("delta"))
    delta_type = as_str(delta.get("type"))
    if delta_type in TEXT_DELTAS:
        delta_field, _block_field = TEXT_DELTAS[delta_type]
        text = as_str(delta.get(delta_field))
        return str(len(text))
    if delta_type == "signature_delta":
        return "signature"
    if delta_type == "citations_delta":
        return "citation"
    return "ping"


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
        # The text was written by hand into a block that had none, so it needs a delta.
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
            if position == last_text:
                end = len(text)
            else:
                end = offset + int(step)
            delta_type = DELTA_OF[block["type"]]
            delta_field, _block_field = TEXT_DELTAS[delta_type]
            delta = {"type": delta_type, delta_field: text[offset:end]}
            offset = end
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    events.append({"type": "content_block_stop", "index": index})
    return events
