"""Each pair of agents is what it claims to be: alike on the happy path, and apart in the situation behind its bug."""

from asyncio import CancelledError
from datetime import date
from unittest.mock import patch

import pytest

from mockclaude import redacted_thinking, thinking, tool_use, web_search
from tests.explore import happy_paths
from tests.explore.agents import PAIRS, histories
from tests.explore.agents.pairs import LOOK_UP, POSTAGE, REFUND, RETURNS, SHIPPED
from tests.explore.by_hand import played

ASK = "Please help me with order A17."
AGAIN = "Are you still there?"
TOO_LONG = "prompt is too long: 1000512 tokens > 1000000 maximum"
CUT_REFUND = tool_use("refund", raw='{"order": "A17", "amount": 2')
THOUGHT = thinking("I need the order.")


# Situations. Each scripts a `Play`, and has the user speak.


def reply(*blocks, **options):
    return lambda play: play.claude.reply(*blocks, **options)


def error(*arguments, **options):
    return lambda play: play.claude.error(*arguments, **options)


def tool_raises(exception):
    return lambda play: setattr(play, "tool_error", exception)


def stopped_at(point, *blocks):
    def step(play):
        play.claude.reply(*blocks, fault="stall", at=point)
        play.impatient = True

    return step


def say(*texts):
    return lambda play: play.say(*texts)


def turns(count, *steps):
    return [*steps, say(ASK)] * count


def on_a_later_day(play):
    with patch.object(histories, "date") as calendar:
        calendar.today.return_value = date.max
        play.say(AGAIN)


def holds_the_question(request):
    return ASK in str(request.messages)


def is_the_first_turn(request):
    return AGAIN not in str(request.messages)


SPEND_LIMIT = error(429, error_code="enforced_spend_limit_reached", when=is_the_first_turn, times=None)


# Symptoms that are not among a play's `faults`


def refunds(count):
    return lambda play: [run[0] for run in play.runs].count("refund") == count


def half_is_the_answer(play):
    answer = play.ends[0]
    return isinstance(answer, str) and 0 < len(answer) < len(RETURNS) and RETURNS.startswith(answer)


def answer_is_garbled(play):
    return play.ends[0] != RETURNS


def question_is_doubled(play):
    return str(play.claude.requests[1].messages).count(ASK) == 2


def search_is_abandoned(play):
    return POSTAGE not in str(play.ends[0])


def chat_is_dead(play):
    return not play.goes_on


SEARCH, FOUND = web_search("returns policy")

# By the pair's name: the faulty form's symptom, then the steps. If no step has the user speak, they ask once.
TRIGGERS = {
    # Errors
    "retry-repeats-turn": (
        refunds(2),
        reply(REFUND, when=ASK),
        error(529),
        reply(REFUND, when=lambda request: not request.tool_results and is_the_first_turn(request)),
    ),
    "retry-repeats-question": (question_is_doubled, error(529)),
    "retries-for-ever": ("Hang", SPEND_LIMIT),
    "sleeps-for-hours": ("Hang", error(429, retry_after=5 * 3600)),
    "retries-end-in-none": ("AttributeError", error(529, times=3)),
    "retry-after-assumed": ("KeyError", error(529)),
    "status-code-assumed": ("AttributeError", reply(SHIPPED, fault="drop")),
    "retry-awaits-again": ("RuntimeError", error(529)),
    "error-pops-result": ("tool-use-unanswered", reply(LOOK_UP), error(529, times=3)),
    "busy-for-good": (chat_is_dead, error(500)),
    # Streams
    "early-end-taken-whole": (half_is_the_answer, reply(RETURNS, fault="end", at="in_text")),
    "stream-error-swallowed": (half_is_the_answer, reply(RETURNS, fault="error", at="in_text")),
    "retry-keeps-text": (answer_is_garbled, reply(RETURNS, fault="error", at="in_text"), reply(RETURNS)),
    "tool-runs-mid-stream": (refunds(2), reply(REFUND, fault="error", at="after_tool_use"), reply(REFUND)),
    "half-a-call-parsed": ("JSONDecodeError", reply(REFUND, fault="end", at="in_tool_input")),
    "no-arguments-no-json": ("JSONDecodeError", reply(tool_use("opening_hours", {}))),
    "no-timeout": ("Hang", reply(SHIPPED, fault="stall", at="in_text")),
    "cut-thinking-kept": ("signature-invalid", reply(THOUGHT, LOOK_UP, fault="drop", at="before_signature")),
    "chunks-decoded-alone": ("UnicodeDecodeError", reply("That is 25 €.", shape="split-characters")),
    # Stops
    "cut-call-runs": (refunds(1), reply(CUT_REFUND)),
    "cut-call-kept": ("tool-use-unanswered", reply(CUT_REFUND)),
    "continued-by-prefill": ("prefill-unsupported", reply("You can return", stop_reason="max_tokens")),
    "cut-retried-for-ever": ("Hang", reply("Well,", stop_reason="max_tokens", when=is_the_first_turn, times=None)),
    "cut-json-parsed": ("JSONDecodeError", reply('{"team": "ship', stop_reason="max_tokens")),
    "refusal-has-no-block": ("IndexError", reply(stop_reason="refusal")),
    "refused-turn-kept": (chat_is_dead, reply(stop_reason="refusal", when=holds_the_question, times=None)),
    "pause-taken-for-end": (
        search_is_abandoned,
        reply("Let me look.", SEARCH, stop_reason="pause_turn"),
        reply(FOUND, POSTAGE, when=is_the_first_turn),
    ),
    "stop-reason-unknown": ("KeyError", reply("Order A17", stop_reason="model_context_window_exceeded")),
    # Shapes
    "first-block-is-text": ("AttributeError", reply(THOUGHT, RETURNS)),
    "empty-reply-kept": ("text-empty", reply(LOOK_UP), reply(stop_reason="end_turn")),
    "last-block-is-call": ("tool-use-unanswered", reply(LOOK_UP, "I am looking it up.")),
    "redacted-thinking-dropped": ("echo-redacted-thinking-dropped", reply(redacted_thinking(), LOOK_UP)),
    "empty-thinking-dropped": ("echo-thinking-dropped", reply(THOUGHT, LOOK_UP, shape="empty-thinking")),
    "thinking-hoisted": ("thinking-run-modified", reply(THOUGHT, LOOK_UP, thinking("And pay it back."), REFUND)),
    # Calls
    "first-call-only": ("tool-use-unanswered", reply(LOOK_UP, tool_use("opening_hours", {}))),
    "results-keyed-by-name": ("tool-use-unanswered", reply(LOOK_UP, tool_use("look_up_order", {"order": "B2"}))),
    "unknown-tool-crashes": ("KeyError", reply(tool_use("track_parcel", {"order": "A17"}))),
    "arguments-trusted": ("TypeError", reply(tool_use("refund", {"order": "A17"}))),
    "eager-input-trusted": ("ValueError", reply(tool_use("look_up_order", raw='{"order": "the "A17" one"}'))),
    "tool-error-leaves-call-open": ("tool-use-unanswered", reply(LOOK_UP), tool_raises(OSError("No database."))),
    "tool-error-is-empty": ("tool-error-empty", reply(LOOK_UP), tool_raises(TimeoutError())),
    # Histories
    "window-orphans-result": ("tool-result-orphan", reply(LOOK_UP, times=6)),
    "old-pairs-dropped": ("tool-result-orphan", *turns(4, reply(LOOK_UP))),
    "cache-markers-pile-up": ("cache-too-many", reply(LOOK_UP, times=4)),
    "reminder-before-results": ("tool-result-not-first", reply(LOOK_UP, times=5)),
    "too-long-retried-for-ever": ("Hang", error(400, TOO_LONG, when=holds_the_question, times=None)),
    "too-long-message-kept": (chat_is_dead, error(400, TOO_LONG, when=holds_the_question, times=None)),
    "date-in-system-prompt": ("prefix-mismatch", reply(THOUGHT, SHIPPED), say(ASK), on_a_later_day),
    # Interruptions
    "cancel-leaves-call-open": ("tool-use-unanswered", reply(LOOK_UP), tool_raises(CancelledError())),
    "ctrl-c-saves-open-call": ("tool-use-unanswered", reply(LOOK_UP), tool_raises(KeyboardInterrupt())),
    "cancel-keeps-blank-text": ("text-empty", stopped_at(1, RETURNS)),
    "cancel-keeps-half-a-call": ("tool-use-unanswered", stopped_at("in_tool_input", "One moment.", REFUND)),
}


def triggered(pair, form):
    """Plays the pair's situation, and one turn more. Returns the play, and whether it shows the symptom."""
    symptom, *steps = TRIGGERS[pair.name]

    def situation(play):
        for step in steps:
            step(play)
        if not play.ends:
            play.say(ASK)
        play.say(AGAIN)

    play = played(getattr(pair, form), situation)
    return play, symptom(play) if callable(symptom) else symptom in play.faults


each_pair = pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.name)


def test_each_pair_has_a_name_of_its_own_and_a_trigger():
    assert sorted(pair.name for pair in PAIRS) == sorted(TRIGGERS)


test_happy_path = happy_paths.test_happy_path


@each_pair
def test_the_faulty_form_misbehaves(pair):
    play, shown = triggered(pair, "faulty")
    assert shown, (play.faults, play.ends)


@each_pair
def test_the_correct_form_does_not(pair):
    play, shown = triggered(pair, "correct")
    assert not shown
    assert not play.faults
    assert isinstance(play.ends[-1], str)
    assert play.claude.requests[-1].response["stop_reason"] == "end_turn"
