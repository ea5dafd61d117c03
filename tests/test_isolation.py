"""Nothing that one double, task, process or caller does changes another's verdict."""

import asyncio
import json
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import anthropic
import pytest

from mockclaude import CheckFailed, MockClaude, files
from tests.support import MODEL, PARAMS, QUESTION, ask, assistant, post, rules, run_agent, script_weather, user

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def test_editing_what_a_request_shows_changes_no_check():
    claude = MockClaude(auto=True).reply("The truth.")
    post(claude)
    shown = claude.requests[0].response
    shown["content"][0]["text"] = "A lie."
    claude.requests[0].usage.clear()
    post(claude, messages=[QUESTION, assistant(*shown["content"]), user("And?")])
    claude.requests[1].findings.clear()
    assert [finding.rule for finding in claude.requests[1].findings] == rules(claude) == ["echo-text-changed"]
    assert claude.requests[0].response["content"][0]["text"] == "The truth." and claude.requests[0].usage


@pytest.mark.parametrize("serve", [(False, False), (True, False), (False, True), (True, True)])
def test_doubles_in_concurrent_tasks_keep_apart_and_may_end_in_any_order(serve):
    async def one(name, serve, barrier, ends_after):
        with MockClaude(serve=serve) as claude:
            claude.reply(name)
            await barrier.wait()
            async with anthropic.AsyncAnthropic() as client:
                message = await client.messages.create(messages=[QUESTION], **PARAMS)
            await barrier.wait()
            await asyncio.sleep(ends_after)
            assert "ANTHROPIC_API_KEY" in os.environ
        return message.content[0].text

    async def both():
        barrier = asyncio.Barrier(2)
        return await asyncio.gather(one("Ann", serve[0], barrier, 0), one("Bob", serve[1], barrier, 0.01))

    before = dict(os.environ)
    assert asyncio.run(both()) == ["Ann", "Bob"]
    assert dict(os.environ) == before


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    return child.exitcode


@forks
@pytest.mark.parametrize("stream", [False, True])
def test_a_changed_echo_in_a_forked_child_fails_the_parent(stream):
    def forgetful():
        with pytest.raises(anthropic.BadRequestError):
            run_agent(anthropic.Anthropic(), edit=lambda content: content[1:], stream=stream)

    with pytest.raises(CheckFailed, match=r"(?s)echo-thinking-dropped.*support\.py"), MockClaude() as claude:
        script_weather(claude)
        assert in_child(forgetful) == 0


@forks
def test_forked_children_share_the_parents_script_and_recording(tmp_path, upstream):
    script_weather(script_weather(upstream.claude))
    with MockClaude(cassette=tmp_path / "a.json", record="all", upstream=upstream.url) as claude:
        assert in_child(lambda: run_agent(anthropic.Anthropic(), stream=True)) == 0
        assert in_child(lambda: run_agent(claude.client(), "And in Rome?")) == 0
    assert len(files.load(tmp_path / "a.json").exchanges) == len(claude.requests) == 4


@forks
def test_a_child_can_serve_after_its_parent_has():
    def serve():
        with MockClaude(serve=True) as claude:
            claude.reply("Mine.")
            assert ask(anthropic.Anthropic(timeout=20, max_retries=0)).content[0].text == "Mine."

    serve()
    assert in_child(serve) == 0


def test_request_ids_do_not_follow_the_order_of_arrival():
    def ids(questions):
        claude = MockClaude(auto=True)
        with ThreadPoolExecutor(4) as pool:
            responses = pool.map(lambda text: post(claude, messages=[user(text)]), questions)
            return sorted(zip(questions, (response.headers["request-id"] for response in responses), strict=True))

    assert ids("abcda") == ids("adcba")
    assert len({id for _, id in ids("abcda")}) == 5


def test_a_key_that_one_double_saw_is_an_ordinary_word_to_the_next():
    word, messages = "correct-horse-battery", [user("correct-horse-battery")]
    first, second = MockClaude(), MockClaude()
    assert word not in post(first, messages=messages, headers={"x-api-key": word}).text
    assert word in json.dumps(post(second, model=MODEL, messages=messages).json())


def test_a_double_that_a_finished_coroutine_entered_is_the_innermost():
    async def set_up():
        return stack.enter_context(MockClaude()).reply("Inner.")

    with MockClaude(), ExitStack() as stack:
        asyncio.run(set_up())
        assert ask(anthropic.Anthropic()).content[0].text == "Inner."


def test_a_thread_can_enter_a_double_inside_another_and_use_a_pool():
    def work():
        with MockClaude().reply("Inner."), ThreadPoolExecutor(1) as inner:
            return inner.submit(ask, anthropic.Anthropic()).result()

    with MockClaude(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result().content[0].text == "Inner."
