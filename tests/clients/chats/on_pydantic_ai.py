"""Chats on a Pydantic AI agent, with `message_history`."""

from functools import partial

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

PACKAGE = "pydantic-ai-slim"
MODEL = AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(api_key="fake"))
AGENT = Agent(MODEL, model_settings={"max_tokens": 4096, "anthropic_thinking": {"type": "adaptive"}})


@AGENT.tool_plain
def get_weather(location: str) -> str:
    """The weather in a place."""
    return "31°C"


async def drain(context, events):
    async for _ in events:
        pass


def chat(handler):
    history = []

    async def send(text):
        result = await AGENT.run(text, message_history=history, event_stream_handler=handler)
        history[:] = result.all_messages()
        return result.output

    return send


CHATS = {"whole": partial(chat, None), "streamed": partial(chat, drain)}
