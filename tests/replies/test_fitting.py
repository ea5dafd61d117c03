"""The request decides what a script shows."""

import re

import pytest

from mockclaude import MockClaude, redacted_thinking, thinking, tool_use
from mockclaude.api import sse
from tests.checks.cases import CITING, SONNET, beta, pick
from tests.support import (
    ADAPTIVE,
    INTERLEAVED,
    MANUAL,
    PARAMS,
    ask,
    echo_back,
    kinds,
    post,
    rules,
    run_agent,
    weather_call,
)

T, U = thinking("Why.\nAnd more."), weather_call()


def served(*script, **params):
    claude = MockClaude().reply(*script)
    return claude, post(claude, **{"tools": PARAMS["tools"], **params}).json()


@pytest.mark.parametrize(
    ("params", "texts"),
    [
        ({"thinking": ADAPTIVE}, ["", ""]),
        ({"thinking": {**ADAPTIVE, "display": "summarized"}}, ["Why.\nAnd more.", "Checking."]),
        ({"thinking": ADAPTIVE, "model": SONNET}, ["Why.\nAnd more.", "Checking."]),
        ({"thinking": {**MANUAL, "display": "omitted"}, "model": SONNET}, ["", ""]),
        ({"model": "claude-sonnet-5"}, ["", ""]),
        ({}, []),
        ({"thinking": {"type": "disabled"}, "model": "claude-sonnet-5"}, []),
        ({"thinking": {"type": "between_tools"}, "model": "claude-sonnet-5-5"}, ["Checking."]),
        ({"thinking": ADAPTIVE, "tool_choice": {"type": "any"}}, []),
        (
            {"thinking": {**ADAPTIVE, "display": "updates"}, "model": "claude-fable-5"}
            | beta("thinking-display-updates-2026-08-18"),
            ["", "Checking."],
        ),
    ],
)
def test_thinking_follows_the_request(params, texts):
    claude, message = served(T, thinking("Checking."), U, **params)
    assert [block["thinking"] for block in message["content"][:-1]] == texts
    assert rules(claude) == ["block-left-out"] * (2 - len(texts))


def test_a_notice_says_why_a_block_was_left_out():
    claude, _ = served(T, "Hi.")
    assert claude.findings[0].message.endswith("thinking is off, which is the default on claude-opus-4-8")


@pytest.mark.parametrize(
    ("model", "header", "interleaves"),
    [(SONNET, INTERLEAVED, True), (SONNET, "", False), ("claude-opus-4-6", INTERLEAVED, False)],
)
def test_manual_thinking_interleaves_only_with_the_beta_on_models_that_have_it(model, header, interleaves):
    claude = MockClaude().reply(T, U, T, U).reply(T, "Done.")
    responses = run_agent(claude.client(), model=model, thinking=MANUAL, extra_headers={"anthropic-beta": header})
    assert [kinds(response).count("thinking") for response in responses] == ([2, 1] if interleaves else [1, 0])


def test_manual_thinking_stays_off_once_the_client_has_dropped_it():
    claude, _ = echo_back([T, U], pick(1), check="api", model=SONNET, thinking=MANUAL, **beta(INTERLEAVED))
    again = post(claude.reply(T, "Done."), claude.requests[1].body, **beta(INTERLEAVED)).json()
    assert [block["type"] for block in again["content"]] == ["text"]


@pytest.mark.parametrize(
    ("choice", "calls"), [({"type": "none"}, 0), ({"type": "auto", "disable_parallel_tool_use": True}, 1)]
)
def test_tool_choice_limits_the_calls(choice, calls):
    assert len(served("Hi.", U, U, tool_choice=choice)[1]["content"]) == 1 + calls


@pytest.mark.parametrize("stream", [False, True])
def test_max_tokens_cuts_text_thinking_and_input(stream):
    def cut(*script):
        message = ask(MockClaude().reply(*script).client(), stream=stream, max_tokens=50)
        assert (message.stop_reason, message.usage.output_tokens, len(message.content)) == ("max_tokens", 50, 1)
        return message.content[0]

    words = "word " * 100
    assert 0 < len(cut(words, U).text) < 300
    assert cut(thinking(words), "Hi.").signature
    assert cut(tool_use("get_weather", {"a": 1, "b": words})).input == {"a": 1}


def test_max_tokens_zero():
    _, message = served("Hi.", max_tokens=0)
    assert (message["content"], message["stop_reason"], message["usage"]["output_tokens"]) == ([], "max_tokens", 0)


def test_the_earliest_stop_sequence_ends_the_reply():
    _, message = served("one two three", U, stop_sequences=["three", "two"])
    assert message["content"] == [{"type": "text", "text": "one "}]
    assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", "two")


def test_the_message_looks_real():
    response = post(MockClaude().reply(T, U), **{**PARAMS, "model": "claude-haiku-4-5", "thinking": MANUAL})
    message = response.json()
    assert (
        " ".join(message)
        == "model id type role content container stop_reason stop_sequence stop_details usage diagnostics"
    )
    assert " ".join(message["content"][1]) == "type id name input caller"
    assert message["model"] == "claude-haiku-4-5-20251001"
    for value in (message["id"], message["content"][1]["id"], response.headers["request-id"]):
        assert re.fullmatch(r"(msg|toolu|req)_01[1-9A-HJ-NP-Za-km-z]{22}", value)
    assert re.fullmatch(r"E...CkYI[A-Za-z0-9+/]{200,}(GAE=|YAQ==|xgB|.gB)", message["content"][0]["signature"])
    assert sum(name.startswith("anthropic-ratelimit-") for name in response.headers) == 12


def test_the_stream_is_framed_as_the_apis():
    claude = MockClaude().reply(T, redacted_thinking(), CITING, tool_use("get_weather"))
    response = post(claude, stream=True, **{**PARAMS, "thinking": ADAPTIVE})
    events = sse.parse(response.text)
    assert " ".join(
        event.get("delta", {}).get("type", event["type"].removeprefix("content_block_")) for event in events
    ) == (
        "message_start start ping thinking_delta signature_delta stop start stop "
        "start citations_delta text_delta stop start input_json_delta stop message_delta message_stop"
    )
    assert events[1]["content_block"] == {"type": "thinking", "thinking": "", "signature": ""}
    assert events[13]["delta"]["partial_json"] == ""
    assert 'event: ping\ndata: {"type": "ping"}\n\n' in response.text and " }\n\n" in response.text
    assert response.headers["content-type"] == "text/event-stream; charset=utf-8"


def test_a_misspelt_stop_reason_is_noticed():
    claude = MockClaude().reply("Hi.", stop_reason="max_token")
    assert (post(claude).json()["stop_reason"], rules(claude)) == ("max_token", ["reply-unrealistic"])
