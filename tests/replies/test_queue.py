import re
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mockclaude import CheckFailed, MockClaude, text, thinking, tool_use
from mockclaude.api.results import STATUSES
from tests.support import PARAMS, ask, post, rules, run_agent, script_weather, user, weather_call


def said(claude, question, **params):
    return ask(claude.client(), [user(question)], **params).content[-1].text


@pytest.mark.parametrize(
    "when",
    ["Oslo", re.compile("O.lo"), {"user": "Oslo", "model": "opus", "tool": "weather"}, lambda r: "Oslo" in r.user_text],
)
def test_when_narrows_the_queue(when):
    with MockClaude() as claude:
        claude.reply("Cold.", when=when).reply("Warm.")
        assert [said(claude, "Paris?"), said(claude, "Oslo?")] == ["Warm.", "Cold."]


def test_times():
    with MockClaude() as claude:
        claude.reply("A", times=2).reply("B", times=None)
        assert [said(claude, "Q") for _ in range(5)] == list("AABBB")


def test_a_reply_computed_from_the_request():
    with MockClaude() as claude:
        claude.reply(weather_call()).reply(lambda request: [thinking("Hm."), request.tool_results[0]["content"]])
        assert run_agent(claude.client(), output="17°C")[-1].content[-1].text == "17°C"


def test_a_reply_that_is_never_used_fails():
    with (
        pytest.raises(CheckFailed, match=r"reply 1 was used 1 of 2 times: \['Hi.'\] \[reply-unused\]"),
        MockClaude() as claude,
    ):
        said(claude.reply("Hi.", times=2), "Q")


def test_a_miss_lists_what_is_waiting():
    claude = MockClaude().reply("Cold.", when="Oslo")
    assert "reply 1: ['Cold.'] when 'Oslo'" in post(claude).json()["error"]["message"]
    assert rules(claude) == ["no-reply"]


def test_the_same_test_gives_the_same_bytes_and_a_seed_gives_others():
    def run(seed):
        claude = script_weather(MockClaude(seed=seed))
        responses = [post(claude, stream=stream, **PARAMS) for stream in (True, False)]
        return [(response.headers.raw, response.content) for response in responses]

    assert run(0) == run(0) != run(1)


def test_concurrent_conversations_get_their_own_replies_and_the_same_ids_each_run():
    def run(cities):
        with MockClaude() as claude, ThreadPoolExecutor(8) as pool:
            for city in cities:
                claude.reply(thinking(city), weather_call(city), when=city).reply(city, when=city)
            client = claude.client()
            finals = pool.map(lambda city: run_agent(client, city)[-1], cities)
            return {final.content[0].text: final.id for final in finals}

    cities = [f"city {index}." for index in range(30)]
    assert list(run(cities)) == cities
    assert run(cities) == run(cities[::-1])


@pytest.mark.parametrize("status", STATUSES)
def test_every_error_status(status):
    with MockClaude() as claude, pytest.raises(anthropic.APIStatusError) as error:
        ask(claude.error(status, times=None).client())
    assert (error.value.status_code, error.value.body["error"]["type"]) == (status, STATUSES[status][0])
    assert error.value.body["request_id"] == error.value.response.headers["request-id"]
    retried = status in (409, 429) or status >= 500
    assert len(claude.requests) == (3 if retried else 1)
    assert error.value.response.headers.get("retry-after-ms") == ("1" if retried else None)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda claude: claude.reply(42), "a block is a str"),
        (lambda claude: claude.reply({"text": "x"}), "a dict with a 'type'"),
        (lambda claude: text(None), "must be a string"),
        (lambda claude: tool_use("t", {"when": object()}), "only JSON values"),
        (lambda claude: tool_use("t", "{}"), "must be an object"),
        (lambda claude: claude.reply("x", times=0), "times is a whole number"),
        (lambda claude: claude.reply("x", when={"usr": "x"}), "when takes text for user"),
        (lambda claude: claude.reply("x", fault="boom"), "fault must be one of"),
        (lambda claude: claude.reply("x", at="in_text"), "needs fault"),
        (lambda claude: claude.reply("x", shape="two-thinkings"), "Did you mean 'two-thinking'"),
        (lambda claude: claude.error(200), "from 400 to 599"),
        (lambda claude: claude.error(500, headers={"a": "b\r\nc: d"}), "on one line"),
        (lambda claude: MockClaude(check="lax"), "check must be one of"),
        (lambda claude: MockClaude(record="once"), "needs a cassette"),
    ],
)
def test_a_mistake_is_reported_where_it_is_made(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(MockClaude())


TEXTS = st.text("ab ", max_size=4)
WHENS = st.none() | TEXTS | TEXTS.map(re.compile) | st.dictionaries(st.sampled_from(["user", "system"]), TEXTS)


@given(st.lists(WHENS, max_size=12), st.lists(st.tuples(TEXTS, TEXTS), max_size=12))
def test_the_index_finds_the_reply_that_a_scan_would(whens, questions):
    def fits(when, said):
        wanted = when if isinstance(when, dict) else {"user": getattr(when, "pattern", when) or ""}
        return all(text in said[subject] for subject, text in wanted.items())

    claude, waiting = MockClaude(check="off", auto=True), dict(enumerate(whens))
    for number, when in waiting.items():
        claude.reply(str(number), when=when)
    for said, system in questions:
        expected = next((n for n, when in waiting.items() if fits(when, {"user": said, "system": system})), None)
        waiting.pop(expected, None)
        answer = post(claude, messages=[user(said)], system=system).json()["content"][0]["text"]
        assert answer == str(expected) if expected is not None else "automatic" in answer


def test_a_retry_that_has_no_reply_is_called_one():
    claude = MockClaude().error(529, retry_after=0.001)
    with pytest.raises(anthropic.BadRequestError, match=r"SDK's retry.*max_retries=0"):
        ask(claude.client())
