"""Cloud clients in this process, on a machine that has no credentials."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
from contextlib import suppress

import anthropic
import pytest
from botocore.exceptions import ClientError

from mockclaude import CheckFailed, MockClaude
from mockclaude.platforms import NAMES
from tests.adapters.clouds import (
    ASKED,
    BEDROCK_MODEL,
    CONVERSE,
    SDK_CLIENTS,
    Blocking,
    aws_client,
    converse_loop,
    invoke_loop,
    script,
    sdk_class,
    sdk_loop,
    without_redacted,
)
from tests.support import MODEL, ROOT, ask

streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@streamed_or_not
@pytest.mark.parametrize("prefix", ["", "Async"])
@pytest.mark.parametrize("name", SDK_CLIENTS)
def test_an_sdk_client_that_was_built_earlier(name, prefix, stream):
    platform, model, options = SDK_CLIENTS[name]
    client = sdk_class(prefix + name)(**options)
    with MockClaude() as claude:
        script(claude)
        assert sdk_loop(client, model, stream) == "It is 31°C."
    assert [request.platform for request in claude.requests] == [platform] * 2
    with pytest.raises(CheckFailed, match="redacted"), MockClaude() as claude, suppress(anthropic.BadRequestError):
        script(claude)
        sdk_loop(client, model, stream, without_redacted)


@pytest.mark.parametrize("serve", [False, True])
@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("name", SDK_CLIENTS)
def test_an_sdk_client_that_is_built_in_the_test(name, given, serve):
    platform, model, options = SDK_CLIENTS[name]
    with MockClaude(serve=serve) as claude:
        script(claude)
        assert sdk_loop(sdk_class(name)(**options if given else {}), model) == "It is 31°C."
    assert claude.requests[0].platform == platform


@streamed_or_not
@pytest.mark.parametrize("loop", [invoke_loop, converse_loop])
@pytest.mark.parametrize("build", [aws_client, Blocking])
def test_boto3_and_aiobotocore(build, loop, stream):
    with MockClaude() as claude:
        script(claude)
        client = build()
        assert loop(client, stream) == "It is 31°C."
    assert [request.platform for request in claude.requests] == ["bedrock"] * 2
    with pytest.raises(CheckFailed, match="redacted"), MockClaude() as claude, suppress(ClientError):
        script(claude)
        loop(client, stream, without_redacted)


@pytest.mark.parametrize("platform", NAMES)
def test_ready_clients_need_no_with(platform):
    claude, model = MockClaude(), BEDROCK_MODEL if platform == "bedrock" else MODEL
    for client in (claude.client(platform=platform), claude.async_client(platform=platform)):
        script(claude)
        assert sdk_loop(client, model) == "It is 31°C."
    assert {request.platform for request in claude.requests} == {platform}
    claude.verify()


def test_an_unknown_platform_is_refused():
    with pytest.raises(ValueError, match=r"one of anthropic, .*got 'azure'"):
        MockClaude(platforms=["azure"])
    with pytest.raises(ValueError, match="got 'azure'"):
        MockClaude().client(platform="azure")


@pytest.mark.parametrize(
    ("name", "variable", "path"),
    [
        ("AnthropicBedrock", "BEDROCK", "/gateway"),
        ("AnthropicBedrockMantle", "BEDROCK_MANTLE", "/gateway/anthropic"),
        ("AnthropicVertex", "VERTEX", "/gateway/v1"),
        ("AnthropicFoundry", "FOUNDRY", "/gateway/anthropic/"),
        ("AnthropicAWS", "AWS", "/gateway"),
    ],
)
def test_a_gateway_is_caught_unless_its_platform_is_off(name, variable, path, upstream, monkeypatch):
    platform, model, _ = SDK_CLIENTS[name]
    monkeypatch.setenv(f"ANTHROPIC_{variable}_BASE_URL", upstream.url + path)
    with MockClaude() as claude:
        script(claude)
        assert sdk_loop(sdk_class(name)(), model) == "It is 31°C."
        client = claude.client(platform=platform, http_client=None, max_retries=0)
    assert claude.requests[0].platform == platform and not upstream.seen
    if name != "AnthropicBedrockMantle":
        upstream.answers.append((418, {}, [b"{}"]))
        with MockClaude(platforms="anthropic"), pytest.raises(anthropic.APIStatusError) as raised:
            ask(client, model=model)
        assert raised.value.status_code == 418


def test_only_credentials_leave_the_custom_headers(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "Authorization: Bearer real\nanthropic-beta: a\nX-Api-Key: real")
    with MockClaude():
        assert os.environ["ANTHROPIC_CUSTOM_HEADERS"] == "anthropic-beta: a"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child():
    with MockClaude() as claude:
        script(claude)
        child = multiprocessing.get_context("fork").Process(target=converse_loop, args=(aws_client(), True))
        child.start()
        child.join()
    assert child.exitcode == 0 and len(claude.requests) == 2


def test_cancelling_an_async_request():
    async def cancelled():
        async with Blocking().session.create_client("bedrock-runtime") as client:
            await asyncio.wait_for(client.converse(**CONVERSE, messages=ASKED), 0.01)

    with MockClaude() as claude, pytest.raises(TimeoutError):
        claude.reply("Late.", delay=50)
        asyncio.run(cancelled())


CHILD = """
import socket, sys
connect, look_up = socket.socket.connect, socket.getaddrinfo
def on_loopback(host):
    if host != "127.0.0.1":
        raise SystemExit(f"left loopback for {host}")
socket.socket.connect = lambda self, address: on_loopback(address[0]) or connect(self, address)
socket.getaddrinfo = lambda host, *rest, **named: on_loopback(host) or look_up(host, *rest, **named)
"""
EVERY_CLIENT = """
from tests.adapters.clouds import *
for name, (_, model, _) in SDK_CLIENTS.items():
    reads_no_headers = name == "AnthropicVertex" and anthropic.__version__.startswith("0.")
    print(sdk_loop(sdk_class(name)(**{"access_token": "any"} if reads_no_headers else {}), model))
print(converse_loop(aws_client()))
"""


def test_libraries_are_patched_when_the_user_imports_them():
    code = f"""{CHILD}
from mockclaude import MockClaude, tool_use
with MockClaude() as claude:
    for _ in range(7):
        claude.reply(tool_use("get_weather", {{"location": "Paris"}})).reply("Warm.")
    assert not {{"anthropic", "botocore", "aiobotocore", "aiohttp"}} & sys.modules.keys()
    exec({EVERY_CLIENT!r})
assert len(claude.requests) == 14
assert botocore.endpoint.Endpoint._send_request.__module__ == "botocore.endpoint"
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_server_points_every_client_of_a_subprocess_at_itself():
    with MockClaude(serve=True) as claude:
        for _ in range(7):
            script(claude)
        done = subprocess.run([sys.executable, "-c", CHILD + EVERY_CLIENT], cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert [request.platform for request in claude.requests[::2]] == [
        *(platform for platform, _, _ in SDK_CLIENTS.values()),
        "bedrock",
    ]
