"""A message as a Converse reply, and a Converse reply as a message.

What a recorded reply says beyond its message, such as a guardrail's trace, rides along under `KEPT`.
"""

import re
from typing import Any

from ...api.values import Json, as_dict, as_int, as_list, as_str, map_strings
from .items import ItemReader, to_item
from .shape import Malformed, broken_constraints, members

KEPT = "amazon-bedrock-converse"
_SHARED_STOPS = ("end_turn", "tool_use", "max_tokens", "stop_sequence", "model_context_window_exceeded")
_REFUSALS = ("content_filtered", "guardrail_intervened")
_TOKENS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheWriteInputTokens": "cache_creation_input_tokens",
}
_ACCOUNT = re.compile(r"(?<=:)\d{12}(?=:)")


def to_stop_reason(message: Json) -> str:
    reason = as_str(message.get("stop_reason"))
    if reason in _SHARED_STOPS:
        return reason
    if reason == "refusal":
        return "content_filtered"
    return "end_turn"


def from_stop_reason(reason: object) -> str:
    if reason in _SHARED_STOPS:
        return as_str(reason)
    if reason in _REFUSALS:
        return "refusal"
    return "end_turn"


def to_usage(usage: Json) -> Json:
    counts: Json = {theirs: as_int(usage.get(ours)) or 0 for theirs, ours in _TOKENS.items()}
    counts["totalTokens"] = sum(counts.values())

    written = as_dict(usage.get("cache_creation"))
    details = []
    for ttl in ("1h", "5m"):
        if tokens := written.get(f"ephemeral_{ttl}_input_tokens"):
            details.append({"inputTokens": tokens, "ttl": ttl})
    if details:
        counts["cacheDetails"] = details
    return counts


def from_usage(usage: Json) -> Json:
    counts: Json = {ours: as_int(usage.get(theirs)) or 0 for theirs, ours in _TOKENS.items()}
    by_ttl = {}
    for detail in map(as_dict, as_list(usage.get("cacheDetails"))):
        by_ttl[as_str(detail.get("ttl"))] = detail.get("inputTokens")
    counts["cache_creation"] = {
        "ephemeral_5m_input_tokens": by_ttl.get("5m", 0),
        "ephemeral_1h_input_tokens": by_ttl.get("1h", 0),
    }
    return counts


def stop_fields(message: Json, request: Json) -> Json:
    """What a stream's `messageStop` holds."""
    asked_for: Json = {}
    for pointer in as_list(request.get("additionalModelResponseFieldPaths")):
        _copy(message, asked_for, _steps_of(pointer))

    fields: Json = {"stopReason": to_stop_reason(message)}
    if asked_for:
        fields["additionalModelResponseFields"] = asked_for
    return fields | _kept(message, "messageStop")


def _kept(message: Json, name: str) -> Json:
    return as_dict(as_dict(message.get(KEPT)).get(name))


def _steps_of(json_pointer: str) -> list[str]:
    steps = json_pointer.split("/")[1:]
    return [step.replace("~1", "/").replace("~0", "~") for step in steps]


def _copy(source: Any, target: Json, steps: list[str]) -> None:
    """Puts the value at `steps`, if there is one, at the same place in `target`."""
    if not steps or steps[0] not in as_dict(source):
        return
    key, *rest = steps
    if not rest:
        target[key] = source[key]
        return
    inner = dict(as_dict(target.get(key)))
    _copy(source[key], inner, rest)
    if inner:
        target[key] = inner


def metadata_fields(message: Json, request: Json) -> Json:
    """What a stream's `metadata` holds."""
    if recorded := _kept(message, "metadata"):
        return recorded
    usage = to_usage(as_dict(message.get("usage")))
    fields = {
        "usage": usage,
        "metrics": {"latencyMs": 300 + 10 * usage["outputTokens"]},
        "performanceConfig": request.get("performanceConfig"),
        "serviceTier": request.get("serviceTier"),
    }
    return members(fields)


def without_accounts(fields: Json) -> Json:
    """A trace names guardrails and models by their ARNs."""

    def hide(text: str) -> str:
        if text.startswith("arn:"):
            return _ACCOUNT.sub("0" * 12, text)
        return text

    return as_dict(map_strings(fields, hide))


def to_reply(message: Json, request: Json) -> Json:
    recorded = _kept(message, "content")
    content = []
    for index, block in enumerate(map(as_dict, as_list(message.get("content")))):
        item = as_dict(recorded.get(str(index)))
        if not item or _to_block(item) != block:  # a cassette may have been edited
            item = to_item(block) or {}
        if item:
            content.append(item)
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        **stop_fields(message, request),
        **metadata_fields(message, request),
    }


def empty_message(id: str, model: str) -> Json:
    """Converse tells neither the id nor the model."""
    return {
        "id": id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": from_usage({}),
    }


def from_reply(reply: Json, start: Json) -> Json:
    """`start` is an `empty_message`."""
    output = as_dict(as_dict(reply.get("output")).get("message"))
    blocks: list[Json] = []
    unusual = {}  # by index, the items that their blocks would not give back
    for item in as_list(output.get("content")):
        block = _to_block(item)
        if not block:
            continue
        if to_item(block) != item:
            unusual[str(len(blocks))] = item
        blocks.append(block)

    stop: Json = {name: reply[name] for name in ("stopReason", "additionalModelResponseFields") if name in reply}
    metadata = {name: value for name, value in reply.items() if name != "output" and name not in stop}
    message = {**start, **ending(stop, metadata), "content": blocks}
    if unusual:
        message[KEPT]["content"] = unusual
    return message


def ending(stop: Json, metadata: Json) -> Json:
    """The fields of a message that its end tells."""
    sequence = as_dict(stop.get("additionalModelResponseFields")).get("stop_sequence")
    fields = {"stop_reason": from_stop_reason(stop.get("stopReason")), "stop_sequence": sequence}
    kept: Json = {"metadata": without_accounts(metadata)}
    if stop != {"stopReason": to_stop_reason(fields)}:
        kept["messageStop"] = stop
    return {**fields, "usage": from_usage(as_dict(metadata.get("usage"))), KEPT: kept}


def _to_block(item: Any) -> Json | None:
    try:
        broken_constraints(item, of_item=True)
        return ItemReader().block(item, "")
    except Malformed:
        return None


def as_seen(content: list[Json]) -> list[Json]:
    """What is left of a reply's blocks once a faithful client has sent them back."""
    seen = []
    for block in content:
        item = to_item(block)
        if item is None:
            continue
        if sent_back := _to_block(item):
            seen.append(sent_back)
    return seen
