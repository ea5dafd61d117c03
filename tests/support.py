"""A small agent, raw requests, a stand-in upstream and the command line, for all the tests."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import anthropic
import httpx
import pytest
from click.testing import CliRunner

from mockclaude import MockClaude, thinking, tool_use
from mockclaude.cli import main
from mockclaude.double.double import Double

ROOT = Path(__file__).parent.parent
MODEL = "claude-opus-4-8"
ADAPTIVE = {"type": "adaptive"}
SUMMARIZED = {"type": "adaptive", "display": "summarized"}
MANUAL = {"type": "enabled", "budget_tokens": 1024}
INTERLEAVED = "interleaved-thinking-2025-05-14"
HEADERS = {"x-api-key": "test", "anthropic-version": "2023-06-01"}
QUESTION = {"role": "user", "content": "What is the weather in Paris?"}
CLI = [sys.executable, "-m", "mockclaude"]
CLIENT = [sys.executable, str(ROOT / "tests" / "small_client.py")]
LONG = os.environ.get("HYPOTHESIS_PROFILE") == "long"  # then the tests that take a sample take a larger one

OLD_SDK = anthropic.__version__.startswith("0.")
needs_threads = pytest.mark.skipif(OLD_SDK, reason="SDK 0.x has no message threads")
http_library = sys.modules[anthropic.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]]


def tool(name, **properties):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {"name": name, "description": f"The tool {name}.", "input_schema": {**schema, "required": list(properties)}}


WEATHER = tool("get_weather", location="string") | {"description": "The current weather in a place."}
PARAMS = {"model": MODEL, "max_tokens": 4096, "thinking": SUMMARIZED, "tools": [WEATHER]}


def user(*content):
    return {"role": "user", "content": content[0] if isinstance(content[0], str) else list(content)}


def assistant(*content):
    return {**user(*content), "role": "assistant"}


def text_block(text, **more):
    return {"type": "text", "text": text, **more}


def result(id, content="31°C", **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


def results_for(content):
    return [result(block["id"]) for block in content if block["type"] == "tool_use"]


def weather_call(location="Paris"):
    return tool_use("get_weather", {"location": location})


def script_weather(claude):
    return claude.reply(thinking("I need the forecast.\n"), "Let me check.\n\n", weather_call()).reply("It is 31°C.")


def ask(client, messages=(QUESTION,), stream=False, **params):
    params = {key: value for key, value in {**PARAMS, **params}.items() if value is not None}
    if not stream:
        return client.messages.create(messages=messages, **params)
    with client.messages.stream(messages=messages, **params) as events:
        return events.get_final_message()


def blocks(message):
    return [block.to_dict() for block in message.content]


def kinds(message):
    return [block.type for block in message.content]


def run_agent(client, question=QUESTION["content"], edit=list, output="31°C", **params):
    """Runs a tool loop and returns each response. `edit` is what the agent does to the content it sends back."""
    messages, responses = [user(question)], []
    while True:
        responses.append(ask(client, messages, **params))
        content = blocks(responses[-1])
        answers = [{**answer, "content": output} for answer in results_for(content)]
        if not answers:
            return responses
        messages += [assistant(*edit(content)), user(*answers)]


def reporting_own_faults(report=Double._report_own_fault):
    """As for a user. In our tests such a fault is raised, so that none can pass over it."""
    return patch.object(Double, "_report_own_fault", report)


def post(claude, body=None, *, path="/v1/messages", headers=(), content=None, **fields):
    """A request that no SDK has tidied."""
    if body is None:
        body = {"model": MODEL, "max_tokens": 4096, "messages": [QUESTION], **fields}
    merged = {name: value for name, value in {**HEADERS, **dict(headers)}.items() if value is not None}
    with httpx.Client(transport=claude.transport(), base_url="http://double") as client:
        return client.post(path, content=json.dumps(body) if content is None else content, headers=merged)


def echo_back(script, edit, *, check="strict", follow_up=None, first=(), **params):
    """Serves `script`, sends it back through `edit`, and returns the double and the second response."""
    claude = MockClaude(check=check).reply(*script, **dict(first)).reply("Done.")
    params = {**PARAMS, **params}
    content = edit(post(claude, **params).json()["content"])
    turns = content if content and "role" in content[0] else [{"role": "assistant", "content": content}]
    sent = [block for turn in turns if isinstance(turn["content"], list) for block in turn["content"]]
    answers = list({answer["tool_use_id"]: answer for answer in results_for(sent)}.values())
    ending = follow_up or [user(*answers) if answers else user("And then?")]
    return claude, post(claude, messages=[QUESTION, *turns, *ending], **params)


def found(claude):
    return [(finding.rule, finding.path) for finding in claude.findings]


def rules(claude):
    return [finding.rule for finding in claude.findings]


class Upstream:
    """A loopback stand-in for the live API. It answers from `answers`, and then from `claude`."""

    def __init__(self):
        self.claude = MockClaude(check="off", seed=99)
        self.answers = []  # (status, headers, chunks); a chunk may be an Event to wait for, or None to hang up
        self.seen = []
        upstream = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                upstream.seen.append((self.path, {name.lower(): value for name, value in self.headers.items()}, body))
                status, headers, chunks = upstream.answer(self.command, *upstream.seen[-1])
                self.send_response(status)
                for name, value in {**headers, "transfer-encoding": "chunked", "connection": "close"}.items():
                    self.send_header(name, value)
                self.end_headers()
                for chunk in [*chunks, b""]:
                    if chunk is None:
                        return
                    if isinstance(chunk, threading.Event):
                        assert chunk.wait(30)
                    else:
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def answer(self, method, path, headers, body):
        if self.answers:
            return self.answers.pop(0)
        request = httpx.Request(method, f"http://double{path}", headers=headers, content=body)
        response = self.claude.transport().handle_request(request)
        response.headers.pop("content-length", None)
        return response.status_code, {**response.headers, "set-cookie": "session=private"}, list(response.iter_bytes())

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


def cli(*arguments, **options):
    return subprocess.run([*CLI, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=200, **options)


def cli_in_process(*arguments):
    """Like `cli`, for a command that only reads and writes files."""
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return subprocess.CompletedProcess(arguments, done.exit_code, done.stdout, done.stderr)


@contextmanager
def running(*arguments, **options):
    """A `serve` or `record` process, with `.url` and `.http`."""
    command = [*CLI, str(arguments[0]), "--port", "0", *map(str, arguments[1:])]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", **options
    ) as process:
        try:
            process.url = process.stdout.readline().split()[-1]
            with httpx.Client(base_url=process.url, headers=HEADERS, timeout=30) as process.http:
                yield process
        finally:
            process.kill()


def sdk(url, **options):
    return anthropic.Anthropic(base_url=url, api_key="test", **options)


def read_until(process, text):
    """The next line of output that holds `text`."""
    for line in process.stdout:
        if text in line:
            return line
    raise AssertionError(f"the output ended without {text!r}")
