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
    return reason if reason in _SHARED_STOPS else "content_filtered" if reason == "refusal" else "end_turn"


def from_stop_reason(reason: object) -> str:
    return as_str(reason) if reason in _SHARED_STOPS else "refusal" if reason in _REFUSALS else "end_turn"


def to_usage(usage: Json) -> Json:
    counts: Json = {theirs: as_int(usage.get(ours)) or 0 for theirs, ours in _TOKENS.items()}
    written = {ttl: as_dict(usage.get("cache_creation")).get(f"ephemeral_{ttl}_input_tokens") for ttl in ("1h", "5m")}
    details = [{"inputTokens": tokens, "ttl": ttl} for ttl, tokens in written.items() if tokens]
    return members({**counts, "totalTokens": sum(counts.values()), "cacheDetails": details or None})


def from_usage(usage: Json) -> Json:
    counts: Json = {ours: as_int(usage.get(theirs)) or 0 for theirs, ours in _TOKENS.items()}
    details = {
        as_str(each.get("ttl")): each.get("inputTokens") for each in map(as_dict, as_list(usage.get("cacheDetails")))
    }
    written = {f"ephemeral_{ttl}_input_tokens": details.get(ttl, 0) for ttl in ("5m", "1h")}
    return {**counts, "cache_creation": written}


def stop_fields(message: Json, request: Json) -> Json:
    """What a stream's `messageStop` holds."""
    asked: Json = {}
    for pointer in as_list(request.get("additionalModelResponseFieldPaths")):
        _copy(message, asked, [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]])
    own = members({"stopReason": to_stop_reason(message), "additionalModelResponseFields": asked or None})
    return own | as_dict(as_dict(message.get(KEPT)).get("messageStop"))


def _copy(source: Any, target: Json, steps: list[str]) -> None:
    if steps and steps[0] in as_dict(source):
        value, inner = source[steps[0]], dict(as_dict(target.get(steps[0])))
        _copy(value, inner, steps[1:])
        if inner or len(steps) == 1:
            target[steps[0]] = inner if len(steps) > 1 else value


def metadata_fields(message: Json, request: Json) -> Json:
    """What a stream's `metadata` holds."""
    if recorded := as_dict(as_dict(message.get(KEPT)).get("metadata")):
        return recorded
    usage = to_usage(as_dict(message.get("usage")))
    tiers = members({name: request.get(name) for name in ("performanceConfig", "serviceTier")})
    return {"usage": usage, "metrics": {"latencyMs": 300 + 10 * usage["outputTokens"]}, **tiers}


def without_accounts(fields: Json) -> Json:
    """A trace names guardrails and models by their ARNs."""
    return as_dict(map_strings(fields, lambda text: _ACCOUNT.sub("0" * 12, text) if text.startswith("arn:") else text))


def to_reply(message: Json, request: Json) -> Json:
    recorded = as_dict(as_dict(message.get(KEPT)).get("content"))
    content = []
    for index, block in enumerate(map(as_dict, as_list(message.get("content")))):
        item = as_dict(recorded.get(str(index)))
        if not item or _to_block(item) != block:  # a cassette may have been edited
            item = to_item(block) or {}
        content += [item] if item else []
    output = {"message": {"role": "assistant", "content": content}}
    return {"output": output, **stop_fields(message, request), **metadata_fields(message, request)}


def empty_message(id: str, model: str) -> Json:
    """Converse tells neither the id nor the model."""
    head = {"id": id, "type": "message", "role": "assistant", "model": model}
    return {**head, "content": [], "stop_reason": None, "stop_sequence": None, "usage": from_usage({})}


def from_reply(reply: Json, start: Json) -> Json:
    """`start` is an `empty_message`."""
    items = as_list(as_dict(as_dict(reply.get("output")).get("message")).get("content"))
    pairs = [(item, block) for item in items if (block := _to_block(item))]
    unusual = {str(index): item for index, (item, block) in enumerate(pairs) if to_item(block) != item}
    stop: Json = {name: reply[name] for name in ("stopReason", "additionalModelResponseFields") if name in reply}
    metadata = {name: value for name, value in reply.items() if name != "output" and name not in stop}
    message = {**start, **ending(stop, metadata), "content": [block for _, block in pairs]}
    message[KEPT] |= {"content": unusual} if unusual else {}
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
    return [seen for block in content if (item := to_item(block)) and (seen := _to_block(item))]
