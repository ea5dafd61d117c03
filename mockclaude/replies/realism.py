"""Scripts that could not happen: mistyped options, and content that breaks the request's schemas.

Such a reply is served all the same, with a notice, since a test may mean it.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from ..api.blocks import RAW_INPUT, THINKING
from ..api.conversation.request import Request
from ..api.exceptions import InvalidValue
from ..api.stream import is_json
from ..api.values import Json, as_dict, as_int, did_you_mean
from ..checks.findings import excerpt
from ..checks.rule import Hit, hit
from .fitting import calls_a_client_tool, involves_server_tools, raw_inputs
from .scenarios.scenario import Conversation
from .script import Reply

STOP_REASONS = (
    "end_turn",
    "max_tokens",
    "stop_sequence",
    "tool_use",
    "pause_turn",
    "refusal",
    "compaction",
    "server_timeout",
    "model_context_window_exceeded",
    "schema_enforcement_failed",
)
# Each key, and those inside it where they are checked.
USAGE_KEYS: dict[str, tuple[str, ...]] = {
    "input_tokens": (),
    "output_tokens": (),
    "cache_creation_input_tokens": (),
    "cache_read_input_tokens": (),
    "service_tier": (),
    "inference_geo": (),
    "speed": (),
    "iterations": (),
    "fallback_credit": (),
    "cache_creation": ("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens"),
    "output_tokens_details": ("thinking_tokens",),
    "server_tool_use": ("web_search_requests", "web_fetch_requests"),
}
INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
MESSAGE_FIELDS = (
    "id",
    "type",
    "role",
    "model",
    "container",
    "stop_sequence",
    "stop_details",
    "diagnostics",
    "context_management",
    "input_transformations",
)
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "refusal", "schema_enforcement_failed")
_FINE_GRAINED_BETA = "fine-grained-tool-streaming-2025-05-14"


def check_reply(request: Request, reply: Reply, content: list[Json]) -> list[Hit]:
    """What the API could not have answered to this request. `content` is what the request leaves of the reply."""
    problems = list(_impossible_inputs(request, reply, content))
    problems += _mistyped_options(reply)
    if reply.usage:
        problems += _impossible_usage(request, reply, content)
    if not reply.automatic:
        problems += _broken_inputs(request, reply, content)
        if problem := _broken_output(request, reply, content):
            problems.append(problem)
    return [unrealistic(problem) for problem in problems]


def lint(conversations: Sequence[Conversation]) -> Iterator[str]:
    """What can be told of a scenario without a request."""
    for conversation in conversations:
        for number, step in enumerate(conversation.steps, 1):
            if not isinstance(step.reply, Reply):
                continue
            for problem in _mistyped_options(step.reply):
                yield f"reply {number} of {conversation.name}: {problem}"


def unrealistic(text: str) -> Hit:
    return hit("reply-unrealistic", text=text)


def _mistyped_options(reply: Reply) -> Iterator[str]:
    if reply.stop_reason and reply.stop_reason not in STOP_REASONS:
        yield _unknown("stop reason", reply.stop_reason, STOP_REASONS)
    for name in reply.fields:
        if name not in MESSAGE_FIELDS:
            yield _unknown("field", name, MESSAGE_FIELDS)
    for key, value in reply.usage.items():
        if key not in USAGE_KEYS:
            yield _unknown("usage key", key, USAGE_KEYS)
            continue
        inner_keys = USAGE_KEYS[key]
        for name in as_dict(value):
            if inner_keys and name not in inner_keys:
                yield _unknown(f"usage.{key} key", name, inner_keys)


def _unknown(what: str, name: object, known: Collection[str]) -> str:
    return f"the API is not known to give the {what} {excerpt(name)}.{did_you_mean(name, known)}"


def input_total(usage: Mapping[str, Any]) -> int:
    """The size of the prompt, cached or not."""
    return sum(as_int(usage.get(name)) or 0 for name in INPUT_COUNTS)


def _impossible_usage(request: Request, reply: Reply, content: list[Json]) -> Iterator[str]:
    """Where the server runs a tool, the prompt is billed again for each step."""
    window = request.context_window
    total = input_total(reply.usage)
    if window and total > window and not involves_server_tools(content):
        yield (
            f"the scripted usage has {total} input tokens, and the context window is {window}, so the API would "
            f'refuse the request. For that, script error(400, "prompt is too long: {total} tokens > {window} maximum")'
        )


def _impossible_inputs(request: Request, reply: Reply, content: list[Json]) -> Iterator[str]:
    for index, raw in raw_inputs(content).items():
        name = content[index]["name"]
        was_cut = index == len(content) - 1 and reply.stop_reason == "max_tokens"
        if is_json(raw) or was_cut or streams_eagerly(request, name):
            continue
        yield f"the input of {name!r} is not JSON, which happens only in a stream with eager_input_streaming"


def streams_eagerly(request: Request, tool_name: str) -> bool:
    if not request.stream:
        return False
    tool = request.declared_tools().get(tool_name, {})
    eager = tool.get("eager_input_streaming")
    if eager is None:
        return _FINE_GRAINED_BETA in request.betas
    return bool(eager)


def _broken_inputs(request: Request, reply: Reply, content: list[Json]) -> Iterator[str]:
    if reply.stop_reason in _CUT_SHORT:  # it may end in anything
        content = content[:-1]
    for block in content:
        if block["type"] != "tool_use" or RAW_INPUT in block:
            continue
        tool = request.declared_tools().get(block["name"], {})
        if problem := _violation(block["input"], tool.get("input_schema")):
            yield f"the scripted input of {block['name']!r} breaks the tool's input_schema: {problem}"


def _broken_output(request: Request, reply: Reply, content: list[Json]) -> str | None:
    """Only a whole, final answer is held to the format, and not what is said on the way to a tool."""
    schema = request.output_format.get("schema")
    if schema is None or reply.fault or reply.stop_reason not in (None, "end_turn"):
        return None
    texts = _closing_texts(content)
    if not texts or calls_a_client_tool(content):
        return None
    answer = "".join(texts)
    try:
        value = json.loads(answer, parse_constant=_not_json)
    except (ValueError, RecursionError):
        return f"the request asks for structured output, but the scripted text is not JSON: {excerpt(answer)}"
    if problem := _violation(value, schema):
        return f"the scripted structured output breaks the request's schema: {problem}"
    return None


def _closing_texts(content: list[Json]) -> list[str]:
    """Of the text blocks that nothing but text and thinking follows."""
    texts = []
    for block in content:
        if block["type"] == "text":
            texts.append(block["text"])
        elif block["type"] not in THINKING:
            texts.clear()
    return texts


def _not_json(constant: str) -> NoReturn:
    raise InvalidValue(constant)


def _violation(value: Any, schema: object) -> str | None:
    if not isinstance(schema, dict):
        return None
    from .validation import violation  # jsonschema is slow to import

    return violation(value, schema)
