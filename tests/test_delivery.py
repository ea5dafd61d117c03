"""When a request came, how much of its reply the client took, and what it may then send back."""

import asyncio
import copy
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from itertools import product

import anthropic
import httpx
import pytest
import requests

from mockclaude import MockClaude, thinking, tool_use
from tests.adapters.clouds import ASKED, CONVERSE, SDK_CLIENTS, aws_client, sdk_class
from tests.support import (
    HEADERS,
    PARAMS,
    QUESTION,
    ask,
    assistant,
    blocks,
    post,
    result,
    results_for,
    rules,
    text_block,
    user,
    weather_call,
)

STORY = "Once upon a time there was a story that went on. " * 8
STREAMED = {**PARAMS, "messages": [QUESTION], "stream": True}


class Caller:
    """One SDK client, sync or async, behind blocking calls."""

    def __init__(self, claude, runner, *, serve, is_async):
        self.claude, self.runner, self.serve, self.is_async = claude, runner, serve, is_async
        kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        self.client = kind(base_url=claude.url) if serve else kind()

    def create(self, messages=(QUESTION,), **options):
        call = self.client.with_options(**options).messages.create(messages=messages, **PARAMS)
        return self.runner.run(call) if self.is_async else call

    def stream(self, until=None, **options):
        """The deltas, up to the first of the type `until`."""
        create = self.client.with_options(**options).messages.create
        deltas = []

        def stops_at(event):
            if event.type == "content_block_delta":
                deltas.append(event.delta)
                return event.delta.type == until
            return False

        async def read():
            async with await create(**STREAMED) as events:
                async for event in events:
                    if stops_at(event):
                        break

        if self.is_async:
            self.runner.run(read())
        else:
            with create(**STREAMED) as events:
                any(map(stops_at, events))
        return deltas


@pytest.fixture(params=list(product(["process", "socket"], ["sync", "async"])), ids="-".join)
def caller(request):
    place, style = request.param
    with asyncio.Runner() as runner, MockClaude(serve=place == "socket") as claude:
        yield Caller(claude, runner, serve=place == "socket", is_async=style == "async")


def once_closed(request):
    """A server learns of it a moment later."""
    for _ in range(3000):
        if request.closed:
            return request
        time.sleep(0.01)
    raise AssertionError("the request was never closed")


# Arrival and back-off


def test_arrival_counts_passing_time_and_advances(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    claude = MockClaude(auto=True)
    first = post(claude)
    now[0] += 400
    second = post(claude)
    claude.advance(3)
    post(claude)
    assert [request.arrived_at for request in claude.requests] == [0, 400, 403]
    reset = "anthropic-ratelimit-tokens-reset"
    assert first.headers[reset] == second.headers[reset]


def test_the_sdk_waits_for_retry_after(caller):
    caller.claude.error(429, retry_after=0.05).reply("At last.")
    caller.create()
    first, second = caller.claude.requests
    assert second.arrived_at - first.arrived_at >= 0.045  # an event loop may wake a tick early


@pytest.mark.parametrize("name", SDK_CLIENTS)
@pytest.mark.parametrize(
    ("error", "wait"),
    [
        ({"retry_after": 7}, 7),
        ({"headers": {"Retry-After": "7"}}, 7),
        ({"retry_after": 7, "headers": {"retry-after-ms": "20"}}, 0.02),
        ({"retry_after": 0}, 0.001),
        ({}, 0.001),
    ],
)
def test_how_long_a_cloud_client_waits(name, error, wait, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    _, model, options = SDK_CLIENTS[name]
    with MockClaude() as claude:
        claude.error(429, **error).reply("At last.")
        ask(sdk_class(name)(**options), model=model)
    assert waits == [wait]


def test_retry_after_from_a_scenario_and_a_control_route(tmp_path):
    script = {"replies": [{"error": 429, "retry_after": 7}]}
    path = tmp_path / "scenario.json"
    path.write_text(json.dumps(script))
    responses = [post(MockClaude(scenario=path))]
    with MockClaude(serve=True) as claude:
        httpx.post(f"{claude.url}/_mockclaude/replies", json=script)
        responses.append(post(claude))
        [shown] = httpx.get(f"{claude.url}/_mockclaude/requests").json()
    for response in responses:
        assert (response.headers["retry-after"], response.headers.get("retry-after-ms")) == ("7", None)
    assert (shown["arrived_at"], shown["delivered"], shown["closed"]) == (claude.requests[0].arrived_at, 1.0, False)


# How much was delivered


def test_a_reply_that_is_read_to_its_end(caller):
    caller.claude.reply(STORY, times=2).reply(STORY, delay=0.001, pace=0.001, times=2)
    for _ in range(2):
        caller.create()
        caller.stream()
    assert [(request.delivered, request.closed) for request in caller.claude.requests] == [(1.0, False)] * 4


def test_a_stream_that_the_client_leaves(caller):
    caller.claude.reply(STORY * 10, pace=0.05)
    caller.stream(until="text_delta")
    assert 0 < once_closed(caller.claude.requests[0]).delivered < 1


def test_a_client_that_times_out(caller):
    caller.claude.reply(STORY, delay=600).reply(STORY, fault="stall")
    with pytest.raises(anthropic.APITimeoutError):
        caller.create(timeout=0.3, max_retries=0)
    with pytest.raises(Exception, match=r"^$|timed out"):
        caller.stream(timeout=0.3, max_retries=0)
    waited, stalled = map(once_closed, caller.claude.requests)
    assert waited.delivered == 0 < stalled.delivered < 1


@pytest.mark.parametrize("serve", [False, True])
def test_a_task_that_is_cancelled(serve):
    async def cancel(claude):
        client = anthropic.AsyncAnthropic(base_url=claude.url if serve else None)
        task = asyncio.create_task(ask(client))
        while not claude.requests:
            await asyncio.sleep(0.001)
        assert not claude.requests[0].closed
        task.cancel()
        await asyncio.wait([task])

    with MockClaude(serve=serve) as claude:
        claude.reply(STORY, delay=600).reply("Done.")
        asyncio.run(cancel(claude))
        assert once_closed(claude.requests[0]).delivered == 0
        ask(claude.client(), [QUESTION, assistant("[cancelled]"), user("Go on.")])


@pytest.mark.parametrize("fault", ["drop", "end", "error"])
def test_a_fault_is_not_the_clients_leaving(caller, fault):
    caller.claude.reply(STORY, fault=fault)
    with suppress(Exception):
        caller.stream()
    [request] = caller.claude.requests
    assert 0 < request.delivered < 1 and not request.closed


def test_a_stream_that_boto3_leaves():
    with MockClaude() as claude:
        claude.reply(STORY, times=2)
        stream = aws_client().converse_stream(**CONVERSE, messages=ASKED)["stream"]
        next(iter(stream))
        stream.close()
        list(aws_client().converse_stream(**CONVERSE, messages=ASKED)["stream"])
    left, read = claude.requests
    assert left.closed and 0 < left.delivered < 1
    assert (read.closed, read.delivered) == (False, 1.0)


LEAVE_THEN_READ = f"""
import anthropic
client = anthropic.Anthropic(base_url="https://api.anthropic.com")
with client.messages.create(**{STREAMED}) as events:
    next(events)
list(client.messages.create(**{STREAMED}))
"""
# A new process would take seconds to import the SDK.
WITHOUT_THE_SDK = f"""
import httpx
with httpx.Client(base_url="https://api.anthropic.com", headers={HEADERS}) as client:
    with client.stream("POST", "/v1/messages", json={STREAMED}) as response:
        next(response.iter_lines())
    client.post("/v1/messages", json={STREAMED})
"""


@pytest.mark.parametrize("start", ["spawn", "fork"])
def test_a_child_process_reports_to_its_parent(start):
    if start == "fork" and not hasattr(os, "fork"):
        pytest.skip("there is no fork")
    with MockClaude() as claude:
        claude.reply(STORY, times=2)
        if start == "spawn":
            subprocess.run([sys.executable, "-c", WITHOUT_THE_SDK], check=True)
        else:
            child = multiprocessing.get_context("fork").Process(target=exec, args=(LEAVE_THEN_READ, {}))
            child.start()
            child.join()
    left, read = claude.requests
    assert left.closed and 0 < left.delivered < 1
    assert (read.closed, read.delivered) == (False, 1.0)


def test_what_varies_is_in_copies_and_not_in_snapshots():
    received = []
    for seconds in (0, 60):
        claude = MockClaude().reply(STORY)
        claude.advance(seconds)
        with claude.client().messages.create(**STREAMED) as events:
            next(events)
        received += claude.requests
    early, late = received
    assert early == late and late.arrived_at >= 60
    assert {"arrived_at", "delivered", "closed"}.isdisjoint([*vars(late), *dir(late)])
    for other in (copy.copy(late), copy.deepcopy(late), pickle.loads(pickle.dumps(late))):
        assert (other.arrived_at, other.delivered, other.closed) == (late.arrived_at, late.delivered, True)


# Where a fault strikes


@pytest.mark.parametrize(
    ("at", "field", "part"),
    [("in_thinking", "thinking", "Hm"), ("in_text", "text", "Hel"), ("in_tool_input", "partial_json", '{"a"')],
)
def test_a_single_delta_gets_through_in_part(caller, at, field, part):
    call = tool_use("get_weather", {"a": 1})
    caller.claude.reply(thinking("Hmm."), "Hello.", call, fault="end", at=at)
    caller.claude.expect("reply-unrealistic")  # the input is too short for the schema
    assert getattr(caller.stream()[-1], field) == part


def test_converse_cuts_a_short_text():
    with MockClaude() as claude:
        claude.reply("Hello.", fault="end", at="in_text")
        events = list(aws_client().converse_stream(**CONVERSE, messages=ASKED)["stream"])
    assert events[-1]["contentBlockDelta"]["delta"] == {"text": "Hel"}


# Keeping the start of a reply


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ([STORY], STORY[:40]),
        ([STORY], STORY[:40] + " [interrupted]"),
        ([STORY], "[interrupted]"),
        (["Hello there."], "Hello"),
        ([thinking("Hm."), STORY], STORY[:40]),
        (["Let me check.", weather_call()], "Let me check."),
    ],
    ids=["start", "note", "only a note", "one delta", "thinking", "call"],
)
def test_the_start_of_an_interrupted_reply_may_be_kept(caller, reply, kept):
    caller.claude.reply(*reply).reply("Two.").reply("Three.")
    caller.stream(until="text_delta")
    messages = [QUESTION, assistant(kept), user("Stop.")]
    caller.create(messages)
    caller.create([*messages, assistant("Two."), user("More.")])
    assert caller.claude.findings == []


def test_a_reply_that_requests_stopped_reading_may_be_kept_in_part():
    with MockClaude() as claude:
        claude.reply(STORY).reply("Done.")
        url = "https://api.anthropic.com/v1/messages"
        with requests.post(url, json=STREAMED, headers=HEADERS, stream=True) as response:
            next(response.iter_lines())
        ask(claude.client(), [QUESTION, assistant(STORY[:40]), user("Stop.")])
    assert claude.findings == []


def test_a_reply_that_was_read_to_its_end_may_not_be_cut(caller):
    pace = 0.05 if caller.serve and caller.is_async else 0
    caller.claude.reply("Hello there, and welcome.", pace=pace).expect("echo-text-changed")
    caller.stream()
    with pytest.raises(anthropic.BadRequestError):
        caller.create([QUESTION, assistant("Hello there"), user("More.")])


def test_a_reply_that_was_not_streamed_may_not_be_cut(caller):
    caller.claude.reply(STORY, delay=0.001).expect("echo-text-changed")
    caller.create()
    with pytest.raises(anthropic.BadRequestError):
        caller.create([QUESTION, assistant(STORY[:40]), user("More.")])


@pytest.mark.parametrize(
    ("reply", "edit", "rule"),
    [
        ([STORY], lambda content: [text_block(STORY.strip())], "echo-text-changed"),
        ([STORY], lambda content: [text_block(STORY[40:])], "echo-text-changed"),
        ([thinking("Hm."), STORY], lambda content: content[1:], "echo-past-thinking-dropped"),
        ([weather_call(), weather_call("Oslo")], lambda content: content[:1], "echo-tool-call-dropped"),
    ],
)
def test_a_socket_excuses_nothing_but_a_beginning(reply, edit, rule):
    with MockClaude(serve=True, auto=True) as claude:
        claude.reply(*reply).expect(rule)
        content = edit(blocks(ask(anthropic.Anthropic(base_url=claude.url), stream=True)))
        answer = user("More.")
        if content[-1]["type"] == "tool_use":
            answer = user(result(content[-1]["id"]))
        post(claude, messages=[QUESTION, assistant(*content), answer], **PARAMS)
        assert rules(claude) == [rule]


def test_the_kept_start_of_a_broken_reply_is_not_taken_for_a_later_reply_with_the_same_text():
    with MockClaude() as claude:
        claude.reply("One moment.", weather_call(), fault="end", at="before_stop")
        claude.reply("One moment.", weather_call()).reply("It is 31°C.")
        client = claude.client()
        ask(client, stream=True)
        messages = [QUESTION, assistant("One moment."), user("Are you there?")]
        content = [block.to_dict() for block in ask(client, messages).content]
        ask(client, [*messages, assistant(*content), user(*results_for(content))])
    assert claude.findings == []


@pytest.mark.parametrize(
    ("kept", "found"), [("It is(cut)", []), ("It is [stopped]", []), ("It was(cut)", ["echo-text-changed"])]
)
def test_a_short_stopped_reply_is_known_in_a_window_that_looks_like_another_conversation(kept, found):
    claude = MockClaude().reply("That is all for today.").reply("It is warm", fault="end", at="in_text").reply("Done.")
    post(claude, messages=[user("Continue.")])
    post(claude, messages=[QUESTION, assistant("An example."), user("Continue.")], stream=True)
    assert claude.requests[1].response["content"][0]["text"] == "It is"
    post(claude, messages=[user("Continue."), assistant(kept), user("Go on.")])
    assert rules(claude) == found
