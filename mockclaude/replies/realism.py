"""Scripts that could not happen: mistyped options, and content that breaks the request's schemas."""

import json
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from itertools import takewhile
from typing import Any, NoReturn

from ..api.blocks import RAW_INPUT, THINKING
from ..api.conversation.request import Request
from ..api.exceptions import InvalidValue
from ..api.values import Json, as_dict
from ..checks.findings import excerpt
from ..checks.rule import Hit, hit
from .plain_fit import plainly_fits
from .scenarios.scenario import Conversation
from .script import Reply

STOP_REASONS = (
    *("end_turn", "max_tokens", "stop_sequence", "tool_use", "pause_turn", "refusal", "compaction", "server_timeout"),
    *("model_context_window_exceeded", "schema_enforcement_failed"),
)
# Each key, and those inside it where they are checked.
USAGE_KEYS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"), ()),
    **dict.fromkeys(("service_tier", "inference_geo", "speed", "iterations", "fallback_credit"), ()),
    "cache_creation": ("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens"),
    "output_tokens_details": ("thinking_tokens",),
    "server_tool_use": ("web_search_requests", "web_fetch_requests"),
}
MESSAGE_FIELDS = (
    *("id", "type", "role", "model", "container", "stop_sequence", "stop_details", "diagnostics"),
    *("context_management", "input_transformations"),
)
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "refusal", "schema_enforcement_failed")


def unrealistic(text: str) -> Hit:
    return hit("reply-unrealistic", text=text)


def did_you_mean(name: object, known: Collection[str]) -> str:
    by_lowercase = {each.lower(): each for each in known}
    close = get_close_matches(str(name).lower()[:200], by_lowercase, n=1)
    return f"; did you mean {by_lowercase[close[0]]!r}?" if close else ""


def mistyped_options(reply: Reply) -> Iterator[str]:
    if reply.stop_reason and reply.stop_reason not in STOP_REASONS:
        yield _unknown("stop reason", reply.stop_reason, STOP_REASONS)
    yield from (_unknown("field", name, MESSAGE_FIELDS) for name in reply.fields if name not in MESSAGE_FIELDS)
    for key, value in reply.usage.items():
        if key not in USAGE_KEYS:
            yield _unknown("usage key", key, USAGE_KEYS)
        elif inner := USAGE_KEYS[key]:
            yield from (_unknown(f"usage.{key} key", name, inner) for name in as_dict(value) if name not in inner)


def _unknown(what: str, name: object, known: Collection[str]) -> str:
    return f"the API is not known to give the {what} {excerpt(name)}{did_you_mean(name, known)}"


def lint(conversations: Sequence[Conversation]) -> Iterator[str]:
    """What can be told of a scenario without a request."""
    for conversation in conversations:
        for number, step in enumerate(conversation.steps, 1):
            if isinstance(step.script, Reply):
                yield from (f"reply {number} of {conversation.name}: {text}" for text in mistyped_options(step.script))


def broken_schemas(request: Request, reply: Reply, content: list[Json]) -> Iterator[str]:
    # A reply that is scripted to stop early may end in anything.
    for block in content[:-1] if reply.stop_reason in _CUT_SHORT else content:
        if block["type"] == "tool_use" and RAW_INPUT not in block:
            schema = request.declared_tools().get(block["name"], {}).get("input_schema")
            if problem := _violation(block["input"], schema):
                yield f"the scripted input of {block['name']!r} breaks the tool's input_schema: {problem}"
    schema = request.output_format.get("schema")
    if schema is not None and reply.stop_reason in (None, "end_turn") and not reply.fault:
        yield from _broken_output(content, schema)


def _broken_output(content: list[Json], schema: object) -> Iterator[str]:
    """Only the final answer is held to the format, and not what is said on the way to a tool."""
    if any(block["type"] == "tool_use" for block in content):
        return
    visible = (block for block in reversed(content) if block["type"] not in THINKING)
    texts = [block["text"] for block in takewhile(lambda block: block["type"] == "text", visible)]
    if not texts:
        return
    answer = "".join(reversed(texts))
    try:
        value = json.loads(answer, parse_constant=_not_json)
    except (ValueError, RecursionError):
        yield f"the request asks for structured output, but the scripted text is not JSON: {excerpt(answer)}"
    else:
        if problem := _violation(value, schema):
            yield f"the scripted structured output breaks the request's schema: {problem}"


def _not_json(constant: str) -> NoReturn:
    raise InvalidValue(constant)


def _violation(value: Any, schema: object) -> str | None:
    if not isinstance(schema, dict) or plainly_fits(value, schema):
        return None
    from .validation import violation  # jsonschema is slow to import

    return violation(value, schema)
