import asyncio
import gzip
import threading
from contextlib import nullcontext
from unittest.mock import Mock, patch

import anthropic
import httpx
import pytest
import respx
import vcr

from mockclaude import CheckFailed, MockClaude, thinking, watch
from mockclaude.double.observing import Observer
from tests.cassette.test_recording import SSE, stream_of
from tests.support import (
    CLIENT,
    HEADERS,
    PARAMS,
    QUESTION,
    ask,
    assistant,
    blocks,
    cli,
    http_library,
    post,
    rules,
    run_agent,
    script_weather,
    sdk,
    user,
)


def mocked(claude):
    """A user's own transport, which gives each body in one piece."""

    def answer(request):
        response = post(claude, content=request.content)
        return http_library.Response(
            200, headers={"content-type": response.headers["content-type"]}, content=response.content
        )

    return sdk("http://mock/gateway", http_client=http_library.Client(transport=http_library.MockTransport(answer)))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("edit", [list, lambda content: content[1:]], ids=["exact", "dropped"])
@pytest.mark.parametrize("answerer", ["socket", "mock", "vcrpy"])
def test_it_finds_an_echo_bug_whoever_answers(upstream, tmp_path, answerer, edit, stream):
    script_weather(upstream.claude)
    client = mocked(upstream.claude) if answerer == "mock" else sdk(upstream.url)
    if answerer == "vcrpy":
        with vcr.use_cassette(tmp_path / "a.yaml"):
            run_agent(client, edit=edit, stream=stream)
    with watch() as watched, vcr.use_cassette(tmp_path / "a.yaml") if answerer == "vcrpy" else nullcontext():
        assert run_agent(client, edit=edit, stream=stream)[-1].content[0].text == "It is 31°C."
    assert [request.status for request in watched.requests] == [200, 200]
    assert rules(watched) == ([] if edit is list else ["echo-thinking-dropped"])


def test_beside_respx_and_verify():
    reply = post(MockClaude().reply("Hi.\n")).json()
    with respx.mock as router, watch() as watched:
        router.post("https://api.anthropic.com/v1/messages").respond(json=reply)
        router.post("https://other.example/v1/messages").respond(json={})
        httpx.post("https://other.example/v1/messages", json={})
        for messages in ([QUESTION], [QUESTION, assistant("Hi."), user("And?")]):
            httpx.post("https://api.anthropic.com/v1/messages", json={**PARAMS, "messages": messages}, headers=HEADERS)
    assert len(watched.requests) == 2
    with pytest.raises(
        CheckFailed, match=r'(?s)echo-text-changed.*test_watch\.py.*watch\(allow=\["echo-text-changed"\]\)'
    ):
        watched.verify()


def test_an_async_stream_is_not_held_up_and_may_be_compressed(upstream):
    whole, release = stream_of(thinking("Hm."), "Hi."), threading.Event()
    upstream.answers += [
        (200, SSE, [whole[:900], release, whole[900:]]),
        (200, SSE | {"content-encoding": "gzip"}, [gzip.compress(whole)]),
    ]

    async def main():
        async with anthropic.AsyncAnthropic(base_url=upstream.url, api_key="test") as client:
            for messages in ([QUESTION], [QUESTION, assistant("Hi."), user("And?")]):
                async for _ in await client.messages.create(messages=messages, stream=True, **PARAMS):
                    release.set()

    with watch() as watched:
        asyncio.run(main())
    assert (
        rules(watched) == ["echo-past-thinking-dropped"] and watched.requests[1].response["stop_reason"] == "end_turn"
    )


def test_keeping_the_start_of_a_stream_that_was_stopped_is_no_change():
    client = mocked(
        MockClaude(check="off").reply("A long answer, which the user stops before its end arrives.").reply("Yes.")
    )
    with watch() as watched:
        with client.messages.stream(messages=[QUESTION], **PARAMS) as stream:
            start = next(iter(stream.text_stream))
        ask(client, [QUESTION, assistant(start), user("Shorter.")])
    assert watched.findings == [] and len(start) < 50


def test_an_error_of_ours_is_a_notice_and_never_reaches_the_app():
    client = mocked(MockClaude(auto=True))
    with watch() as watched, patch.object(Observer, "_check", side_effect=KeyError("ours")):
        assert blocks(ask(client))
    assert rules(watched) == ["watch-incomplete"]


def test_memory_is_bounded_and_the_client_is_put_back():
    client, send = mocked(MockClaude(auto=True)), httpx.Client.send
    with watch(history=3) as watched:
        for number in range(9):
            ask(client, [user(f"{number}?")])
    assert [request.number for request in watched.requests] == [7, 8, 9] and httpx.Client.send is send


def test_the_command_saves_nothing_and_reports(upstream, tmp_path):
    script_weather(upstream.claude)
    done = cli("watch", "--upstream", upstream.url, "--", *CLIENT, "drops-thinking", cwd=tmp_path)
    assert done.returncode == 1 and "echo-thinking-dropped" in done.stdout and len(upstream.seen) == 2
    assert list(tmp_path.iterdir()) == []


def test_it_reads_a_tests_stand_in_for_a_response():
    answer = post(script_weather(MockClaude()), messages=[QUESTION], **PARAMS)
    stand_in = Mock(status_code=200, headers={}, content=answer.content, is_closed=True)
    with patch.object(httpx.Client, "send", return_value=stand_in), watch() as watched:
        httpx.Client().post("https://api.anthropic.com/v1/messages", json={**PARAMS, "messages": [QUESTION]})
    assert watched.requests[0].response == answer.json()


@pytest.mark.parametrize(
    ("url", "body"),
    [
        (
            "https://one.services.ai.azure.com/anthropic/v1/messages/batches",
            {"requests": [{"custom_id": "a", "params": {**PARAMS, "messages": [QUESTION]}}]},
        ),
        ("https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-v2/invoke", {"prompt": "Human: Hi"}),
    ],
)
def test_a_body_that_is_no_message_request_is_not_judged_as_one(url, body):
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json={"id": "one"}))
    with watch() as watched:
        httpx.Client(transport=transport).post(url, json=body, headers=HEADERS)
    assert watched.requests
    assert rules(watched) == []
