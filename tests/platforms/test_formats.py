"""The SDK's cloud clients against our server, each with credentials given by hand."""

import os

import anthropic
import pytest
from botocore.eventstream import EventStreamBuffer

from mockclaude import MockClaude, redacted_thinking, thinking
from mockclaude.platforms import eventstream, model_ids
from tests.platforms.cases import BODY, INVOKE
from tests.support import MODEL, QUESTION, ask, blocks, post, rules, run_agent, weather_call

pytestmark = pytest.mark.skipif(anthropic.__version__.startswith("0."), reason="SDK 0.x lacks some of these clients")
AWS = {"aws_access_key": "AKIAFAKE", "aws_secret_key": "fake-secret", "aws_region": "us-east-1"}
ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2"
# the platform, its model id, the start of its tool ids, and its client
CLIENTS = {
    "invoke": (
        "bedrock",
        f"us.anthropic.{MODEL}",
        "toolu_bdrk_01",
        lambda url: anthropic.AnthropicBedrock(base_url=url, **AWS),
    ),
    "mantle": (
        "bedrock",
        f"anthropic.{MODEL}",
        "toolu_bdrk_01",
        lambda url: anthropic.AnthropicBedrockMantle(base_url=f"{url}/anthropic", **AWS),
    ),
    "vertex": (
        "vertex",
        MODEL,
        "toolu_vrtx_01",
        lambda url: anthropic.AnthropicVertex(
            base_url=f"{url}/v1", region="global", project_id="acme-prod", access_token="fake"
        ),
    ),
    "foundry": (
        "foundry",
        MODEL,
        "toolu_01",
        lambda url: anthropic.AnthropicFoundry(base_url=f"{url}/anthropic", api_key="fake"),
    ),
    "aws": ("aws", MODEL, "toolu_01", lambda url: anthropic.AnthropicAWS(base_url=url, workspace_id="w", **AWS)),
}


def script(claude):
    return claude.reply(thinking("Hm."), redacted_thinking(), "Checking.", weather_call()).reply("It is 31°C.")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", CLIENTS)
def test_a_tool_loop_and_a_planted_bug(name, stream):
    platform, model, prefix, client = CLIENTS[name]
    with MockClaude(serve=True) as claude:
        del os.environ["ANTHROPIC_CUSTOM_HEADERS"]  # its stand-in for a token would keep clients from signing
        script(script(claude)).expect("echo-text-dropped")
        first, last = run_agent(client(claude.url), model=model, stream=stream)
        assert first.content[-1].id.startswith(prefix) and last.content[0].text == "It is 31°C."
        assert ([(each.platform, each.model) for each in claude.requests], claude.findings) == (
            [(platform, MODEL)] * 2,
            [],
        )
        with pytest.raises(anthropic.BadRequestError, match="text block was dropped"):
            run_agent(client(claude.url), model=model, stream=stream, edit=lambda c: [*c[:2], c[3]])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", CLIENTS)
def test_a_recording_from_one_platform_replays_on_all(name, stream, tmp_path):
    _, model, _, client = CLIENTS[name]
    with MockClaude(serve=True, check="off") as cloud:
        script(cloud)
        with MockClaude(serve=True, cassette=tmp_path / "a.json", record="all", upstream=cloud.url) as claude:
            live = run_agent(client(claude.url), model=model, stream=stream)
    assert not [word for word in ("AKIA", "acme-prod", "AWS4") if word in (tmp_path / "a.json").read_text("utf-8")]
    for _, model, _, client in CLIENTS.values():
        with MockClaude(serve=True, cassette=tmp_path / "a.json") as claude:
            assert list(map(blocks, run_agent(client(claude.url), model=model, stream=stream))) == list(
                map(blocks, live)
            )
        assert claude.findings == []


def test_errors_take_each_platforms_form():
    claude = MockClaude().error(429, "Slow down.", times=2).error(529)
    bedrock = post(claude, BODY, path=INVOKE)
    assert (bedrock.headers["x-amzn-errortype"], bedrock.json()) == ("ThrottlingException", {"message": "Slow down."})
    vertex = post(claude, BODY, path=f"/v1/projects/p/locations/global/publishers/anthropic/models/{MODEL}:rawPredict")
    assert vertex.json() == {"error": {"code": 429, "message": "Slow down.", "status": "RESOURCE_EXHAUSTED"}}
    assert post(claude, BODY, path=INVOKE).status_code == 503


def test_botocore_reads_our_frames_and_a_failed_stream_ends_in_an_exception():
    data = post(MockClaude().reply("Hi.", fault="error"), BODY, path=f"{INVOKE}-with-response-stream").content
    buffer = EventStreamBuffer()
    buffer.add_data(data)
    *chunks, last = (frame.headers for frame in buffer)
    assert {each[":event-type"] for each in chunks} == {"chunk"} and last[
        ":exception-type"
    ] == "serviceUnavailableException"
    assert b"".join(frame.encode() for frame in eventstream.decode(data + data[:20])) == data


def test_counting_tokens():
    with MockClaude(serve=True) as claude:
        counts = {
            client(claude.url).messages.count_tokens(model=model, messages=[QUESTION]).input_tokens
            for _, model, _, client in CLIENTS.values()
        }
    assert len(counts) == 1 and claude.findings == []


@pytest.mark.parametrize(
    ("model_id", "name"),
    [
        ("anthropic.claude-3-haiku-20240307-v1:0", "claude-3-haiku-20240307"),
        ("anthropic.claude-3-5-sonnet-20241022-v2:0:200k", "claude-3-5-sonnet-20241022"),
        ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("us-gov.anthropic.claude-opus-4-8", MODEL),
        ("arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-4-8", MODEL),
        ("arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-v2:1", "claude-v2"),
        (ARN, ARN),
        ("us.amazon.nova-pro-v1:0", None),
        ("arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.meta.llama4", None),
    ],
)
def test_bedrocks_model_ids(model_id, name):
    assert model_ids.from_bedrock(model_id) == name


@pytest.mark.parametrize("action", ["invoke", "invoke-with-response-stream", "converse", "converse-stream"])
@pytest.mark.parametrize(
    ("model_id", "meant"),
    [
        (MODEL, f"us.anthropic.{MODEL}"),
        (f"us.{MODEL}", f"us.anthropic.{MODEL}"),
        (f"bedrock/anthropic.{MODEL}", f"us.anthropic.{MODEL}"),
        ("claude-haiku-4-5", "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("claude-haiku-4-5@20251001", "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
    ],
)
def test_bedrock_refuses_a_name_that_is_not_its_own_and_we_suggest_the_id(model_id, meant, action):
    claude = MockClaude().reply("Hi.")
    body = BODY if "invoke" in action else {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    refusal = post(claude, body, path=f"/model/{model_id}/{action}")
    assert (refusal.status_code, refusal.headers["x-amzn-errortype"]) == (400, "ValidationException")
    assert refusal.json() == {"message": "The provided model identifier is invalid."}
    assert post(claude, body, path=f"/model/{meant}/{action}").status_code == 200
    assert rules(claude) == ["model-not-found"] and f"Did you mean {meant!r}?" in claude.findings[0].message


def test_a_gateway_may_be_allowed_the_apis_names():
    claude = MockClaude(allow=["model-not-found"]).reply("Hi.")
    assert post(claude, BODY, path=f"/model/{MODEL}/invoke").json()["content"][0]["text"] == "Hi."


def test_vertexs_model_ids():
    ids = ["claude-haiku-4-5@20251001", "claude-3-5-sonnet-v2@20241022", f"{MODEL}@default"]
    assert list(map(model_ids.from_vertex, ids)) == ["claude-haiku-4-5-20251001", "claude-3-5-sonnet-20241022", MODEL]


@pytest.mark.parametrize(("name", "model"), [("invoke", ARN), ("foundry", "our-deployment")])
def test_an_opaque_name_gets_a_notice_until_it_is_described(name, model):
    with pytest.warns(UserWarning, match="cannot tell which model"), MockClaude(serve=True, auto=True) as claude:
        ask(CLIENTS[name][3](claude.url), model=model)
    with MockClaude(serve=True, auto=True, models={model: MODEL}) as claude:
        claude.expect("max-tokens-too-large")
        with pytest.raises(anthropic.BadRequestError):
            ask(CLIENTS[name][3](claude.url), model=model, max_tokens=999_999, stream=True)


def test_no_account_reaches_a_cassette(tmp_path, upstream):
    denied = b'{"message":"User: arn:aws:iam::123456789012:user/ann is not authorized"}'
    upstream.answers.append((403, {"x-amzn-errortype": "AccessDeniedException"}, [denied]))
    options = {"cassette": tmp_path / "a.json", "allow": "model-unknown"}
    with MockClaude(record="all", upstream=upstream.url, keep_errors=True, **options) as claude:
        post(claude, BODY, path=f"/model/{ARN}/invoke")
    assert "123456789012" not in (tmp_path / "a.json").read_text()
    claude = MockClaude(**options)
    assert post(claude, BODY, path=f"/model/{ARN}/invoke").headers["x-amzn-errortype"] == "AccessDeniedException"
    assert rules(claude) == []
