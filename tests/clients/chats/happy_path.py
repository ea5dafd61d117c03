"""One ordinary test for each chat of the module that CHATS names, for `--mockclaude-shake=all`."""

import asyncio
import os
from importlib import import_module
from inspect import isawaitable

import pytest

import mockclaude

CHATS = import_module(os.environ["CHATS"]).CHATS


@pytest.mark.parametrize("name", CHATS)
def test_the_weather(claude, name):
    claude.reply(mockclaude.tool_use("get_weather", {"location": "Paris"}))
    claude.reply("It is 31°C and sunny in Paris.")
    answer = CHATS[name]()("What is the weather in Paris?")
    if isawaitable(answer):
        answer = asyncio.run(answer)
    assert answer.strip() == "It is 31°C and sunny in Paris."
