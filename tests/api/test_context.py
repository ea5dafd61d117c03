import anthropic
import pytest

from mockclaude import CheckFailed, MockClaude, thinking, tool_use
from tests.support import (
    MANUAL,
    MODEL,
    QUESTION,
    SUMMARIZED,
    WEATHER,
    assistant,
    post,
    result,
    results_for,
    rules,
    user,
)

pytestmark = pytest.mark.skipif(anthropic.__version__.startswith("0."), reason="SDK 0.x lacks these helpers")
BETAS = ["context-management-2025-06-27", "compact-2026-01-12", "compact-2026-09-04", "inline-tools-2026-09-15"]
HEADERS = {"anthropic-beta": "compact-2026-01-12,compact-2026-09-04"}
LONG = "A long and stable policy. " * 400
HUGE = user(LONG * 25)
SUMMARY = {"type": "compaction", "content": "So far."}
MARK = {"type": "ephemeral"}
both_ways = pytest.mark.parametrize("stream", [False, True])


def api(claude, *middleware):
    return claude.client(_strict_response_validation=True, middleware=middleware, max_retries=0).beta.messages


def ask(claude, messages, stream=False, middleware=(), **params):
    params = {"model": MODEL, "max_tokens": 4096, "betas": BETAS, "tools": [WEATHER], "messages": messages, **params}
    if not stream:
        return api(claude, *middleware).create(**params)
    with api(claude, *middleware).stream(**params) as events:
        return events.get_final_message()


def echo(message):
    return assistant(*(block.to_dict() for block in message.content))


def kinds(message):
    return [block.type for block in message.content]


def edits(*items):
    return {"context_management": {"edits": list(items)}}


def call(id, name="get_weather", **input):
    return {"type": "tool_use", "id": id, "name": name, "input": input}


def loop(*names):
    history = [QUESTION]
    for number, name in enumerate(names):
        history += [assistant(call(f"t{number}", name, location="far " * 50)), user(result(f"t{number}", LONG))]
    return history


def clearing(**options):
    return edits({"type": "clear_tool_uses_20250919", "trigger": {"type": "tool_uses", "value": 4}, **options})


def compacting(**options):
    return edits({"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 50_000}, **options})


@both_ways
@pytest.mark.parametrize(
    ("options", "cleared"),
    [
        ({}, 2),
        ({"trigger": {"type": "tool_uses", "value": 5}}, 0),
        ({"trigger": {"type": "input_tokens", "value": 5_000}}, 2),
        ({"trigger": {"type": "input_tokens", "value": 50_000}}, 0),
        ({"keep": {"type": "tool_uses", "value": 0}}, 5),
        ({"keep": {"type": "tool_uses", "value": 9}}, 0),
        ({"exclude_tools": ["memo"]}, 1),
        ({"clear_at_least": {"type": "input_tokens", "value": 1_000}}, 2),
        ({"clear_at_least": {"type": "input_tokens", "value": 50_000}}, 0),
    ],
)
def test_tool_uses_are_cleared_and_the_counts_agree(stream, options, cleared):
    claude, history = MockClaude(auto=True), loop("memo", *["get_weather"] * 4)
    whole = ask(claude, history).usage.input_tokens
    message = ask(claude, history, stream, **clearing(**options))
    applied = message.context_management.applied_edits
    assert [edit.cleared_tool_uses for edit in applied] == [cleared] * bool(cleared)
    saved = sum(edit.cleared_input_tokens for edit in applied)
    assert message.usage.input_tokens == whole - saved and saved >= 2_000 * cleared
    count = api(claude).count_tokens(model=MODEL, messages=history, tools=[WEATHER], betas=BETAS, **clearing(**options))
    assert (count.input_tokens, count.context_management.original_input_tokens) == (whole - saved, whole)


def test_inputs_are_cleared_only_when_asked():
    claude, history = MockClaude(auto=True), loop("memo", *["get_weather"] * 4)
    counts = [
        ask(claude, history, **clearing(clear_tool_inputs=each)).usage.input_tokens for each in (False, ["memo"], True)
    ]
    assert counts[0] > counts[1] > counts[2]


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "claude-opus-4-6"])
@pytest.mark.parametrize(("keep", "cleared"), [(1, [2]), (2, [1]), (3, []), ("all", [])])
def test_thinking_is_cleared_by_turn(model, keep, cleared):
    claude, history = MockClaude(auto=True), [QUESTION]
    params = {"model": model, "thinking": MANUAL}
    for number in range(3):
        history += [echo(ask(claude, history, **params)), user(f"And {number}?")]
    keep = keep if keep == "all" else {"type": "thinking_turns", "value": keep}
    message = ask(claude, history, **params, **edits({"type": "clear_thinking_20251015", "keep": keep}))
    applied = message.context_management.applied_edits
    assert [edit.cleared_thinking_turns for edit in applied if edit.cleared_input_tokens > 0] == cleared
    claude.verify()


def test_clearing_breaks_the_cache():
    claude = MockClaude("api", auto=True)
    for count in (4, 5):
        ask(claude, loop(*["get_weather"] * count), cache_control=MARK, **clearing())
    with pytest.raises(CheckFailed, match="context editing cleared"):
        claude.assert_cache_hit()


@both_ways
@pytest.mark.parametrize("keeps_history", [False, True])
@pytest.mark.parametrize(("model", "mode"), [("claude-fable-5-1", SUMMARIZED), ("claude-sonnet-4-6", MANUAL)])
def test_a_summary_opens_the_reply_past_the_trigger(stream, keeps_history, model, mode):
    claude = MockClaude().reply(thinking("Look."), tool_use("get_weather", {"location": "Paris"})).reply("Warm.")
    params = {"model": model, "thinking": mode, **compacting()}
    first = ask(claude, [user(LONG * 40)], stream, **params)
    assert kinds(first) == ["compaction", "thinking", "tool_use"] and first.content[0].content
    summarising, answering = first.usage.iterations
    assert summarising.input_tokens > 50_000 > answering.input_tokens == first.usage.input_tokens
    tail = [echo(first), user(*results_for(echo(first)["content"]))]
    second = ask(claude, [user(LONG * 40)] * keeps_history + tail, stream, **params)
    assert kinds(second) == ["text"] and second.usage.input_tokens < 2_000
    claude.verify()


@both_ways
def test_a_pause_after_compaction_uses_no_reply(stream):
    claude, params = MockClaude().reply("Done."), compacting(pause_after_compaction=True)
    paused = ask(claude, [HUGE], stream, **params)
    assert (paused.stop_reason, kinds(paused)) == ("compaction", ["compaction"])
    assert ask(claude, [HUGE, echo(paused)], stream, **params).content[0].text == "Done."
    claude.verify()


@pytest.mark.parametrize(
    "params", [compacting(), compacting(pause_after_compaction=True), {"compaction": {"type": "summarize"}}]
)
@pytest.mark.parametrize("script", [SUMMARY, lambda request: [SUMMARY]])
def test_a_scripted_summary_is_the_only_one(params, script):
    claude = MockClaude().reply(script, stop_reason="compaction")
    assert [block.content for block in ask(claude, [HUGE], **params).content] == ["So far."]
    claude.verify()


@anthropic.beta_tool
def get_weather(location: str) -> str:
    """The weather."""
    return "31°C"


def scenario():
    replies = [{"content": [tool_use("get_weather", {"location": place})]} for place in ("Paris", "Rome")]
    return MockClaude(scenario={"conversations": [{"when": "Paris", "replies": [*replies, "Warm."]}]})


def queue():
    claude = MockClaude()
    for place in ("Paris", "Rome"):
        claude.reply(thinking("Look."), tool_use("get_weather", {"location": place}))
    return claude.reply("Warm.")


@pytest.mark.parametrize("script", [queue, scenario])
@pytest.mark.parametrize("after", [0, 1, 2])
def test_the_tool_runner_compacts_and_goes_on(script, after):
    claude, messages = script(), []
    runner = api(claude).tool_runner(
        model="claude-fable-5-1", max_tokens=999, messages=[QUESTION], tools=[get_weather], betas=BETAS
    )
    for message in runner:
        if len(messages) == after:
            runner.compact_before_next_turn()
        messages.append(message)
    summary = messages.pop(after + 1)
    assert summary.content[0].signature and summary.usage.input_tokens == 0 < summary.usage.iterations[0].input_tokens
    assert [message.stop_reason for message in messages] == ["tool_use", "tool_use", "end_turn"]
    claude.verify()
    assert claude.findings == []


def test_a_summary_carries_the_tools_that_were_added():
    claude = MockClaude().reply(tool_use("get_weather", {"location": "Paris"}))
    addition = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": WEATHER}}
    history = [QUESTION, {"role": "system", "content": [addition]}]
    summary = ask(claude, history, True, tools=[], compaction={"type": "summarize"})
    assert kinds(ask(claude, [echo(summary), user("Go on.")], tools=[])) == ["tool_use"]
    claude.verify()


ORPHAN = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
IMAGES = [{"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}] * 601
REFERENCE = result("t", [{"type": "tool_reference", "tool_name": "absent"}])


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ([assistant(ORPHAN), user("So?")], "server-result-orphan"),
        ([assistant("Show me."), user(*IMAGES)], "media-too-many"),
        ([assistant(call("t")), user(REFERENCE)], "tool-reference-unknown"),
    ],
)
def test_checks_go_on_after_a_summary_and_not_before_it(fault, rule):
    summarised, claude = [assistant(SUMMARY), user("Go on.")], MockClaude(auto=True)
    assert post(claude, messages=[QUESTION, *fault, *summarised], headers=HEADERS).status_code == 200
    post(claude, messages=[QUESTION, *summarised, *fault], headers=HEADERS)
    assert rules(claude) == [rule]


def test_a_scripted_call_after_a_summary_must_be_declared():
    claude = MockClaude().reply(tool_use("absent"))
    post(claude, messages=[assistant(SUMMARY), user("Go on.")], headers=HEADERS)
    assert rules(claude) == ["tool-not-declared"]


@both_ways
@pytest.mark.filterwarnings("ignore:.*notice .thinking-unreadable")
@pytest.mark.parametrize("partial", [[], ["Let me "], [thinking("Hm."), "Let me"]])
def test_the_fallback_middleware_redeems_its_credit(stream, partial):
    claude = MockClaude().reply(*partial, stop_reason="refusal").reply(thinking("Fine."), "help.").reply("Bye.")
    params = {
        "model": "claude-fable-5-1",
        "middleware": [anthropic.BetaRefusalFallbackMiddleware([{"model": MODEL}])],
        "thinking": SUMMARIZED,
    }
    with anthropic.BetaFallbackState():
        message = ask(claude, [QUESTION], stream, **params)
        assert (message.stop_reason, message.content[-1].text) == ("end_turn", "help.")
        assert claude.requests[1].body["fallback_credit_token"]["token"]
        ask(claude, [QUESTION, echo(message), user("Thanks.")], stream, **params)
    claude.verify()


@both_ways
@pytest.mark.parametrize("reason", ["max_tokens", "pause_turn", "server_timeout"])
def test_a_scripted_stop_is_resumed_by_the_next_reply(stream, reason):
    claude = MockClaude().reply("One.", stop_reason=reason).reply("Two.").reply("Bye.")
    message = ask(claude, [QUESTION], stream, [anthropic.BetaAutoResumeMiddleware(max_resumes=1)])
    assert [block.text for block in message.content] == ["One.", "Two."]
    ask(claude, [QUESTION, echo(message), user("Thanks.")])
    claude.verify()


@both_ways
@pytest.mark.parametrize("limit", [7, 25, 60])
@pytest.mark.parametrize("display", ["summarized", "omitted"])
def test_a_cut_reply_is_resumed_to_its_end(stream, limit, display):
    words = "One two three four five. " * 6
    claude = (
        MockClaude()
        .reply(thinking(words), thinking(words), words, tool_use("get_weather", {"location": words}))
        .reply("Bye.")
    )
    params = {"model": "claude-fable-5-1", "thinking": {"type": "adaptive", "display": display}}
    message = ask(
        claude, [QUESTION], stream, [anthropic.BetaAutoResumeMiddleware(max_resumes=99)], max_tokens=limit, **params
    )
    assert kinds(message) == ["thinking", "thinking", "text", "tool_use"] and len(claude.requests) > 2
    assert message.content[0].thinking == words * (display == "summarized")
    assert (message.content[2].text, message.content[3].input) == (words, {"location": words})
    history = [QUESTION, echo(message), user(*results_for(echo(message)["content"]))]
    assert ask(claude, history, **params).content[0].text == "Bye."
    claude.verify()


@both_ways
def test_a_cut_block_is_incomplete(stream):
    params = {"betas": ["resumption-2026-10-08"], "resumption": {"type": "enabled"}, "max_tokens": 20}
    message = ask(MockClaude().reply("Hi.", LONG), [QUESTION], stream, **params)
    assert kinds(message) == ["text"] and LONG.startswith(message.incomplete_content[0].text)


@both_ways
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"model": "claude-sonnet-4-6"}, "model_changed"),
        ({"tools": []}, "tools_changed"),
        ({"system": "Other."}, "system_changed"),
        ({"messages": [user("Other.")]}, "messages_changed"),
        ({"tool_choice": {"type": "none"}}, "unavailable"),
        ({"diagnostics": {"previous_message_id": "msg_01"}}, "previous_message_not_found"),
        ({"messages": [QUESTION, user("And more.")]}, None),
    ],
)
def test_diagnostics_name_what_changed(stream, change, reason):
    claude, params = MockClaude(auto=True), {"messages": [QUESTION], "system": LONG, "cache_control": MARK}
    first = ask(claude, **params, diagnostics={"previous_message_id": None})
    second = ask(claude, stream=stream, **params | {"diagnostics": {"previous_message_id": first.id}} | change)
    assert first.diagnostics is None
    assert (second.diagnostics and second.diagnostics.cache_miss_reason.type) == reason


def test_key_order_in_tool_input_is_part_of_the_cache():
    claude = MockClaude().reply("OK", times=None)

    def read(**where):
        history = [QUESTION, assistant(call("t", where=[where])), user(result("t", LONG))]
        return ask(claude, history, cache_control=MARK).usage.cache_read_input_tokens

    assert read(a=1, b=2) == 0 < read(a=1, b=2)
    assert read(b=2, a=1) == 0
    with pytest.raises(CheckFailed, match=r"order of the keys in messages\.1\.content\.0\.input\.where\.0"):
        claude.assert_cache_hit()


@pytest.mark.parametrize("params", [compacting(), {"compaction": {"type": "summarize"}}])
def test_a_recorded_answer_stands(tmp_path, upstream, params):
    path = tmp_path / "summary.json"
    upstream.claude.reply(SUMMARY, stop_reason="compaction")
    with MockClaude(cassette=path, record="all", upstream=upstream.url) as recorder:
        recorded = ask(recorder, [HUGE], **params)
    assert recorded.content[0].content == "So far."
    assert ask(MockClaude(cassette=path, auto=True), [HUGE], **params) == recorded


def test_a_loop_that_is_trimmed_after_a_summary_is_found():
    claude = MockClaude(forbid=["echo-loop-trimmed"]).reply(tool_use("get_weather", {"location": "Paris"}), times=None)
    history = [assistant(SUMMARY), QUESTION]
    for _ in range(2):
        content = post(claude, messages=history, tools=[WEATHER], thinking=SUMMARIZED, headers=HEADERS).json()[
            "content"
        ]
        history += [assistant(*content), user(*results_for(content))]
    post(claude, messages=history[:2] + history[4:], tools=[WEATHER], thinking=SUMMARIZED, headers=HEADERS)
    assert rules(claude) == ["echo-loop-trimmed"]


def test_scripted_fields_win_and_a_scripted_refusal_keeps_its_token():
    refusal = {"content": ["I"], "stop_details": {"category": "bio"}, "fields": {"diagnostics": None}}
    claude = MockClaude(scenario={"conversations": [{"replies": [refusal]}]})
    message = ask(
        claude, [QUESTION], betas=["fallback-credit-2026-07-01"], diagnostics={"previous_message_id": "msg_1"}
    )
    assert (message.diagnostics, message.stop_details.category) == (None, "bio")
    assert message.stop_details.fallback_credit_token
