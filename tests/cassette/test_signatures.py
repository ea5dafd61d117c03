"""No file holds a real signature, and the upstream never gets a stand-in."""

import json
from contextlib import suppress

import anthropic
import pytest

from mockclaude import MockClaude, cite, redacted_thinking, thinking, tool_use, web_search
from mockclaude.api.catalog.betas import COMPACT_ON_DEMAND
from mockclaude.api.stand_ins import BASE64_RUN, is_stand_in
from tests.adapters.clouds import BEDROCK_MODEL, aws_client
from tests.cassette.signing import SigningUpstream, holds, leaking
from tests.support import (
    ADAPTIVE,
    MANUAL,
    MODEL,
    QUESTION,
    ROOT,
    WEATHER,
    ask,
    assistant,
    blocks,
    http_library,
    needs_threads,
    results_for,
    run_agent,
    tool,
    user,
    weather_call,
)

SEARCH = {"type": "web_search_20250305", "name": "web_search"}
TOOLS = [WEATHER, SEARCH, tool("log_in", password="string")]
PASSWORD = "c0rrect-h0rse-71"
OPENINGS = {
    "thinking": lambda: [thinking("Look it up."), weather_call()],
    "redacted": lambda: [redacted_thinking(), thinking("And then."), weather_call()],
    "search": lambda: [thinking("Search."), web_search("Paris"), cite("Sunny."), weather_call()],
    "password": lambda: [thinking("Log in."), tool_use("log_in", {"password": PASSWORD})],
}
GOING_LIVE = ["changed", "new_episodes"]


@pytest.fixture
def api():
    with SigningUpstream() as server:
        yield server


@pytest.fixture
def double(api, tmp_path):
    def make(record="none", **options):
        return MockClaude(cassette=tmp_path / "c.json", record=record, upstream=api.url, **options)

    return make


def last_words(responses):
    return responses[-1].content[-1].text


def test_the_upstream_takes_only_its_own_signatures(api):
    api.claude.reply(*OPENINGS["search"]()).reply("Warm.")
    client = anthropic.Anthropic(base_url=api.url, api_key="test")
    first, _ = run_agent(client, tools=TOOLS)
    assert holds(first.content[0].signature) and holds(first.content[2].content[0].encrypted_content)
    ours = blocks(ask(MockClaude().reply(*OPENINGS["thinking"]()).client()))
    with pytest.raises(anthropic.BadRequestError):
        ask(client, [QUESTION, assistant(*ours), user(*results_for(ours))])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("mode", GOING_LIVE)
@pytest.mark.parametrize("opening", OPENINGS)
def test_a_conversation_goes_live_after_replayed_turns(opening, mode, stream, api, double, tmp_path):
    def run(record, output):
        with double(record, serve=stream) as claude:
            return last_words(run_agent(claude.client(), output=output, tools=TOOLS, stream=stream))

    api.claude.reply(*OPENINGS[opening]()).reply("Warm.")
    assert run("once", "31°C") == "Warm."
    assert leaking(tmp_path) == leaking(tmp_path, PASSWORD) == []

    api.next_day().reply(thinking("Again."), weather_call("Oslo")).reply("Cold.")
    assert (run(mode, "31°C"), api.seen) == ("Warm.", [])
    assert (run(mode, "2°C"), len(api.seen), api.refused) == ("Cold.", 2, [])
    assert api.bodies[1]["messages"][3]["content"][0]["signature"].encode() in api.made
    assert (run("none", "2°C"), run(mode, "2°C"), len(api.seen)) == ("Cold.", "Cold.", 2)
    assert leaking(tmp_path) == leaking(tmp_path, PASSWORD) == []


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "claude-sonnet-4-5", "claude-fable-5-1"])
def test_it_goes_live_on_any_model(model, api, double):
    params = {"model": model, "thinking": ADAPTIVE if "fable" in model else MANUAL}
    api.claude.reply(*OPENINGS["thinking"]()).reply("Warm.")
    with double("once") as claude:
        run_agent(claude.client(), **params)
    api.next_day().reply(thinking("Again."), weather_call("Oslo")).reply("Cold.")
    for mode in ("changed", "none"):
        with double(mode) as claude:
            assert last_words(run_agent(claude.client(), output="2°C", **params)) == "Cold."
    assert (len(api.seen), api.refused) == (2, [])


@needs_threads
@pytest.mark.parametrize("mode", GOING_LIVE)
def test_the_tool_runner_goes_on_from_a_thread_that_has_expired(mode, api, double, tmp_path):
    def run(record, output):
        @anthropic.beta_tool
        def get_weather(location: str) -> str:
            """The weather."""
            return output if location == "Oslo" else "31°C"

        with double(record) as claude:
            params = {"model": MODEL, "max_tokens": 999, "thinking": ADAPTIVE, "system": "Be brief."}
            runner = claude.client().beta.messages.tool_runner(tools=[get_weather], messages=[QUESTION], **params)
            return runner.until_done().content[-1].text

    api.claude.reply(thinking("A."), weather_call()).reply(thinking("B."), weather_call("Oslo")).reply("Warm.")
    assert run("once", "30°C") == "Warm."
    api.next_day().reply(thinking("C."), weather_call("Rome")).reply("Cold.")
    assert (run(mode, "30°C"), api.seen) == ("Warm.", [])
    assert (run(mode, "2°C"), api.refused) == ("Cold.", [])
    assert [(body["thread"]["type"], len(body["messages"])) for body in api.bodies] == [("create", 5), ("continue", 1)]
    assert (run("none", "2°C"), leaking(tmp_path)) == ("Cold.", [])


@pytest.mark.parametrize("mode", GOING_LIVE)
def test_a_cassette_of_version_2_loses_its_real_signatures(mode, api, double, tmp_path):
    (tmp_path / "c.json").write_bytes((ROOT / "tests/data/signed_version_2.json").read_bytes())
    assert leaking(tmp_path) == ["c.json"]
    with double() as claude:
        assert last_words(run_agent(claude.client(), tools=TOOLS)) == "Warm."
    api.claude.reply("Cold.")
    for record in (mode, "none"):
        with double(record) as claude:
            assert last_words(run_agent(claude.client(), output="2°C", tools=TOOLS)) == "Cold."
    assert (len(api.seen), api.refused, leaking(tmp_path)) == (1, [], [])


def test_a_failed_run_keeps_no_signature_aside(api, double, tmp_path):
    api.claude.reply(*OPENINGS["search"]()).reply("Warm.")
    with pytest.raises(ZeroDivisionError), double("once") as claude:
        run_agent(claude.client(), tools=TOOLS)
        assert leaking(tmp_path) == []
        raise ZeroDivisionError
    assert list(tmp_path.rglob("c*.json*")) and leaking(tmp_path) == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("field", [b"signature", b"data", b"encrypted_content", b"encrypted_index"])
def test_an_answer_that_is_cut_inside_a_signature(field, stream, api, double, tmp_path):
    api.claude.reply(redacted_thinking(), *OPENINGS["search"]())
    body = {"model": MODEL, "max_tokens": 999, "messages": [QUESTION], "thinking": ADAPTIVE, "tools": TOOLS}
    headers = {"x-api-key": "test", "anthropic-version": "2023-06-01"}
    status, sent, [whole] = api.answer("POST", "/v1/messages", headers, json.dumps({**body, "stream": stream}).encode())
    start = next(at for each in api.made if (at := whole.find(each)) and field in whole[at - 25 : at])
    api.answers.append((status, sent, [whole[: start + 90], None]))
    with double("once", keep_errors=True, check="off") as claude, suppress(anthropic.APIError, http_library.HTTPError):
        ask(claude.client(max_retries=0), stream=stream, tools=TOOLS)
    assert (tmp_path / "c.json").exists() and leaking(tmp_path) == []


def test_a_batch(api, double, tmp_path):
    def run(record):
        with double(record) as claude:
            batches = claude.client().messages.batches
            params = {"model": MODEL, "max_tokens": 999, "messages": [QUESTION], "thinking": ADAPTIVE, "tools": TOOLS}
            id = batches.create(requests=[{"custom_id": "a", "params": params}]).id
            while batches.retrieve(id).processing_status != "ended":
                pass
            [entry] = batches.results(id)
            return entry.result.message.content[0]

    api.claude.reply(*OPENINGS["search"]())
    assert holds(run("once").signature) and leaking(tmp_path) == []
    assert run("none").type == "thinking"


def test_compaction(api, double, tmp_path):
    def run(record, question):
        with double(record) as claude:
            params = {"model": "claude-fable-5-1", "max_tokens": 999, "betas": [COMPACT_ON_DEMAND]}
            create = claude.client().beta.messages.create
            summary = create(messages=[QUESTION], extra_body={"compaction": {"type": "summarize"}}, **params)
            return last_words([create(messages=[assistant(*blocks(summary)), user(question)], **params)])

    api.claude = MockClaude(check="api", auto=True)
    run("once", "And now?")
    assert api.made and leaking(tmp_path) == []
    api.next_day().reply("Cold.")
    assert (run("changed", "And later?"), run("none", "And later?")) == ("Cold.", "Cold.")
    assert (len(api.seen), api.refused, leaking(tmp_path)) == (1, [], [])


@pytest.mark.parametrize("opening", ["thinking", "redacted", "search"])
def test_a_stored_history_goes_upstream_as_it_is_and_replays(opening, api, double, tmp_path):
    api.claude.reply(*OPENINGS[opening]()).reply("Warm.")
    stored = blocks(ask(anthropic.Anthropic(base_url=api.url, api_key="test"), tools=TOOLS))
    history = [QUESTION, assistant(*stored), user(*results_for(stored))]
    for mode in ("once", "none", "changed"):
        with double(mode) as claude:
            assert last_words([ask(claude.client(), history, tools=TOOLS)]) == "Warm."
    assert [body["messages"] for body in api.bodies[1:]] == [history] and leaking(tmp_path) == []


@pytest.mark.parametrize("quote", [lambda content: f"Is {content[0]['signature']} valid?", json.dumps, repr])
def test_a_signature_that_a_prompt_quotes(quote, api, double, tmp_path):
    def run(record, ending=""):
        with double(record) as claude:
            first = blocks(ask(claude.client(), tools=TOOLS))
            return last_words([ask(claude.client(), [user(quote(first) + ending)])])

    api.claude.reply(*OPENINGS["search"]()).reply("Yes.")
    assert (run("once"), leaking(tmp_path), run("none")) == ("Yes.", [], "Yes.")
    api.next_day().reply("No.")
    assert (run("changed", " Sure?"), leaking(tmp_path), run("none", " Sure?")) == ("No.", [], "No.")
    assert not any(map(is_stand_in, BASE64_RUN.findall(str(api.bodies))))


@pytest.mark.parametrize("quote", [lambda content: f"Is {content[0]['signature']} valid?", json.dumps, repr])
def test_a_stored_transcript_that_a_prompt_quotes(quote, api, double, tmp_path):
    api.claude.reply(*OPENINGS["search"]()).reply("Yes.")
    stored = blocks(ask(anthropic.Anthropic(base_url=api.url, api_key="test"), tools=TOOLS))
    for mode in ("once", "none", "changed"):
        with double(mode) as claude:
            assert last_words([ask(claude.client(), [user(quote(stored))])]) == "Yes."
    assert (len(api.seen), leaking(tmp_path)) == (2, [])


def through_the_sdk(output):
    first = ask(client := anthropic.AnthropicBedrock(), [user("Hi.")], model=BEDROCK_MODEL, thinking=None)
    history = [user("Hi."), assistant(*blocks(first)), QUESTION]
    content = blocks(ask(client, history, model=BEDROCK_MODEL))
    history += [assistant(*content), user({**results_for(content)[0], "content": output})]
    return last_words([ask(client, history, model=BEDROCK_MODEL)])


def through_converse(output):
    spec = {"name": "get_weather", "inputSchema": {"json": WEATHER["input_schema"]}}
    params = {"toolConfig": {"tools": [{"toolSpec": spec}]}, "additionalModelRequestFields": {"thinking": ADAPTIVE}}
    client, history = aws_client(), []

    def say(block):
        history.append({"role": "user", "content": [block]})
        history.append(client.converse(modelId=BEDROCK_MODEL, messages=history, **params)["output"]["message"])
        return history[-1]["content"][-1]

    say({"text": "Hi."})
    id = say({"text": QUESTION["content"]})["toolUse"]["toolUseId"]
    return say({"toolResult": {"toolUseId": id, "content": [{"text": output}]}})["text"]


@pytest.mark.parametrize("mode", GOING_LIVE)
@pytest.mark.parametrize("agent", [through_the_sdk, through_converse])
def test_bedrock_goes_live_from_the_first_reply_with_a_stand_in(agent, mode, api, tmp_path, monkeypatch):
    keys = {"ACCESS_KEY_ID": "ASIAUSERSOWNKEY12345", "SECRET_ACCESS_KEY": "users/own", "DEFAULT_REGION": "eu-west-1"}
    for name, value in keys.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", api.url)
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", api.url)

    def run(record, output):
        with MockClaude(cassette=tmp_path / "c.json", record=record):
            return agent(output)

    api.claude.reply("Hello.").reply(*OPENINGS["thinking"]()).reply("Warm.")
    assert run("once", "31°C") == "Warm."
    api.next_day().reply(*OPENINGS["thinking"]()).reply("Cold.")
    assert (run(mode, "2°C"), len(api.seen), api.refused) == ("Cold.", 2, [])
    assert (run("none", "2°C"), leaking(tmp_path)) == ("Cold.", [])


@pytest.mark.parametrize("opening", ["thinking", "redacted", "search"])
def test_a_stored_history_may_follow_the_replayed_reply_that_it_was_copied_from(opening, api, double):
    api.claude.reply(*OPENINGS[opening]()).reply("Warm.")
    stored = []
    for mode in ("once", "none"):
        with double(mode) as claude:
            given = blocks(ask(claude.client(), tools=TOOLS))
            stored = stored or given
            history = [QUESTION, assistant(*stored), user(*results_for(stored))]
            assert last_words([ask(claude.client(), history, tools=TOOLS)]) == "Warm."
