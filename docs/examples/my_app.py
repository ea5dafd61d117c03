"""The application that the examples in the docs test. It knows nothing of mockclaude."""

import anthropic

WEATHER = {
    "name": "get_weather",
    "description": "The current weather in a place.",
    "input_schema": {"type": "object", "properties": {"location": {"type": "string"}}, "required": ["location"]},
}


def my_agent(question: str) -> str:
    client = anthropic.Anthropic()
    messages: list = [{"role": "user", "content": question}]
    while True:
        response = client.messages.create(
            model="claude-opus-4-8",
            max_tokens=4096,
            thinking={"type": "adaptive", "display": "summarized"},
            tools=[WEATHER],
            messages=messages,
        )
        calls = [block for block in response.content if block.type == "tool_use"]
        if not calls:
            return "".join(block.text for block in response.content if block.type == "text")
        messages.append({"role": "assistant", "content": response.content})
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "31°C"} for call in calls]
        messages.append({"role": "user", "content": results})
