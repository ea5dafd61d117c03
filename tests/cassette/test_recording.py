import asyncio
import gzip
import json
import threading

import anthropic
import pytest

from mockclaude import CheckFailed, MockClaude, MockClaudeWarning, files, redacted_thinking, thinking, tool_use
from mockclaude.api import sse
from tests.cassette.recordings import whole_text
from tests.checks.cases import pick
from tests.support import (
    MODEL,
    PARAMS,
    QUESTION,
    WEATHER,
    ask,
    blocks,
    needs_threads,
    post,
    rules,
    run_agent,
    script_weather,
    user,
    weather_call,
)

SSE = {"content-type": "text/event-stream"}
KEY = "sk-ant-api03-" + "Zx9" * 12


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "cassette.json"


@pytest.fixture
def recording(path, upstream):
    return lambda record="all", **arguments: MockClaude(
        cassette=path, record=record, upstream=upstream.url, **arguments
    )


def stream_of(*script, **options):
    return post(MockClaude().reply(*script, **options), stream=True, **PARAMS).content


@pytest.mark.parametrize("serve", [False, True])
@pytest.mark.parametrize("recorded_stream", [False, True])
def test_a_session_replays_with_the_upstream_stopped(recording, path, upstream, recorded_stream, serve):
    novel = {"type": "hologram", "frames": [1, None]}
    upstream.claude.reply(thinking(), redacted_thinking(), novel, weather_call(), thinking("More."), weather_call())
    upstream.claude.reply("Warm.")
    with recording(serve=serve):
        live = run_agent(anthropic.Anthropic(), stream=recorded_stream)
    upstream.stop()
    for stream in (False, True):
        with MockClaude(cassette=path, serve=serve) as claude:
            replayed = run_agent(anthropic.Anthropic(), stream=stream)
        assert [(each.id, blocks(each), each.usage) for each in replayed] == [
            (each.id, blocks(each), each.usage) for each in live
        ]
        assert claude.findings == []


@needs_threads
def test_a_threaded_session_is_recorded_and_replays_with_or_without_threads(recording, path, upstream):
    @anthropic.beta_tool
    def get_weather(location: str) -> str:
        """The weather."""
        return "31°C"

    def run(**options):
        params = {"model": MODEL, "max_tokens": 999, "thinking": {"type": "adaptive"}, "messages": [QUESTION]}
        return anthropic.Anthropic().beta.messages.tool_runner(tools=[get_weather], **params, **options).until_done().id

    script_weather(upstream.claude)
    with recording():
        live = run()
    for options in ({}, {"thread": False}):
        with MockClaude(cassette=path) as claude:
            assert (run(**options), claude.findings) == (live, [])


def test_nothing_is_forwarded_or_written_unless_asked(recording, path, upstream):
    with pytest.raises(ValueError, match=r"no such cassette\. Record it with"):
        recording("none")
    assert not upstream.seen and not path.parent.exists()


def test_the_record_modes(recording, path, upstream):
    upstream.claude.reply(lambda request: f"{request.user_text} {len(upstream.seen)}", times=None)

    def answers(mode, *questions):
        with recording(mode) as claude:
            return [ask(claude.client(), [user(question)]).content[0].text for question in questions]

    assert answers("once", "A") == answers("once", "A") == ["A 1"]
    assert answers("new_episodes", "A", "B") == answers("none", "A", "B") == ["A 1", "B 2"]
    assert answers("all", "A") == answers("none", "A") == ["A 3"]
    assert len(files.load(path).exchanges) == 1


@pytest.mark.parametrize("serve", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_is_relayed_as_it_arrives(recording, path, upstream, is_async, serve):
    first, rest = stream_of("Hi.").split(b"event: content_block_start", 1)
    release = threading.Event()
    upstream.answers.append((200, SSE, [first, release, b"event: content_block_start" + rest]))
    params = {**PARAMS, "messages": [QUESTION], "stream": True}

    async def read():
        async with anthropic.AsyncAnthropic() as client:
            return [release.set() or event.type async for event in await client.messages.create(**params)]

    with recording(serve=serve):
        events = (
            asyncio.run(read())
            if is_async
            else [release.set() or e.type for e in anthropic.Anthropic().messages.create(**params)]
        )
    assert events[-1] == "message_stop"
    assert files.load(path).exchanges[0].message["content"][0]["text"] == "Hi."


def test_unknown_events_errors_and_cut_streams_are_kept(recording, path, upstream):
    odd = stream_of("Hi.").replace(
        b"event: ping", b': note\n\nevent: novel\ndata: {"type":"novel","n":1}\n\nevent: ping'
    )
    failed, cut = stream_of("Hi.", fault="error"), stream_of(thinking("Hm."), fault="end", at="before_signature")
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": "No."}}
    upstream.answers += [(200, SSE, [odd]), (200, SSE, [failed]), (200, SSE, [cut, None])]
    upstream.answers.append((400, {"content-encoding": "gzip"}, [gzip.compress(json.dumps(error).encode())]))

    def session(claude):
        seen = [sse.parse(post(claude, stream=True).text) for _ in range(2)]
        with pytest.raises(Exception, match="peer closed connection"):
            post(claude, stream=True)
        return [*seen, post(claude).json()]

    with recording() as claude:
        live = session(claude)
    with MockClaude(cassette=path) as claude:
        assert session(claude) == live == [sse.parse(odd.decode()), sse.parse(failed.decode()), error]


def test_the_upstreams_answer_stands_over_a_rule(recording, upstream):
    upstream.claude.reply("Fine.")
    with pytest.warns(MockClaudeWarning, match="sampling-deprecated"), recording() as claude:
        assert post(claude, top_k=5).status_code == 200


def test_a_changed_echo_is_answered_but_fails_the_test(recording, path, upstream):
    script_weather(upstream.claude)
    with pytest.raises(CheckFailed, match="echo-thinking-dropped"), recording() as claude:
        assert run_agent(claude.client(), edit=pick(1, 2))[-1].stop_reason == "end_turn"
    assert not path.exists()


@pytest.mark.parametrize("stream", [False, True])
def test_secrets_stay_off_the_disk_and_the_cassette_still_replays(recording, path, upstream, monkeypatch, stream):
    gateway_key = "gw_0123456789abcdef"
    monkeypatch.setenv("ANTHROPIC_API_KEY", gateway_key)
    question = f"Use {KEY} or {gateway_key} for Alice Smith."
    upstream.claude.reply(
        thinking(question), question, tool_use("get_weather", {"name": question}), shape="tiny-deltas"
    )
    upstream.claude.reply("Done.")
    mcp = {
        "mcp_servers": [{"type": "url", "url": "https://example.com", "name": "m", "authorization_token": "hunter2"}]
    }
    options = {
        "stream": stream,
        "extra_body": mcp,
        "extra_headers": {"anthropic-beta": "mcp-client-2025-04-04", "x-team": "private"},
    }
    with recording(scrub=[r"Alice \w+", "[A-Z]{2}"]):
        live = run_agent(anthropic.Anthropic(), question, **options)
    assert gateway_key in str(upstream.seen[0][1])
    text = whole_text(path)
    assert not [word for word in ("Zx9", "gw_", "Alice", "hunter2", "private", "organization") if word in text]
    assert live[0].content[0].signature in text

    with MockClaude(cassette=path) as claude:
        replayed = run_agent(anthropic.Anthropic(), question, **options)
    assert replayed[0].content[1].text == question
    assert claude.findings == []


def test_a_failed_run_or_a_401_never_replaces_a_cassette(recording, path, upstream):
    upstream.claude.reply("Good.").reply("Bad.").reply("Bad.").error(401)
    with recording() as claude:
        post(claude)
    good = path.read_bytes()
    with pytest.raises(ZeroDivisionError), recording() as claude:
        post(claude).status_code / 0
    with pytest.warns(MockClaudeWarning, match=r"answered 401.*\[recording-not-saved\]"), recording() as claude:
        post(claude), post(claude)
    assert path.read_bytes() == good and sorted(each.name for each in path.parent.glob(".mockclaude/*.partial")) == [
        "cassette.json.2.partial",
        "cassette.json.partial",
    ]


@pytest.mark.parametrize(("keep", "statuses"), [(False, [200]), (True, [429, 529, 200])])
def test_passing_errors_are_kept_only_on_request(recording, path, upstream, keep, statuses):
    upstream.claude.error(429).error(529).reply("Hi.")
    with recording(keep_errors=keep) as claude:
        ask(claude.client())
    with MockClaude(cassette=path) as claude:
        ask(claude.client())
    assert [request.status for request in claude.requests] == statuses


def test_an_unreachable_upstream(recording, upstream):
    upstream.stop()
    with pytest.raises(CheckFailed, match=f"the upstream {upstream.url} could not be reached"), recording() as claude:
        assert post(claude).status_code == 502
    assert rules(claude) == ["upstream-unreachable"]


def test_other_routes_are_recorded_too(recording, path, upstream):
    upstream.answers.append((200, {"content-type": "application/json"}, [b'{"data":[],"has_more":false}']))

    def session(client):
        return list(client.messages.batches.list(limit=3)), client.messages.count_tokens(
            model=MODEL, messages=[QUESTION], tools=[WEATHER]
        )

    with recording() as claude:
        live = session(claude.client())
    with MockClaude(cassette=path) as claude:
        assert session(claude.client()) == live


def test_recording_does_not_overwrite_another_kind_of_file(tmp_path):
    (tmp_path / "a.json").write_text('{"replies": ["Hi."]}')
    with pytest.raises(ValueError, match="will not overwrite"):
        MockClaude(cassette=tmp_path / "a.json", record="all")


def test_a_token_exchange_is_relayed_and_never_stored(recording, path, upstream):
    upstream.answers.append((200, {}, [b'{"access_token": "granted"}']))
    upstream.claude.reply("Hi.")
    with recording() as claude:
        assert post(claude, {"assertion": "identity"}, path="/v1/oauth/token").json() == {"access_token": "granted"}
        post(claude)
    assert [exchange.path for exchange in files.load(path).exchanges] == ["/v1/messages"]


def test_patterns_reach_the_keys_and_numbers_of_tool_input(recording, path, upstream):
    upstream.claude.reply(tool_use("get_weather", {"a@example.com": 123456789, "days": 3}))
    with recording(scrub=[r"\w+@example\.com", r"\d{9}"]) as claude:
        ask(claude.client())
    assert files.load(path).exchanges[0].message["content"][0]["input"] == {
        "[scrubbed:value:1]": "[scrubbed:number:2]",
        "days": 3,
    }


def test_an_overloaded_stream_never_replaces_a_cassette(recording, path, upstream):
    upstream.claude.reply("Good.").reply("Bad.", fault="error")
    claude = recording()
    post(claude)
    claude.verify()  # saves, since there is no `with`
    good = path.read_bytes()
    with pytest.warns(MockClaudeWarning, match="a stream ended in an error"), recording() as claude:
        post(claude, stream=True)
    assert path.read_bytes() == good


def test_a_first_recording_that_lacks_a_request_says_so(recording, upstream):
    upstream.claude.error(429).reply("Hi.")
    with pytest.warns(MockClaudeWarning, match="lacks a request: the upstream answered 429"), recording() as claude:
        post(claude), post(claude, messages=[user("Other.")])
