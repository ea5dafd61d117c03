import sys
from functools import reduce
from operator import add

from langchain_aws import ChatBedrock, ChatBedrockConverse
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool


@tool
def get_weather(location: str = "here") -> str:
    """The weather in a place."""
    return "31°C"


settings = {"model": "us.anthropic.claude-sonnet-4-6", "region_name": "us-east-1", "max_tokens": 4096}
thinking = {"thinking": {"type": "adaptive"}}
if "invoke" in sys.argv:
    model = ChatBedrock(**settings, model_kwargs=thinking)
else:
    model = ChatBedrockConverse(**settings, additional_model_request_fields=thinking)
model = model.bind_tools([get_weather])
messages = [HumanMessage("What is the weather in Paris?")]
while True:
    reply = reduce(add, model.stream(messages)) if "stream" in sys.argv else model.invoke(messages)
    if not reply.tool_calls:
        break
    if "bug" in sys.argv:
        reply.content = [block for block in reply.content if block["type"] in ("text", "tool_use")]
    messages += [reply, *map(get_weather.invoke, reply.tool_calls)]
print("answer:", reply.text)
