"""Modes, waivers and reports."""

from unittest.mock import patch

import anthropic
import pytest

from mockclaude import CheckFailed, MockClaude, MockClaudeWarning, thinking
from tests.checks.cases import change, pick
from tests.support import (
    PARAMS,
    ask,
    echo_back,
    post,
    reporting_own_faults,
    rules,
    run_agent,
    script_weather,
    weather_call,
)

T, U = thinking("Reasons."), weather_call()


def test_api_mode_answers_a_changed_echo_and_warns():
    claude, response = echo_back([T, U], pick(1), check="api")
    assert (response.status_code, claude.findings[0].verdict) == (200, "altered")
    with pytest.warns(MockClaudeWarning, match="echo-thinking-dropped"):
        claude.verify()


@pytest.mark.parametrize("check", ["strict", "api"])
def test_a_rejection_is_the_response_and_the_finding_shows_its_cause(check):
    claude, response = echo_back([T, U], change(0, signature="abcd"), check=check)
    assert response.json()["error"]["message"] == "messages.1.content.0: Invalid `signature` in `thinking` block"
    [finding] = claude.findings
    assert "The cause [echo-signature-changed]" in finding.message and "echoed  'abcd'" in finding.message


def test_one_waiver_keeps_the_other_rules():
    claude = script_weather(MockClaude(allow=["echo-thinking-dropped"]))
    with pytest.raises(Exception, match="echo-text-dropped"):
        run_agent(claude.client(), edit=pick(2))
    assert rules(claude) == ["echo-text-dropped"]


@pytest.mark.parametrize("step", ["double.double.decode", "checks.review.apply_rules", "platforms.platform.respond"])
def test_our_own_exception_fails_the_test_though_the_app_swallows_errors(step):
    key = "the-gateways-key-0001"
    with (
        reporting_own_faults(),
        pytest.raises(CheckFailed, match=r"KeyError.*\[internal-error\]") as failure,
        MockClaude(scrub=key) as claude,
    ):
        claude.reply("Hello.")
        broken = patch(f"mockclaude.{step}", side_effect=KeyError(key))
        with broken, pytest.raises(anthropic.InternalServerError, match="a fault of mockclaude") as error:
            ask(anthropic.Anthropic())
    assert rules(claude) == ["internal-error"]
    assert key not in f"{failure.value}{error.value}"


def test_a_misspelt_rule_is_an_error():
    with pytest.raises(ValueError, match="Did you mean 'echo-text-changed'"):
        MockClaude(allow=["echo-text-change"])
    with pytest.raises(ValueError, match="no rule 'nothing'"):
        MockClaude().expect("nothing")


def test_a_refused_request_uses_up_no_reply():
    with MockClaude() as claude:
        claude.reply("Kept.").expect("max-tokens-negative")
        assert post(claude, max_tokens=-1).status_code == 400
        assert post(claude).json()["content"][0]["text"] == "Kept."


def test_an_expected_rule_must_fire():
    with pytest.raises(CheckFailed, match=r"text-empty was expected, but never fired \[expected-not-found\]"):
        MockClaude().expect("text-empty").verify()


def test_a_finding_that_was_retried_past_still_fails():
    claude = MockClaude().reply("Hi.")
    assert [post(claude, top_k=5).status_code, post(claude).status_code] == [400, 200]
    with pytest.raises(CheckFailed, match="sampling-deprecated"):
        claude.verify()


def test_the_report_gives_the_cause_once_and_no_consequences():
    claude = MockClaude().reply("Never reached.")
    for _ in range(3):
        post(claude, max_tokens=-1)
    with pytest.raises(CheckFailed) as failure:
        claude.verify()
    assert str(failure.value).count("max-tokens-negative]") == 1
    assert "The same in 2 later requests" in str(failure.value) and "never used" not in str(failure.value)


def test_an_exception_in_the_block_carries_the_report():
    with pytest.raises(KeyError) as failure, MockClaude() as claude:
        post(claude, max_tokens=-1).json()["content"]
    assert "max-tokens-negative" in failure.value.__notes__[0]


def test_reports_hold_no_keys_and_no_terminal_codes():
    claude, _ = echo_back(["key sk-ant-api03-abcdefghij"], change(0, text="key sk-ant-api03-abcdefghiX\x1b[2J"))
    post(claude, **{**PARAMS, "\x1b[31m": 1})
    with pytest.raises(CheckFailed) as failure:
        claude.verify()
    assert "abcdefghi" not in str(failure.value) and "\x1b" not in str(failure.value)
