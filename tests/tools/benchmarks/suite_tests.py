"""The tests that `suite` times. Each builds a client and makes four calls, which CONTESTANT answers.

They run in a folder that holds each test's replies and cassettes. A contestant is imported by its first test.
"""

import os
import time
from functools import cache
from pathlib import Path

import anthropic
import httpx2
import pytest

TESTS, CALLS = 150, 4
CONTESTANT = os.environ.get("CONTESTANT")
SCHEMA = {"type": "object", "properties": {"location": {"type": "string"}}, "required": ["location"]}
PARAMS = {
    "model": "claude-opus-4-8",
    "max_tokens": 1024,
    "thinking": {"type": "adaptive", "display": "summarized"},
    "tools": [{"name": "get_weather", "input_schema": SCHEMA}],
}


def agent(number):
    """The places that it looked up."""
    client = anthropic.Anthropic(api_key="k", max_retries=0)
    messages, places = [{"role": "user", "content": f"Tour the weather of region {number}."}], []
    for _ in range(CALLS):
        reply = client.messages.create(messages=messages, **PARAMS)
        call = reply.content[-1]
        places.append(call.input["location"])
        result = {"type": "tool_result", "tool_use_id": call.id, "content": f"It is sunny in {places[-1]}."}
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    return places


def script(claude, number):
    from mockclaude import thinking, tool_use

    for turn in range(CALLS):
        call = tool_use("get_weather", {"location": f"Place {number}.{turn}"})
        claude.reply(thinking("That is not enough, so I will look up one more place."), "Checking.", call)


@pytest.fixture(scope="session", autouse=True)
def timed():
    start = time.process_time()
    yield
    Path("seconds").write_text(str(time.process_time() - start))


@pytest.fixture
def canned(number, monkeypatch):
    bodies = Path(f"{number}.jsonl").read_bytes().splitlines()

    def handle_request(transport, request):
        return httpx2.Response(200, content=bodies.pop(0), headers={"content-type": "application/json"})

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle_request)


@pytest.fixture
def canned_with_one_context(canned, monkeypatch):
    monkeypatch.setattr("httpx2._transports.default.create_ssl_context", one_context)


@cache
def one_context(**options):
    return httpx2.create_ssl_context(**options)


@pytest.fixture
def scripted(number, claude):
    script(claude, number)


@pytest.fixture
def replayed(claude):
    """The test's marker names the cassette."""


@pytest.fixture
def vcrpy(number):
    import vcr

    with vcr.use_cassette(f"{number}.yaml", record_mode="none"):
        yield


@pytest.fixture
def cassetter(number):
    import cassetter

    with cassetter.use_cassette(f"{number}.yaml", record_mode="none", match_on=["method", "uri", "json_body"]):
        yield


@pytest.fixture
def aimock(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", os.environ["AIMOCK_URL"])


def case(number):
    if CONTESTANT == "replayed":
        return pytest.param(number, marks=pytest.mark.mockclaude(cassette=Path(f"{number}.json").absolute()))
    return number


@pytest.mark.usefixtures(CONTESTANT)
@pytest.mark.parametrize("number", [case(number) for number in range(TESTS)])
def test_a_tour(number):
    assert [place[:5] for place in agent(number)] == ["Place"] * CALLS
