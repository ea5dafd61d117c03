"""Bugs that real clients have shipped, each caught under its rule and at its path."""

import pytest

from mockclaude import MockClaude, redacted_thinking, thinking, tool_use
from tests.checks.cases import FOUND, SEARCH, change, pick
from tests.support import (
    ADAPTIVE,
    PARAMS,
    QUESTION,
    WEATHER,
    ask,
    assistant,
    blocks,
    echo_back,
    found,
    post,
    result,
    results_for,
    text_block,
    tool,
    user,
    weather_call,
)

T, T2, T0, R, U = thinking("First 🤔\n"), thinking("Second."), thinking(), redacted_thinking(), weather_call()
FALLBACK = {"type": "fallback"}
BOUND = "claude-fable-5-1"


def at(*path):
    return ".".join(["messages.1.content", *map(str, path)])


def replace_first(block):
    return lambda content: [block(content[0]), *content[1:]]


def fuse(content):
    return [{**content[1], "thinking": content[0]["thinking"] + content[1]["thinking"]}, *content[2:]]


def join_signatures(content):
    return change(1, signature=content[0]["signature"] + content[1]["signature"])(content)


def mask_key(content):
    assert "AIza" in content[0]["signature"]
    return change(0, signature=content[0]["signature"].replace("AIza", "****"))(content)


# name: (the reply, what the client does to it, rule, path, other arguments)
BUGS = {
    "thinking-not-echoed": ([T, U], pick(1), "echo-thinking-dropped", at(0)),
    "empty-thinking-dropped": ([T0, U], pick(1), "echo-thinking-dropped", at(0), {"thinking": ADAPTIVE}),
    "redacted-thinking-dropped": ([T, R, U], pick(0, 2), "thinking-run-modified", at(0)),
    "last-thinking-only": ([T, T2, U], pick(1, 2), "thinking-run-modified", at(0)),
    "earlier-turn-thinking-stripped": ([T, "Hi."], pick(1), "echo-past-thinking-dropped", at(0)),
    "thinking-sent-as-text": (
        [T, U],
        replace_first(lambda block: text_block(f"<thinking>{block['thinking']}</thinking>")),
        "echo-thinking-dropped",
        at(0),
    ),
    "unfamiliar-signature-dropped": ([T, "Hi.", T2, U], pick(1, 3), "echo-thinking-dropped", at(0)),
    "signature-delta-ignored": ([T, U], change(0, signature=""), "signature-invalid", at(0)),
    "signature-key-stripped": ([T, U], change(0, signature=...), "signature-missing", at(0, "signature")),
    "thinking-key-missing": ([T0, U], change(0, thinking=...), "thinking-text-missing", at(0, "thinking")),
    # The live API has been seen to take a genuine signature as data, so this is a change and no rejection.
    "empty-thinking-sent-as-redacted": (
        [T0, U],
        replace_first(lambda block: redacted_thinking(block["signature"])),
        "echo-block-changed",
        at(0, "type"),
    ),
    "thinking-blocks-fused": ([T, T2, U], fuse, "thinking-run-modified", at(0)),
    "signatures-concatenated": ([T, T2, U], join_signatures, "signature-invalid", at(1)),
    "thinking-text-doubled": (
        [T, U],
        change(0, thinking=T["thinking"] * 2),
        "echo-thinking-changed",
        at(0, "thinking"),
    ),
    "thinking-text-trimmed": ([T, U], change(0, thinking="First 🤔"), "echo-thinking-changed", at(0, "thinking")),
    "non-bmp-text-mangled": (["Hi 🤔", U], change(0, text="Hi \ufffd\ufffd"), "echo-text-changed", at(0, "text")),
    "signature-scrubbed-as-secret": (
        [T, U],
        mask_key,
        "signature-invalid",
        at(0),
        {"first": {"shape": "awkward-thinking"}},
    ),
    "foreign-signature-replayed": (
        [U],
        lambda content: [{**T, "signature": "gAAAAABvendor=="}, *content],
        "signature-invalid",
        at(0),
    ),
    "cache-control-on-thinking": (
        [T, U],
        change(0, cache_control={"type": "ephemeral"}),
        "block-extra-field",
        at(0, "cache_control"),
    ),
    "client-only-keys-leaked": (["Hi."], change(0, parsed_output=None), "extra-field", at(0, "parsed_output")),
    "thinking-hoisted": ([T, U, T2, U], pick(0, 2, 1, 3), "thinking-run-modified", at(1)),
    "trailing-content-moved-before-tools": ([T, U, T2, "Hi.", U], pick(0, 2, 3, 1, 4), "thinking-run-modified", at(1)),
    "empty-separator-dropped": ([T, "", T2, U], pick(0, 2, 3), "thinking-run-modified", at(1)),
    "blank-text-echoed": (["", U], list, "text-empty", at(0)),
    "thinking-copied-per-tool-call": ([T, U, U], pick(0, 0, 1, 2), "thinking-run-modified", at(1)),
    "unanswered-tool-use-pruned": ([T, U, T2, U], pick(0, 2, 3), "thinking-run-modified", at(1)),
    "fallback-marker-dropped": ([T, FALLBACK, T2, U], pick(0, 2, 3), "thinking-run-modified", at(1)),
    "empty-tool-input-as-string": (
        [tool_use("get_weather")],
        change(0, input=""),
        "tool-input-not-object",
        at(0, "input"),
        {"tools": [tool("get_weather")]},
    ),
    "tool-input-emptied": ([U], change(0, input={}), "echo-tool-input-changed", at(0, "input", "location")),
    "tool-use-duplicated": ([U, U], pick(0, 0, 1), "tool-use-id-duplicate", at(1)),
    "unrun-tool-call-kept": (
        [U],
        list,
        "tool-use-unanswered",
        at(0),
        {"first": {"stop_reason": "max_tokens"}, "follow_up": [user("Go on.")]},
    ),
    "server-tool-relabelled": (
        [SEARCH, FOUND],
        lambda content: [{**content[0], "type": "tool_use"}],
        "tool-use-unanswered",
        at(0),
        {"follow_up": [user("Go on.")]},
    ),
    "server-tool-result-removed": ([SEARCH, FOUND, "Hi."], pick(0, 2), "server-tool-unresolved", at(0)),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_changed_turn(name):
    script, edit, rule, path, *more = BUGS[name]
    tools = {"tools": [{"type": "web_search_20250305", "name": "web_search"}]} if SEARCH in script else {}
    claude, response = echo_back(script, edit, **tools, **(more[0] if more else {}))
    assert response.status_code == 400
    assert found(claude)[0] == (rule, path)


def served(*script, **params):
    claude = MockClaude(auto=True).reply(*script)
    content = post(claude, **{**PARAMS, **params}).json()["content"]
    return claude, content, user(*results_for(content)) if results_for(content) else user("Go on.")


def test_echo_gated_on_request_config():
    claude = MockClaude().reply(T, U)
    params = {"model": "claude-sonnet-5", "tools": [WEATHER]}
    _, call = post(claude, **params).json()["content"]
    post(claude, messages=[QUESTION, assistant(call), user(result(call["id"]))], **params)
    assert found(claude) == [("echo-thinking-dropped", at(0))]


def test_model_switch_strips_thinking():
    claude, content, answer = served(T, "Hi.")
    post(claude, messages=[QUESTION, assistant(content[1]), answer], model=BOUND)
    assert found(claude) == [("echo-past-thinking-dropped", at(0))]


def test_thinking_switched_off_mid_loop():
    claude, content, answer = served(T, U)
    history = [QUESTION, assistant(*content), answer]
    bare = post(claude.reply(U), messages=history, **PARAMS).json()["content"]
    post(claude, messages=[*history, assistant(*bare), user(*results_for(bare))], tools=[WEATHER])
    assert found(claude) == [("thinking-config-changed", "thinking")]


def test_cut_stream_thinking_replayed():
    claude = MockClaude().reply(T, U, fault="end", at="before_signature")
    cut = blocks(ask(claude.client(), stream=True))
    post(claude, messages=[QUESTION, assistant(*cut), user("Go on.")], **PARAMS)
    assert found(claude) == [("signature-invalid", at(0))]


def test_assistant_turns_merged():
    claude, first, answer = served(T, "Hi.")
    second = post(claude.reply(T2, U), messages=[QUESTION, assistant(*first), answer], **PARAMS).json()["content"]
    post(claude, messages=[QUESTION, assistant(first[0], *second), user(*results_for(second))], **PARAMS)
    assert found(claude) == [("thinking-run-modified", at(1))]


def test_thinking_only_turn_replayed():
    claude, content, _ = served(T)
    post(claude, messages=[QUESTION, assistant(*content)], **PARAMS)
    assert found(claude) == [("thinking-block-last", at(0))]


def test_declined_attempt_echoed():
    claude, content, _ = served(T, U, FALLBACK, T2, U)
    post(claude, messages=[QUESTION, assistant(*content), user(result(content[4]["id"]))], **PARAMS)
    assert found(claude) == [("tool-use-unanswered", at(1))]


def test_text_before_tool_result():
    claude, content, answer = served(U)
    post(claude, messages=[QUESTION, assistant(*content), user(text_block("Remember."), *answer["content"])], **PARAMS)
    assert found(claude) == [("tool-result-not-first", "messages.2.content.0")]


def test_window_orphans_tool_result():
    claude, _, answer = served(U)
    post(claude, messages=[answer], **PARAMS)
    assert found(claude) == [("tool-result-orphan", "messages.0.content.0")]


@pytest.mark.parametrize(
    ("first", "second", "diagnosis", "edit"),
    [
        ({"system": "It is 9:00."}, {"system": "It is 9:01."}, "The `system` prompt differs", "system.0.text"),
        ({}, {"tools": [WEATHER, tool("other")]}, "The `tools` list differs", "tools.other"),
        (
            {"messages": [QUESTION, user("Context.")]},
            {},
            "Content before this block differs from when it was created, first at `messages.1.content.0`.",
            "messages.1.content.0",
        ),
    ],
    ids=["system-prompt-changed", "tool-list-changed", "transient-context-removed"],
)
def test_the_prefix_changes(first, second, diagnosis, edit):
    claude, content, answer = served(T, U, model=BOUND, **first)
    response = post(claude, **{**PARAMS, "model": BOUND, "messages": [QUESTION, assistant(*content), answer], **second})
    message = response.json()["error"]["message"]
    assert message.startswith("messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to")
    assert "That setting requires the `thinking-binding-controls-2026-08-01` value" in message and diagnosis in message
    assert found(claude) == [("prefix-mismatch", at(0))]
    assert f"The edit: {edit} differs" in claude.findings[0].message


def test_compaction_keeps_signed_tail():
    early = [user("Hello."), assistant("Hi."), QUESTION]
    claude, content, answer = served(T, U, model=BOUND, messages=early)
    post(claude, **{**PARAMS, "model": BOUND, "messages": [user("Summary."), assistant(*content), answer]})
    assert found(claude) == [("prefix-mismatch", at(0))]
