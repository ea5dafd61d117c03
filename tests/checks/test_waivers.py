"""Waiving one change and keeping the rest; making a notice fail."""

import re

import pytest

from mockclaude import CheckFailed, MockClaude, thinking
from tests.support import PARAMS, QUESTION, assistant, post, result, results_for, rules, user, weather_call


def redact(text):
    return re.sub(r"\S+@\S+", "[email]", text)


NARROW = [
    "echo-past-thinking-dropped",
    "echo-tool-input-changed:past",
    lambda finding: finding.rule == "echo-text-changed" and finding.echoed == redact(finding.sent),
]


def tidy(content, *, past):
    def one(block):
        if block["type"] == "text":
            return {**block, "text": redact(block["text"])}
        return {**block, "input": {}} if past and block["type"] == "tool_use" else block

    return [one(block) for block in content if not (past and block["type"] == "thinking")]


def two_loops(damage=list, **arguments):
    claude = MockClaude(**arguments).reply(thinking("Hm."), "Ask ann@example.com now.", weather_call(), times=None)
    first = post(claude, **PARAMS).json()["content"]
    messages = [QUESTION, assistant(*tidy(first, past=True)), user(*results_for(first)), user("And in Rome?")]
    response = post(claude, messages=messages, **PARAMS)
    if response.status_code == 200:
        second = response.json()["content"]
        response = post(
            claude,
            messages=[*messages, assistant(*damage(tidy(second, past=False))), user(*results_for(second))],
            **PARAMS,
        )
    return claude, response


def test_narrow_waivers_pass_what_they_name():
    claude, response = two_loops(allow=NARROW)
    assert (claude.findings, response.status_code) == ([], 200)


@pytest.mark.parametrize(
    ("damage", "rule", "sent", "echoed"),
    [
        (lambda c: [c[0], {**c[1], "text": "Ask"}, c[2]], "echo-text-changed", "Ask ann@example.com now.", "Ask"),
        (lambda c: [*c[:2], {**c[2], "input": {}}], "echo-tool-input-changed", "Paris", None),
    ],
)
def test_and_nothing_else(damage, rule, sent, echoed):
    claude, _ = two_loops(damage, allow=NARROW)
    assert [(each.rule, each.sent, each.echoed) for each in claude.findings] == [(rule, sent, echoed)]


def test_a_function_that_raises_waives_nothing_and_is_named():
    claude, response = two_loops(allow=[*NARROW[:2], lambda finding: 1 / 0])
    assert response.status_code == 400 and "allow raised ZeroDivisionError" in claude.findings[0].message


def test_one_failure_shows_every_kind_of_change():
    claude, response = two_loops()
    with pytest.raises(CheckFailed) as failure:
        claude.verify()
    for rule in ("echo-past-thinking-dropped", "echo-text-changed", "echo-tool-input-changed"):
        assert f"[{rule}]" in str(failure.value) and f"[{rule}]" in response.json()["error"]["message"]


def test_a_common_change_does_not_crowd_out_a_rare_one():
    claude, messages, tidied = MockClaude().reply(thinking("Hm."), "Fine.\n", times=None), [], []
    for turn in range(70):
        content = post(claude, messages=[*messages, user(f"{turn}?")], **PARAMS).json()["content"]
        messages += [user(f"{turn}?"), assistant(*content)]
        tidied += [user(f"{turn}?"), assistant("Fine." if turn == 65 else "Fine.\n")]
    post(claude, messages=[*tidied, QUESTION], **PARAMS)
    with pytest.raises(CheckFailed, match=r"messages\.131\.content\.0\.text differs"):
        claude.verify()


def test_a_forbidden_notice_is_answered_and_fails_the_test():
    claude = MockClaude(auto=True, forbid="model-retired")
    assert post(claude, model="claude-opus-4-1").status_code == 200
    with pytest.raises(CheckFailed, match="model-retired"):
        claude.verify()


@pytest.mark.parametrize("arguments", [{"allow": "echo-text-changed:old"}, {"allow": "nope:past"}, {"forbid": "nope"}])
def test_a_misspelt_name_is_refused(arguments):
    with pytest.raises(ValueError, match="there is no rule"):
        MockClaude(**arguments)


def test_two_ways_to_count_one_block_are_explained():
    claude = MockClaude()
    post(claude, messages=[QUESTION, user(result("a"))])
    assert rules(claude) == ["tool-result-orphan"]
    assert "its messages.0.content.1 is messages.1.content.0 as you sent it" in claude.findings[0].message
