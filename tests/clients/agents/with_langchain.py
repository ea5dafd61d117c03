import sys
from functools import reduce
from operator import add

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool


@tool
def get_weather(location: str = "here") -> str:
    """The weather in a place."""
    return "31°C"


model = ChatAnthropic(model="claude-opus-4-8", max_tokens=4096, thinking={"type": "adaptive", "display": "summarized"})
model = model.bind_tools([get_weather])
messages = [HumanMessage("What is the weather in Paris?")]
while True:
    reply = reduce(add, model.stream(messages)) if "stream" in sys.argv else model.invoke(messages)
    if not reply.tool_calls:
        break
    messages += [reply, *map(get_weather.invoke, reply.tool_calls)]
