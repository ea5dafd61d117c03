import sys

import litellm

schema = {"type": "object", "properties": {"location": {"type": "string"}}}
stream = "stream" in sys.argv
messages = [{"role": "user", "content": "What is the weather in Paris?"}]
while True:
    response = litellm.completion(
        model=f"bedrock/{'invoke/' * ('invoke' in sys.argv)}us.anthropic.claude-sonnet-4-6",
        aws_region_name="us-east-1",
        max_tokens=4096,
        thinking={"type": "adaptive"},
        tools=[{"type": "function", "function": {"name": "get_weather", "parameters": schema}}],
        messages=messages,
        stream=stream,
    )
    reply = (litellm.stream_chunk_builder(list(response)) if stream else response).choices[0].message
    if not reply.tool_calls:
        break
    if "bug" in sys.argv:
        reply.thinking_blocks = [block for block in reply.thinking_blocks if block["type"] == "thinking"]
    messages += [reply, *({"role": "tool", "tool_call_id": call.id, "content": "31°C"} for call in reply.tool_calls)]
print("answer:", reply.content)
