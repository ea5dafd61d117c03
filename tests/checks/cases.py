"""For each rule, a request that breaks it and a near miss that passes.

A case is the request's fields, or a function of the double that sends requests and returns the last response.
"""

import json
import struct
from base64 import b64encode

from mockclaude import redacted_thinking, thinking, tool_use
from tests.support import (
    ADAPTIVE,
    INTERLEAVED,
    MANUAL,
    MODEL,
    PARAMS,
    QUESTION,
    WEATHER,
    assistant,
    post,
    result,
    results_for,
    text_block,
    tool,
    user,
    weather_call,
)

HAIKU, SONNET, BOUND = "claude-haiku-4-5", "claude-sonnet-4-6", "claude-opus-5-5"
NEW = {"headers": {"anthropic-version": "2026-10-21"}}
MARK, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
CALL = {"type": "tool_use", "id": "a", "name": "get_weather", "input": {}}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
HIT = {"type": "web_search_result", "url": "https://example.com", "title": "T", "encrypted_content": "abcd"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [HIT]}
WEB = {"type": "web_search_20250305", "name": "web_search"}
WAIT = {"type": "wait_20261101", "name": "wait"}
FROM_CODE = {**CALL, "caller": {"type": "code_execution_20260120", "tool_id": "srvtoolu_1"}}
CLOSED = {"type": "object", "properties": {}, "additionalProperties": False}
FORMAT = {"type": "json_schema", "schema": CLOSED}
SUMMARY = {"type": "compaction", "content": "So far.", "signature": "c2lnbmVkIGJ5IHRoZSBzZXJ2ZXIgZm9yIHRlc3Rz"}
CITATION = {"type": "char_location", "cited_text": "x", "document_index": 0, "document_title": None}
CITATION |= {"start_char_index": 0, "end_char_index": 1}
DOCUMENT = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "x"}}
CITED = {**DOCUMENT, "citations": {"enabled": True}}
T, R, U = thinking("Reasons."), redacted_thinking(), weather_call()


def beta(name):
    return {"headers": {"anthropic-beta": name}}


COMPACT, EDITS = beta("compact-2026-09-04"), beta("context-management-2025-06-27")
THREADS = beta("message-threads-2026-08-12,context-management-2025-06-27")
BINDING = beta("thinking-binding-controls-2026-08-01")
SUMMARIZE = {**COMPACT, "compaction": {"type": "summarize"}}


def says(*content):
    return {"messages": [user(*content)]}


def then(*messages):
    return {"messages": [QUESTION, *messages]}


def replied(*content):
    return then(assistant(*content), user("Go on."))


def answered(*content, call=CALL, tools=(WEATHER,)):
    return {**then(assistant(call), user(*content)), "tools": list(tools)}


def system(*content, **more):
    return {
        "role": "system",
        "content": content[0] if content and isinstance(content[0], str) else list(content),
        **more,
    }


def with_tool(**changes):
    return {"tools": [{**WEATHER, **changes}]}


def with_schema(**keywords):
    return with_tool(input_schema={"type": "object", **keywords})


def strict(required=True, **properties):
    return with_tool(
        strict=True, input_schema={**CLOSED, "properties": properties, "required": [*properties] * required}
    )


def numbered(count, schema):
    return {f"p{index}": schema for index in range(count)}


def strict_tools(count):
    return {"tools": [{"name": f"t{index}", "strict": True, "input_schema": CLOSED} for index in range(count)]}


def linked(target):
    definitions = {"A": {**CLOSED, "properties": {"next": {"$ref": f"#/$defs/{target}"}}}, "B": CLOSED}
    return with_tool(
        strict=True, input_schema={**CLOSED, "properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": definitions}
    )


def media(kind, media_type, data):
    encoded = data if isinstance(data, str) else b64encode(data).decode()
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": encoded}}


def png(width=1, media_type="image/png", padding=0):
    return media("image", media_type, b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, 1) + bytes(padding))


def linked_image(url):
    return says({"type": "image", "source": {"type": "url", "url": url}})


def marks(*controls):
    return says(*(text_block("x", cache_control=control) for control in controls))


def effort(level, model=MODEL, **more):
    return {"model": model, "output_config": {"effort": level}, **more}


def edits(*entries):
    return {"context_management": {"edits": list(entries)}}


def compact_at(value):
    trigger = {"type": "input_tokens", "value": value}
    return {**beta("compact-2026-01-12"), **edits({"type": "compact_20260112", "trigger": trigger})}


def addition(name):
    return system({"type": "tool_addition", "tool": {"type": "tool_reference", "name": name}})


def raw(content, **more):
    return lambda claude: post(claude, content=content, **more)


def nested(depth):
    return raw(
        json.dumps({"model": MODEL, "max_tokens": 9, **answered(result("a"))}).replace(
            "{}", '{"a":' * depth + "1" + "}" * depth
        )
    )


def counted(**fields):
    return lambda claude: post(
        claude, {"model": MODEL, "messages": [QUESTION], **fields}, path="/v1/messages/count_tokens", **THREADS
    )


def echoed(script, edit=list, ending=None, second=(), **params):
    """Serves `script`, then sends it back through `edit`, with the fields in `second` changed."""

    def case(claude):
        claude.reply(*script)
        first = {**PARAMS, **params}
        content = edit(post(claude, **first).json()["content"])
        answers = list({each["tool_use_id"]: each for each in results_for(content)}.values())
        last = [user(*answers) if answers else user("Go on.")] if ending is None else ending
        return post(claude, **{**first, **then(assistant(*content), *last), **dict(second)})

    return case


def change(index, **fields):
    """An edit of one block. `...` removes a field."""

    def edit(content):
        block = {key: value for key, value in {**content[index], **fields}.items() if value is not ...}
        return [*content[:index], block, *content[index + 1 :]]

    return edit


def pick(*indexes):
    return lambda content: [content[index] for index in indexes]


def edited(script, edit, **options):
    """The pair for a rule on echoes: the near miss is the exact one."""
    return echoed(script, edit, **options), echoed(script, **options)


def continued(times=1, wait=0, **fields):
    def case(claude):
        first = post(claude, thread={"type": "create"}, **THREADS).json()
        claude.advance(wait)
        thread = {"type": "continue", "previous_message_id": first["id"]}
        return [post(claude, thread=thread, **says("More."), **THREADS, **fields) for _ in range(times)][-1]

    return case


def with_other_signature(claude):
    other = post(claude.reply(T, "Other."), thinking=ADAPTIVE, **says("Hello")).json()["content"][0]
    return echoed([T, U], change(0, signature=other["signature"]))(claude)


def calls_in_turns(*groups):
    def case(claude):
        calls, messages = post(claude.reply(U, U), tools=[WEATHER]).json()["content"], [QUESTION]
        for group in groups:
            messages += [assistant(*pick(*group)(calls)), user(*(result(calls[index]["id"]) for index in group))]
        return post(claude, messages=messages, tools=[WEATHER])

    return case


def spoken_over(*script):
    def case(claude):
        post(claude.reply(*script), tools=[WEATHER], thinking=ADAPTIVE)
        return post(claude, tools=[WEATHER], thinking=ADAPTIVE, **then(user("Tool result: 31°C")))

    return case


def summary_sent_back(**changes):
    def case(claude):
        [block] = post(claude.reply(SUMMARY, stop_reason="compaction"), **SUMMARIZE).json()["content"]
        return post(claude, **says({**block, **changes}, text_block("Go on.")), **COMPACT)

    return case


def scripted(*script, options=(), **fields):
    return lambda claude: post(claude.reply(*script, **dict(options)), **fields)


FORCED = {"tools": [WEATHER], "tool_choice": {"type": "any"}}
MANUAL_ON = {"model": SONNET, "thinking": MANUAL}
DROPPING = {
    "model": BOUND,
    "thinking": {**ADAPTIVE, "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
    **BINDING,
}
KEEP_ALL = {"type": "clear_thinking_20251015", "keep": "all"}
CLEARED = {"clear_at": "next_user_message"}
CLEAR_AT = beta("mid-conversation-system-clear-at-2026-08-21")
PER_TURN, LOW = beta("per-turn-control-2026-07-01"), {"output_config": {"effort": "low"}}
MCP = {"mcp_servers": [{"type": "url", "url": "https://example.com", "name": "m"}]}
REFERENCE = result("a", [{"type": "tool_reference", "tool_name": "other"}])
BINDS = {"thinking": {**ADAPTIVE, "block_binding": {"prefix_mismatch_behavior": "error"}}}
UPDATES = {"thinking": {**ADAPTIVE, "display": "updates"}}
CITING = text_block("Cited.", citations=[CITATION])
NOVEL = {"type": "hologram", "frames": 3}

# fmt: off
CASES = {
    "echo-thinking-dropped": edited([T, U], pick(1)),
    "echo-redacted-thinking-dropped": edited([R, U], pick(1)),
    "echo-past-thinking-dropped": edited([T, "Hi."], pick(1)),
    "echo-thinking-changed": edited([T, U], change(0, thinking="Other.")),
    "echo-signature-changed": (with_other_signature, echoed([T, U])),
    "echo-text-changed": edited(["Hi. "], change(0, text="Hi.")),
    "echo-text-dropped": edited(["Hi.", U], pick(1)),
    "echo-text-regrouped": edited(["A", "B"], lambda content: [text_block("AB")]),
    "echo-citations-changed": edited([CITING], change(0, citations=...)),
    "echo-tool-input-changed": edited([U], change(0, input={})),
    "echo-tool-call-changed": edited([U], change(0, id="mine")),
    "echo-tool-call-dropped": edited([U, U], pick(0)),
    "echo-block-changed": edited([NOVEL], change(0, frames=4)),
    "echo-block-dropped": edited([NOVEL, U], pick(1)),
    "echo-block-added": edited([U], lambda content: [text_block("Mine."), *content]),
    "echo-blocks-reordered": edited([T, "Hi.", U], pick(1, 0, 2)),
    "echo-block-moved": (calls_in_turns([0], [1]), calls_in_turns([0, 1])),
    "echo-turn-dropped": (spoken_over(T, U), spoken_over("Hi.")),
    "thinking-config-changed": (echoed([T, U], second={"thinking": {"type": "disabled"}}), echoed([T, U], second={"thinking": ADAPTIVE})),

    "auth-missing": ({"headers": {"x-api-key": None}}, {"headers": {"x-api-key": None, "authorization": "Bearer x"}}),
    "body-too-large": (lambda claude: post(claude, content=bytes((128 << 20) + 1)), {}),
    "body-invalid-json": (raw('{"model": 1,}'), raw(json.dumps({"model": MODEL, "max_tokens": 9, **then()}, indent=1))),
    "body-lone-surrogate": (says("\ud83d"), says("\U0001f600")),
    "body-too-deep": (nested(200), nested(190)),
    "body-not-object": (raw("[]"), {}),
    "version-missing": ({"headers": {"anthropic-version": None}}, NEW),
    "version-invalid": ({"headers": {"anthropic-version": "1"}}, NEW),
    "version-not-allowed": ({"headers": {"anthropic-version": "2023-01-01"}}, {}),
    "beta-unknown": (beta("teleport-2027-01-01"), beta("prompt-caching-2024-07-31")),

    "output-format-deprecated": ({"output_format": FORMAT}, {"output_format": FORMAT, **beta("structured-outputs-2025-11-13")}),
    "mcp-needs-beta": (MCP, {**MCP, **beta("mcp-client-2025-04-04")}),
    "field-required": ({"messages": [{"role": "user"}]}, then({"role": "system", **LOW}) | PER_TURN),
    "field-type": ({"max_tokens": 16.0}, {"max_tokens": 16}),
    "field-null": ({"system": None}, {"system": "", "container": None}),
    "field-value": ({"speed": "warp"}, {"speed": "fast"}),
    "extra-field": (replied(text_block("x", parsed_output=None)), replied(text_block("x", citations=None))),
    "count-tokens-extra-field": (counted(max_tokens=9), counted(system="x")),
    "beta-field-without-header": (edits(), edits() | EDITS),
    "block-type-unknown": (replied(NOVEL), echoed([NOVEL])),
    "model-empty": ({"model": ""}, {}),
    "max-tokens-negative": ({"max_tokens": -1}, {"max_tokens": 0}),
    "service-tier-invalid": ({"service_tier": "gold"}, {"service_tier": "auto"}),
    "effort-invalid": (effort("huge"), effort("max")),
    "thinking-type-unknown": ({"thinking": {"type": "on"}}, {"thinking": {"type": "auto"}}),
    "thinking-config-extra-field": ({"thinking": {**ADAPTIVE, "budget_tokens": 2000}}, {"thinking": {**ADAPTIVE, "display": None}}),
    "block-binding-needs-beta": (BINDS, BINDS | BINDING),
    "display-invalid": (UPDATES, UPDATES | beta("thinking-display-updates-2026-08-18")),
    "budget-missing": ({"model": SONNET, "thinking": {"type": "enabled"}}, MANUAL_ON),
    "budget-too-small": ({"thinking": {**MANUAL, "budget_tokens": 1023}}, MANUAL_ON),
    "signature-missing": edited([T, U], change(0, signature=...)),
    "thinking-text-missing": edited([T, U], change(0, thinking=...)),
    "block-extra-field": (echoed([T, U], change(0, cache_control=MARK)), echoed([T, U], change(1, cache_control=MARK))),
    "tool-use-id-pattern": (answered(result("a:1"), call={**CALL, "id": "a:1"}), answered(result("call_a-1"), call={**CALL, "id": "call_a-1"})),
    "server-tool-id-pattern": (replied({**SEARCH, "id": "toolu_1"}), replied(SEARCH, FOUND)),
    "tool-input-not-object": (answered(result("a"), call={**CALL, "input": ""}), answered(result("a"))),
    "tool-result-content-type": (answered(result("a", 31)), answered(result("a", ""))),
    "tool-name-pattern": (with_tool(name="a.b"), with_tool(name="a" * 128)),
    "tool-schema-type": (with_tool(input_schema={}), with_schema()),
    "tool-type-unknown": ({"tools": [{"type": "function", "function": {}}]}, {"tools": [WEB]}),
    "tool-version-unknown": ({"tools": [WEB | {"type": "web_search_20270101"}]}, {"tools": [WEB]}),
    "field-length": (says(DOCUMENT | {"title": "t" * 501}), says(DOCUMENT | {"title": "t" * 500})),
    "field-range": ({"tools": [WEB | {"max_uses": 0}]}, {"tools": [WEB | {"max_uses": 1}]}),
    "output-format-type": ({"output_config": {"format": {**FORMAT, "type": "json"}}}, {"output_config": {"format": FORMAT}}),
    "cache-ttl-invalid": (marks({**MARK, "ttl": "2h"}), marks(HOUR)),
    "image-media-type": (says(png(media_type="image/bmp")), says(png())),
    "document-media-type": (says(media("document", "text/csv", b"a")), says(DOCUMENT)),
    "compaction-needs-beta": ({"compaction": {"type": "summarize"}}, SUMMARIZE),
    "field-unknown": ({"teleport": True, **beta("teleport-2027-01-01")}, {"diagnostics": None}),

    "thread-not-found": (continued(wait=301), continued(wait=300)),
    "thread-already-continued": (continued(times=2), continued()),
    "thread-fingerprint-mismatch": (continued(thinking=ADAPTIVE), continued(max_tokens=99)),
    "thread-create-only-field": (continued(system="x"), continued(metadata={})),
    "thread-unsupported": tuple({"thread": {"type": "create"}, "thinking": ADAPTIVE, **edits(edit), **THREADS} for edit in ({"type": "clear_tool_uses_20250919"}, KEEP_ALL)),
    "thread-in-count-tokens": (counted(thread={"type": "create"}), counted()),

    "messages-empty": ({"messages": []}, {"messages": [assistant("Hi."), QUESTION]}),
    "role-unknown": (then({"role": "tool", "content": "x"}), then(QUESTION)),
    "output-config-wrong-role": ({"messages": [QUESTION | LOW], **PER_TURN}, then(system(**LOW)) | PER_TURN),
    "system-message-empty": (then(system()), then(system(**LOW)) | PER_TURN),
    "system-message-block-type": (then(system(png())), then(system(text_block("x")))),
    "system-message-first": ({"messages": [system("x"), QUESTION]}, {"messages": [system(**LOW), QUESTION], **PER_TURN}),
    "system-message-after": (then(assistant("a"), system("x")), then(assistant(SEARCH, FOUND), system("x"))),
    "system-message-before": (then(system("x"), QUESTION), then(system("x"), assistant("a"), QUESTION)),
    "system-message-blank": (then(system(" ")), then(system("x"), system("y"))),
    "system-message-unsupported": (then(system("x")) | {"model": SONNET}, then(system("x")) | {"model": "claude-sonnet-5"}),
    "tool-change-unresolved": (then(addition("other")) | with_tool(), then(addition("get_weather")) | with_tool()),
    "tool-change-after-pause": (then(assistant(SEARCH, FOUND), addition("get_weather")) | with_tool(), then(addition("get_weather")) | with_tool()),
    "clear-at-conflict": (then(system(text_block("x", cache_control=MARK), **CLEARED)) | CLEAR_AT, then(system("x", **CLEARED)) | CLEAR_AT),

    "sampling-removed": ({"temperature": 1, **NEW}, {"temperature": 1}),
    "sampling-range": ({"model": HAIKU, "temperature": 1.5}, {"model": HAIKU, "temperature": 0}),
    "temperature-with-thinking": (MANUAL_ON | {"temperature": 0}, MANUAL_ON | {"temperature": 1}),
    "top-k-with-thinking": (MANUAL_ON | {"top_k": 5}, {"model": SONNET, "top_k": 5}),
    "top-p-with-thinking": (MANUAL_ON | {"top_p": 0.9}, MANUAL_ON | {"top_p": 0.95}),
    "sampling-deprecated": ({"top_p": 1}, {"top_p": 0.99, "top_k": -1}),
    "temperature-and-top-p": ({"model": HAIKU, "temperature": 1, "top_p": 1}, {"model": HAIKU, "temperature": 1, "top_k": 1}),

    "async-wait-name-clash": ({"tools": [tool("wait"), WAIT]}, {"tools": [tool("wait")]}),
    "tool-name-duplicate": ({"tools": [WEATHER, WEATHER]}, {"tools": [WEATHER, tool("Get_weather")]}),
    "tool-schema-root-combinator": (with_schema(anyOf=[CLOSED]), with_schema(properties={"anyOf": {"anyOf": [CLOSED]}})),
    "tool-schema-invalid": (with_schema(properties={"a": {"type": "str"}}), with_schema(properties={"type": {"type": ["string", "null"]}})),
    "tools-all-deferred": (with_tool(defer_loading=True), {"tools": [{**WEATHER, "defer_loading": True}, WEB]}),
    "tool-reference-unknown": (answered(REFERENCE), answered(REFERENCE, tools=[tool("other")])),
    "tool-choice-unknown-tool": tuple(with_tool() | {"tool_choice": {"type": "tool", "name": name}} for name in ("other", "get_weather")),
    "tool-choice-without-tools": ({"tool_choice": {"type": "any"}}, {"tool_choice": {"type": "auto"}}),

    "model-not-found": ({"model": "claude-opus-48"}, {"model": "claude-opus-4-5"}),
    "model-unknown": ({"model": "claude-opus-48"}, {"model": HAIKU}),
    "model-retired": ({"model": "claude-opus-4-1"}, {"model": "claude-opus-4-5"}),
    "max-tokens-too-large": ({"max_tokens": 128_001}, {"max_tokens": 128_000}),
    "max-tokens-zero-conflict": ({"max_tokens": 0, "stream": True}, {"max_tokens": 0, "thinking": ADAPTIVE}),
    "prompt-too-long": tuple({"model": HAIKU, **says("word " * count)} for count in (400_000, 210_000)),
    "stop-sequence-blank": ({"stop_sequences": ["\n"]}, {"stop_sequences": ["\nEND"]}),
    "stop-sequences-too-long": ({"stop_sequences": ["x" * 2501]}, {"stop_sequences": ["x" * 2500]}),
    "user-id-email": ({"metadata": {"user_id": "a@example.com"}}, {"metadata": {"user_id": "a@home"}}),
    "user-id-too-long": ({"metadata": {"user_id": "x" * 513}}, {"metadata": {"user_id": "x" * 512}}),
    "inference-geo-invalid": ({"inference_geo": "us", "model": HAIKU}, {"inference_geo": "us"}),
    "output-format-unsupported": tuple({"model": model, "output_config": {"format": FORMAT}} for model in ("claude-sonnet-4-0", HAIKU)),
    "format-conflict": tuple({"output_config": {"format": FORMAT}, **says(block)} for block in (CITED, DOCUMENT)),
    "citations-unsupported": (says(CITED) | {"model": "claude-3-haiku-20240307"}, says(CITED)),

    "enabled-unsupported": ({"thinking": MANUAL}, MANUAL_ON),
    "adaptive-unsupported": ({"model": HAIKU, "thinking": ADAPTIVE}, {"model": SONNET, "thinking": ADAPTIVE}),
    "disabled-unsupported": tuple({"model": model, "thinking": {"type": "disabled"}} for model in ("claude-sonnet-5-5", "claude-haiku-5-5")),
    "between-tools-unsupported": tuple({"model": model, "thinking": {"type": "between_tools"}} for model in (BOUND, "claude-sonnet-5-5")),
    "budget-not-below-max-tokens": (MANUAL_ON | {"max_tokens": 1024}, MANUAL_ON | {"max_tokens": 1024} | beta(INTERLEAVED)),
    "budget-exceeds-context": tuple({"model": HAIKU, "thinking": {**MANUAL, "budget_tokens": count}, **beta(INTERLEAVED)} for count in (200_001, 200_000)),
    "effort-unsupported": (effort("low", HAIKU), effort("low", "claude-opus-4-5")),
    "effort-level-unsupported": (effort("xhigh", SONNET), effort("max", SONNET)),
    "effort-needs-thinking": tuple(effort(level, "claude-opus-5", thinking={"type": "disabled"}) for level in ("max", "high")),
    "forced-tool-unsupported": (FORCED | {"model": BOUND}, FORCED | {"model": "claude-haiku-5-5"}),
    "forced-tool-with-manual": (FORCED | MANUAL_ON, FORCED | {"model": SONNET, "thinking": ADAPTIVE}),
    "clear-thinking-needs-thinking": (edits(KEEP_ALL) | EDITS, edits(KEEP_ALL) | EDITS | {"model": BOUND}),

    "user-content-empty": (says(""), then(assistant(""), QUESTION)),
    "text-empty": (replied(text_block(""), text_block("x")), replied(text_block(" "), text_block("x"))),
    "text-whitespace": (says(" "), says(text_block(" "), text_block("x"))),
    "system-text-empty": ({"system": [text_block("")]}, {"system": []}),
    "system-text-whitespace": ({"system": " "}, {"system": ""}),
    "cache-empty-text": (says(text_block("", cache_control=MARK)), marks(MARK)),
    "block-wrong-role": (says(CALL), answered(result("a"))),
    "thinking-in-user-message": (says({**T, "signature": "x"}), echoed([T, U])),
    "image-in-assistant": (replied(png()), says(png())),
    "document-in-assistant": (replied(DOCUMENT) | NEW, replied(DOCUMENT)),
    "citations-in-user": (says(CITING) | NEW, says(text_block("x", citations=[])) | NEW),
    "thinking-block-last": (echoed([T], ending=[]), echoed([T])),
    "prefill-unsupported": (then(assistant("{")), then(assistant(""))),
    "prefill-trailing-whitespace": (then(assistant("{ ")) | {"model": HAIKU}, then(assistant(" {")) | {"model": HAIKU}),

    "thinking-block-empty": (echoed([T, U], change(0, thinking="", signature="")), echoed([T, U], thinking=ADAPTIVE)),
    "signature-invalid": edited([T, U], change(0, signature="")),
    "redacted-data-invalid": edited([R, U], change(0, data="invented")),
    "thinking-run-modified": edited([T, R, U], pick(0, 2)),

    "tool-use-id-duplicate": (then(assistant(CALL, CALL), user(result("a"))), then(*[assistant(CALL), user(result("a"))] * 2)),
    "tool-result-orphan": (answered(result("b")), answered(result("a"))),
    "tool-result-duplicate": (answered(result("a"), result("a")), answered(result("a", status="running"), result("a"), tools=[WEATHER, WAIT])),
    "tool-use-unanswered": (then(assistant(CALL, {**CALL, "id": "b"}), user(result("b"))), then(assistant(CALL, {**CALL, "id": "b"}), user(result("b")), user(result("a")))),
    "tool-result-not-first": (answered(text_block("x"), result("a")), answered(result("a"), text_block("x"))),
    "tool-error-empty": (answered(result("a", "", is_error=True)), answered(result("a", "", is_error=False))),
    "tool-error-not-text": (answered(result("a", [png()], is_error=True)), answered(result("a", [png()]))),
    "toolset-name-missing": tuple(answered(result("a", toolset_name=name), call={**CALL, "toolset_name": "browser"}) for name in (None, "browser")),
    "programmatic-results-only": (answered(result("a"), text_block("x"), call=FROM_CODE), answered(result("a"), call=FROM_CODE)),
    "async-status-with-is-error": (answered(result("a", status="failed", is_error=True)), answered(result("a", status="failed"))),
    "async-wait-tool-missing": (answered(result("a", status="running")), answered(result("a", status="completed"))),
    "async-not-custom-tool": tuple(answered(result("a", status="running"), tools=tools) for tools in ([WAIT], [WEATHER, WAIT])),
    "async-programmatic-call": tuple(answered(result("a", status="running"), call=call, tools=[WEATHER, WAIT]) for call in (FROM_CODE, CALL)),

    "server-result-orphan": (replied(FOUND), then(assistant(SEARCH, CALL), user(result("a")), assistant(FOUND), QUESTION)),
    "server-tool-unresolved": (replied(SEARCH), then(assistant(SEARCH, CALL), user(result("a"))) | {"tools": [WEB]}),
    "server-tool-undeclared": (then(assistant(SEARCH)), then(assistant(SEARCH)) | {"tools": [WEB]}),
    "search-result-tampered": edited([SEARCH, FOUND], change(1, content=[{**HIT, "encrypted_content": "ab"}]), tools=[WEB]),
    "compaction-trigger-low": (compact_at(49_999), compact_at(50_000)),
    "compaction-misplaced": (replied(SUMMARY) | COMPACT, replied({**SUMMARY, "signature": None}) | COMPACT),
    "compaction-multiple": (says(SUMMARY, SUMMARY) | COMPACT, says(SUMMARY, {**SUMMARY, "content": None}) | COMPACT),
    "compaction-tampered": (summary_sent_back(content="Other."), summary_sent_back()),
    "compaction-incomplete-turn": (then(assistant(CALL)) | SUMMARIZE, then(assistant("Done.")) | SUMMARIZE),
    "compaction-nothing": ({"messages": [assistant("")], **SUMMARIZE}, SUMMARIZE),
    "compaction-param-conflict": (SUMMARIZE | {"stop_sequences": ["x"]}, SUMMARIZE | {"stop_sequences": []}),

    "prefix-mismatch": tuple(echoed([T, U], second={"system": "New."}, model=model) for model in (BOUND, "claude-opus-5")),
    "prefix-mismatch-tolerated": (echoed([T, U], second={"system": "New."}, **DROPPING), echoed([T, U], **DROPPING)),
    "thinking-unreadable": tuple(echoed([T, U], second={"model": model}, model=BOUND) for model in (MODEL, "claude-fable-5-1")),

    "strict-too-many-tools": (strict_tools(21), strict_tools(20)),
    "strict-additional-properties": (with_tool(strict=True), with_tool(strict=False)),
    "strict-unsupported-keyword": (strict(a={"type": "number", "minimum": 1}), strict(minimum={"type": "string", "minLength": 1})),
    "strict-min-items": (strict(a={"type": "array", "minItems": 2}), strict(a={"type": "array", "minItems": 1})),
    "strict-regex": (strict(a={"type": "string", "pattern": "a(?=b)"}), strict(a={"type": "string", "pattern": r"(?:a)\(?=[\b]\\b"})),
    "strict-recursive": (linked("A"), linked("B")),
    "strict-too-many-optional": tuple(strict(False, **numbered(count, {"type": "string"})) for count in (25, 24)),
    "strict-too-many-unions": tuple(strict(**numbered(count, {"type": ["string", "null"]})) for count in (17, 16)),

    "cache-too-many": (marks(*[MARK] * 5), marks(*[MARK] * 4) | {"cache_control": MARK}),
    "thread-cache-too-many": tuple(marks(*[MARK] * count) | {"thread": {"type": "create"}} | THREADS for count in (5, 4)),
    "diagnostics-id-invalid": tuple({"diagnostics": {"previous_message_id": id}} for id in ("gen-1", None)),
    "cache-ttl-order": (marks(MARK, HOUR), marks(HOUR, MARK)),
    "cache-auto-ttl-mismatch": (marks(HOUR) | {"cache_control": MARK}, marks(HOUR, None) | {"cache_control": MARK}),
    "cache-on-deferred-tool": tuple({"tools": [WEB, {**WEATHER, "defer_loading": on, "cache_control": MARK}]} for on in (True, False)),

    "media-url": (linked_image("http://example.com/a.png"), linked_image("https://example.com/a.png")),
    "image-too-large": (lambda claude: post(claude, **says(png(padding=8 << 20))), says(png(padding=1000))),
    "image-bad-data": (says(media("image", "image/png", "data:image/png;base64,AAAA")), says(media("image", "image/gif", b"GIF89a\1\0\1\0"))),
    "image-type-mismatch": (says(png(media_type="image/jpeg")), says(media("image", "image/jpeg", b"\xff\xd8\xff\xc0\0\x11\x08\0\1\0\1"))),
    "image-dimensions": (says(png(8001)), says(png(8000))),
    "media-too-many": tuple(says(*[png()] * 101) | {"model": model} for model in (HAIKU, MODEL)),
    "document-invalid": (says(media("document", "application/pdf", b"text")), says(media("document", "application/pdf", b"%PDF-1.4"))),

    "reply-failed": (scripted(lambda request: 1 / 0), scripted(lambda request: request.model)),
    "tool-not-declared": (scripted(tool_use("other"), **with_tool()), scripted(U, **with_tool())),
    "route-unsupported": ({"path": "/v1/skills"}, {"path": "/v1/messages?beta=true"}),
    "block-left-out": (scripted(T, "Hi."), scripted(T, "Hi.", model=BOUND)),
    "reply-unrealistic": (scripted("Hi.", **FORCED), scripted(U, **FORCED)),
}
# fmt: on

# These need a file, an upstream or the end of a test. The value is the file that holds their cases.
