import asyncio

from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.runners import InMemoryRunner
from google.genai import types


def get_weather(location: str = "here") -> str:
    """The weather in a place."""
    return "31°C"


async def main():
    config = types.GenerateContentConfig(thinking_config=types.ThinkingConfig(thinking_budget=1024))
    model = AnthropicLlm(model="claude-sonnet-4-6", max_tokens=4096)
    runner = InMemoryRunner(Agent(name="weather", model=model, tools=[get_weather], generate_content_config=config))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
    async for _ in runner.run_async(
        user_id="user",
        session_id=session.id,
        new_message=types.Content(role="user", parts=[types.Part(text="What is the weather in Paris?")]),
        run_config=RunConfig(streaming_mode=StreamingMode.SSE),
    ):
        pass


asyncio.run(main())
