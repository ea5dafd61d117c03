"""What Bedrock takes and refuses, beside what the API does."""

import json

import anthropic
import botocore
import pytest

from mockclaude import MockClaude, thinking
from mockclaude.api.catalog.models import ModelTable
from mockclaude.checks.policy import Policy
from mockclaude.double.audit import audit
from tests.adapters.clouds import aws_client
from tests.cassette.recordings import from_vcrpy
from tests.platforms.cases import BODY, HAIKU, INVOKE, invoke, with_id
from tests.platforms.converse_cases import GIF, HELLO, SERVICE, TOOL_CONFIG, assistant, document, send, tool_round, user
from tests.support import MODEL, QUESTION, found, post, rules

KEYS = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
RESULT = {"toolResult": {"toolUseId": "call_1", "content": [HELLO]}}


def findings_of(case, **arguments):
    claude = MockClaude(auto=True, **arguments)
    case(claude)
    return rules(claude)


@pytest.mark.parametrize(
    ("model_id", "expected"),
    [
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", []),
        ("global.anthropic.claude-opus-4-6-v1", []),
        (f"jp.{HAIKU}", []),
        (f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.{HAIKU}", []),
        ("anthropic.claude-opus-9", ["model-unknown"]),
        ("anthropic.claude-3-haiku-20240307-v1:0", ["model-retired"]),
        ("anthropic.claude-sonnet-4-6", ["platform-profile-required"]),
        (f"arn:aws:bedrock:us-east-1::foundation-model/{HAIKU}", ["platform-profile-required"]),
        ("us.anthropic.claude-haiku-4-5", ["model-not-found"]),
        ("us.anthropic.claude-haiku-4-5-20251001", ["model-not-found"]),
        ("us.anthropic.claude-opus-4-6", ["model-not-found"]),
        ("us.anthropic.claude-sonnet-4-6-v1:0", ["model-not-found"]),
        ("xx.anthropic.claude-sonnet-4-6", ["model-not-found"]),
        ("global.anthropic.claude-opus-4-1-20250805-v1:0", ["model-not-found"]),
    ],
)
def test_model_ids(model_id, expected):
    assert findings_of(with_id(model_id)) == expected
    assert findings_of(lambda claude: send(claude, model=model_id)) == expected


def test_a_model_outlives_the_api_only_on_its_cloud():
    assert findings_of(with_id("us.anthropic.claude-sonnet-4-5-20250929-v1:0"), strict_models=True) == []
    assert findings_of(lambda claude: post(claude, model="claude-sonnet-4-5")) == ["model-retired"]


@pytest.mark.parametrize("serve", [False, True])
def test_only_some_regions_take_a_base_id(serve):
    params = {"modelId": "anthropic.claude-sonnet-4-6", "messages": [user(HELLO)]}
    with MockClaude(auto=True, serve=serve) as claude:
        options = {**KEYS, "endpoint_url": claude.url} if serve else KEYS
        assert aws_client(region_name="eu-west-2", **options).converse(**params)["stopReason"] == "end_turn"
        seoul = aws_client(region_name="ap-northeast-2", **options)
        assert seoul.converse(**params | {"modelId": "anthropic.claude-sonnet-5"})["stopReason"] == "end_turn"
        claude.expect("platform-profile-required")
        with pytest.raises(botocore.exceptions.ClientError, match=r"ValidationException.*on-demand throughput"):
            aws_client(region_name="us-east-1", **options).converse(**params)


def test_mantle_refuses_the_apis_name():
    claude = MockClaude(auto=True)
    assert post(claude, path="/mantle/anthropic/v1/messages", model="claude-haiku-4-5-20251001").status_code == 404
    assert "Did you mean 'anthropic.claude-haiku-4-5'?" in claude.findings[0].message
    assert post(claude, path="/mantle/anthropic/v1/messages", model="anthropic.claude-haiku-4-5").status_code == 200


def test_strands_may_count_only_new_messages_and_be_refused_a_count():
    request = {"converse": {"messages": [user(RESULT)]}}
    with MockClaude() as claude:
        config = botocore.config.Config(user_agent_extra="strands-agents")
        client = aws_client(region_name="us-east-1", config=config, **KEYS)
        assert client.count_tokens(modelId=HAIKU, input=request)["inputTokens"] > 0
        with pytest.raises(botocore.exceptions.ClientError, match="doesn't support counting tokens"):
            client.count_tokens(modelId=f"us.{HAIKU}", input=request)
    assert claude.findings == []
    assert findings_of(lambda claude: send(claude, user(RESULT), toolConfig=TOOL_CONFIG)) == ["tool-result-orphan"]


def test_reasoning_config_acts_as_thinking():
    def ask(**config):
        return send(claude, model=f"us.{HAIKU}", additionalModelRequestFields={"reasoning_config": config})

    claude = MockClaude().reply(thinking("Hm."), "Hi.").reply("Hi.")
    assert "reasoningContent" in ask(type="enabled", budget_tokens=1024).json()["output"]["message"]["content"][0]
    assert ask(type="disabled").status_code == 200
    ask(type="enabled", budget_tokens=1)
    assert found(claude) == [("budget-too-small", "additionalModelRequestFields.reasoning_config.budget_tokens")]


def test_invoke_takes_bedrocks_own_fields_and_no_others():
    assert findings_of(invoke(**{"amazon-bedrock-guardrailConfig": {"tagSuffix": "xyz"}})) == []
    assert findings_of(invoke(guardrailConfig={})) == ["extra-field"]


def guarded(**content):
    return {"messages": [user({"guardContent": content})]}


ENUMS = {
    "CachePointType": lambda value: {"messages": [user(HELLO, {"cachePoint": {"type": value}})]},
    "CacheTTL": lambda value: {"messages": [user(HELLO, {"cachePoint": {"type": "default", "ttl": value}})]},
    "ConversationRole": lambda value: {"messages": [{"role": value, "content": [HELLO]}]},
    "DocumentFormat": lambda value: {"messages": [user(HELLO, document("a", format=value))]},
    "ImageFormat": lambda value: {"messages": [user({"image": {"format": value, "source": GIF}})]},
    "ToolResultStatus": lambda value: {"messages": [user({"toolResult": {**RESULT["toolResult"], "status": value}})]},
    "GuardrailConverseImageFormat": lambda value: guarded(image={"format": value, "source": GIF}),
    "GuardrailConverseContentQualifier": lambda value: guarded(text={**HELLO, "qualifiers": [value]}),
    "GuardrailTrace": lambda value: {"guardrailConfig": {"trace": value}},
    "GuardrailStreamProcessingMode": lambda value: {"guardrailConfig": {"streamProcessingMode": value}},
    "PerformanceConfigLatency": lambda value: {"performanceConfig": {"latency": value}},
    "ServiceTierType": lambda value: {"serviceTier": {"type": value}},
}


@pytest.mark.parametrize("shape", ENUMS)
def test_converse_has_the_enums_of_the_service_model(shape):
    def is_refused(value):
        return "converse-constraint" in findings_of(lambda claude: send(claude, **ENUMS[shape](value)))

    assert not any(map(is_refused, SERVICE.shape_for(shape).enum))
    assert is_refused("other")


@pytest.mark.parametrize(
    "fields",
    [
        {"requestMetadata": {"question": "why?"}},
        {"requestMetadata": dict.fromkeys("abcdefghijklmnopq", "")},
        {"additionalModelResponseFieldPaths": ["/stop_sequence"] * 11},
        {"guardrailConfig": {"guardrailIdentifier": "abc", "guardrailVersion": "latest"}},
    ],
)
def test_converse_has_the_limits_of_the_service_model(fields):
    assert findings_of(lambda claude: send(claude, **fields))[0] == "converse-constraint"


@pytest.mark.parametrize("value", [[1], "text", 0, False])
def test_a_results_json_must_be_an_object(value):
    assert findings_of(tool_round(content=[{"json": value}])) == ["converse-result-not-object"]


def test_converse_has_its_own_words_for_a_missing_result():
    call = {"toolUse": {"toolUseId": "call_1", "name": "get_weather", "input": {}}}
    refusal = send(MockClaude(), user(HELLO), assistant(call), user(HELLO), toolConfig=TOOL_CONFIG)
    assert refusal.json()["message"] == "Expected toolResult blocks at messages.2.content for the following Ids: call_1"


@pytest.mark.parametrize(("betas", "status"), [([], 400), (["context-management-2025-06-27"], 200)])
def test_no_recorder_strips_a_beta_from_the_body(betas, status):
    body = {**BODY, "context_management": {"edits": []}, "anthropic_beta": betas}
    uri = f"https://bedrock-runtime.us-east-1.amazonaws.com{INVOKE}"
    request = {"method": "POST", "uri": uri, "body": json.dumps(body)}
    response = {"status": 400, "headers": {}, "body": b'{"message": "No."}'}
    exchanges = from_vcrpy({"interactions": [{"request": request, "response": response}]})
    [audited] = audit(exchanges, Policy(), ModelTable())
    assert audited.predicted_status == status


def test_a_ready_client_of_an_sdk_that_can_only_sign(monkeypatch):
    class WithoutApiKey(anthropic.AnthropicBedrock):
        def __init__(self, *, aws_access_key=None, aws_secret_key=None, aws_region=None, http_client=None):
            keys = {"aws_access_key": aws_access_key, "aws_secret_key": aws_secret_key}
            super().__init__(aws_region=aws_region, http_client=http_client, **keys)

    monkeypatch.setattr(anthropic, "AnthropicBedrock", WithoutApiKey)
    client = MockClaude().reply("Hi.").client(platform="bedrock")
    message = client.messages.create(model=f"us.anthropic.{MODEL}", max_tokens=99, messages=[QUESTION])
    assert message.content[0].text == "Hi."
