"""Recording, watching and guarding the clouds' traffic. A loopback server stands for each cloud."""

import json
import threading

import anthropic
import pytest
import vcr
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

from mockclaude import MockClaude, watch
from mockclaude.adapters.intercept.guard import guarding
from tests.adapters.clouds import (
    ASKED,
    BEDROCK_MODEL,
    CONVERSE,
    SDK_CLIENTS,
    Blocking,
    aws_client,
    converse,
    converse_loop,
    invoke_loop,
    script,
    sdk_class,
    sdk_loop,
    without_redacted,
)
from tests.support import MODEL, rules

KEY, SECRET, TOKEN, ACCOUNT = "ASIAUSERSOWNKEY12345", "users/own/secret", "users-session-token-1", "210987654321"
ARN = f"arn:aws:bedrock:eu-west-1:{ACCOUNT}:inference-profile/{BEDROCK_MODEL}"


@pytest.fixture
def cloud(upstream, monkeypatch):
    keys = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "SESSION_TOKEN": TOKEN, "DEFAULT_REGION": "eu-west-1"}
    for name, value in keys.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", upstream.url)
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", upstream.url)
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", f"{upstream.url}/v1")
    script(upstream.claude)
    return upstream


def signature_holds(url, path, headers, body):
    names = headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    request = AWSRequest("POST", url + path, {name: headers[name] for name in names}, body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(KEY, SECRET, TOKEN), "bedrock", "eu-west-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return headers["authorization"].endswith(signer.signature(text, request))


def vertex():
    return anthropic.AnthropicVertex(region="us-east5", project_id="acme-prod-7", access_token=TOKEN)


LOOPS = {
    "boto3": lambda **options: invoke_loop(aws_client(), model=ARN, **options),
    "converse": lambda **options: converse_loop(aws_client(), **options),
    "aiobotocore": lambda **options: invoke_loop(Blocking(), model=ARN, **options),
    "sdk": lambda **options: sdk_loop(anthropic.AnthropicBedrock(), ARN, **options),
    "vertex": lambda **options: sdk_loop(vertex(), MODEL, **options),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", LOOPS)
def test_a_recording_is_signed_by_the_user_and_saves_no_secret(name, stream, cloud, tmp_path):
    path = tmp_path / "cassette.json"
    with MockClaude(cassette=path, record="once"):
        assert LOOPS[name](stream=stream) == "It is 31°C."
    assert name == "vertex" or all(signature_holds(cloud.url, *request) for request in cloud.seen)
    signatures = [headers["authorization"][-20:] for _, headers, _ in cloud.seen]
    saved = path.read_text(encoding="utf-8")
    assert [x for x in (KEY, SECRET, TOKEN, ACCOUNT, "acme-prod-7", "AWS4-", *signatures) if x in saved] == []
    with MockClaude(cassette=path):
        assert LOOPS[name](stream=stream) == "It is 31°C."
    assert len(cloud.seen) == 2


def test_frames_are_relayed_as_they_arrive(cloud, tmp_path):
    body = json.dumps({"messages": ASKED}).encode()
    target = f"/model/{BEDROCK_MODEL}/converse-stream"
    cloud.claude = MockClaude(check="off").reply("Hello there.")
    status, headers, chunks = cloud.answer("POST", target, {"authorization": "Bearer test"}, body)
    cloud.answers.append((status, headers, [chunks[0], rest := threading.Event(), *chunks[1:]]))
    with MockClaude(cassette=tmp_path / "cassette.json", record="once"):
        events = iter(aws_client().converse_stream(**CONVERSE, messages=ASKED)["stream"])
        assert "messageStart" in next(events)
        rest.set()
        next(event for event in events if "metadata" in event)
    with MockClaude(cassette=tmp_path / "cassette.json"):
        assert converse(aws_client()) == [{"text": "Hello there."}]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", LOOPS)
def test_watching(name, stream, cloud):
    script(cloud.claude)
    with watch() as watched:
        assert LOOPS[name](stream=stream) == "It is 31°C."
    assert watched.findings == [] and [request.status for request in watched.requests] == [200, 200]
    with watch() as watched:
        LOOPS[name](stream=stream, edit=without_redacted)
    assert "redacted" in str(rules(watched)) + str(watched.findings)


@pytest.mark.parametrize("name", SDK_CLIENTS)
def test_watching_knows_each_platform(name):
    platform, model, options = SDK_CLIENTS[name]
    with MockClaude() as claude, watch() as watched:
        script(claude)
        sdk_loop(sdk_class(name)(**options), model)
    assert [request.platform for request in watched.requests] == [platform] * 2 and watched.findings == []


@pytest.mark.parametrize("stream", [False, True])
def test_boto3_on_vcrpy_is_watched_and_passes_the_guard(stream, cloud, tmp_path):
    path, blocked = str(tmp_path / "vcr.yaml"), []
    with vcr.use_cassette(path):
        converse_loop(aws_client(), stream)
    with guarding(blocked.append), watch() as watched, vcr.use_cassette(path, record_mode="none"):
        converse_loop(aws_client(), stream, without_redacted)
    assert "redacted" in str(watched.findings) and blocked == [] and len(cloud.seen) == 2


@pytest.mark.parametrize("name", LOOPS)
def test_the_guard(name, cloud):
    blocked = []
    with guarding(blocked.append), pytest.raises((ClientError, anthropic.BadRequestError), match="live-api-blocked"):
        LOOPS[name]()
    assert len(blocked) == 1 and cloud.seen == []


def test_the_guard_lets_other_models_through(cloud):
    blocked = []
    cloud.answers.append((200, {}, [b"{}"]))
    with guarding(blocked.append):
        aws_client().invoke_model(modelId="amazon.titan-embed-text-v2:0", body="{}")
    assert blocked == [] and len(cloud.seen) == 1
