"""The platforms' own rules: a request that breaks each, and a near miss."""

from unittest.mock import patch

from mockclaude.platforms.bedrock import Invoke
from tests.platforms.converse_cases import asking
from tests.support import QUESTION, post

INVOKE = "/model/us.anthropic.claude-opus-4-8/invoke"
HAIKU = "anthropic.claude-haiku-4-5-20251001-v1:0"
BODY = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 99, "messages": [QUESTION]}


def invoke(**fields):
    body = {name: value for name, value in {**BODY, **fields}.items() if value is not None}
    return lambda claude: post(claude, body, path=INVOKE)


def with_id(model_id, action="invoke", **headers):
    body = BODY
    if action == "count-tokens":
        body = {"input": {"converse": {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}}}
    return lambda claude: post(claude, body, path=f"/model/{model_id}/{action}", headers=headers)


def in_tier(tier):
    return with_id("us.anthropic.claude-opus-4-8", **{"x-amzn-bedrock-service-tier": tier})


def with_limit(limit):
    def send(claude):
        with patch.object(Invoke, "max_body_bytes", limit):
            return invoke()(claude)

    return send


CASES = {
    "platform-version-missing": (invoke(anthropic_version=None), invoke()),
    "platform-version-invalid": (invoke(anthropic_version="claude-opus-4-8"), invoke(anthropic_version="2026-10-21")),
    "platform-body-too-large": (with_limit(100), with_limit(200)),
    "platform-profile-required": (with_id(HAIKU), with_id(f"eu.{HAIKU}")),
    "platform-count-unsupported": (with_id(f"eu.{HAIKU}", "count-tokens"), with_id(HAIKU, "count-tokens")),
    "platform-option-invalid": (in_tier("auto"), in_tier("default")),
    "field-passed-through": (
        asking(additionalModelRequestFields={"topK": 5}),
        asking(additionalModelRequestFields={"top_k": 5}),
    ),
    "platform-feature-missing": (
        invoke(tools=[{"type": "web_search_20250305", "name": "web_search"}]),
        invoke(tools=[{"type": "bash_20250124", "name": "bash"}]),
    ),
}
