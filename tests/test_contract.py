"""The same promises in process and over a socket, as JSON and as events, sync and async."""

import asyncio
import inspect
from itertools import product

import anthropic
import pydantic
import pytest

from mockclaude import CheckFailed, MockClaude, redacted_thinking, thinking, tool_use
from tests.support import (
    ADAPTIVE,
    INTERLEAVED,
    MANUAL,
    MODEL,
    PARAMS,
    QUESTION,
    ROOT,
    SUMMARIZED,
    assistant,
    blocks,
    found,
    http_library,
    kinds,
    needs_threads,
    result,
    rules,
    script_weather,
    tool,
    user,
    weather_call,
)


class Way:
    """One way of calling. The client is built as an application builds it, and validates responses strictly."""

    def __init__(self, place, form, style):
        self.serve, self.stream, self.is_async = place == "socket", form == "sse", style == "async"
        self.runner = asyncio.Runner()

    def double(self, **arguments):
        return MockClaude(serve=self.serve, **arguments)

    def client(self, **options):
        kind = anthropic.AsyncAnthropic if self.is_async else anthropic.Anthropic
        return kind(_strict_response_validation=True, **options)

    def wait(self, value):
        async def awaited():
            return await value

        return self.runner.run(awaited()) if inspect.isawaitable(value) else value

    def ask(self, messages=(QUESTION,), client=None, **params):
        api, params = (client or self.client()).messages, {**PARAMS, "messages": messages, **params}
        if not self.stream:
            return self.wait((api.parse if "output_format" in params else api.create)(**params))
        if not self.is_async:
            with api.stream(**params) as events:
                return events.get_final_message()

        async def streamed():
            async with api.stream(**params) as events:
                return await events.get_final_message()

        return self.wait(streamed())

    def loop(self, **params):
        messages, responses, client = [QUESTION], [], self.client()
        while not responses or responses[-1].stop_reason == "tool_use":
            responses.append(self.ask(messages, client, **params))
            answers = [result(block.id) for block in responses[-1].content if block.type == "tool_use"]
            messages += [{"role": "assistant", "content": responses[-1].content}, {"role": "user", "content": answers}]
        return responses


@pytest.fixture(params=list(product(["process", "socket"], ["json", "sse"], ["sync", "async"])), ids="-".join)
def way(request):
    way = Way(*request.param)
    yield way
    way.runner.close()


def test_the_documented_round_trip(way):
    with way.double(scenario=ROOT / "cassettes/weather.yaml") as claude:
        first, last = way.loop(thinking=ADAPTIVE)
    assert kinds(first) == ["thinking", "text", "tool_use"]
    assert first.content[0].thinking == "" and len(first.content[0].signature) > 200
    assert (first.content[2].name, first.content[2].input) == ("get_weather", {"location": "Paris"})
    assert (last.stop_reason, last.content[0].text) == ("end_turn", "It is 31°C and sunny in Paris.")
    assert claude.findings == []


@pytest.mark.filterwarnings("ignore::mockclaude.MockClaudeWarning")
@pytest.mark.parametrize(
    ("scenario", "params", "thinks"),
    [
        ("two_tools", {"thinking": ADAPTIVE}, [True, False, False]),
        ("two_tools_interleaved", {"thinking": ADAPTIVE}, [True, True, True]),
        ("two_tools_interleaved", {"thinking": MANUAL, "model": "claude-sonnet-4-6"}, [True, False, False]),
        (
            "two_tools_interleaved",
            {"thinking": MANUAL, "model": "claude-sonnet-4-6", "extra_headers": {"anthropic-beta": INTERLEAVED}},
            [True, True, True],
        ),
    ],
)
def test_a_two_tool_loop(way, scenario, params, thinks):
    tools = [tool("calculator", expression="string"), tool("database_query", query="string")]
    with way.double(scenario=ROOT / f"cassettes/{scenario}.yaml"):
        responses = way.loop(tools=tools, **params)
    assert ["thinking" in kinds(response) for response in responses] == thinks
    assert "44%" in responses[-1].content[-1].text


def test_every_kind_of_block_arrives_as_scripted(way):
    awkward = {"location": "Zürich 🌧", "big": 2**70, "nothing": None, "nested": [{"a": 1.5}]}
    with way.double() as claude:
        claude.reply(
            thinking("a\n"), redacted_thinking(), "b ", tool_use("get_weather", awkward), tool_use("get_weather")
        )
        claude.reply("Done.")
        first, _ = way.loop(thinking=SUMMARIZED)
    assert kinds(first) == ["thinking", "redacted_thinking", "text", "tool_use", "tool_use"]
    assert [first.content[0].thinking, first.content[2].text] == ["a\n", "b "]
    assert [block.input for block in first.content[3:]] == [awkward, {}]


def test_a_changed_echo_is_refused_and_fails_even_when_swallowed(way):
    with pytest.raises(CheckFailed, match="differs from character 13"), way.double() as claude:
        script_weather(claude)
        content = blocks(way.ask())
        content[1]["text"] = content[1]["text"].strip()
        with pytest.raises(anthropic.BadRequestError) as error:
            way.ask([QUESTION, assistant(*content), user(result(content[2]["id"]))])
    assert error.value.body["error"]["message"].startswith("mockclaude:")
    assert error.value.response.headers["x-mockclaude-rule"] == "echo-text-changed"
    assert found(claude) == [("echo-text-changed", "messages.1.content.1.text")]


def test_parse(way):
    class Forecast(pydantic.BaseModel):
        degrees: int

    with way.double() as claude:
        claude.reply('{"degrees": 31}')
        assert way.ask(output_format=Forecast).parsed_output == Forecast(degrees=31)


@pytest.mark.parametrize(
    "options", [pytest.param({}, id="default"), pytest.param({"thread": False}, marks=needs_threads)]
)
def test_tool_runner(way, options):
    def get_weather(location: str) -> str:
        """The weather."""
        return f"31°C in {location}"

    async def get_weather_async(location: str) -> str:
        """The weather."""
        return get_weather(location)

    function = (
        anthropic.beta_async_tool(get_weather_async, name="get_weather")
        if way.is_async
        else anthropic.beta_tool(get_weather)
    )
    with way.double() as claude:
        claude.reply(thinking("First."), weather_call()).reply(thinking("Next."), weather_call("Oslo")).reply("Warm.")
        runner = way.client().beta.messages.tool_runner(
            model=MODEL,
            max_tokens=4096,
            thinking=ADAPTIVE,
            tools=[function],
            messages=[QUESTION],
            stream=way.stream,
            **options,
        )
        assert way.wait(runner.until_done()).content[0].text == "Warm."
    last = claude.requests[-1]
    assert (len(last.messages), last.tools, last.tool_results[0]["content"]) == (5, ["get_weather"], "31°C in Oslo")
    threaded = not options and not anthropic.__version__.startswith("0.")
    assert len(last.body["messages"]) == (1 if threaded else 5)


def test_retries_reach_the_reply(way):
    with way.double() as claude:
        claude.error(529).error(429, retry_after=0.001).reply("At last.")
        assert way.ask().content[0].text == "At last."
    assert [request.status for request in claude.requests] == [529, 429, 200]


def test_a_request_with_no_reply(way):
    with way.double() as claude, pytest.raises(anthropic.BadRequestError, match="No reply was queued"):
        claude.expect("no-reply")
        way.ask()
    assert rules(claude) == ["no-reply"]


@pytest.mark.parametrize("at", ["start", "before_signature", "in_tool_input"])
def test_a_dropped_connection(way, at):
    with way.double() as claude, pytest.raises((anthropic.APIConnectionError, http_library.RemoteProtocolError)):
        claude.reply(thinking("Hm."), weather_call(), fault="drop", at=at)
        way.ask(client=way.client(max_retries=0))


@pytest.mark.parametrize("at", ["start", "middle"])
def test_a_stall_trips_the_clients_timeout(way, at):
    with way.double() as claude, pytest.raises((anthropic.APITimeoutError, http_library.ReadTimeout)):
        claude.reply("Some words.", fault="stall", at=at)
        way.ask(client=way.client(max_retries=0, timeout=http_library.Timeout(30, read=0.2)))


def test_an_error_mid_reply(way):
    with way.double() as claude, pytest.raises(anthropic.APIStatusError, match="Overloaded") as error:
        claude.reply("Some words.", fault="error")
        way.ask(client=way.client(max_retries=0))
    assert error.value.status_code == (200 if way.stream else 529)


def test_refusal_and_pause_turn(way):
    search = {"type": "server_tool_use", "name": "web_search", "input": {"query": "weather"}}
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    with way.double() as claude:
        claude.reply("I", stop_reason="refusal").reply(thinking("Search."), search, stop_reason="pause_turn")
        claude.reply({"type": "web_search_tool_result", "content": []}, "Warm.", pace=0.001, delay=0.001).reply("Bye.")
        assert way.ask().stop_details.type == "refusal"
        paused = blocks(way.ask(tools=tools))
        resumed = blocks(way.ask([QUESTION, assistant(*paused)], tools=tools))
        way.ask([QUESTION, assistant(*paused, *resumed), user("Thanks.")], tools=tools)
    assert resumed[0]["tool_use_id"] == paused[1]["id"]
    assert claude.findings == []
