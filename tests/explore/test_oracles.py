"""Each oracle: a mistake that it finds, and the same app without that mistake."""

from functools import partial

import pytest

from mockclaude import MockClaude, tool_use
from mockclaude.checks.rules import exploring
from mockclaude.checks.table import RULES
from mockclaude.explore import instruments
from tests.explore.apps import CLIENT, REFUND, SEARCH, AsyncChat, Chat, probed, refund, rules_in
from tests.support import MODEL, OLD_SDK, tool

SEARCHING = {"tools": [REFUND, SEARCH]}
# A rule, a mistake, the situation that shows it, and the app's settings.
MISTAKES = [
    ("crash", "reads-the-first-block", "refusal@2", {}),
    ("crash", "reads-the-first-block", "two-thinking", {"thinking": {"type": "adaptive"}}),
    ("crash", "parses-the-text", "cut-text@2", {}),
    ("hang", "never-gives-up", "spend-limit@1", {}),
    ("hang", "has-no-timeout", "stall@1", {}),
    ("hang", "sleeps-for-hours", "long-rate-limit@1", {}),
    ("side-effect-unfinished", "runs-any-call", "cut-call@1", {}),
    ("side-effect-unfinished", "runs-any-call", "refusal-in-call@1", {}),
    ("side-effect-repeated", "starts-the-turn-again", "overloaded@2", {}),
    ("side-effect-repeated", "starts-the-turn-again", "drop-in-text@2", {}),
    ("pause-abandoned", "returns-any-text", "pause@2", SEARCHING),
    ("failed-reply-used", "returns-any-text", "end-in-text@2", {}),
    ("outcome-wrong", "keeps-failed-text", "error-in-text@2", {}),
    ("outcome-wrong", "adds-the-question-again", "overloaded@1", {}),
    ("outcome-wrong", "returns-the-last-block", "cited-text", SEARCHING),
    ("session-broken", "stays-busy", "outage@1", {}),
    ("no-retry", "never-retries", "overloaded@1", {}),
    ("retry-after-ignored", "retries-at-once", "rate-limit@1", {}),
    ("long-wait", "leaves-waits-to-the-sdk", "long-rate-limit@1", {}),
    ("request-repeated", "asks-twice", "plain", {}),
    ("loop-unbounded", "has-no-bound", "many-rounds@1", {}),
    ("cache-never-read", "stamps-the-prompt", "plain", {}),
    ("cut-reply-used", "returns-any-text", "cut-text@2", {}),
    ("tool-error-escaped", "lets-tools-raise", "tool-raises@1", {}),
]
TESTED_BELOW = {"situation-not-reached", "nothing-shaken", "interrupt-not-handled", "assertion-failed", "read-repeated"}


def chat(*mistakes, **settings):
    return lambda: Chat(*mistakes, **settings).send


def test_every_rule_has_its_case():
    assert {rule for rule, *_ in MISTAKES} | TESTED_BELOW == {rule.id for rule in exploring.FAMILY.rules}


@pytest.mark.parametrize(("rule", "mistake", "situation", "settings"), MISTAKES)
def test_a_mistake_and_its_near_miss(rule, mistake, situation, settings):
    if OLD_SDK and (rule == "long-wait" or situation.startswith("drop-")):
        pytest.skip("SDK 0.x waits a minute at most, and lets httpx's error out of a stream")
    report = probed(chat(mistake, **settings), situation=situation)
    assert rules_in(report) == [rule]
    assert bool(report.faults) == (RULES[rule].verdict != "notice")
    assert rules_in(probed(chat(**settings), situation=situation)) == []
    assert rule not in rules_in(probed(chat(mistake, **settings), situation=situation, allow=rule))


class AnyTool(Chat):
    def run(self, call):
        return {"type": "tool_result", "tool_use_id": call.id, "content": refund(**call.input)}


READING = ["get_order", "listFiles", "Read", "web_search", "mcp__shop__find-order"]


@pytest.mark.parametrize("name", [*READING, "get_or_create_order", "mark_as_read", "getaway", "mcp__search__delete"])
def test_running_a_tool_again_is_only_advice_where_its_name_says_that_it_reads(name):
    def start():
        return AnyTool("starts-the-turn-again", tools=[tool(name, order="string")]).send

    report = probed(start, tools=[name], situation="overloaded@2")
    assert rules_in(report) == ["read-repeated" if name in READING else "side-effect-repeated"]
    assert bool(report.faults) == (name not in READING)


def test_a_side_effect_that_is_repeated_after_harmless_reads_is_a_fault():
    names = ["get_order", "get_customer", "refund"]
    replies = [[{"tool_use": name, "input": {"order": "A17"}}] for name in names] + ["It is done."]

    def start():
        return AnyTool("starts-the-turn-again", tools=[tool(name, order="string") for name in names]).send

    report = probed(start, tools=names, turns=["Refund A17."], scenario={"replies": replies}, situation="overloaded@4")
    assert [cause.rule for cause in report.faults] == ["side-effect-repeated"]
    assert "`refund`" in report.faults[0].finding.message


def test_advice_fails_if_it_is_forbidden():
    report = probed(chat("never-retries"), situation="overloaded@1", forbid="no-retry")
    assert [cause.rule for cause in report.faults] == ["no-retry"]


def test_a_deadlock_is_stopped_at_its_line(monkeypatch):
    monkeypatch.setattr(instruments, "_LEAST_PATIENCE", 0.2)
    [cause] = probed(chat("deadlocks"), situation="overloaded@1").faults
    assert (cause.rule, cause.line.partition(", ")[2]) == ("hang", "in wait")


def test_a_variation_that_never_strikes_fails():
    [cause] = probed(chat(), situation="cut-call@2").faults
    assert cause.finding.message == "cut-call@2 never came about, since no reply calls a tool."
    assert rules_in(probed(chat(), situation="overloaded@99")) == ["situation-not-reached"]


def test_an_app_that_never_calls_claude_fails():
    assert rules_in(probed(lambda: str.upper)) == ["nothing-shaken"]


def test_a_cancelled_tool_leaves_its_call_open():
    report = probed(lambda: AsyncChat(Exception).send, situation="cancel-in-tool@1")
    assert rules_in(report) == ["tool-use-unanswered"]
    assert rules_in(probed(lambda: AsyncChat().send, situation="cancel-in-tool@1")) == []


def test_ctrl_c_counts_only_against_an_app_that_handles_it():
    class Catching(Chat):
        def send(self, text):
            try:
                return super().send(text)
            except KeyboardInterrupt:
                return "Stopped."
            finally:
                self.is_busy = False

    run = partial(probed, situation="cancel-in-tool@1")
    assert rules_in(run(chat("keeps-a-failed-turn"))) == ["interrupt-not-handled"]
    assert rules_in(run(lambda: Catching("keeps-a-failed-turn").send)) == ["tool-use-unanswered"]
    assert rules_in(run(lambda: Catching().send)) == []


def test_an_assertion_with_no_evidence_is_advice(pytester):
    pytester.makepyfile(
        f"""
        def test_it(claude):
            client = claude.client().with_options(max_retries=1)
            claude.reply("Hello there.")
            raw = client.messages.with_raw_response.create(
                model={MODEL!r}, max_tokens=9, messages=[{{"role": "user", "content": "Hi"}}]
            )
            assert raw.retries_taken == 0
        """
    )
    result = pytester.runpytest("--mockclaude-situation=overloaded@1")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*the test failed: *[[]assertion-failed[]]*"])


def test_a_tool_behind_a_dispatcher_is_learnt_from_the_plain_run():
    def perform(action, arguments):
        return f"Done: {action}"

    class Dispatching(Chat):
        def run(self, call):
            return {"type": "tool_result", "tool_use_id": call.id, "content": perform(call.name, call.input)}

    for situation, rule in [("cut-call@1", "side-effect-unfinished"), ("tool-raises@1", "tool-error-escaped")]:
        assert rules_in(probed(lambda: Dispatching("runs-any-call").send, situation=situation)) == [rule]


def test_a_cut_call_that_is_turned_down_is_no_side_effect():
    class Careful(Chat):
        def ask(self, messages):
            self.last = super().ask(messages)
            return self.last

        def run(self, call):
            if self.last.stop_reason != "tool_use":
                return {"type": "tool_result", "tool_use_id": call.id, "content": "That call was cut. Try again."}
            return super().run(call)

    assert rules_in(probed(lambda: Careful("runs-any-call").send, situation="cut-call@1")) == []


def test_a_double_with_a_situation_judges_at_its_end():
    def run(*mistakes):
        with MockClaude(situation="overloaded@2") as claude:
            claude.reply(tool_use("refund", {"order": "A1"})).reply("All is refunded.")
            assert Chat(*mistakes).send("Refund A1.") == "All is refunded."
            assert len(claude.requests) == 2

    run()
    with pytest.raises(AssertionError, match=r"Request 2 got a 529\. .* a second time\. \[side-effect-repeated\]"):
        run("starts-the-turn-again")
    with pytest.raises(AssertionError, match="situation-not-reached"), MockClaude(situation="stall@3", auto=True):
        CLIENT.messages.create(model=MODEL, max_tokens=9, messages=[{"role": "user", "content": "Hi"}])


def test_a_pinned_test_that_catches_the_error_keeps_its_assertions(pytester):
    pytester.makepyfile(
        """
        import contextlib, pytest
        from tests.explore.apps import Chat, GaveUp

        pytestmark = pytest.mark.mockclaude(situation="cut-text@1")

        def test_happy(claude):
            claude.reply("Hello there.")
            assert Chat().send("Hi") == "Hello there."

        def test_careful(claude):
            claude.reply("Hello there.")
            chat = Chat()
            with contextlib.suppress(GaveUp):
                chat.send("Hi")
            assert chat.history
        """
    )
    result = pytester.runpytest()
    result.assert_outcomes(passed=1, failed=1, warnings=1)
    result.stdout.fnmatch_lines(["FAILED *test_careful*"])
