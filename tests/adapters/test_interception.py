"""Clients are pointed at a decoy on loopback, so that a leak fails the test and goes nowhere."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import anthropic
import httpx
import pytest
import respx
import trio
import vcr
import wrapt

from mockclaude import MockClaude, watch
from mockclaude.adapters.intercept import table
from tests.support import HEADERS, MODEL, PARAMS, QUESTION, Upstream, ask, http_library, run_agent, script_weather

BODY = {"model": MODEL, "max_tokens": 99, "messages": [QUESTION]}


@pytest.fixture
def decoy(monkeypatch):
    with Upstream() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        yield server
    assert server.seen == []


def test_a_client_built_earlier_with_no_key_is_caught_in_any_thread(decoy):
    client = anthropic.Anthropic()
    with MockClaude() as claude, ThreadPoolExecutor(2) as pool:
        script_weather(claude)
        assert len(pool.submit(run_agent, client).result()) == 2


def test_the_apis_own_origin_is_claimed():
    client = anthropic.Anthropic(api_key="test")
    with MockClaude() as claude:
        claude.reply("Hi.")
        assert ask(client).content[0].text == "Hi."
    assert client.base_url.host == "api.anthropic.com"


def test_a_gateways_path_is_claimed_and_the_rest_of_its_host_is_not(upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{upstream.url}/anthropic/")
    upstream.answers.append((200, {}, [b"real"]))
    client = anthropic.Anthropic(api_key="test")
    with MockClaude() as claude:
        claude.reply("Hi.")
        assert ask(client).content[0].text == "Hi."
        assert httpx.get(f"{upstream.url}/other").text == "real"


@pytest.mark.parametrize("run", [lambda main: asyncio.run(main()), trio.run], ids=["asyncio", "trio"])
def test_async_clients(decoy, run):
    async def main():
        async with anthropic.AsyncAnthropic().messages.stream(messages=[QUESTION], **PARAMS) as stream:
            return await stream.get_final_text()

    with MockClaude() as claude:
        claude.reply("Hi.", pace=0.001)
        assert run(main) == "Hi."


@pytest.mark.parametrize("library", list(dict.fromkeys([httpx, http_library])), ids=lambda library: library.__name__)
def test_plain_clients_of_either_library(decoy, library):
    with MockClaude(auto=True) as claude, library.Client(transport=claude.transport()) as own:
        for send in (library.post, own.post):
            assert send(f"{decoy.url}/v1/messages", json=BODY, headers=HEADERS).json()["role"] == "assistant"


def test_a_users_own_mock_transport_is_left_alone():
    with MockClaude(), httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(418))) as client:
        assert client.get("https://api.anthropic.com/v1/models").status_code == 418


def test_real_credentials_are_hidden_and_everything_is_put_back(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-real-key")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "real-token")
    with MockClaude():  # patches outlast a double only while an earlier test's threads do
        pass
    before, hook = dict(os.environ), httpx.Client._transport_for_url
    with MockClaude(auto=True, serve=True) as claude:
        assert "real-key" not in os.environ["ANTHROPIC_API_KEY"].replace("not-a-real-key", "")
        assert "ANTHROPIC_AUTH_TOKEN" not in os.environ and os.environ["ANTHROPIC_API_BASE"] == claude.url
        ask(anthropic.Anthropic(api_key="sk-ant-passed-by-hand"))
    assert "by-hand" not in str(claude.requests[0].headers)
    assert (dict(os.environ), httpx.Client._transport_for_url) == (before, hook)


def test_the_innermost_double_answers():
    with MockClaude() as outer:
        outer.reply("Outer.")
        with MockClaude() as inner:
            inner.reply("Inner.")
            assert ask(anthropic.Anthropic()).content[0].text == "Inner."
        assert ask(anthropic.Anthropic()).content[0].text == "Outer."


@pytest.mark.parametrize(("first", "second"), [(True, False), (False, True), (True, True)])
def test_a_client_cached_in_one_test_works_in_the_next(first, second):
    with MockClaude(serve=first):
        client = anthropic.Anthropic()
    with MockClaude(serve=second) as claude:
        claude.reply("Hi.")
        assert ask(client).content[0].text == "Hi."


def test_it_fails_loudly_if_the_hook_is_gone(monkeypatch):
    monkeypatch.delattr(httpx.Client, "_transport_for_url")
    table.check_httpx.cache_clear()
    with pytest.raises(RuntimeError, match="cannot intercept httpx"), MockClaude():
        pass


def test_beside_a_users_respx():
    with respx.mock as router, MockClaude() as claude:
        router.get("https://weather.example/paris").respond(text="31°C")
        script_weather(claude)
        assert len(run_agent(anthropic.Anthropic(), output=httpx.get("https://weather.example/paris").text)) == 2


def test_beside_a_users_vcrpy(tmp_path, upstream):
    upstream.answers.append((200, {}, [b"31"]))
    with vcr.use_cassette(tmp_path / "a.yaml") as cassette, MockClaude() as claude:
        script_weather(claude)
        run_agent(anthropic.Anthropic(), output=httpx.get(f"{upstream.url}/paris").text)
    assert [request.path for request in cassette.requests] == ["/paris"]


def test_mounted_on_a_users_router():
    async def ask_async():
        return await anthropic.AsyncAnthropic().messages.create(messages=[QUESTION], **PARAMS)

    with respx.mock(assert_all_called=True) as router, MockClaude(auto=True) as claude:
        router.get("https://api.anthropic.com/v1/models").respond(json={"data": [], "has_more": False})
        route = script_weather(claude).mount(router)
        assert len(run_agent(anthropic.Anthropic(), stream=True)) == 2
        assert httpx.post("https://api.anthropic.com/v1/messages", json=BODY, headers=HEADERS).status_code == 200
        assert asyncio.run(ask_async()).role == "assistant"
        assert list(anthropic.Anthropic().models.list()) == []
        assert route.call_count == len(claude.requests) == 4


def test_a_factory_in_the_place_of_the_client_class_is_caught_and_watched(decoy, monkeypatch):
    monkeypatch.setattr(httpx, "Client", partial(httpx.Client, timeout=5))
    with watch() as watched, MockClaude(auto=True) as claude:
        httpx.Client().post(f"{decoy.url}/v1/messages", json=BODY, headers=HEADERS)
    assert len(claude.requests) == len(watched.requests) == 1


def test_a_tracers_proxy_runs_only_while_it_is_installed():
    traced, transport = [], MockClaude(auto=True).transport()

    def tracer(name):
        proxy = wrapt.FunctionWrapper(
            httpx.Client.send, lambda send, _, given, named: traced.append(name) or send(*given, **named)
        )
        return patch.object(httpx.Client, "send", proxy)

    for tracing in (nullcontext(), tracer("first"), tracer("second"), nullcontext()):
        with tracing, watch():
            httpx.Client(transport=transport).post("https://api.anthropic.com/v1/messages", json=BODY, headers=HEADERS)
    assert traced == ["first", "second"]
