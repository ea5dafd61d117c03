"""Each variety of vcrpy cassette, built from one small session of our own."""

import gzip
import json

import anthropic
import pytest
import vcr
import yaml

from mockclaude import MockClaude, files
from tests.cassette.recordings import exchanges_of, save, unchecked
from tests.support import blocks, cli_in_process, run_agent, script_weather

URI = "https://api.anthropic.com/v1/messages?beta=true"
OK = {"code": 200, "message": "OK"}


@pytest.fixture(scope="module")
def session():
    claude = script_weather(unchecked())
    return claude, list(map(blocks, run_agent(claude.client())))


def interactions(request, response):
    def build(pairs):
        listed = [
            {"request": {"method": "POST", "uri": URI, **request(sent)}, "response": response(got)}
            for sent, got in pairs
        ]
        return {"version": 1, "interactions": listed}

    return build


def as_string(body):
    return {"body": json.dumps(body), "headers": {}}


standard = interactions(as_string, lambda body: {"status": OK, "body": {"string": json.dumps(body)}})


def langchain(pairs):
    redacted = {"anthropic-version": ["**REDACTED**"]}
    return {
        "requests": [
            {"method": "POST", "uri": URI, "headers": redacted, "body": json.dumps(sent).encode()} for sent, _ in pairs
        ],
        "responses": [{"status": OK, "body": {"string": gzip.compress(json.dumps(got).encode())}} for _, got in pairs],
    }


def with_other_hosts(pairs):
    document = standard(pairs)
    for uri in ("https://example.com/v1/chat/completions", "https://example.com/v1/messages"):
        other = {
            "request": {"method": "POST", "uri": uri, "body": "{}"},
            "response": {"status": OK, "body": {"string": "{}"}},
        }
        document["interactions"].insert(1, other)
    return document


def with_python_tags(pairs):
    tagged = "headers:\n      ? !!python/object/apply:multidict._multidict.istr\n"
    tagged += "      - anthropic-version\n      : - '2023-06-01'"
    return yaml.dump(standard(pairs)).replace("headers: {}", tagged)


VARIETIES = {
    "strings.yaml": standard,
    "serialised-as.json": lambda pairs: json.dumps(standard(pairs)),
    "gzip-bodies.yaml": interactions(
        as_string, lambda body: {"status": OK, "body": {"string": gzip.compress(json.dumps(body).encode())}}
    ),
    "old-httpx.yaml": interactions(as_string, lambda body: {"status_code": 200, "content": json.dumps(body)}),
    "parsed-body.yaml": interactions(
        lambda body: {"parsed_body": body}, lambda body: {"status": OK, "parsed_body": body}
    ),
    "cassetter.yaml": interactions(
        lambda body: {"body": {"type": "json", "content": body}},
        lambda body: {"status": 200, "body": {"type": "json", "content": body}},
    ),
    "langchain.yaml.gz": langchain,
    "other-hosts.yml": with_other_hosts,
    "python-tags.yaml": with_python_tags,
}


@pytest.mark.parametrize("name", VARIETIES)
def test_each_variety_replays(tmp_path, session, name):
    document = VARIETIES[name]([(each.request, each.response) for each in exchanges_of(session[0])])
    data = (document if isinstance(document, str) else yaml.dump(document)).encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    with MockClaude(cassette=tmp_path / name) as claude:
        assert list(map(blocks, run_agent(claude.client()))) == session[1]
    assert len(files.load(tmp_path / name).exchanges) == 2


def test_python_tags_are_never_run(tmp_path):
    (tmp_path / "a.yaml").write_text(f"interactions: !!python/object/apply:os.mkdir ['{tmp_path}/made']\n")
    with pytest.raises(ValueError, match="names Python code, which is never run"):
        files.load(tmp_path / "a.yaml")
    assert not (tmp_path / "made").exists()


def test_a_body_that_unpacks_past_the_limit_is_refused(tmp_path):
    bomb = gzip.compress(bytes(70 << 20), 1)
    (tmp_path / "a.yaml").write_text(
        yaml.dump(interactions(as_string, lambda _: {"status": OK, "body": {"string": bomb}})([({}, {})] * 2))
    )
    with pytest.raises(ValueError, match="interaction 2: its bodies unpack to over the limit"):
        files.load(tmp_path / "a.yaml")


@pytest.mark.parametrize("stream", [False, True])
def test_convert_goes_both_ways_and_vcrpy_replays_the_result(tmp_path, stream):
    claude = script_weather(unchecked())
    live = list(map(blocks, run_agent(claude.client(), stream=stream)))
    assert cli_in_process("convert", save(tmp_path / "a.json", claude), tmp_path / "b.yaml").returncode == 0
    with vcr.use_cassette(tmp_path / "b.yaml", record_mode="none"):
        assert list(map(blocks, run_agent(anthropic.Anthropic(api_key="test"), stream=stream))) == live
    assert cli_in_process("convert", tmp_path / "b.yaml", tmp_path / "c.json").returncode == 0
    assert [(each.request, each.message) for each in files.load(tmp_path / "c.json").exchanges] == [
        (each.request, each.message) for each in exchanges_of(claude)
    ]


def test_what_vcrpy_records_replays(tmp_path, upstream):
    script_weather(upstream.claude)
    with vcr.use_cassette(tmp_path / "a.yaml"):
        live = run_agent(anthropic.Anthropic(api_key="test", base_url=upstream.url), stream=True)
    with MockClaude(cassette=tmp_path / "a.yaml") as claude:
        assert list(map(blocks, run_agent(claude.client()))) == list(map(blocks, live))
