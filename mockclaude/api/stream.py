"""A message as stream events, and stream events as a message."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from .blocks import CALLS, streamed_text
from .sse import PING
from .values import Json, as_dict, as_int, as_list, as_str, to_bytes

_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container", "safeguard_results")
_DELTA_USAGE = (
    *("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"),
    *("output_tokens_details", "server_tool_use", "iterations"),
)
_LATE_USAGE = ("output_tokens_details", "server_tool_use", "iterations")
# delta type: (the delta's field, the block's field)
TEXT_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "input_json_delta": ("partial_json", "input"),
}
DELTA_OF = {"text": "text_delta", "thinking": "thinking_delta", **dict.fromkeys(CALLS, "input_json_delta")}


@dataclass(frozen=True)
class Style:
    """What may vary between two streams of the same message."""

    delta_size: int = 40
    input_delta_size: int = 9
    silent_empty_thinking: bool = False  # no thinking_delta at all for empty text
    empty_last_delta: bool = False
    pings: str = "once"  # or "never", "often"
    padding: bool = True
    split_characters: bool = False  # network chunks end inside a UTF-8 character
    key_like_signatures: bool = False
    token_estimates: bool = False


def opening(block: Json) -> Json:
    """What `content_block_start` carries."""
    kind = block["type"]
    if kind == "text":
        return {**block, **({"citations": []} if block.get("citations") else {}), "text": ""}
    if kind == "thinking":
        return {**block, "thinking": "", "signature": ""}
    if kind in CALLS:
        return {**block, "input": {}}
    if kind == "compaction" and not block.get("signature"):
        return {"type": "compaction", "content": None}
    return block


def _deltas(block: Json, style: Style, raw_input: str | None) -> Iterator[Json]:
    kind = block["type"]
    if kind == "compaction" and not block.get("signature"):
        yield {**block, "type": "compaction_delta"}
    if kind not in DELTA_OF:
        return
    for citation in as_list(block.get("citations")):
        yield {"type": "citations_delta", "citation": citation}
    text = streamed_text(block) if raw_input is None else raw_input
    size = style.input_delta_size if kind in CALLS else style.delta_size
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    if kind in CALLS:
        pieces.insert(0, "")
    elif kind == "thinking" and (style.empty_last_delta if text else not style.silent_empty_thinking):
        pieces.append("")
    extra = {"estimated_tokens": None} if kind == "thinking" and style.token_estimates else {}
    for piece in pieces:
        yield {"type": DELTA_OF[kind], TEXT_DELTAS[DELTA_OF[kind]][0]: piece, **extra}
    if kind == "thinking":
        yield {"type": "signature_delta", "signature": block.get("signature")}


def to_events(message: Json, style: Style, raw_inputs: Mapping[int, str] = {}) -> list[Json]:
    """`raw_inputs` has, by index, the text of each call whose JSON is unfinished or malformed."""
    usage = as_dict(message.get("usage"))
    early_usage = {key: value for key, value in usage.items() if key not in _LATE_USAGE}
    early_usage["output_tokens"] = min(2, as_int(usage.get("output_tokens")) or 0)
    stop = {key: message[key] for key in _STOP_FIELDS if key in message}
    start = {**message, **dict.fromkeys(stop), "content": [], "usage": early_usage}
    end = {"type": "message_delta", "delta": stop, "usage": {key: usage[key] for key in _DELTA_USAGE if key in usage}}
    if "context_management" in message:
        end["context_management"] = start.pop("context_management")

    events: list[Json] = [{"type": "message_start", "message": start}]
    for index, block in enumerate(message["content"]):
        events.append({"type": "content_block_start", "index": index, "content_block": opening(block)})
        if index == 0 and style.pings != "never":
            events.append(PING)
        for delta in _deltas(block, style, raw_inputs.get(index)):
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
            if style.pings == "often":
                events.append(PING)
        events.append({"type": "content_block_stop", "index": index})
    return [*events, end, {"type": "message_stop"}]


def to_message(events: list[Json]) -> Json | None:
    """What a faithful client makes of a stream, even of one that was cut. None if it never started."""
    message: Json | None = None
    blocks: dict[int | None, Json] = {}
    texts: dict[tuple[int | None, str], list[str]] = {}
    for event in events:
        kind, index = event.get("type"), as_int(event.get("index"))
        if kind == "message_start":
            message = dict(as_dict(event.get("message")))
        elif kind == "content_block_start":
            block = as_dict(event.get("content_block"))
            blocks[index] = {**block, "type": as_str(block.get("type"))}
            texts = {key: pieces for key, pieces in texts.items() if key[0] != index}  # a fallback reuses an index
        elif kind == "content_block_delta" and index in blocks:
            delta = as_dict(event.get("delta"))
            if fields := TEXT_DELTAS.get(as_str(delta.get("type"))):
                texts.setdefault((index, fields[1]), []).append(as_str(delta.get(fields[0])))
            elif delta.get("type") == "citations_delta":
                blocks[index]["citations"] = [*as_list(blocks[index].get("citations")), delta.get("citation")]
            elif delta.get("type") in ("signature_delta", "compaction_delta"):
                blocks[index].update(delta, type=blocks[index]["type"])
        elif kind == "content_block_stop" and event.get("incomplete"):
            blocks.pop(index, None)
        elif kind == "message_delta" and message is not None:
            late_usage = {key: value for key, value in as_dict(event.get("usage")).items() if value is not None}
            message.update({key: value for key, value in event.items() if key not in ("type", "delta", "usage")})
            message.update(as_dict(event.get("delta")), usage={**as_dict(message.get("usage")), **late_usage})
    if message is None:
        return None
    for (index, field), pieces in texts.items():
        if index in blocks:
            text, start = "".join(pieces), blocks[index].get(field)
            blocks[index][field] = parse_input(text, start) if field == "input" else as_str(start) + text
    return {**message, "content": [*as_list(message.get("content")), *blocks.values()]}


def broken_calls(events: list[Json]) -> frozenset[str]:
    """The ids of the calls whose deltas do not add up to JSON."""
    pieces: dict[str, list[str]] = {}
    current: list[str] = []
    for event in events:
        if "content_block" in event:
            current = pieces[as_str(as_dict(event["content_block"]).get("id"))] = []
        elif piece := as_str(as_dict(event.get("delta")).get("partial_json")):
            current.append(piece)
    return frozenset(id for id, texts in pieces.items() if texts and not is_json("".join(texts)))


def is_json(text: str) -> bool:
    try:
        from_json(to_bytes(text), allow_inf_nan=False)
    except ValueError:
        return False
    return True


def parse_input(text: str, start: Any) -> Any:
    try:
        return from_json(to_bytes(text), allow_partial=True)
    except ValueError:
        return start
