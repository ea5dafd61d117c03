"""Apps that do what some framework does, and that the explorer must judge rightly."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

import mockclaude
from tests.explore import apps

SETTINGS = {"model": "claude-sonnet-4-6", "max_tokens": 1024}
CLIENT = anthropic.AsyncAnthropic(api_key="fake", max_retries=0)


@anthropic.beta_async_tool
async def get_weather(location: str) -> str:
    """The weather in a place."""
    return "31°C"


def asking(text):
    return {**SETTINGS, "messages": [{"role": "user", "content": text}]}


def test_a_cancellation_that_leaves_a_tool_is_not_the_tools_error():
    async def send(text):
        await CLIENT.beta.messages.tool_runner(**asking(text), tools=[get_weather]).until_done()

    report = mockclaude.probe(lambda: send, tools=["get_weather"], situation="cancel-in-tool@1")
    assert len(report.tried) == 1
    assert report.advice == []


def test_a_back_off_in_short_slices_on_another_thread_is_no_hang():
    async def ask(text):
        try:
            return await CLIENT.messages.create(**asking(text))
        except anthropic.APIStatusError:
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline:
                await asyncio.sleep(0.05)
            return await CLIENT.messages.create(**asking(text))

    def send(text):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, ask(text)).result()

    report = mockclaude.probe(lambda: send, situation="overloaded@1")
    assert len(report.tried) == 1
    assert report.advice == []


@pytest.mark.parametrize(
    ("user_agent", "rule"), [("langchain-anthropic/1.9.3", "situation-not-reached"), ("other/1.0", "failed-reply-used")]
)
def test_no_stream_ends_early_for_a_client_whose_check_our_base_url_switches_off(user_agent, rule):
    async def send(text):
        client = CLIENT.with_options(base_url=os.environ["ANTHROPIC_BASE_URL"])
        async with client.messages.stream(**asking(text), extra_headers={"User-Agent": user_agent}) as stream:
            return await stream.get_final_text()

    with pytest.raises(mockclaude.CheckFailed) as failure:
        mockclaude.probe(lambda: send, situation="end-in-text@1")
    assert [cause.rule for cause in failure.value.report.faults] == [rule]


def test_a_tool_is_seen_in_a_thread_that_outlives_a_run():
    def refund(order):
        return "Done."

    schema = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}

    async def send(text):
        reply = await CLIENT.messages.create(**asking(text), tools=[{"name": "refund", "input_schema": schema}])
        for call in reply.content:
            if call.type == "tool_use":
                pool.submit(refund, **call.input).result()

    with ThreadPoolExecutor(1) as pool, pytest.raises(mockclaude.CheckFailed, match="side-effect-unfinished"):
        mockclaude.probe(lambda: send, tools=["refund"], situation="cut-call@1")


def test_an_answer_that_comes_hours_late_may_be_dropped():
    class Punctual(apps.Chat):
        def send(self, text):
            start = time.monotonic()
            answer = super().send(text)
            return answer if time.monotonic() - start < 30 else None

    assert apps.probed(lambda: Punctual().send, situation="stall@2").faults == []


def test_ctrl_c_is_not_raised_in_a_worker():
    def start():
        chat = apps.Chat()

        def send(text):
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(chat.send, text).result()

        return send

    assert apps.rules_in(apps.probed(start, situation="cancel-in-text@2")) == []
