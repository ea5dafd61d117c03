import asyncio
import sys

from pydantic_ai import Agent

settings = {"max_tokens": 4096, "anthropic_thinking": {"type": "enabled", "budget_tokens": 1024}}
settings["extra_headers"] = {"anthropic-beta": "interleaved-thinking-2025-05-14"}
agent = Agent("anthropic:claude-sonnet-4-6", model_settings=settings)


@agent.tool_plain
def get_weather(location: str = "here") -> str:
    """The weather in a place."""
    return "31°C"


async def drain(context, events):
    async for _ in events:
        pass


asyncio.run(
    agent.run("What is the weather in Paris?", **({"event_stream_handler": drain} if "stream" in sys.argv else {}))
)
