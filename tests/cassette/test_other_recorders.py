"""HAR, Ruby's VCR and go-vcr, each built from one small session of our own."""

import base64
import gzip
import json
from typing import NamedTuple

import anthropic
import pytest
import yaml

from mockclaude import MockClaude, files
from mockclaude.api.documents import BadFile, Unrelated
from mockclaude.cassette.recording import aside, prune
from mockclaude.platforms.eventstream import Frame
from tests.cassette.recordings import exchanges_of, save, unchecked
from tests.support import blocks, cli_in_process, run_agent, running, script_weather, sdk

URL = "https://api.anthropic.com/v1/messages"
KEY = "sk-ant-api03-" + "k" * 40
COOKIE = "session=9f8e7d6c5b4a39281706"


class Call(NamedTuple):
    request: str
    response: bytes
    url: str = URL
    headers: tuple = ()  # of the response


@pytest.fixture(scope="module")
def session():
    claude = script_weather(unchecked())
    replies = list(map(blocks, run_agent(claude.client(), stream=True)))
    return exchanges_of(claude), replies


@pytest.fixture
def calls(session):
    return [Call(json.dumps(each.request, ensure_ascii=False), each.body()) for each in session[0]]


def b64(data):
    return base64.b64encode(data).decode()


def gzipped(calls):
    return [
        each._replace(response=gzip.compress(each.response), headers=[("Content-Encoding", "gzip")]) for each in calls
    ]


def on_bedrock(exchange):
    body = {**exchange.request, "anthropic_version": "bedrock-2023-05-31"}
    model = body.pop("model")
    del body["stream"]
    frames = [Frame("chunk", {"bytes": b64(json.dumps(event).encode())}).encode() for event in exchange.events]
    url = f"https://bedrock-runtime.<AWS_REGION>.amazonaws.com/model/us.anthropic.{model}/invoke-with-response-stream"
    return Call(json.dumps(body), b"".join(frames), url, [("Content-Type", "application/vnd.amazon.eventstream")])


# The layouts


def archive(calls, content=lambda body: {"text": body.decode()}):
    entries = []
    for second, call in enumerate(calls):
        sent = [{"name": "x-api-key", "value": KEY}, {"name": "Cookie", "value": COOKIE}]
        received = [{"name": name, "value": value} for name, value in call.headers]
        entries.append(
            {
                "startedDateTime": f"2026-01-01T00:00:0{second}.000Z",
                "request": {"method": "POST", "url": call.url, "headers": sent, "postData": {"text": call.request}},
                "response": {"status": 200, "headers": received, "content": content(call.response)},
            }
        )
    return {"log": {"version": "1.2", "entries": entries}}


def har(content):
    return lambda calls: json.dumps(archive(calls, content))


def ruby(calls, body=lambda data: {"string": data}):
    listed = [
        {
            "request": {"method": "post", "uri": call.url, "body": {"string": call.request}, "headers": None},
            "response": {"status": {"code": 200}, "headers": dict(call.headers), "body": body(call.response)},
        }
        for call in calls
    ]
    return {"http_interactions": listed}


def ruby_yaml(calls):
    return yaml.dump(ruby(calls)).replace("!!binary", "!binary")


def ruby_json(calls):
    return json.dumps(ruby(calls, lambda data: {"base64_string": base64.encodebytes(data).decode()}))


def go(calls):
    listed = [
        {
            "request": {"body": call.request, "form": {}, "url": call.url, "method": "POST"},
            "response": {"body": call.response, "headers": dict(call.headers), "status": "200 OK", "code": 200},
        }
        for call in calls
    ]
    return yaml.dump({"version": 2, "interactions": listed})


LAYOUTS = {
    "ruby.yml": ruby_yaml,
    "ruby.json": ruby_json,
    "go.yaml": go,
    "base64.har": har(lambda body: {"encoding": "base64", "text": b64(body)}),
    "polly-6.har": har(lambda body: {"encoding": "base64", "text": json.dumps([b64(body[:7]), b64(body[7:])])}),
    "polly-5.har": har(lambda body: {"_isBinary": True, "text": body.hex()}),
}
ONE_OF_EACH = ["ruby.yml", "ruby.json", "go.yaml", "base64.har"]


def write(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def messages_in(path):
    return [each.message for each in files.load(path).exchanges]


@pytest.fixture
def messages(session):
    return [each.message for each in session[0]]


# Reading


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("wire", ["plain", "gzip", "bedrock"])
def test_each_layout_replays(tmp_path, session, calls, name, wire):
    stored = {"plain": calls, "gzip": gzipped(calls), "bedrock": list(map(on_bedrock, session[0]))}[wire]
    with MockClaude(cassette=write(tmp_path / name, LAYOUTS[name](stored))) as claude:
        assert list(map(blocks, run_agent(claude.client(), stream=True))) == session[1]


def test_the_commands_read_each_recorder(tmp_path, session, calls):
    for name in ONE_OF_EACH:
        write(tmp_path / f"{len(list(tmp_path.iterdir()))}-{name}", LAYOUTS[name](calls))
    assert "files: 4, exchanges: 8, findings: 0" in cli_in_process("check", tmp_path).stdout
    assert "31°C" in cli_in_process("show", tmp_path / "2-go.yaml").stdout
    with running("serve", tmp_path / "3-base64.har") as server:
        assert list(map(blocks, run_agent(sdk(server.url), stream=True))) == session[1]


def test_old_polly_does_not_mark_its_hexadecimal(tmp_path, calls, messages):
    document = archive(gzipped(calls), lambda body: {"text": f'["{body[:5].hex()}","{body[5:].hex()}"]'})
    assert messages_in(write(tmp_path / "a.har", document)) == messages


def test_mitmproxy_saves_an_event_stream_as_latin_1(tmp_path, session, messages):
    document = archive(map(on_bedrock, session[0]), lambda body: {"text": body.decode("latin-1")})
    assert messages_in(write(tmp_path / "a.har", document)) == messages


def test_chrome_saves_a_stream_as_its_events(tmp_path, session, calls, messages):
    document = archive(calls, lambda body: {"size": 0})
    for entry, exchange in zip(document["log"]["entries"], session[0], strict=True):
        entry["_eventSourceMessages"] = [
            {"eventName": each["type"], "data": json.dumps(each)} for each in exchange.events
        ]
    assert messages_in(write(tmp_path / "a.har", document)) == messages


def test_entries_are_read_in_the_order_sent_and_other_traffic_is_passed_over(tmp_path, calls, messages):
    others = [
        Call("", b"", url) for url in (URL, "https://[FILTERED]/a", "https://api.anthropic.com/api/oauth/profile")
    ]
    document = archive(calls + others)
    entries = document["log"]["entries"]
    entries[2]["request"]["method"] = "OPTIONS"
    entries[3]["response"] = {"status": 0, "content": {"encoding": "base64", "text": "a"}}
    entries.reverse()
    path = write(tmp_path / "a.har", document)
    assert messages_in(path) == messages
    assert files.load(path).left_out == []


def test_a_header_may_be_repeated_or_scrubbed(tmp_path, calls):
    document = archive(calls[:1])
    pairs = [("Anthropic-Beta", "a"), ("anthropic-beta", "b"), ("anthropic-version", "<VERSION>")]
    document["log"]["entries"][0]["request"]["headers"] = [{"name": name, "value": value} for name, value in pairs]
    [exchange] = files.load(write(tmp_path / "a.har", document)).exchanges
    assert exchange.request_headers == {"anthropic-beta": "a,b"}


def test_rubys_tags_are_plain_data(tmp_path):
    text = f"""
    http_interactions:
    - request:
        method: :post
        uri: !ruby/string:ActiveSupport::SafeBuffer {{str: "{URL}", html_safe: true}}
        headers: !ruby/hash:Headers
          !binary "{b64(b"Anthropic-Beta")}": [!ruby/string:Name a]
          Padding: [=, 0000-00-00]
        body: {{string: ! '{{"model": "m"}}'}}
      response: !ruby/object:Response {{status: {{code: '529'}}}}
    """
    [exchange] = files.load(write(tmp_path / "a.yml", text)).exchanges
    assert (exchange.method, exchange.request, exchange.status) == ("POST", {"model": "m"}, 529)
    assert exchange.request_headers == {"anthropic-beta": "a"}


def test_an_unpacked_event_stream_may_keep_its_content_encoding(tmp_path, session, messages):
    stored = [on_bedrock(each)._replace(headers=[("Content-Encoding", "br")]) for each in session[0]]
    assert messages_in(write(tmp_path / "a.har", LAYOUTS["base64.har"](stored))) == messages


# What a file lacks


def test_a_call_with_no_response_is_named(tmp_path, calls):
    document = archive(calls)
    document["log"]["entries"][1]["response"] = {"status": 0}
    path = write(tmp_path / "a.har", document)
    assert files.load(path).left_out == ["entry 2: it got no response, or none was saved"]
    with (
        pytest.raises(anthropic.BadRequestError, match="entry 2: it got no response"),
        MockClaude(cassette=path) as claude,
    ):
        run_agent(claude.client(), stream=True)


def test_a_reply_that_was_not_saved_is_not_replayed_as_an_empty_one(tmp_path, calls):
    path = write(tmp_path / "a.har", archive(calls, lambda body: {"size": 0}))
    with pytest.raises(anthropic.BadRequestError, match="its reply was not saved"), MockClaude(cassette=path) as claude:
        run_agent(claude.client(), stream=True)


def test_a_reply_that_was_not_saved_is_recorded_again(tmp_path, upstream, calls):
    path = write(tmp_path / "a.har", archive(calls, lambda body: {"size": 0}))
    script_weather(upstream.claude)
    with MockClaude(cassette=path, record="changed", upstream=upstream.url) as claude:
        live = list(map(blocks, run_agent(claude.client(), stream=True)))
    with MockClaude(cassette=path) as claude:
        assert list(map(blocks, run_agent(claude.client(), stream=True))) == live


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"encoding": "base64", "text": "a"}, "not valid base64"),
        ({"encoding": "base64", "text": "[1]"}, "not valid base64"),
        ({"_isBinary": True, "text": "xy"}, "not valid hexadecimal"),
        ({"_file": "a.json"}, "in a file of its own"),
        ({"mimeType": "application/vnd.amazon.eventstream", "text": "\0\ufffd"}, "saved as text"),
    ],
)
def test_a_bad_body_is_refused_with_its_place(tmp_path, calls, content, words):
    with pytest.raises(BadFile, match=f"a.har: entry 1: its body .*{words}"):
        files.load(write(tmp_path / "a.har", archive(calls, lambda body: content)))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("log: {entries: 1}", "entries must be a list"),
        ("log: {entries: [{}]}", "entry 1: it needs a request with a url"),
        ("http_interactions:", "http_interactions must be a list"),
        ("http_interactions: [{request: {uri: a}}]", "interaction 1: .* cut short"),
        ("interactions: [{request: {url: a}, response: {body: b}}]", "interaction 1: .* cut short"),
    ],
)
def test_a_bad_layout_is_refused_with_its_place(tmp_path, text, words):
    with pytest.raises(BadFile, match=f"a.yaml: {words}"):
        files.load(write(tmp_path / "a.yaml", text))


def test_settings_with_a_log_are_no_archive(tmp_path):
    with pytest.raises(Unrelated):
        files.load(write(tmp_path / "a.yaml", "log: {level: info}"))


# Another tool's file is never written


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_recording_goes_beside_the_file_and_is_replayed_instead(tmp_path, upstream, calls, name):
    text = LAYOUTS[name](calls[:1])
    path = write(tmp_path / name, text)
    script_weather(upstream.claude)
    with MockClaude(cassette=path, record="all", upstream=upstream.url) as claude:
        live = list(map(blocks, run_agent(claude.client())))
    with MockClaude(cassette=path) as claude:
        assert list(map(blocks, run_agent(claude.client()))) == live
    assert path.read_text(encoding="utf-8") == text


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_pruning_and_keeping_leave_the_file_alone(tmp_path, calls, name):
    text = LAYOUTS[name](calls)
    path = write(tmp_path / name, text)
    assert prune.prune(path, [], lambda *_: lambda _: None, tmp_path) == []
    with pytest.raises(BadFile):
        aside.keep(save(tmp_path / f"{name}.partial", unchecked()))
    assert path.read_text(encoding="utf-8") == text


def test_a_folder_is_converted_beside_its_files_and_without_their_secrets(tmp_path, calls):
    texts = {tmp_path / f"{number}-{name}": LAYOUTS[name](calls) for number, name in enumerate(ONE_OF_EACH)}
    for path, text in texts.items():
        write(path, text)
    assert cli_in_process("convert", tmp_path, "--resign").returncode == 0
    assert cli_in_process("convert", tmp_path / "1-ruby.json", tmp_path / "1-ruby.json", "--force").returncode == 2

    assert {path: path.read_text(encoding="utf-8") for path in texts} == texts
    written = set(tmp_path.iterdir()) - set(texts)
    assert [len(messages_in(path)) for path in written] == [2, 2, 2, 2]
    assert not [path for path in written if KEY in path.read_text() or COOKIE in path.read_text()]
