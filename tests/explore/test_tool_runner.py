"""What the explorer says of the SDK's own tool runner. Each fault here was read in the SDK's source."""

import pytest

import mockclaude
from tests.clients.chats.on_tool_runner import CHATS

pytestmark = pytest.mark.filterwarnings("ignore:Tool .* not found in tool runner")

STREAMED = ["sync, streamed", "async, streamed"]


def faults(name, situation):
    try:
        report = mockclaude.probe(CHATS[name], tools=["get_weather"], turns="Is it warm?", situation=situation)
    except mockclaude.CheckFailed as failure:
        report = failure.report
    return [cause.rule for cause in report.faults]


@pytest.mark.parametrize("name", CHATS)
@pytest.mark.parametrize("situation", ["redacted-between", "overloaded@2", "tool-raises@1", "unknown-tool@1"])
def test_it_is_not_blamed_for_what_it_handles(name, situation):
    assert faults(name, situation) == []


@pytest.mark.parametrize("name", CHATS)
def test_a_cut_call_is_not_run_but_stays_in_the_thread_with_no_result(name):
    assert faults(name, "cut-call@1") == ["tool-use-unanswered"]


@pytest.mark.parametrize("name", STREAMED)
def test_a_stream_that_ends_early_is_returned_as_the_answer(name):
    assert faults(name, "end-in-text@2") == ["failed-reply-used"]
