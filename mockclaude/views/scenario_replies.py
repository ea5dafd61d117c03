"""One answer as a scenario's reply. It says only what composing would not fill in by itself."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..api.blocks import CALLS, DIRECT, RAW_INPUT, blocks_of, canonical, streamed_text
from ..api.catalog.clients import own_parts
from ..api.conversation.request import Request
from ..api.conversation.tokens import seen_by_model
from ..api.results import Result
from ..api.secrets.hiding import safe_headers
from ..api.stream import is_json
from ..api.values import Json, as_dict, as_str
from ..cassette.exchange import Exchange
from ..checks.journal import Record
from ..replies.compose import OVERLOADED, build_usage
from ..replies.fitting import apply_limits, calls_a_client_tool, ends_unfinished
from ..replies.realism import MESSAGE_FIELDS, USAGE_KEYS
from ..replies.script import ErrorReply
from .outcomes import interruption_of
from .scenario_streams import point_of, shape_of, streamed_inputs
from .wire import safe_answer

_FRAMING_HEADERS = ("content-length", "content-encoding", "transfer-encoding")
_USUAL_CONTENT_TYPES = ("application/json", "text/event-stream", "application/vnd.amazon.eventstream")
_SECONDS = re.compile(r"0|[1-9][0-9]{0,4}|(0|[1-9][0-9]?)\.[0-9]{0,2}[1-9]")  # as `retry_after` would write them
_NOT_FIELDS = ("id", "content", "usage", "stop_reason", "stop_details")
# The double makes these from the request, and they hold ids or tokens.
_MADE_FIELDS = ("safeguard_results", "incomplete_content", "input_transformations")
_MADE_DETAILS = ("resumption", "fallback_credit_token", "fallback_has_prefill_claim")
_CACHE_USAGE = ("cache_creation_input_tokens", "cache_read_input_tokens", "cache_creation")


Results = Mapping[tuple[int, str], Json]  # by the number of the request whose reply made the call, and the call's id


def results_in(records: Sequence[Record]) -> Results:
    """The first result that came back for each call. A gateway may use an id again, so it is the latest such call."""
    callers: dict[str, int] = {}
    results: dict[tuple[int, str], Json] = {}
    for record in records:
        for block in record.request.tool_results():
            id = as_str(block.get("tool_use_id"))
            if id in callers:
                results.setdefault((callers[id], id), block)
        for block in blocks_of(as_dict(record.response).get("content")):
            if block["type"] == "tool_use":
                callers[as_str(block.get("id"))] = record.number
    return results


def saved_reply(record: Record, results: Results) -> Json:
    """For a request that has its result. The reply is in its long form, with `content` or `error`."""
    result = record.result
    assert result is not None
    answer = safe_answer(record)
    headers = _headers(result)
    if result.status >= 400:
        return _error(answer, headers)

    reply = _message(record, answer, results)
    for event in answer.events or []:
        if event.get("type") == "error" and event.get("error") != OVERLOADED:
            reply["stream_error"] = as_dict(event.get("error"))
    delivery = result.delivery
    if delivery.split_characters:
        reply.setdefault("shape", "split-characters")
    if delivery.delay:
        reply["delay"] = delivery.delay
    if delivery.pace:
        reply["pace"] = delivery.pace
    if headers:
        reply["headers"] = headers
    return reply


def _headers(result: Result) -> dict[str, str]:
    kept = {}
    for name, value in safe_headers(result.headers).items():
        if name.startswith("anthropic-ratelimit-"):  # its "tokens" are no credential
            value = result.headers[name]
        is_usual = name == "content-type" and value.startswith(_USUAL_CONTENT_TYPES)
        if not is_usual and name not in _FRAMING_HEADERS:
            kept[name] = value
    return kept


def _error(answer: Exchange, headers: dict[str, str]) -> Json:
    status = answer.status
    reply: Json = {"error": status}
    usual = ErrorReply(status).result("")

    error = as_dict(as_dict(answer.response).get("error"))
    message = as_str(error.get("message"))
    code = as_str(as_dict(error.get("details")).get("error_code"))
    if error != ErrorReply(status, message, code).result("").body["error"]:
        reply["body"] = answer.text or ""
        if answer.response is not None:
            reply["body"] = answer.response
    else:
        if message != usual.body["error"]["message"]:
            reply["message"] = message
        if code:
            reply["error_code"] = code

    seconds = headers.get("retry-after", "")
    waits_as_usual = all(headers.get(name) == usual.headers.get(name) for name in ("retry-after", "retry-after-ms"))
    if _SECONDS.fullmatch(seconds) and not waits_as_usual:
        reply["retry_after"] = int(seconds) if seconds.isdigit() else float(seconds)
        usual = ErrorReply(status, retry_after=float(seconds)).result("")
    if others := _differences(headers, dict(usual.headers)):
        reply["headers"] = others
    return reply


def _message(record: Record, answer: Exchange, results: Results) -> Json:
    request = record.request
    message = as_dict(answer.response)
    events = answer.events
    fault = interruption_of(record)
    if "content" not in message:  # nothing got through
        lost: Json = {"content": [], "fault": fault or "drop"}
        if events is not None:
            lost["at"] = "start"
        return lost

    content = _scripted(request, blocks_of(message["content"]), events or [])
    reply: Json = {"content": list(map(_shorthand, content))}
    for block, saved in zip(blocks_of(message["content"]), reply["content"], strict=True):
        result = results.get((record.number, as_str(block.get("id"))))
        if result and "tool_use" in saved:
            saved.update(_saved_result(result))
    if not fault:
        reply |= _ending(message, content)
    elif content and RAW_INPUT in content[-1] and not ends_unfinished(content):
        reply["stop_reason"] = "max_tokens"  # it is never sent, but says that the input is cut and not malformed
    if apply_limits(request, content).stop_reason == "max_tokens":
        reply["ignore_max_tokens"] = True
    if fields := _fields(request, message):
        reply["fields"] = fields
    if usage := _usage(record, as_dict(message.get("usage")), content, is_whole=not fault):
        reply["usage"] = usage

    shape = None
    if events and not request.recorded:
        shape = shape_of(events, content)
    if shape:
        reply["shape"] = shape.name
    if fault:
        reply["fault"] = fault
        reply["at"] = point_of(events or [], content, shape)
    return reply


def _scripted(request: Request, blocks: list[Json], events: list[Json]) -> list[Json]:
    """The blocks as a script holds them. A server tool's keep their ids, by which results name their calls."""
    inputs = streamed_inputs(events)
    content = []
    for sent in blocks:
        block = dict(sent)
        kind = block["type"]
        if kind == "text" and not block.get("citations"):
            block.pop("citations", None)
        elif kind == "thinking":
            block.pop("signature", None)
        elif kind == "redacted_thinking":
            block.pop("data", None)
        elif kind in CALLS:
            block["input"] = as_dict(block.get("input"))
            text = inputs.get(as_str(block.get("id")))
            if text and _needs_raw(request, sent, text):
                block[RAW_INPUT] = text
        if kind == "tool_use" and block.get("caller") in (None, DIRECT):
            block = {key: value for key, value in block.items() if key not in ("id", "caller") and value is not None}
        content.append(block)
    return content


def _needs_raw(request: Request, call: Json, text: str) -> bool:
    if not (is_json(text) and isinstance(call.get("input"), dict)):
        return True
    return not request.recorded and text != streamed_text(call)  # the API's own spacing means nothing


def _shorthand(block: Json) -> Any:
    match block:
        case {"type": "text", "text": text, **more} if not more:
            return text
        case {"type": "thinking", "thinking": text, **more} if not more:
            return {"thinking": text}
        case {"type": "redacted_thinking", **more} if not more:
            return {"redacted_thinking": True}
        case {"type": "tool_use", "name": name, "input": input, **more} if set(more) <= {RAW_INPUT}:
            if more:
                return {"tool_use": name, "raw": more[RAW_INPUT]}
            if input:
                return {"tool_use": name, "input": input}
            return {"tool_use": name}
    return block


def _saved_result(result: Json) -> Json:
    """Without the context that the client added."""
    content = [canonical(block) for block in own_parts(blocks_of(result.get("content")))]
    saved: Json = {"result": content}
    match content:
        case []:
            saved["result"] = ""
        case [{"type": "text", "text": str(text), **more}] if not more:
            saved["result"] = text
    if result.get("is_error"):
        saved["is_error"] = True
    return saved


def _ending(message: Json, content: list[Json]) -> Json:
    implied = "end_turn"
    if ends_unfinished(content):
        implied = "max_tokens"
    elif calls_a_client_tool(content):
        implied = "tool_use"

    stop_reason = message.get("stop_reason")
    details = {}
    for key, value in as_dict(message.get("stop_details")).items():
        if value is not None and key not in _MADE_DETAILS and (key, value) != ("type", stop_reason):
            details[key] = value

    ending: Json = {}
    if stop_reason and (stop_reason != implied or details or message.get("stop_sequence")):
        ending["stop_reason"] = stop_reason
    if details:
        ending["stop_details"] = details
    return ending


def _fields(request: Request, message: Json) -> Json:
    usual: Json = {"type": "message", "role": "assistant", "model": request.model.id}
    if request.fields.get("context_management") is not None:
        usual["context_management"] = {"applied_edits": []}
    fields = {}
    for name, value in _differences(message, usual).items():
        if name in _NOT_FIELDS or name in _MADE_FIELDS:
            continue
        if name in MESSAGE_FIELDS or not request.recorded:
            fields[name] = value
    return fields


def _usage(record: Record, usage: Json, content: list[Json], *, is_whole: bool) -> Json:
    """The counts that the double's estimate would miss."""
    request = record.request
    limited = apply_limits(request.with_fields(max_tokens=None), content)
    estimate = build_usage(request, limited, seen_by_model(request).tokens, record.cache)
    if not is_whole:  # only message_start has told of it
        estimate["output_tokens"] = min(2, estimate["output_tokens"])

    # A signature says how long its reasoning was, and the scenario has only what was shown of that.
    hides_thinking = "thinking" in request.history.features and request.display != "summarized"
    if hides_thinking:
        del estimate["input_tokens"]
    if request.uses_cache:  # it depends on requests that may not be saved with this one
        for key in ("input_tokens", *_CACHE_USAGE):
            estimate.pop(key, None)

    differences = _differences(usage, estimate)
    if request.recorded:
        return {key: value for key, value in differences.items() if key in USAGE_KEYS}
    return differences


def _differences(given: Json, usual: Json) -> Json:
    return {key: value for key, value in given.items() if value is not None and value != usual.get(key)}
