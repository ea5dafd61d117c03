"""Which platform a request is for."""

import json
from itertools import product

import httpx
import pytest

from mockclaude import MockClaude
from mockclaude.api.conversation.history import History
from mockclaude.api.conversation.parsing import BodyParser
from mockclaude.api.http import HttpRequest
from mockclaude.platforms import PLATFORMS, decode
from tests.support import MODEL

RUNTIME = "bedrock-runtime.us-east-1.amazonaws.com"
BASE_URLS = [
    "",
    "https://api.anthropic.com",
    "https://gateway.example",
    f"https://{RUNTIME}",
    "https://bedrock-mantle.us-east-1.api.aws",
    "https://aws-external-anthropic.us-east-1.api.aws",
    "https://acme.services.ai.azure.com",
    "https://aiplatform.googleapis.com",
    "https://claude.googleapis.com",
]
PATHS = [
    "/v1/messages",
    "/v1/messages/count_tokens",
    "/v1/messages/batches",
    "/messages",
    "/anthropic/v1/messages",
    "/mantle/anthropic/v1/messages",
    f"/model/us.anthropic.{MODEL}/invoke",
    f"/model/us.anthropic.{MODEL}/converse",
    f"/v1/projects/p/locations/l/publishers/anthropic/models/{MODEL}:rawPredict",
    "/v1/projects/p/locations/l/workspaces/w/invoke/v1/messages",
]
HEADERS = [
    {},
    {"x-api-key": "k"},
    {"x-api-key": "k", "api-key": "k"},
    {"authorization": "Bearer a/b"},
    *(
        {"authorization": f"AWS4-HMAC-SHA256 Credential=A/20260101/us-east-1/{service}/aws4_request"}
        for service in ("bedrock", "bedrock-mantle", "aws-external-anthropic")
    ),
]


def body_for(model):
    return {"model": model, "max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]}


def test_the_shortcut_chooses_as_asking_every_platform_does():
    chosen = set()
    for base_url, path, headers, model in product(BASE_URLS, PATHS, HEADERS, [MODEL, f"anthropic.{MODEL}"]):
        http = HttpRequest("POST", path, "", headers, json.dumps(body_for(model)).encode(), base_url=base_url)
        slow = next(filter(None, (platform.decode(http, BodyParser(History())) for platform in PLATFORMS)))
        fast = decode(http, BodyParser(History()))
        assert (fast.platform, fast.path, fast.json) == (slow.platform, slow.path, slow.json), http
        chosen.add(fast.platform)
    assert chosen == set(PLATFORMS)


@pytest.mark.parametrize(
    ("path", "names"), [("/anthropic/v1/messages", ["bedrock"]), ("", []), ("/openai/v1/chat/completions", [])]
)
def test_only_the_messages_api_is_claimed_on_bedrocks_runtime_host(path, names):
    assert [platform.name for platform in PLATFORMS if platform.claims(RUNTIME, path)] == names


@pytest.mark.parametrize("model", [MODEL, f"global.anthropic.{MODEL}"])
def test_the_messages_api_on_bedrocks_runtime_host(model):
    claude = MockClaude().reply("Hello.")
    headers = {"x-api-key": "k", "anthropic-version": "2023-06-01"}
    with httpx.Client(transport=claude.transport()) as client:
        message = client.post(f"https://{RUNTIME}/anthropic/v1/messages", json=body_for(model), headers=headers).json()
    assert message["id"].startswith("msg_bdrk_")
    [request] = claude.requests
    assert (request.platform, request.path, request.model, request.findings) == ("bedrock", "/v1/messages", MODEL, [])
