"""Chats on LiteLLM. It has no tool loop, so this is a careful one: it acts only on what `finish_reason` allows."""

import json
from functools import partial

import litellm

PACKAGE = "litellm"
SCHEMA = {"type": "object", "properties": {"location": {"type": "string"}}, "required": ["location"]}
SETTINGS = {
    "model": "anthropic/claude-sonnet-4-6",
    "max_tokens": 4096,
    "thinking": {"type": "adaptive"},
    "tools": [{"type": "function", "function": {"name": "get_weather", "parameters": SCHEMA}}],
    "api_key": "fake",
}


def get_weather(location):
    return "31°C"


def result_of(call):
    try:
        content = get_weather(**json.loads(call.function.arguments))
    except Exception as error:
        content = repr(error)
    return {"role": "tool", "tool_call_id": call.id, "content": content}


def complete(messages, stream):
    response = litellm.completion(**SETTINGS, messages=messages, stream=stream)
    if stream:
        response = litellm.stream_chunk_builder(list(response))
    choice = response.choices[0]
    if choice.finish_reason not in ("stop", "tool_calls"):
        raise RuntimeError(f"the reply ended with {choice.finish_reason}")
    return choice.message


def chat(stream):
    history = []

    def send(text):
        messages = [*history, {"role": "user", "content": text}]
        while (reply := complete(messages, stream)).tool_calls:
            messages += [reply, *map(result_of, reply.tool_calls)]
        if reply.content:
            history[:] = [*messages, reply]
        return reply.content

    return send


CHATS = {"whole": partial(chat, stream=False), "streamed": partial(chat, stream=True)}
