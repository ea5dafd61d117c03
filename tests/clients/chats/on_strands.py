"""Chats on a Strands agent, which keeps its own history and always streams."""

from strands import Agent, tool
from strands.models.anthropic import AnthropicModel

PACKAGE = "strands-agents"
MODEL = AnthropicModel(
    client_args={"api_key": "fake"},
    model_id="claude-sonnet-4-6",
    max_tokens=4096,
    params={"thinking": {"type": "adaptive"}},
)


@tool
def get_weather(location: str) -> str:
    """The weather in a place."""
    return "31°C"


def chat():
    agent = Agent(MODEL, tools=[get_weather], callback_handler=None)
    return lambda text: str(agent(text))


def async_chat():
    agent = Agent(MODEL, tools=[get_weather], callback_handler=None)

    async def send(text):
        return str(await agent.invoke_async(text))

    return send


CHATS = {"sync": chat, "async": async_chat}
