"""The traffic that every contestant serves, and the servers that some of them are."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from mockclaude import MockClaude, thinking, tool_use

MODEL = "claude-opus-4-8"
SCHEMA = {"type": "object", "properties": {"location": {"type": "string"}}, "required": ["location"]}
LOOP = {
    "thinking": {"type": "adaptive", "display": "summarized"},
    "tools": [{"name": "get_weather", "input_schema": SCHEMA}],
}
ANSWER = "It is 31 degrees and sunny in Paris."
THOUGHT = "The last result is not enough to answer, so I will look up one more place. " * 2


def small_calls(count):
    """(the script, the requests): unrelated one-line questions."""
    requests = [
        {"model": MODEL, "max_tokens": 1024, "messages": [{"role": "user", "content": f"Weather {n}?"}]}
        for n in range(count)
    ]
    return [[ANSWER]] * count, requests


def tool_loop(turns):
    """(the script, the requests): one loop in which each reply is thinking, text and a call."""
    script = [
        [thinking(THOUGHT), f"Checking place {n}.", tool_use("get_weather", {"location": f"Place {n}"})]
        for n in range(turns)
    ]
    client, messages, requests = scripted(script).client(), [{"role": "user", "content": "Tour the weather."}], []
    for turn in range(turns):
        requests.append({"model": MODEL, "max_tokens": 1024, "messages": messages, **LOOP})
        content = client.messages.create(**requests[-1]).to_dict()["content"]
        result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": f"Place {turn}: {ANSWER * 5}"}
        messages = [*messages, {"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    return script, requests


def scripted(script):
    claude = MockClaude()
    for blocks in script:
        claude.reply(blocks)
    return claude


def answers(script, requests):
    claude = scripted(script)
    client = claude.client()
    for request in requests:
        client.messages.create(**request)
    return [request.response for request in claude.requests]


def aimock_command(folder, port):
    call = {
        "content": "Checking.",
        "reasoning": THOUGHT,
        "toolCalls": [{"name": "get_weather", "arguments": {"location": "Place"}}],
    }
    fixtures = [
        {"match": {"toolName": "get_weather"}, "response": call},
        {"match": {"userMessage": "Weather"}, "response": {"content": ANSWER}},
    ]
    path = Path(folder, "aimock.json")
    path.write_text(json.dumps({"fixtures": fixtures}))
    options = ["--host", "127.0.0.1", "--port", port, "--fixtures", path, "--strict", "--log-level", "silent"]
    return ["node", os.environ["AIMOCK"], *options]


def our_command(folder, port, *options):
    return [Path(sys.executable).with_name("mockclaude"), "serve", "--quiet", "--port", port, *options]


def raw_request(number, **more):
    body = json.dumps(
        {"model": MODEL, "max_tokens": 1024, "messages": [{"role": "user", "content": f"Weather {number}?"}], **more}
    )
    head = "POST /v1/messages HTTP/1.1\r\nhost: 127.0.0.1\r\nx-api-key: k\r\nanthropic-version: 2023-06-01\r\n"
    return f"{head}content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


@contextmanager
def server(command, folder, *options):
    """The process, with its `port` and the seconds until it was `ready`, which is its first answer."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = list(map(str, command(folder, port, *options)))
    start = time.perf_counter()
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        try:
            for _ in range(5000):
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as connection:
                    connection.sendall(raw_request(0))
                    assert connection.recv(9999).startswith(b"HTTP/1.1 200")
                    break
                time.sleep(0.003)
            else:
                raise TimeoutError(f"{arguments[0]} did not start")
            process.port, process.ready = port, time.perf_counter() - start
            yield process
        finally:
            process.kill()
