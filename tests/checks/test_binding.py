"""Preserved thinking."""

import pytest

from mockclaude import MockClaude, thinking
from tests.checks.cases import BINDING, MARK, WEB
from tests.support import ADAPTIVE, WEATHER, assistant, found, post, rules, text_block, tool, user

BOUND = "claude-fable-5-1"
DROP = {"thinking": {**ADAPTIVE, "block_binding": {"prefix_mismatch_behavior": "drop_block"}}, **BINDING}


class Chat:
    """Three exchanges with thinking, and a fourth question."""

    def __init__(self, models=(BOUND,) * 3):
        self.claude = MockClaude(check="api", auto=True)
        self.params = {"model": BOUND, "system": "Be brief.", "tools": [WEATHER, tool("other")]}
        self.messages = [user("Question 0")]
        for index, model in enumerate(models, 1):
            self.claude.reply(thinking("Long reasons. " * 20), f"Answer {index}")
            self.go_on(model=model, thinking=ADAPTIVE)

    def send(self, **changes):
        return post(self.claude, **{**self.params, "messages": self.messages, **changes})

    def go_on(self, **changes):
        self.messages += [assistant(*self.send(**changes).json()["content"]), user(f"Question {len(self.messages)}")]

    def without_thinking(self, *indexes):
        return [assistant(each["content"][1]) if i in indexes else each for i, each in enumerate(self.messages)]


@pytest.mark.parametrize(
    "changes",
    [
        {"system": [text_block(" Be brief.\n", cache_control=MARK)]},
        {"tools": [tool("other"), {**WEATHER, "cache_control": MARK}]},
        {"tools": [WEATHER, tool("other"), {**tool("later"), "defer_loading": True}]},
        {"max_tokens": 500, "output_config": {"effort": "low"}, "tool_choice": {"type": "none"}},
        {"model": "claude-mythos-5-1"},
    ],
)
def test_what_the_check_ignores(changes):
    chat = Chat()
    assert chat.send(**changes, **BINDING).json()["input_transformations"] == []


@pytest.mark.parametrize("dropped", [(1,), (1, 3), (5,), (1, 3, 5)])
def test_the_oldest_or_newest_blocks_may_go(dropped):
    chat = Chat()
    assert chat.send(messages=chat.without_thinking(*dropped)).status_code == 200


def test_a_gap_fails_the_next_block_and_names_the_drop():
    chat = Chat()
    message = chat.send(messages=chat.without_thinking(3), **BINDING).json()["error"]["message"]
    assert message.endswith(
        '"drop_block". The `thinking` block that preceded this one when it was created is missing from this request.'
    )
    assert found(chat.claude) == [("prefix-mismatch", "messages.5.content.0")]
    assert "The cause [echo-past-thinking-dropped]" in chat.claude.findings[0].message


def test_the_report_shows_the_edit():
    chat = Chat()
    chat.messages[2] = user("Question  1")
    chat.send()
    assert "messages.2.content.0.text differs from character 9\n  was  'Question 1'" in chat.claude.findings[0].message


def test_drop_block_lists_the_blocks_does_not_bill_them_and_keeps_later_ones_valid():
    chat = Chat()
    billed = chat.send().json()["usage"]["input_tokens"]
    chat.messages[2] = user("Edited")
    chat.go_on(**DROP)
    assert chat.claude.requests[-1].usage["input_tokens"] < billed - 100
    assert chat.send(**DROP).json()["input_transformations"] == [
        {"type": "thinking_dropped", "path": f"messages.{index}.content.0", "reason": "prefix_binding_mismatch"}
        for index in (3, 5)
    ]


def test_an_older_account_is_only_told():
    chat = Chat()
    assert chat.send(tools=[WEB]).status_code == 400
    chat.claude = MockClaude(auto=True, models={BOUND: {"prefix_check": "reported"}})
    entry, *_ = chat.send(tools=[WEB], **BINDING).json()["input_transformations"]
    assert entry["type"] == "thinking_mismatch_allowed"


def test_other_models_in_between_have_no_effect():
    chat = Chat(models=(BOUND, "claude-opus-5-5", "claude-opus-4-8", BOUND))
    assert chat.send(**BINDING).json()["input_transformations"] == []
    dropped = chat.send(model="claude-opus-5-5", **BINDING).json()["input_transformations"]
    assert [(entry["path"], entry["reason"]) for entry in dropped] == [
        (f"messages.{index}.content.0", "model_binding_mismatch") for index in (1, 7)
    ]
    assert set(rules(chat.claude)) == {"thinking-unreadable"}


def test_counting_tokens_gives_the_same_error():
    chat = Chat()
    body = {"model": BOUND, "messages": chat.messages}
    assert post(chat.claude, body, path="/v1/messages/count_tokens").headers["x-mockclaude-rule"] == "prefix-mismatch"
