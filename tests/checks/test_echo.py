"""What is no change, and how a turn is tied to its reply."""

import json

import pytest

from mockclaude import MockClaude, thinking, tool_use
from tests.checks.cases import COMPACT, EDITS, HAIKU, MARK, SUMMARY, THREADS, change, pick
from tests.support import (
    PARAMS,
    QUESTION,
    ask,
    assistant,
    blocks,
    echo_back,
    found,
    post,
    result,
    results_for,
    rules,
    text_block,
    user,
    weather_call,
)

T, U = thinking("Reasons."), weather_call()
NUMBERS = tool_use("get_weather", {"location": "Paris", "days": 1, "metric": True, "note": None})
FALLBACK = {"type": "fallback"}

HARMLESS = {
    "key order": ([T, NUMBERS], lambda content: json.loads(json.dumps(content, sort_keys=True))),
    "1.0 for 1": ([NUMBERS], change(0, input={**NUMBERS["input"], "days": 1.0})),
    "cache_control": (["Hi.", U], change(0, cache_control=MARK)),
    "a null field": ([U], change(0, toolset_name=None)),
    "null citations": (["Hi."], change(0, citations=None)),
    "empty citations": (["Hi."], change(0, citations=[])),
    "a dropped direct caller": ([U], change(0, caller=...)),
    "a string for one text block": (["Hi. "], lambda content: [assistant("Hi. ")]),
    "a split turn": ([T, "Hi.", U], lambda content: [assistant(block) for block in content]),
    "an empty text block removed": (["", U], pick(1)),
    "a blank text block removed": ([T, "\n\n", U], pick(0, 2)),
    "an empty separator filled": ([T, "", T, U], change(1, text=" ")),
    "a declined attempt removed": ([T, "No.", U, FALLBACK, T, U], pick(3, 4, 5)),
    "a declined attempt's text kept": ([T, "No.", U, FALLBACK, T, U], pick(1, 3, 4, 5)),
    "the client's own turn beside it": (["Hi."], lambda content: [assistant(*content), assistant("Mine.")]),
}


@pytest.mark.parametrize("model", ["claude-opus-4-8", "claude-fable-5-1"])
@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_edit_passes(name, model):
    claude, response = echo_back(*HARMLESS[name], model=model, fallbacks=[{"model": "claude-opus-4-8"}])
    assert (claude.findings, response.status_code) == ([], 200)


@pytest.mark.parametrize(
    ("changes", "key"),
    [({"days": True}, "days"), ({"metric": 1}, "metric"), ({"days": "1"}, "days"), ({"x": None}, "x")],
)
def test_tool_input_is_compared_as_json(changes, key):
    claude, _ = echo_back([NUMBERS], change(0, input={**NUMBERS["input"], **changes}))
    assert found(claude) == [("echo-tool-input-changed", f"messages.1.content.0.input.{key}")]


def test_a_null_inside_tool_input_counts():
    claude, _ = echo_back([NUMBERS], change(0, input={"location": "Paris", "days": 1, "metric": True}))
    assert found(claude) == [("echo-tool-input-changed", "messages.1.content.0.input.note")]


def test_unicode_is_not_normalised_and_the_report_shows_it():
    claude, _ = echo_back(["caf\u00e9"], change(0, text="cafe\u0301"))
    assert r"echoed  'cafe\u0301'" in claude.findings[0].message


@pytest.mark.parametrize("dump", ["to_dict", "model_dump"])
@pytest.mark.parametrize("stream", [False, True])
def test_the_sdks_own_dumps_pass(dump, stream):
    with MockClaude() as claude:
        content = ask(claude.reply(T, "Hi.", U).reply("Done.").client(), stream=stream).content
        dumped = [getattr(block, dump)() for block in content]
        dumped = [{key: value for key, value in block.items() if key != "parsed_output"} for block in dumped]
        assert (
            ask(claude.client(), [QUESTION, assistant(*dumped), user(*results_for(dumped))]).stop_reason == "end_turn"
        )


def chat(claude, *messages, **params):
    return post(claude, messages=[(user, assistant)[i % 2](text) for i, text in enumerate(messages)], **params)


def test_turns_that_were_never_issued_pass():
    claude = MockClaude(auto=True)
    chat(claude, "2 + 2?", "4", "3 + 3?")
    chat(claude, "2 + 2?", "Four", "3 + 3?")
    chat(claude, "Hello.", model=HAIKU)
    chat(claude, "Hello.", "Arr,", model=HAIKU)
    assert claude.findings == []


def test_a_prefill_joined_to_its_reply_passes():
    claude = MockClaude(auto=True).reply('"a": 1}')
    chat(claude, "JSON?", "{", model=HAIKU)
    chat(claude, "JSON?", '{"a": 1}', "More.", model=HAIKU)
    assert claude.findings == []


def test_any_answer_to_a_repeated_request_may_come_back():
    claude = MockClaude(auto=True).reply("One.").reply("Two.")
    chat(claude, "Q"), chat(claude, "Q")
    statuses = [chat(claude, "Q", answer, "Next").status_code for answer in ("One.", "Two.", "Three.")]
    assert statuses == [200, 200, 400]


def test_another_conversations_answer_is_caught():
    claude = MockClaude().reply("For A.").reply("For B.")
    chat(claude, "A"), chat(claude, "B")
    chat(claude, "A", "For B.", "Next")
    assert rules(claude) == ["echo-text-changed"]


def test_trimming_passes_and_an_edit_is_still_caught():
    claude = MockClaude(auto=True).reply("One.").reply("The second answer.\n")
    chat(claude, "A"), chat(claude, "A", "One.", "B")
    assert chat(claude, "B", "The second answer.\n", "C").status_code == 200
    assert chat(claude, "B", "The second answer.", "C").status_code == 400


def test_a_side_call_with_another_system_prompt_does_not_claim_the_place():
    claude = MockClaude(auto=True).reply("billing")
    chat(claude, "Q", system="Classify.")
    assert chat(claude, "Q", "A canned answer.", "Next", system="Help.").status_code == 200
    assert chat(claude, "Q", "billing ", "Next", system="Help.").status_code == 400


def test_a_typed_tool_id_in_another_conversation_is_no_tie():
    claude = MockClaude(auto=True).reply("Hi.", tool_use("get_weather", id="call_1"))
    post(claude, **PARAMS)
    example = [user("Example."), assistant(tool_use("get_weather", id="call_1")), user(result("call_1"))]
    assert post(claude, messages=example, **PARAMS).status_code == 200


def test_an_edit_to_a_turn_that_passed_before_is_caught():
    claude = MockClaude(auto=True).reply("One. ").reply("Two.").reply("Three.")
    chat(claude, "A"), chat(claude, "A", "One. ", "B"), chat(claude, "A", "One. ", "B", "Two.", "C")
    chat(claude, "A", "One.", "B", "Two.", "C", "Three.", "D")
    assert found(claude) == [("echo-text-changed", "messages.1.content.0.text")]


def test_signatures_outlive_the_double_that_made_them():
    content = post(MockClaude().reply(T, U), **PARAMS).json()["content"]
    for edit, expected in [(list, []), (change(0, thinking="Other."), ["echo-thinking-changed"])]:
        restarted = MockClaude(auto=True, seed=5)
        post(restarted, **PARAMS)
        post(restarted, messages=[QUESTION, assistant(*edit(content)), user(*results_for(content))], **PARAMS)
        assert rules(restarted) == expected


def test_a_block_cut_off_by_max_tokens_may_be_removed():
    claude, response = echo_back(["Hi.", weather_call("x " * 200)], pick(0), max_tokens=60)
    assert claude.requests[0].response["stop_reason"] == "max_tokens"
    assert response.status_code == 200


def test_a_refusal_may_be_replaced():
    _, response = echo_back([T, "I was"], lambda content: [text_block("(declined)")], first={"stop_reason": "refusal"})
    assert response.status_code == 200


@pytest.mark.parametrize(("events_read", "status"), [(5, 200), (1000, 400)])
def test_a_user_may_stop_a_stream_and_keep_what_arrived(events_read, status):
    claude = MockClaude(auto=True).reply("word " * 50)
    with claude.client().messages.create(messages=[QUESTION], stream=True, **PARAMS) as stream:
        list(zip(range(events_read), stream, strict=False))
    assert chat(claude, QUESTION["content"], "word word", "Stop.").status_code == status


def test_threshold_compaction_lets_earlier_content_go():
    params = {**PARAMS, "model": "claude-fable-5-1", "headers": {"anthropic-beta": "compact-2026-01-12"}}
    claude = MockClaude(auto=True).reply(T, "Hi.").reply({"type": "compaction", "content": "So far."}, T, U)
    history = [QUESTION, assistant(*post(claude, **params).json()["content"]), user("More.")]
    content = post(claude, messages=history, **params).json()["content"]
    tail = [assistant(*content), user(*results_for(content))]
    assert [post(claude, messages=messages, **params).status_code for messages in (history + tail, tail)] == [200, 200]


def test_an_on_demand_summary_replaces_the_history():
    claude = MockClaude(auto=True).reply(SUMMARY, stop_reason="compaction")
    [summary] = post(claude, compaction={"type": "summarize"}, **COMPACT).json()["content"]
    assert post(claude, messages=[assistant(summary), user("Go on.")], **COMPACT).status_code == 200


def test_context_editing_is_reported_and_changes_nothing():
    params = {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}, **EDITS}
    claude, response = echo_back([T, U], list, **params)
    assert (claude.findings, response.json()["context_management"]) == ([], {"applied_edits": []})


def test_a_stream_cut_after_a_signature_may_come_back_in_part():
    claude = MockClaude(auto=True).reply(T, T, U, fault="end", at="after_signature")
    cut = blocks(ask(claude.client(), stream=True))
    assert post(claude, messages=[QUESTION, assistant(*cut), user("Go on.")], **PARAMS).status_code == 200


def test_trimming_passes_when_the_user_repeats_a_message():
    claude = MockClaude(auto=True).reply("one").reply("two").reply("three")
    chat(claude, "go"), chat(claude, "go", "one", "go"), chat(claude, "go", "one", "go", "two", "go")
    assert (
        chat(claude, "go", "two", "go").status_code == chat(claude, "go", "one", "go", "three", "go").status_code == 200
    )


def test_a_scripted_signature_may_be_served_in_several_places():
    fixed = {**T, "signature": "sig"}
    claude = MockClaude(auto=True).reply(
        T, {"type": "redacted_thinking", "data": "opaque"}, fixed, fixed, "Hi.", times=2
    )
    contents = [chat(claude, question, **PARAMS).json()["content"] for question in "AB"]
    for question, content in zip("AB", contents, strict=True):
        post(claude, messages=[user(question), assistant(*content), user("More.")], **PARAMS)
    assert claude.findings == []


def test_one_reply_to_two_configurations_is_no_change_of_configuration():
    claude = MockClaude(auto=True).reply(tool_use("get_weather", id="call_1"), times=2)
    off = {**PARAMS, "thinking": {"type": "disabled"}}
    content = post(claude, **off).json()["content"]
    post(claude, **PARAMS)
    assert post(claude, messages=[QUESTION, assistant(*content), user(result("call_1"))], **off).status_code == 200


def test_a_budget_that_changes_mid_loop_is_caught():
    params = {**PARAMS, "model": HAIKU, "thinking": {"type": "enabled", "budget_tokens": 1024}}
    claude = MockClaude(auto=True).reply(T, U)
    content = post(claude, **params).json()["content"]
    params["thinking"] = {"type": "enabled", "budget_tokens": 2048}
    post(claude, messages=[QUESTION, assistant(*content), user(*results_for(content))], **params)
    assert rules(claude) == ["thinking-config-changed"]


def test_an_emptied_turn_is_caught_and_one_that_was_given_up_on_is_not():
    claude = MockClaude(auto=True).reply("Answer.")
    chat(claude, "Q")
    assert post(claude, messages=[user("Q"), user("And?")]).status_code == 200
    chat(claude, "Q", "", "And?")
    assert found(claude) == [("echo-text-dropped", "messages.1.content.0")]


@pytest.mark.parametrize("echo", ["", "(no reply)"])
def test_an_empty_reply_may_come_back_empty_or_filled(echo):
    claude = MockClaude(auto=True).reply()
    assert [chat(claude, "Q").json()["content"], chat(claude, "Q", echo, "And?").status_code] == [[], 200]


def test_text_that_is_appended_a_second_time_is_caught():
    claude, _ = echo_back([T, "One."], lambda content: [assistant(*content), assistant("One.")])
    assert found(claude) == [("echo-block-added", "messages.2.content.0")]


@pytest.mark.parametrize(("arguments", "status"), [({}, 200), ({"location": "Par"}, 200), ({"location": "Mars"}, 400)])
def test_a_stopped_stream_allows_only_the_start_of_a_calls_input(arguments, status):
    claude = MockClaude(auto=True).reply(U, U)
    with claude.client().messages.create(messages=[QUESTION], stream=True, **PARAMS) as stream:
        call = next(event.content_block.to_dict() for event in stream if event.type == "content_block_start")
    messages = [QUESTION, assistant({**call, "input": arguments}), user(result(call["id"]))]
    assert post(claude, messages=messages, **PARAMS).status_code == status


def test_what_a_thread_held_is_checked_once_it_is_sent():
    claude = MockClaude(auto=True).reply("", "Hi.").reply("Two.")
    first = post(claude, thread={"type": "create"}, **THREADS).json()
    chat(claude, "More.", thread={"type": "continue", "previous_message_id": first["id"]}, **THREADS)
    post(claude, messages=[*claude.requests[-1].messages, assistant("Two."), user("Again.")], **THREADS)
    assert rules(claude) == ["text-empty"]


def test_keeping_the_first_message_and_the_last_few_passes():
    claude = MockClaude(auto=True).reply("answer 0").reply("answer 1")
    chat(claude, "task"), chat(claude, "task", "answer 0", "b")
    assert chat(claude, "task", "answer 1", "c").status_code == 200


@pytest.mark.parametrize(("question", "expected"), [("Capital?", ["echo-past-thinking-dropped"]), ("Unrelated?", [])])
def test_a_turn_is_tied_when_its_question_lost_retrieved_context(question, expected):
    claude = MockClaude(auto=True).reply(T, "Paris.")
    chat(claude, "<docs>France</docs> Capital?", **PARAMS)
    chat(claude, question, "Paris.", "More.", **PARAMS)
    assert rules(claude) == expected
