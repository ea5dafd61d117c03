"""Content blocks: their kinds, and the one form in which two equal blocks look the same."""

import json
from collections.abc import Sequence
from typing import Any

from .values import Json, as_dict, as_list, as_str, digest, normalise, stable_bytes

THINKING = frozenset({"thinking", "redacted_thinking"})
SERVER_CALLS = frozenset({"server_tool_use", "mcp_tool_use"})
CALLS = SERVER_CALLS | {"tool_use"}
DIRECT = {"type": "direct"}
RAW_INPUT = "raw_input"  # of a scripted call: the text of its deltas, in place of its input's JSON

_INPUT_ENCODER = json.JSONEncoder(ensure_ascii=False)
_DATA_FIELDS = frozenset({"input", "input_schema"})  # the user's own JSON, where a null means something


def blocks_of(content: object) -> list[Json]:
    """Content as a list of blocks that each have a string `type`, whatever was sent."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return [
        block if isinstance(block, dict) and isinstance(block.get("type"), str) else {**as_dict(block), "type": ""}
        for block in as_list(content)
    ]


def text_of(content: object) -> str:
    return "\n".join([as_str(block.get("text")) for block in blocks_of(content) if block["type"] == "text"])


def streamed_text(block: Json) -> str:
    """The text that a block's deltas add up to."""
    if block["type"] in CALLS:
        if RAW_INPUT in block:
            return as_str(block[RAW_INPUT])
        return _INPUT_ENCODER.encode(block["input"]) if block.get("input") else ""
    return as_str(block.get(block["type"]))


def token_field(block: Json) -> str:
    return "signature" if block["type"] == "thinking" else "data"


def token_of(block: Json) -> str:
    """The opaque string that carries a thinking block's reasoning."""
    return as_str(block.get(token_field(block)))


def anchor_of(block: Json) -> str:
    """What identifies a block whatever else in it changes: its signature or its tool id."""
    if block["type"] in THINKING:
        return token_of(block)
    if block["type"] == "compaction":
        return as_str(block.get("signature"))
    return as_str(block.get("id")) if block["type"] in CALLS else ""


def is_server_result(block: Json) -> bool:
    return bool(block["type"].endswith("_tool_result"))


def is_blank_text(block: Json) -> bool:
    return block["type"] == "text" and not as_str(block.get("text")).strip()


def after_last(kind: str, blocks: Sequence[Json]) -> int:
    """The index just past the last block of this type, or 0."""
    end = len(blocks)
    while end and blocks[end - 1]["type"] != kind:
        end -= 1
    return end


def canonical(block: Json) -> Json:
    """The block without what a faithful client may add, drop or respell."""
    result: Json = _without_noise(block)
    kind = block["type"]
    if result.get("citations") == []:
        del result["citations"]
    if result.get("caller") == DIRECT:
        del result["caller"]
    if kind == "fallback":
        result.pop("trigger", None)
    elif kind in ("tool_result", "mcp_tool_result"):
        if result.get("is_error") is False:
            del result["is_error"]
        result["content"] = [canonical(inner) for inner in blocks_of(result.pop("content", None))]
    return result


def block_digest(block: Json) -> bytes:
    if len(block) == 2 and block["type"] == "text" and type(block.get("text")) is str:  # most blocks are
        return digest(stable_bytes({"text": block["text"], "type": "text"}))
    return digest(stable_bytes(canonical(block)))


def _without_noise(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: item if type(item) is str else normalise(item) if key in _DATA_FIELDS else _without_noise(item)
            for key, item in sorted(value.items())
            if item is not None and key != "cache_control"
        }
    if isinstance(value, list):
        return [_without_noise(item) for item in value]
    return normalise(value)
