"""From a scripted reply to the API's message: shaped, cut, signed, and given ids and usage."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ..api import betas, signatures
from ..api.blocks import CALLS, DIRECT, RAW_INPUT, THINKING, after_last, is_server_result, token_field
from ..api.conversation.prompt_cache import CacheUse
from ..api.conversation.request import Request
from ..api.results import Delivery, Result
from ..api.signatures import CALL_PREFIXES, make_id
from ..api.size import text_units
from ..api.stream import Style, to_events, to_message
from ..api.values import Json, as_dict, as_list, as_str
from ..checks.review import Review
from ..checks.rule import Hit, hit
from . import shapes
from .fitting import Limited, apply_limits, leave_out, shown_thinking
from .raw_input import ends_unfinished, impossible_inputs, raw_inputs
from .realism import broken_schemas, mistyped_options, unrealistic
from .script import Failure, Point, Reply, stop_details_of
from .server_tools.citations import with_whole_citations
from .server_tools.declared import as_declared
from .server_tools.results import container_of, new_container, requests_made, whole_result
from .server_tools.samples import results_due

_HAVE_CALLER = ("tool_use", "server_tool_use", "web_search_tool_result", "web_fetch_tool_result")
REDACTED_UNITS = 80
_PLAIN = shapes.BY_NAME["plain"]


class Draft(NamedTuple):
    reply: Reply
    limited: Limited
    style: Style
    hits: list[Hit]
    id_prefixes: Mapping[str, str] = {}  # a platform's own, in place of the API's


def draft(request: Request, reply: Reply, content: list[Json], default_shape: str | None, source: bytes) -> Draft:
    content, hits = leave_out(request, as_declared(request, content))
    if not reply.stop_reason and ends_unfinished(content):
        reply = replace(reply, stop_reason="max_tokens")
    hits += map(unrealistic, impossible_inputs(request, content, reply.stop_reason))
    hits += map(unrealistic, mistyped_options(reply))
    if not reply.automatic:
        hits += map(unrealistic, broken_schemas(request, reply, content))
    due = results_due(request, content, automatic=reply.automatic)
    limited = apply_limits(request, due + content)
    name = reply.shape or default_shape
    shape = shapes.mixed(request, source) if name == shapes.MIXED else shapes.BY_NAME[name or "plain"]
    if obstacle := shape.obstacle(request):
        if reply.shape:
            hits.append(hit("reply-unrealistic", text=f"the shape {shape.name} was not served: {obstacle}"))
        shape = _PLAIN
    if shape is not _PLAIN and content and limited.stop_reason != "max_tokens":
        if reply.shape or shape.use != "shake":  # shake adds no call
            content = shape.prepare(request, content)
        shaped = apply_limits(request, due + shape.arrange(content))
        # A shape must not push the scripted content past `max_tokens`, or split a stop sequence.
        if shaped.stop_reason == limited.stop_reason:
            limited = shaped
            if shape.pauses and not reply.stop_reason and all(block["type"] != "tool_use" for block in content):
                reply = replace(reply, stop_reason="pause_turn")
    if shape.cut_at and not reply.fault:
        reply = replace(reply, fault="end", at=shape.cut_at)
    style = replace(shape.style, token_estimates=True) if betas.THINKING_TOKEN_COUNT in request.betas else shape.style
    return Draft(reply, limited, style, hits)


def finish_content(review: Review, draft: Draft, source: bytes) -> tuple[list[Json], dict[str, signatures.Seal]]:
    request, scripted = review.request, draft.limited.content
    content: list[Json] = []
    for index, block in enumerate(scripted):
        if block["type"] == "thinking":
            block = {**block, "thinking": shown_thinking(request, scripted, index)}
        content.append(filled_in(request, block, content, source + b"%d" % index, draft.id_prefixes))
    seals = {}
    for index, seal in review.seal(content, source).items():
        block, field = content[index], token_field(content[index])
        if not as_str(block.get(field)):
            units = text_units(scripted[index]["thinking"]) if block["type"] == "thinking" else REDACTED_UNITS
            block[field] = signatures.sign(
                seal, request.model.generation, units, key_like=draft.style.key_like_signatures
            )
        seals[block[field]] = seal
    return content, seals


def filled_in(
    request: Request, block: Json, earlier: list[Json], source: bytes, prefixes: Mapping[str, str] = {}
) -> Json:
    kind = block["type"]
    if kind == "text":
        return with_whole_citations(request, block, earlier, source)
    missing: Json = {}
    if RAW_INPUT in block:
        block = {key: value for key, value in block.items() if key != RAW_INPUT}
    if kind in CALLS and not block.get("id"):
        prefix = CALL_PREFIXES[kind]
        block = {"type": kind, "id": None, **block} | {"id": make_id(prefixes.get(prefix, prefix), source)}
    elif is_server_result(block):
        whole = whole_result(request, block, earlier, source)
        block = {**block, **whole}  # the scripted keys keep their places
    elif kind == "fallback":
        target = as_dict(next(iter(as_list(request.fields.get("fallbacks"))), None)).get("model")
        to = request.models.get(as_str(target) or "claude-opus-4-8").id
        missing = {
            "from": {"model": request.model_name},
            "to": {"model": to},
            "trigger": {"type": "refusal", "category": None},
        }
    if kind in _HAVE_CALLER:
        missing["caller"] = dict(DIRECT)
    return {**block, **missing, **block}  # the scripted keys come first, and win


def build_message(review: Review, draft: Draft, content: list[Json], source: bytes, usage: Json) -> Json:
    request, limited = review.request, draft.limited
    kinds = [block["type"] for block in content]
    stop_reason = limited.stop_reason or draft.reply.stop_reason or ("tool_use" if "tool_use" in kinds else "end_turn")
    served_by = (
        as_dict(content[after_last("fallback", content) - 1]["to"]).get("model") if "fallback" in kinds else None
    )
    sequences = as_list(request.fields.get("stop_sequences")) if stop_reason == "stop_sequence" else []
    message: Json = {
        "model": served_by or request.model.id,
        "id": make_id(draft.id_prefixes.get("msg_011C", "msg_011C"), source),
        "type": "message",
        "role": "assistant",
        "content": content,
        "container": container_of(request, content, source),
        "stop_reason": stop_reason,
        "stop_sequence": limited.stop_sequence or (sequences[0] if sequences else None),
        "stop_details": stop_details_of(stop_reason),
        "usage": usage,
        "diagnostics": None,
    }
    if request.fields.get("context_management") is not None:
        message["context_management"] = {"applied_edits": []}
    if betas.BINDING_CONTROLS in request.betas:
        message["input_transformations"] = [
            {"type": kind, "path": placed.path, "reason": reason} for kind, placed, reason in review.transformations
        ]
    return message | scripted_fields(draft, message) if draft.reply.fields else message


def scripted_fields(draft: Draft, message: Json) -> Json:
    """What the script sets at the top level, as far as it still applies to this message."""
    fields = dict(draft.reply.fields)
    if draft.limited.stop_reason not in (None, draft.reply.stop_reason):  # it never reached its scripted end
        fields = {name: value for name, value in fields.items() if name not in ("stop_sequence", "stop_details")}
    if isinstance(container := fields.get("container"), dict):
        fields["container"] = {**new_container(message["id"].encode()), **as_dict(message["container"]), **container}
    return fields


def build_usage(request: Request, limited: Limited, total: int, cache: CacheUse) -> Json:
    costs = zip(limited.content, limited.tokens, strict=True)
    thinking = sum(cost for block, cost in costs if block["type"] in THINKING)
    usage: Json = {
        "input_tokens": total - cache.total,
        "cache_creation_input_tokens": cache.written_5m + cache.written_1h,
        "cache_read_input_tokens": cache.read,
        "cache_creation": {
            "ephemeral_5m_input_tokens": cache.written_5m,
            "ephemeral_1h_input_tokens": cache.written_1h,
        },
        "output_tokens": sum(limited.tokens),
    }
    if thinking or request.model.generation >= 4.7:
        usage["output_tokens_details"] = {"thinking_tokens": thinking}
    usage["service_tier"] = "standard"
    usage["inference_geo"] = (
        (request.fields.get("inference_geo") or "global") if request.model.inference_geo else "not_available"
    )
    usage["speed"] = request.fields.get("speed") or "standard"
    if made := requests_made(limited.content):
        usage["server_tool_use"] = made
    return usage


# How much of a scripted message gets through, and how: whole or as events, at what pace, and with which fault.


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
