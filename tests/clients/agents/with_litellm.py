import sys

import litellm

schema = {"type": "object", "properties": {"location": {"type": "string"}}}
stream = "stream" in sys.argv
messages = [{"role": "user", "content": "What is the weather in Paris?"}]
while True:
    response = litellm.completion(
        model="anthropic/claude-sonnet-4-6",
        max_tokens=4096,
        thinking={"type": "adaptive"},
        tools=[{"type": "function", "function": {"name": "get_weather", "parameters": schema}}],
        messages=messages,
        stream=stream,
    )
    reply = (litellm.stream_chunk_builder(list(response)) if stream else response).choices[0].message
    if not reply.tool_calls:
        break
    messages += [reply, *({"role": "tool", "tool_call_id": call.id, "content": "31°C"} for call in reply.tool_calls)]
