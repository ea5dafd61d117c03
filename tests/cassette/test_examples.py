"""A changed few-shot example never replays silently, and a changed echo is still the echo check's."""

import pytest

from mockclaude import MockClaude
from tests.cassette.recordings import save, unchecked
from tests.support import assistant, post, result, rules, user

SUM = user("2 + 2?")


def alone(claude, **fields):
    return post(claude, messages=[SUM], **fields)


def after(claude, *turns):
    return post(claude, messages=[SUM, *map(assistant, turns), user("3 + 3?")])


@pytest.fixture
def cassette(tmp_path):
    def record(*turns, **fields):
        recorder = unchecked().reply("4").reply("6")
        alone(recorder, **fields)
        after(recorder, *turns)
        return save(tmp_path / "a.json", recorder)

    return record


@pytest.mark.parametrize(("recorded", "live"), [("Four.", "Five."), ("4", "Five."), ("Four.", "4")])
def test_an_example_whose_question_the_cassette_answered_is_a_miss(cassette, recorded, live):
    claude = MockClaude(cassette=cassette(recorded))
    assert after(claude, live).status_code == 400
    assert "differs at messages.1.content.0.text: text changed in an assistant turn" in claude.findings[0].message
    assert after(claude, recorded).json()["content"][0]["text"] == "6"


@pytest.mark.parametrize(
    ("recorded", "fields", "rule"),
    [
        ("Four.", {"system": "Add."}, "no-reply"),
        ("4", {"system": "Add."}, "drift-refused"),
        ("Four.", {}, "drift-refused"),
    ],
)
def test_nor_is_it_silent_once_that_answer_was_replayed(cassette, recorded, fields, rule):
    claude = MockClaude(cassette=cassette(recorded, **fields), allow="echo-text-changed")
    alone(claude, **fields)
    after(claude, "Five.")
    assert rules(claude) == [rule]


@pytest.mark.parametrize("recorded", ["4", "4 (checked)"])
@pytest.mark.parametrize(("allow", "expected"), [([], ["echo-text-changed"]), (["echo-text-changed"], [])])
def test_a_changed_echo_is_left_to_the_echo_check(cassette, recorded, allow, expected):
    claude = MockClaude(cassette=cassette(recorded), allow=allow)
    alone(claude)
    assert after(claude, "Five.").status_code == (400 if expected else 200)
    assert rules(claude) == expected


def test_the_clients_own_message_beside_a_reply(cassette):
    claude = MockClaude(cassette=cassette("4", "I answer in digits."), allow="echo-block-added")
    alone(claude)
    after(claude, "4", "I answer in words.")
    assert rules(claude) == ["drift-refused"]


def test_masks_cover_examples(cassette):
    claude = MockClaude(cassette=cassette("Four, at 09:00:00."), mask="timestamps")
    assert after(claude, "Four, at 10:00:00.").status_code == 200 and rules(claude) == []


@pytest.mark.parametrize("answered", [False, True])
@pytest.mark.parametrize(
    ("number", "output", "expected"), [(2, "4", []), (3, "4", ["no-reply"]), (2, "5", ["drift-refused"])]
)
def test_an_example_tool_call_and_its_result(tmp_path, answered, number, output, expected):
    def show(claude, number, output):
        call = {"type": "tool_use", "id": "toolu_1", "name": "double", "input": {"number": number}}
        post(claude, messages=[SUM, assistant(call), user(result("toolu_1", output)), assistant("4"), user("3 + 3?")])

    recorder = unchecked().reply("Sure.", times=None)
    if answered:
        alone(recorder)
    show(recorder, 2, "4")
    claude = MockClaude(cassette=save(tmp_path / "a.json", recorder))
    show(claude, number, output)
    assert rules(claude) == expected
