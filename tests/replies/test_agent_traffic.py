"""Requests in the form that agent programs send. tests/clients/test_agent_programs.py runs the programs themselves."""

import inspect
import subprocess
import sys

import pytest

from mockclaude import MockClaude, thinking, tool_use
from mockclaude.adapters.intercept import stragglers
from mockclaude.cassette.matching.questions import compile_masks
from tests.cassette.recordings import save
from tests.support import ADAPTIVE, assistant, post, result, rules, text_block, tool, user

SESSION = {"x-claude-code-session-id": "one"}
SUB_AGENT = {**SESSION, "x-claude-code-agent-id": "a1"}
TITLE = "You are a title generator. You output ONLY a thread title. Nothing else."
COMPACT = "CRITICAL: Respond with TEXT ONLY. Do NOT call any tools.\n\nSummarise the commits."
LISTING = "The following deferred tools are now available via ToolSearch. Load them first:\nmcp__calc__add"
SEARCH = tool("ToolSearch", query="string")
ADD = tool("mcp__calc__add", a="integer") | {"defer_loading": True}
AGENT = tool("Agent", prompt="string")
LAUNCH = tool_use("Agent", {"prompt": "Check the sum", "subagent_type": "reviewer", "description": "Review"})
BOUND = {"model": "claude-opus-5-6", "thinking": ADAPTIVE}


def reminder(text):
    return text_block(f"<system-reminder>\n{text}\n</system-reminder>\n")


def billing(fingerprint):
    return [text_block(f"x-anthropic-billing-header: cc_version=2.1.358.{fingerprint};"), text_block("Be brief.")]


def send(claude, *messages, headers=(), **fields):
    body = {"model": "claude-opus-4-8", "max_tokens": 4096, "messages": list(messages), **fields}
    return post(claude, body, headers=headers).json()


def said(message):
    return message["content"][-1]["text"]


def prompt(text="Add them.", context="Recent commits: none"):
    return user(reminder(context), text_block(text))


def ask_for_a_title(claude):
    message = user(text_block("Generate a title for this conversation:\n"), text_block("Add them."))
    return said(send(claude, message, system=TITLE, model="claude-haiku-5-5"))


def after(message, content="done", *more):
    return assistant(*message["content"]), user(result(message["content"][-1]["id"], content), *more)


def loaded(message):
    return after(message, [{"type": "tool_reference", "tool_name": "mcp__calc__add"}], text_block("Tool loaded."))


def test_when_and_automatic_replies_do_not_see_context():
    claude = MockClaude(auto=True).reply("Wrong.", when="commit").reply("Seen.", when={"context": "a hook"})
    assert said(send(claude, prompt())).endswith("You said: Add them.")
    assert said(send(claude, prompt(context="From a hook"))) == "Seen."
    assert said(send(claude, prompt("Please commit."))) == "Wrong."


def test_when_matches_a_header():
    claude = MockClaude().reply("Blue.", when={"header": "x-team: blue"}).reply("Other.")
    assert [said(send(claude, prompt(), headers={"x-team": team})) for team in ("red", "blue")] == ["Other.", "Blue."]


def test_replay_ignores_context_but_not_the_question(tmp_path):
    def converse(claude, question, day, *more):
        first = [user(reminder(day), *more, text_block(question)), {"role": "system", "content": f"It is {day}."}]
        call = send(claude, *first, system=billing(day), tools=[AGENT])
        rest = after(call, f"Launched.\nagentId: a{day}\n<system-reminder>{day}</system-reminder>", *more)
        return said(send(claude, *first, *rest, system=billing(day), tools=[AGENT]))

    path = tmp_path / "agent.json"
    with MockClaude(serve=True) as upstream:
        upstream.reply(LAUNCH).reply("Done.")
        recorder = MockClaude(cassette=path, record="once", upstream=upstream.url)
        converse(recorder, "Add them.", "Monday")
        recorder.verify()
    claude = MockClaude(cassette=path, drift="fail")
    send(claude, prompt("Subtract them."))
    assert converse(claude, "Add them.", "Friday", reminder("?? new.txt")) == "Done."
    assert rules(claude) == ["no-reply"] and "Subtract" in claude.findings[0].message


@pytest.mark.parametrize("date", ["Sat Dec 26 2026", "Saturday, 26 December 2026", "Sat Dec  5 09:06:49 UTC 2026"])
def test_the_timestamps_mask_knows_dates_in_words(date):
    assert compile_masks("timestamps")[0].sub("X", f"On {date}, 26 Marbles 2026") == "On X, 26 Marbles 2026"


@pytest.mark.parametrize("when", [None, "Add them"])
def test_a_title_request_takes_no_reply(when):
    replies = [{"content": "First.", "when": when}, "Second."]
    for claude in MockClaude().reply("First.", when=when).reply("Second."), MockClaude(scenario=replies):
        assert "automatic title" in ask_for_a_title(claude)
        assert said(send(claude, prompt())) == "First."


@pytest.mark.parametrize(
    "when", [{"side": "title"}, {"system": "title gen"}, {"model": "haiku"}, "Generate a title", lambda r: r.system]
)
def test_unless_the_reply_asks_for_it(when):
    scenarios = [{"conversations": [{"when": when, "replies": ["Sums"]}]}, [{"when": when, "content": "Sums"}]]
    for claude in MockClaude().reply("Sums", when=when), *(MockClaude(scenario=each) for each in scenarios):
        assert ask_for_a_title(claude) == "Sums"


def test_a_reply_in_line_that_says_what_it_is_answers_a_side_request():
    claude = MockClaude().reply("A title").reply("<summary>Sums.</summary>").reply("Next.")
    assert ask_for_a_title(claude) == "A title"
    assert said(send(claude, user(text_block(COMPACT)))) == "<summary>Sums.</summary>"
    assert "automatic summary" in said(send(claude, user(text_block(COMPACT))))


def launch(claude):
    """What the sub-agent was told, and then the main agent."""
    call = send(claude, prompt(), tools=[AGENT], headers=SESSION)
    inner = send(claude, prompt("Check the sum"), tools=[AGENT], headers=SUB_AGENT)
    return said(inner), said(send(claude, prompt(), *after(call), tools=[AGENT], headers=SESSION))


def test_a_sub_agent_that_nobody_scripted_is_answered_automatically():
    chosen_by_both = {"conversations": [{"when": {"tool": "Agent"}, "replies": [[LAUNCH], "Done."]}]}
    doubles = [MockClaude(scenario=each) for each in ([[LAUNCH], "Done."], chosen_by_both)]
    for claude in MockClaude().reply(LAUNCH).reply("Done."), *doubles:
        inner, outer = launch(claude)
        assert inner.endswith("You said: Check the sum") and outer == "Done."


def test_the_ways_to_script_a_sub_agent():
    branches = [
        {"when": {"agent": name}, "replies": [text]} for name, text in [("other", "No."), ("reviewer", "Right.")]
    ]
    for claude in (
        MockClaude().reply(LAUNCH).reply("Right.").reply("Done."),
        MockClaude().reply(LAUNCH).reply("Done.").reply("Right.", when={"agent": ""}),
        MockClaude(scenario={"replies": [[LAUNCH], "Done."], "conversations": branches}),
        MockClaude(scenario=[[LAUNCH], {"when": {"agent": "reviewer"}, "content": "Right."}, "Done."]),
    ):
        assert launch(claude) == ("Right.", "Done.")


@pytest.mark.parametrize("way", ["queue", "scenario", "by hand", "auto"])
def test_a_deferred_tool_is_loaded_first(way):
    add, arguments = tool_use("mcp__calc__add", {"a": 1}), {"query": "select:mcp__calc__add", "max_results": 1}
    claude = {
        "queue": MockClaude().reply(add, when="Add them").reply("It is automatic."),
        "scenario": MockClaude(scenario=[[add], "It is automatic."]),
        "by hand": MockClaude(scenario=[[tool_use("ToolSearch", arguments)], [add], "It is automatic."]),
        "auto": MockClaude(auto=["mcp__calc__add"]),
    }[way]
    first = prompt(context=LISTING)
    search = send(claude, first, tools=[SEARCH])
    assert search["content"][-1]["input"] == arguments
    call = send(claude, first, *loaded(search), tools=[SEARCH, ADD])
    assert call["content"][-1]["name"] == "mcp__calc__add"
    assert "automatic" in said(send(claude, first, *loaded(search), *after(call), tools=[SEARCH, ADD]))
    assert rules(claude) == [] and claude.requests[-1].user_text == "Add them."


def test_a_tool_that_is_not_listed_or_does_not_load_is_not_declared():
    claude = MockClaude().reply(tool_use("mcp__calc__ad", {}))
    send(claude, prompt(context=LISTING), tools=[SEARCH])
    assert rules(claude) == ["tool-not-declared"]
    claude = MockClaude().reply(tool_use("mcp__calc__add", {}))
    send(claude, prompt(), *after(send(claude, prompt(), tools=[SEARCH]), "None found."), tools=[SEARCH])
    assert rules(claude) == ["tool-not-declared"]


@pytest.mark.parametrize(("headers", "count"), [(SESSION, 2), ({}, 3)])
def test_claude_codes_retries_of_a_refusal_add_no_finding(headers, count):
    claude = MockClaude().reply(thinking("Hm."), LAUNCH)
    options = {"tools": [AGENT], "thinking": ADAPTIVE, "headers": headers}
    turn, results = after(send(claude, prompt(), **options))
    send(claude, prompt(), turn, results, **options)
    send(claude, prompt(context="Less"), assistant(turn["content"][-1]), results, **options)
    send(claude, prompt("Another question."), **options)
    assert len(rules(claude)) == count and [request.status for request in claude.requests] == [200, 400, 400, 400]


def test_the_billing_line_is_no_part_of_the_prefix():
    claude = MockClaude(auto=True)
    history = [prompt(), assistant(*send(claude, prompt(), system=billing("79a"), **BOUND)["content"]), prompt("More.")]
    send(claude, *history, system=billing("67c"), **BOUND)
    assert rules(claude) == []
    send(claude, *history, system=[billing("67c")[0], text_block("Be long.")], **BOUND)
    assert rules(claude) == ["prefix-mismatch"] and "system.1" in claude.findings[0].message


@pytest.mark.parametrize(("system", "expected"), [(billing("79a"), []), ("Be brief.", ["prefix-mismatch"])])
def test_only_claude_code_may_keep_thinking_behind_its_summary(system, expected):
    claude = MockClaude(auto=True)
    kept = assistant(*send(claude, prompt(), system=system, **BOUND)["content"])
    summary = user(text_block("This session is being continued from a previous conversation."))
    send(claude, summary, kept, prompt("More."), system=system, **BOUND)
    assert rules(claude) == expected


def test_filling_an_empty_text_between_thinking_keeps_the_prefix():
    claude = MockClaude(auto=True).reply(thinking("Hm."), LAUNCH, shape="empty-text-between")
    turn, results = after(send(claude, prompt(), tools=[AGENT], **BOUND))
    assert turn["content"][1]["text"] == ""
    turn["content"][1]["text"] = "(empty)"
    answer = assistant(*send(claude, prompt(), turn, results, tools=[AGENT], **BOUND)["content"])
    send(claude, prompt(), turn, results, answer, prompt("More."), tools=[AGENT], **BOUND)
    assert rules(claude) == []
    send(claude, prompt("Edited."), turn, results, tools=[AGENT], **BOUND)
    assert rules(claude) == ["prefix-mismatch"]


def test_an_automatic_turn_gives_structured_output_once():
    claude, tools = MockClaude(auto=True), [tool("StructuredOutput", sum="integer")]
    call = send(claude, prompt(), tools=tools)
    assert call["content"][-1]["name"] == "StructuredOutput"
    assert send(claude, prompt(), *after(call), tools=tools)["stop_reason"] == "end_turn"


def test_safeguards_flag_no_call():
    claude, beta = MockClaude().reply(LAUNCH), {"anthropic-beta": "dangerous-tool-use-2026-09-03"}
    call = send(claude, prompt(), tools=[AGENT], safeguards=[{"type": "dangerous_tool_use"}], headers=beta)
    verdicts = call["safeguard_results"][0]["status"]["tool_uses"]
    assert verdicts == {call["content"][0]["id"]: {"type": "evaluated", "outcome": "not_flagged"}}


def test_a_subprocess_reaches_a_double_that_has_no_server():
    script = """if True:
        import json, os, urllib.request as http
        messages = [{"role": "user", "content": "Hi"}]
        body = json.dumps({"model": "claude-opus-4-8", "max_tokens": 9, "messages": messages})
        headers = {"x-api-key": "test", "anthropic-version": "2023-06-01", "content-type": "application/json"}
        request = http.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body.encode(), headers)
        print(json.load(http.urlopen(request))["content"][0]["text"])
    """
    before = inspect.unwrap(subprocess.Popen.__init__)
    with MockClaude() as claude:
        claude.reply("Hello.")
        assert subprocess.check_output([sys.executable, "-c", script], text=True) == "Hello.\n"
    assert subprocess.Popen.__init__ is before or stragglers.unfinished()  # an earlier test's thread keeps the patches


SIGNED_OVER_THE_BILLING_LINE = (
    "CAQSgwEKV+gyEDqVevfiOwF8iL4FKsdGO1dl5vwtl5xkbaq0kRYrWYOQ5tJI3Ve5AQlb7Tf7WDNXXCG9XKFuK5o8YuGwouwl1LdWGin4sGRuY2"
    "xhdWRlLW9wdXMtNS022OhGHU1Z+7j33+uXPVoFjdqqpLrnuVQOv+s6tDLX3ybzsCpx99va9ZzK49yce2j4ouyn4QuHFkufRyo7SpQGSME3UaL9"
    "NmyBXwfNOXTJ5reKEsoxtAi/Z1nauS9FqbuJR20MUXxAz73TyAV5cJCZqdZfkeCtICtpg4PzTTOoGnPKftAp8/KH3VYtUhAsHbAYAQ=="
)


@pytest.mark.parametrize(("question", "expected"), [("Hello.", []), ("Edited.", ["prefix-mismatch"])])
def test_a_signature_of_an_earlier_release_still_verifies(question, expected):
    claude = MockClaude(auto=True)
    turn = assistant({"type": "thinking", "thinking": "", "signature": SIGNED_OVER_THE_BILLING_LINE}, text_block("Hi."))
    send(claude, user(text_block(question)), turn, prompt(), system=billing("79a"), **BOUND)
    assert rules(claude) == expected


def test_a_when_that_spells_out_the_tag_sees_the_context():
    claude = MockClaude().reply("Seen.", when="<system-reminder>\nRecent commits")
    assert said(send(claude, prompt())) == "Seen."


def test_a_skill_is_not_what_the_user_said():
    claude = MockClaude(auto=True).reply(LAUNCH)
    skill = text_block("Base directory for this skill: /app/greet\n\nSay hello.")
    send(claude, prompt(), *after(send(claude, prompt(), tools=[AGENT]), "Launching", skill), tools=[AGENT])
    assert claude.requests[-1].user_text == "Add them."


@pytest.mark.parametrize(("headers", "expected"), [(SESSION, []), ({}, ["drift-refused"])])
def test_a_date_is_still_drift_in_any_other_client(tmp_path, headers, expected):
    recorded = MockClaude(auto=True)
    send(recorded, prompt(), system="Today's date is 2026-12-25.")
    claude = MockClaude(cassette=save(tmp_path / "dated.json", recorded))
    send(claude, prompt(), system="Today's date is 2026-12-26.", headers=headers)
    assert rules(claude) == expected
