"""Chats on the SDK's own tool runner, with one of its threads for the history."""

from functools import partial

import anthropic

PACKAGE = "anthropic"
SETTINGS = {"model": "claude-sonnet-4-6", "max_tokens": 4096, "thinking": {"type": "adaptive"}}
CLIENT = anthropic.Anthropic(api_key="fake")
ASYNC_CLIENT = anthropic.AsyncAnthropic(api_key="fake")


@anthropic.beta_tool
def get_weather(location: str) -> str:
    """The weather in a place."""
    return "31°C"


def async_tool():
    @anthropic.beta_async_tool
    async def get_weather(location: str) -> str:
        """The weather in a place."""
        return "31°C"

    return get_weather


ASYNC_TOOL = async_tool()


def text_of(reply):
    return "".join(block.text for block in reply.content if block.type == "text")


def chat(stream):
    thread = CLIENT.beta.messages.thread(**SETTINGS, tools=[get_weather])

    def send(text):
        thread.append({"role": "user", "content": text})
        return text_of(thread.tool_runner(stream=stream).until_done())

    return send


def async_chat(stream):
    thread = ASYNC_CLIENT.beta.messages.thread(**SETTINGS, tools=[ASYNC_TOOL])

    async def send(text):
        thread.append({"role": "user", "content": text})
        return text_of(await thread.tool_runner(stream=stream).until_done())

    return send


CHATS = {
    "sync": partial(chat, stream=False),
    "sync, streamed": partial(chat, stream=True),
    "async": partial(async_chat, stream=False),
    "async, streamed": partial(async_chat, stream=True),
}
