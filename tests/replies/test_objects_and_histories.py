"""Scripting with the SDK's objects and pydantic models, and starting from a stored history."""

import json
from copy import deepcopy
from datetime import date
from enum import Enum, StrEnum

import pytest
from anthropic.types import TextBlock, ToolUseBlock
from pydantic import AliasChoices, AliasPath, BaseModel, Field, RootModel

from mockclaude import MockClaude, redacted_thinking, signed_history, thinking, tool_use
from tests.support import (
    MODEL,
    PARAMS,
    QUESTION,
    WEATHER,
    ask,
    assistant,
    blocks,
    post,
    rules,
    run_agent,
    script_weather,
    user,
    weather_call,
)


class Note(BaseModel):
    type: str = "text"  # which does not make it a block
    text: str
    due_on: date = Field(alias="dueOn")


NOTE = Note(text="Milk", dueOn=date(2026, 1, 2))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("part", [lambda message: message, lambda message: message.content])
def test_an_sdk_message_is_served_again(stream, part):
    first = ask(script_weather(MockClaude()).client(), stream=stream)
    claude = MockClaude().reply(part(first)).reply("Done.")
    assert blocks(run_agent(claude.client(), stream=stream)[0]) == blocks(first)
    assert claude.findings == []


def test_sdk_blocks_made_by_hand():
    call = ToolUseBlock(type="tool_use", id="toolu_1", name="get_weather", input={"location": "Oslo", "unit": None})
    claude = MockClaude().reply(TextBlock(type="text", text="Hi.", citations=None), call)
    said, called = ask(claude.client(), stream=True).content
    assert (said.text, called.id, called.input) == ("Hi.", call.id, call.input)


def test_a_pydantic_model_is_structured_output_or_tool_input():
    claude = MockClaude().reply(NOTE)
    parsed = claude.client().messages.parse(
        model="claude-opus-4-8", max_tokens=1024, messages=[QUESTION], output_format=Note
    )
    assert (parsed.parsed_output, claude.findings) == (NOTE, [])
    assert tool_use("note", NOTE)["input"] == {"type": "text", "text": "Milk", "dueOn": "2026-01-02"}
    assert set(post(MockClaude().reply(parsed)).json()["content"][0]) == {"text", "type"}


RESULT = {"type": "tool_result", "content": "31°C"}
STORED = [
    QUESTION,
    assistant(thinking("Two places."), redacted_thinking(), "Let me check.", weather_call(), weather_call("Oslo")),
    user(RESULT, RESULT),
    assistant({**thinking("Both are warm."), "signature": "invented"}, "Warm."),
    user("And tomorrow?"),
]


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "claude-opus-4-8", "claude-opus-5-5", "claude-fable-5-2"])
def test_a_signed_history_passes_in_any_double_and_can_be_continued(model):
    settings, before = {"model": model, "system": "Be brief.", "tools": [WEATHER]}, deepcopy(STORED)
    history = json.loads(json.dumps(signed_history(STORED, **settings)))
    assert before == STORED and signed_history(STORED, **settings) == history
    claude = MockClaude(auto=True, seed=7)
    reply = ask(claude.client(), history, thinking=None, **settings)
    ask(claude.client(), [*history, assistant(*blocks(reply)), user("Thanks.")], thinking=None, **settings)
    assert claude.findings == []


def test_a_signed_history_is_bound_to_its_prefix():
    claude, history = MockClaude(auto=True), signed_history(STORED, model="claude-opus-5-5", tools=[WEATHER])
    post(claude, model="claude-opus-5-5", messages=history, tools=[WEATHER], system="New.")
    assert rules(claude) == ["prefix-mismatch"]


def test_a_history_that_cannot_be_signed():
    with pytest.raises(TypeError, match=r"messages\.0 must be a dict"):
        signed_history(["Hi"], model="claude-opus-5-5")
    with pytest.raises(ValueError, match="no call is left"):
        signed_history([user(RESULT)], model="claude-opus-5-5")


class OneWay(BaseModel):
    written: int = Field(serialization_alias="Written")
    read: int = Field(validation_alias="Read")
    both: int = Field(validation_alias="In", serialization_alias="Out")
    either: int = Field(validation_alias=AliasChoices(AliasPath("x", "y"), "Either"))


class Holder(BaseModel):
    listed: list[OneWay] = Field(serialization_alias="Listed")
    rooted: RootModel[list[OneWay]]


ONE_WAY = {"written": 1, "Read": 2, "In": 3, "Either": 4}


@pytest.mark.parametrize(
    "model", [OneWay(**ONE_WAY), Holder(listed=[ONE_WAY], rooted=[ONE_WAY])], ids=["flat", "nested"]
)
def test_a_model_with_one_way_aliases_parses_back(model):
    claude = MockClaude().reply(model)
    params = {"model": "claude-opus-4-8", "max_tokens": 999, "messages": [QUESTION], "output_format": type(model)}
    assert claude.client().messages.parse(**params).parsed_output == model
    assert claude.findings == []


def test_a_tools_input_is_in_the_form_that_its_model_validates():
    class Deep(BaseModel):
        second: str = Field(validation_alias=AliasPath("names", 1))
        by_key: dict[str, OneWay]

    given = {"names": [None, "b"], "by_key": {"k": ONE_WAY}}
    assert tool_use("note", Deep(**given))["input"] == given


def test_editing_a_signed_history_changes_no_other_test():
    def history():
        return signed_history([user("Hi."), assistant(thinking("Hm."), "Hello."), user("And?")], model=MODEL)

    edited = history()
    edited[1]["content"][0]["signature"], edited[2]["content"] = "tampered", "Edited."
    claude = MockClaude(auto=True)
    assert post(claude, messages=history(), **PARAMS).status_code == 200
    assert claude.requests[0].user_text == "And?"


@pytest.mark.parametrize(
    "label", [StrEnum("Label", {"SPAM": "spam"}).SPAM, Enum("Label", {"SPAM": "spam"}, type=str).SPAM]
)
def test_a_member_of_an_enum_is_its_text(label):
    assert post(MockClaude().reply(label), messages=[user("Hi.")], **PARAMS).json()["content"][0]["text"] == "spam"


def test_a_received_request_can_be_copied():
    claude = MockClaude(auto=True, scrub=None)
    post(claude, messages=[user("Hi.")], **PARAMS)
    assert deepcopy(claude.requests)[0].user_text == "Hi."
