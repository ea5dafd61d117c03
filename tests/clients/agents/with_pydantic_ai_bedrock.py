import asyncio
import sys
from dataclasses import replace

from pydantic_ai import Agent
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider


def get_weather(location: str = "here") -> str:
    """The weather in a place."""
    return "31°C"


def drop_thinking(messages):
    return [replace(each, parts=[part for part in each.parts if part.part_kind != "thinking"]) for each in messages]


async def drain(context, events):
    async for _ in events:
        pass


agent = Agent(
    BedrockConverseModel("us.anthropic.claude-sonnet-4-6", provider=BedrockProvider(region_name="us-east-1")),
    tools=[get_weather],
    model_settings={"max_tokens": 4096, "bedrock_additional_model_requests_fields": {"thinking": {"type": "adaptive"}}},
    capabilities=[ProcessHistory(drop_thinking)] if "bug" in sys.argv else [],
)
run = agent.run("What is the weather in Paris?", event_stream_handler=drain if "stream" in sys.argv else None)
print("answer:", asyncio.run(run).output)
