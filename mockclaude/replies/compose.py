"""Composing: from a scripted reply to the response that the API would send.

Theory of operation
-------------------
A script says only what matters to its test. Composing supplies the rest, in steps that each take the last one's result:

    draft            leaves out what the request's settings rule out, gives the reply its shape, cuts it at a stop
                     sequence or `max_tokens`, and says what is unrealistic about the script
    finish_content   fills in ids, results and citations, shows as much thinking as the request asks for, and signs it
    build_usage      counts the tokens
    build_message    puts the content in a message, with its stop reason
    deliver          sends that whole or as events, as far as its fault lets it

Nothing here keeps state. The double's `Composer` runs the steps, and may refuse the request after the first.

All that looks random, such as ids, signatures and padding, is made from `id_seed`: bytes that follow from the
conversation and the attempt. So a test gets the same bytes on every run, whatever runs beside it.

What a script spells out always wins over what is filled in. Shapes and server tools have modules of their own, which a
reply that uses neither never enters.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..api import signatures
from ..api.blocks import (
    CALLS,
    DIRECT,
    RAW_INPUT,
    SERVER_CALLS,
    THINKING,
    after_last,
    is_server_result,
    text_units,
    token_field,
)
from ..api.catalog import betas
from ..api.conversation.prompt_cache import CacheUse
from ..api.conversation.request import Request
from ..api.results import Delivery, Result
from ..api.signatures import CALL_PREFIXES, Seal, make_id
from ..api.stream import Style, to_events, to_message
from ..api.values import Json, as_dict, as_int, as_list, as_str
from ..checks.review import Review
from ..checks.rule import Hit
from . import shapes
from .fitting import (
    Limited,
    apply_limits,
    calls_a_client_tool,
    ends_unfinished,
    involves_server_tools,
    leave_out,
    raw_inputs,
    shown_thinking,
)
from .points import events_before, share_of
from .realism import INPUT_COUNTS, check_reply, input_total, unrealistic
from .script import ErrorReply, Reply, stop_details_of
from .server_tools.citations import with_whole_citations
from .server_tools.declared import as_declared
from .server_tools.results import container_of, new_container, requests_made, whole_result
from .server_tools.samples import results_due

REDACTED_UNITS = 80  # how much reasoning a redacted block is taken to hide

_MESSAGE_PREFIX = "msg_011C"
_USUAL_FALLBACK = "claude-opus-4-8"
_USUAL_STYLE = Style()
_HAVE_CALLER = ("tool_use", "server_tool_use", "web_search_tool_result", "web_fetch_tool_result")
_OVERLOADED: Json = {
    "type": "error",
    "error": {"type": "overloaded_error", "message": "Overloaded"},
}


class Draft(NamedTuple):
    """A reply that fits its request, and has no ids or signatures yet."""

    reply: Reply  # with any stop reason or fault that its content or shape implies
    limited: Limited
    style: Style  # of its stream
    hits: list[Hit]  # about the script
    id_prefixes: Mapping[str, str] = {}  # a platform's own, in place of the API's


def draft(
    request: Request,
    reply: Reply,
    content: list[Json],
    default_shape: str | None,
    id_seed: bytes,
) -> Draft:
    """`content` is the reply's own, less what the platform cannot show."""
    if involves_server_tools(content):
        content = as_declared(request, content)
    content, hits = leave_out(request, content)
    if not reply.stop_reason and ends_unfinished(content):
        reply = replace(reply, stop_reason="max_tokens")
    hits += check_reply(request, reply, content)

    due = []
    if request.history.features & SERVER_CALLS:
        due = results_due(request, content, automatic=reply.automatic)
    drafted = Draft(reply, apply_limits(request, due + content), _USUAL_STYLE, hits)

    shape_name = reply.shape or default_shape
    if shape_name and shape_name != "plain":
        shape = shapes.choose(shape_name, request, id_seed)
        drafted = _shaped(request, drafted, shape, due, content)
    if betas.THINKING_TOKEN_COUNT in request.betas:
        style = replace(drafted.style, token_estimates=True)
        drafted = drafted._replace(style=style)
    return drafted


def _shaped(
    request: Request,
    plain: Draft,
    shape: shapes.Shape,
    due: list[Json],
    content: list[Json],
) -> Draft:
    """`due` are the results for calls of an earlier reply. They stay ahead of the content."""
    reply = plain.reply
    limited = plain.limited
    if obstacle := shape.obstacle(request):
        if not reply.shape:  # a shape for all replies applies only where it can
            return plain
        notice = unrealistic(f"the shape {shape.name} was not served: {obstacle}")
        return plain._replace(hits=[*plain.hits, notice])

    if content and limited.stop_reason != "max_tokens":
        if reply.shape or shape.use != "shake":  # shake adds no call
            content = shape.prepare(request, content)
        arranged = apply_limits(request, due + shape.arrange(content))
        # A shape must not push the scripted content past `max_tokens`, or split a stop sequence.
        if arranged.stop_reason == limited.stop_reason:
            limited = arranged
            if shape.pauses and not reply.stop_reason and not calls_a_client_tool(content):
                reply = replace(reply, stop_reason="pause_turn")
    if shape.cut_at and not reply.fault:
        reply = replace(reply, fault="end", at=shape.cut_at)
    return Draft(reply, limited, shape.style, plain.hits)


def finish_content(review: Review, draft: Draft, id_seed: bytes) -> tuple[list[Json], dict[str, Seal]]:
    """The blocks as they are sent, and what each signature among them stands for."""
    request = review.request
    drafted = draft.limited.content
    content: list[Json] = []
    for index, block in enumerate(drafted):
        if block["type"] == "thinking":
            block = {**block, "thinking": shown_thinking(request, drafted, index)}
        block_seed = id_seed + b"%d" % index
        content.append(filled_in(request, block, content, block_seed, draft.id_prefixes))

    seals = {}
    for index, seal in review.seal(content, id_seed).items():
        block = content[index]
        field = token_field(block)
        if not as_str(block.get(field)):
            units: float = REDACTED_UNITS
            if block["type"] == "thinking":
                units = text_units(drafted[index]["thinking"])
            key_like = draft.style.key_like_signatures
            block[field] = signatures.sign(seal, request.model.generation, units, key_like=key_like)
        seals[block[field]] = seal
    return content, seals


def filled_in(
    request: Request,
    block: Json,
    earlier: list[Json],
    id_seed: bytes,
    id_prefixes: Mapping[str, str] = {},
) -> Json:
    """A copy of the block with all that the API's own would have, but for a signature."""
    kind = block["type"]
    if kind == "text":
        if block.get("citations"):
            return with_whole_citations(request, block, earlier, id_seed)
        return dict(block)

    block = dict(block)
    block.pop(RAW_INPUT, None)
    if kind in CALLS and not block.get("id"):
        prefix = CALL_PREFIXES[kind]
        block = {"type": kind, "id": None, **block}  # the API's order of keys
        block["id"] = make_id(id_prefixes.get(prefix, prefix), id_seed)
    elif is_server_result(block):
        block |= whole_result(request, block, earlier, id_seed)
    elif kind == "fallback":
        block.setdefault("from", {"model": request.model_name})
        block.setdefault("to", {"model": _fallback_model(request)})
        block.setdefault("trigger", {"type": "refusal", "category": None})
    if kind in _HAVE_CALLER:
        block.setdefault("caller", dict(DIRECT))
    return block


def _fallback_model(request: Request) -> str:
    name = ""
    if fallbacks := as_list(request.fields.get("fallbacks")):
        name = as_str(as_dict(fallbacks[0]).get("model"))
    return request.models.get(name or _USUAL_FALLBACK).id


def build_usage(request: Request, limited: Limited, input_tokens: int, cache: CacheUse) -> Json:
    """`input_tokens` includes those that the cache read or wrote."""
    usage: Json = {
        "input_tokens": input_tokens - cache.total,
        "cache_creation_input_tokens": cache.written_5m + cache.written_1h,
        "cache_read_input_tokens": cache.read,
        "cache_creation": {
            "ephemeral_5m_input_tokens": cache.written_5m,
            "ephemeral_1h_input_tokens": cache.written_1h,
        },
        "output_tokens": sum(limited.tokens),
    }
    thinking_tokens = 0
    for block, tokens in zip(limited.content, limited.tokens, strict=True):
        if block["type"] in THINKING:
            thinking_tokens += tokens
    if thinking_tokens or request.model.generation >= 4.7:
        usage["output_tokens_details"] = {"thinking_tokens": thinking_tokens}
    usage["service_tier"] = "standard"
    if request.model.inference_geo:
        usage["inference_geo"] = request.fields.get("inference_geo") or "global"
    else:
        usage["inference_geo"] = "not_available"
    usage["speed"] = request.fields.get("speed") or "standard"
    if any(block["type"] == "server_tool_use" for block in limited.content):
        usage["server_tool_use"] = requests_made(limited.content)
    return usage


def within_window(usage: Json, window: int | None, scripted: Collection[str] = ()) -> Json:
    """The usage of a request that was answered, and so did fit, whatever was estimated. What is `scripted` stays."""
    if not window:
        return usage
    if usage.get("iterations") and "iterations" not in scripted:
        iterations = [within_window(each, window) for each in usage["iterations"]]
        usage = {**usage, "iterations": iterations}
    excess = input_total(usage) + (as_int(usage.get("output_tokens")) or 0) - window
    if excess <= 0:
        return usage

    usage = dict(usage)
    for name in INPUT_COUNTS:
        count = as_int(usage.get(name))
        if count and name not in scripted:
            cut = min(excess, count)
            if name == "input_tokens":  # some of a prompt is always outside the cache
                cut = min(excess, count - 1)
            usage[name] = count - cut
            excess -= cut

    lifetimes = as_dict(usage.get("cache_creation"))
    if lifetimes and "cache_creation" not in scripted and "cache_creation_input_tokens" not in scripted:
        written = as_int(usage.get("cache_creation_input_tokens")) or 0
        for_an_hour = min(written, lifetimes.get("ephemeral_1h_input_tokens", 0))
        usage["cache_creation"] = {
            "ephemeral_5m_input_tokens": written - for_an_hour,
            "ephemeral_1h_input_tokens": for_an_hour,
        }
    return usage


def build_message(
    review: Review,
    draft: Draft,
    content: list[Json],
    id_seed: bytes,
    usage: Json,
) -> Json:
    request = review.request
    stop_reason = _stop_reason(draft, content)
    id_prefix = draft.id_prefixes.get(_MESSAGE_PREFIX, _MESSAGE_PREFIX)
    message: Json = {
        "model": _answering_model(request, content),
        "id": make_id(id_prefix, id_seed),
        "type": "message",
        "role": "assistant",
        "content": content,
        "container": None,
        "stop_reason": stop_reason,
        "stop_sequence": draft.limited.stop_sequence,
        "stop_details": stop_details_of(stop_reason),
        "usage": usage,
        "diagnostics": None,
    }
    if involves_server_tools(content):
        message["container"] = container_of(request, content, id_seed)
    if stop_reason == "stop_sequence" and not message["stop_sequence"]:  # only the script says so
        sequences = as_list(request.fields.get("stop_sequences"))
        message["stop_sequence"] = next(iter(sequences), None)
    if request.fields.get("context_management") is not None:
        message["context_management"] = {"applied_edits": []}
    if betas.BINDING_CONTROLS in request.betas:
        message["input_transformations"] = [
            {"type": kind, "path": placed.path, "reason": reason} for kind, placed, reason in review.transformations
        ]
    if draft.reply.fields:
        message |= scripted_fields(draft, message)
    return message


def _stop_reason(draft: Draft, content: list[Json]) -> str:
    if draft.limited.stop_reason:
        return draft.limited.stop_reason
    if draft.reply.stop_reason:
        return draft.reply.stop_reason
    if calls_a_client_tool(content):
        return "tool_use"
    return "end_turn"


def _answering_model(request: Request, content: list[Json]) -> object:
    """After a fallback, that is the model which took over."""
    end = after_last("fallback", content)
    if not end:
        return request.model.id
    target = as_dict(content[end - 1]["to"])
    return target.get("model") or request.model.id


def scripted_fields(draft: Draft, message: Json) -> Json:
    """What the script sets at the top level, as far as it still applies to this message."""
    fields = dict(draft.reply.fields)
    if draft.limited.stop_reason not in (None, draft.reply.stop_reason):  # it never reached its scripted end
        fields.pop("stop_sequence", None)
        fields.pop("stop_details", None)
    container = fields.get("container")
    if isinstance(container, dict):
        usual = new_container(message["id"].encode()) | as_dict(message["container"])
        fields["container"] = usual | container
    return fields


def deliver(
    message: Json,
    draft: Draft,
    stream: bool,
    id_seed: bytes,
    request_id: str,
) -> tuple[Result, list[Hit]]:
    """As much of the message as gets through, and a notice if its fault could not strike where it was meant to."""
    reply = draft.reply
    style = draft.style
    padding_seed = id_seed if style.padding else b""
    delivery = Delivery(reply.delay, reply.pace, reply.fault, padding_seed, style.split_characters)
    headers = {name.lower(): value for name, value in reply.headers.items()}

    if not stream:  # there is no middle, so a fault takes the whole response
        if reply.fault == "error":
            return ErrorReply(529).result(request_id), []
        if reply.fault:
            return Result(200, None, None, headers, delivery), []
        return Result(200, message, None, headers, delivery), []

    events = to_events(message, style, raw_inputs(draft.limited.content))
    if not reply.fault:
        return Result(200, message, events, headers, delivery), []

    hits = []
    sent = events_before(reply.at, events)
    if sent is None:
        hits.append(unrealistic(f"the reply has no point {reply.at!r}, so the fault comes just before its end"))
        sent = events[:-2]
    delivery = delivery._replace(share=share_of(sent, events))
    if reply.fault == "error":
        sent.append(_OVERLOADED)
    return Result(200, to_message(sent), sent, headers, delivery), hits
