"""Chats on LangChain's `create_agent`, with a checkpointer for the history."""

from functools import partial

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

PACKAGE = "langchain-anthropic"
SETTINGS = {"model": "claude-sonnet-4-6", "max_tokens": 4096, "thinking": {"type": "adaptive"}, "api_key": "fake"}
THREAD = {"configurable": {"thread_id": "1"}}


@tool
def get_weather(location: str) -> str:
    """The weather in a place."""
    return "31°C"


def chat(stream):
    agent = create_agent(ChatAnthropic(**SETTINGS, streaming=stream), [get_weather], checkpointer=InMemorySaver())

    def send(text):
        state = agent.invoke({"messages": [("user", text)]}, THREAD)
        return str(state["messages"][-1].text)

    return send


CHATS = {"whole": partial(chat, stream=False), "streamed": partial(chat, stream=True)}
