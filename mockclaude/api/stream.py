"""A message as stream events, and stream events as a message.

A stream runs:

    message_start             the message, with no content and no stop reason
      content_block_start     a block, emptied of its text
      content_block_delta     a piece of that text, any number of times
      content_block_stop      and so on for each block
    message_delta             the stop reason, and the final usage
    message_stop
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from .blocks import CALLS, streamed_text
from .sse import PING
from .values import Json, as_dict, as_int, as_list, as_str, to_bytes

_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container", "safeguard_results")
_LATE_USAGE = ("output_tokens_details", "server_tool_use", "iterations")  # not in message_start
_DELTA_USAGE = (
    "input_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "output_tokens",
    *_LATE_USAGE,
)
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
        start = {**block, "text": ""}
        if block.get("citations"):
            start["citations"] = []
        return start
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

    text = raw_input
    if text is None:
        text = streamed_text(block)
    delta_type = DELTA_OF[kind]
    field, _ = TEXT_DELTAS[delta_type]
    for piece in _pieces(kind, text, style):
        delta: Json = {"type": delta_type, field: piece}
        if kind == "thinking" and style.token_estimates:
            delta["estimated_tokens"] = None
        yield delta

    if kind == "thinking":
        yield {"type": "signature_delta", "signature": block.get("signature")}


def _pieces(kind: str, text: str, style: Style) -> list[str]:
    if kind in CALLS:
        return ["", *_split(text, style.input_delta_size)]

    pieces = _split(text, style.delta_size)
    if kind == "thinking":
        if text and style.empty_last_delta:
            pieces.append("")
        if not text and not style.silent_empty_thinking:
            pieces.append("")
    return pieces


def _split(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def to_events(message: Json, style: Style, raw_inputs: Mapping[int, str] = {}) -> list[Json]:
    """`raw_inputs` has, by index, the text of each call whose JSON is unfinished or malformed."""
    events = [_message_start(message)]
    for index, block in enumerate(message["content"]):
        events.append({"type": "content_block_start", "index": index, "content_block": opening(block)})
        if index == 0 and style.pings != "never":
            events.append(PING)
        for delta in _deltas(block, style, raw_inputs.get(index)):
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
            if style.pings == "often":
                events.append(PING)
        events.append({"type": "content_block_stop", "index": index})

    events.append(_message_delta(message))
    events.append({"type": "message_stop"})
    return events


def _message_start(message: Json) -> Json:
    usage = dict(as_dict(message.get("usage")))
    for key in _LATE_USAGE:
        usage.pop(key, None)
    output_tokens = as_int(usage.get("output_tokens")) or 0
    usage["output_tokens"] = min(2, output_tokens)

    start = {**message, "content": [], "usage": usage}
    start.pop("context_management", None)
    for key in _STOP_FIELDS:
        if key in start:
            start[key] = None
    return {"type": "message_start", "message": start}


def _message_delta(message: Json) -> Json:
    usage = as_dict(message.get("usage"))
    event = {
        "type": "message_delta",
        "delta": {key: message[key] for key in _STOP_FIELDS if key in message},
        "usage": {key: usage[key] for key in _DELTA_USAGE if key in usage},
    }
    if "context_management" in message:
        event["context_management"] = message["context_management"]
    return event


class _StreamedBlock:
    """A block whose deltas are coming in."""

    def __init__(self, start: Json) -> None:
        self._block = {**start, "type": as_str(start.get("type"))}
        self._pieces: dict[str, list[str]] = {}  # by the block's field

    def add(self, delta: Json) -> None:
        kind = as_str(delta.get("type"))
        if kind in TEXT_DELTAS:
            delta_field, block_field = TEXT_DELTAS[kind]
            piece = as_str(delta.get(delta_field))
            self._pieces.setdefault(block_field, []).append(piece)
        elif kind == "citations_delta":
            earlier = as_list(self._block.get("citations"))
            self._block["citations"] = [*earlier, delta.get("citation")]
        elif kind in ("signature_delta", "compaction_delta"):
            self._block.update(delta, type=self._block["type"])

    def so_far(self) -> Json:
        block = dict(self._block)
        for field, pieces in self._pieces.items():
            text = "".join(pieces)
            if field == "input":
                block[field] = parse_input(text, block.get(field))
            else:
                block[field] = as_str(block.get(field)) + text
        return block


def to_message(events: list[Json]) -> Json | None:
    """What a faithful client makes of a stream, even of one that was cut. None if it never started."""
    message: Json | None = None
    blocks: dict[int | None, _StreamedBlock] = {}
    for event in events:
        kind = event.get("type")
        index = as_int(event.get("index"))
        if kind == "message_start":
            message = dict(as_dict(event.get("message")))
        elif kind == "content_block_start":  # a fallback reuses an index
            blocks[index] = _StreamedBlock(as_dict(event.get("content_block")))
        elif kind == "content_block_delta" and index in blocks:
            blocks[index].add(as_dict(event.get("delta")))
        elif kind == "content_block_stop" and event.get("incomplete"):
            blocks.pop(index, None)
        elif kind == "message_delta" and message is not None:
            _apply_message_delta(message, event)

    if message is None:
        return None
    streamed = [block.so_far() for block in blocks.values()]
    message["content"] = as_list(message.get("content")) + streamed
    return message


def _apply_message_delta(message: Json, event: Json) -> None:
    usage = dict(as_dict(message.get("usage")))
    for key, value in as_dict(event.get("usage")).items():
        if value is not None:
            usage[key] = value

    for key, value in event.items():
        if key not in ("type", "delta", "usage"):
            message[key] = value
    message.update(as_dict(event.get("delta")))
    message["usage"] = usage


def broken_calls(events: list[Json]) -> frozenset[str]:
    """The ids of the calls whose deltas do not add up to JSON."""
    by_id: dict[str, list[str]] = {}
    pieces: list[str] = []
    for event in events:
        if "content_block" in event:
            id = as_str(as_dict(event["content_block"]).get("id"))
            pieces = []
            by_id[id] = pieces
        else:
            delta = as_dict(event.get("delta"))
            pieces.append(as_str(delta.get("partial_json")))

    broken = set()
    for id, pieces in by_id.items():
        text = "".join(pieces)
        if text and not is_json(text):
            broken.add(id)
    return frozenset(broken)


def is_json(text: str) -> bool:
    try:
        from_json(to_bytes(text), allow_inf_nan=False)
    except ValueError:
        return False
    return True


def parse_input(text: str, start: Any) -> Any:
    """As much of a call's input as parses, or else `start`."""
    try:
        return from_json(to_bytes(text), allow_partial=True)
    except ValueError:
        return start
