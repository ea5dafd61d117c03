"""Real boto3 against the server's Converse routes."""

import json

import boto3
import botocore
import pytest

from mockclaude import CheckFailed, MockClaude, MockClaudeWarning, redacted_thinking, text, thinking, web_search
from mockclaude.checks.rules.platforms import CONVERSE
from mockclaude.replies.shapes import SHAKEN
from tests.platforms.converse_cases import (
    CACHE_POINT,
    CASES,
    HELLO,
    MODEL_ID,
    TOOL_CONFIG,
    assert_fits_the_service_model,
    assistant,
    send,
    user,
)
from tests.support import found, rules, weather_call

THINKING = {"thinking": {"type": "adaptive", "display": "summarized"}}
PARAMS = {"modelId": MODEL_ID, "toolConfig": TOOL_CONFIG, "additionalModelRequestFields": THINKING}
SESSION = boto3.Session(aws_access_key_id="test", aws_secret_access_key="test", region_name="us-east-1")
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def client_of(claude):
    config = botocore.config.Config(retries={"total_max_attempts": 1}, defaults_mode="legacy")
    return SESSION.client("bedrock-runtime", endpoint_url=claude.url, config=config)


def gathered(events):
    """The content that a faithful client makes of a stream."""
    parts = {}
    for event in events:
        [(name, payload)] = event.items()
        if name == "contentBlockStart":
            parts[payload["contentBlockIndex"]] = dict(payload["start"]["toolUse"])
        elif name == "contentBlockDelta":
            part, delta = parts.setdefault(payload["contentBlockIndex"], {}), payload["delta"]
            if "citation" in delta:
                part.setdefault("citations", []).append(delta["citation"])
                continue
            part["thought"] = "reasoningContent" in delta
            for key, piece in (delta.get("reasoningContent") or delta.get("toolUse") or delta).items():
                part[key] = part[key] + piece if key in part else piece
    return [as_item(part.pop("thought"), part) for part in parts.values()]


def as_item(thought, part):
    if thought:
        return {"reasoningContent": part if "redactedContent" in part else {"reasoningText": {"text": "", **part}}}
    if "citations" in part:
        return {"citationsContent": {"citations": part["citations"], "content": [{"text": part["text"]}]}}
    return {"toolUse": {**part, "input": json.loads(part["input"] or "{}")}} if "name" in part else part


def ask(client, messages, stream, **params):
    if stream:
        return gathered(client.converse_stream(messages=messages, **PARAMS | params)["stream"])
    return client.converse(messages=messages, **PARAMS | params)["output"]["message"]["content"]


def run_agent(claude, stream, edit=list, **params):
    client, messages = client_of(claude), [user(HELLO, CACHE_POINT)]
    while True:
        content = ask(client, messages, stream, **params)
        ids = [item["toolUse"]["toolUseId"] for item in content if "toolUse" in item]
        if not ids:
            return [*messages, assistant(*content)]
        results = [{"toolResult": {"toolUseId": id, "content": [{"json": {"celsius": 31}}]}} for id in ids]
        messages += [assistant(*edit(content)), user(*results)]


def scripted(**options):
    first = thinking("I need the forecast.\n"), redacted_thinking(), "Let me check.\n", weather_call()
    return MockClaude(serve=True, **options).reply(*first).reply("It is 31°C.")


@streamed_or_not
def test_a_tool_loop_with_thinking(stream):
    with scripted() as claude:
        _, first, _, last = run_agent(claude, stream)
    thought, redacted, said, call = first["content"]
    assert thought["reasoningContent"]["reasoningText"]["text"] == "I need the forecast.\n"
    assert redacted["reasoningContent"]["redactedContent"].decode() == claude.requests[0].response["content"][1]["data"]
    assert call["toolUse"]["toolUseId"].startswith("tooluse_") and call["toolUse"]["input"] == {"location": "Paris"}
    assert (said, last["content"], claude.findings) == ({"text": "Let me check.\n"}, [{"text": "It is 31°C."}], [])


@pytest.mark.parametrize("shape", [shape.name for shape in SHAKEN])
def test_every_shape_fits_botocores_model_and_can_be_echoed(shape):
    with scripted(shape=shape) as claude:
        assert run_agent(claude, True)[-1]["content"][-1]["text"].endswith("31°C.")
    for action in ("converse", "converse-stream"):
        claude = MockClaude(shape=shape).reply(thinking("Hm."), redacted_thinking(), "Let me check.", weather_call())
        assert_fits_the_service_model(send(claude, action=action, **PARAMS))


def stripping_thought(content):
    said = content[0]["reasoningContent"]["reasoningText"]
    return [{"reasoningContent": {"reasoningText": {**said, "text": said["text"].strip()}}}, *content[1:]]


def changing_input(content):
    return [*content[:3], CACHE_POINT, {"toolUse": {**content[3]["toolUse"], "input": {"location": "Rome"}}}]


@streamed_or_not
@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (stripping_thought, "messages.1.content.0.reasoningContent.reasoningText.text differs from character 20"),
        (changing_input, "messages.1.content.4.toolUse.input.location differs"),
        (lambda content: [content[0], *content[2:]], "the reasoningContent.redactedContent block was dropped"),
        (lambda content: content[2:], "[reasoningContent, reasoningContent.redactedContent, text, toolUse]"),
    ],
)
def test_an_echo_bug_fails_in_converses_words(edit, words, stream):
    refused = pytest.raises(botocore.exceptions.ClientError, match="ValidationException")
    with pytest.raises(CheckFailed) as failure, scripted() as claude, refused:
        run_agent(claude, stream, edit)
    assert words in str(failure.value)


def test_a_refusal_by_the_model_keeps_its_words_and_says_where():
    claude, unsigned = MockClaude(auto=True), {"reasoningContent": {"reasoningText": {"text": "Hm."}}}
    response = send(claude, user(HELLO), assistant(unsigned, HELLO), user(HELLO))
    assert response.json() == {
        "message": "The model returned the following errors: messages.1.content.0.thinking.signature: Field required"
    }
    path = "messages.1.content.0.reasoningContent.reasoningText.signature"
    assert found(claude) == [("signature-missing", path)] and path in claude.findings[0].message


@streamed_or_not
def test_what_converse_does_not_show_is_not_expected_back(stream):
    place = {"document_index": 0, "start_char_index": 0, "end_char_index": 4, "file_id": "file_1"}
    cited = text("It is hot.", citations=[{"type": "char_location", "cited_text": "Hot.", **place}])
    with MockClaude(serve=True).reply(thinking("Hm."), cited, weather_call()).reply("Done.") as claude:
        [citation] = run_agent(claude, stream)[1]["content"][1]["citationsContent"]["citations"]
    location = {"documentChar": {"documentIndex": 0, "start": 0, "end": 4}}
    assert citation == {"location": location, "sourceContent": [{"text": "Hot."}]}


def test_errors_and_failed_streams_are_boto3s_own():
    with MockClaude(serve=True).error(429).reply("One. " * 40, fault="error") as claude:
        client = client_of(claude)
        with pytest.raises(client.exceptions.ThrottlingException):
            ask(client, [user(HELLO)], False)
        with pytest.raises(botocore.exceptions.EventStreamError, match="serviceUnavailableException"):
            ask(client, [user(HELLO)], True)


def test_counting_agrees_with_usage():
    with MockClaude(serve=True, auto=True) as claude:
        client, request = client_of(claude), {"messages": [user(HELLO)], "toolConfig": TOOL_CONFIG}
        counted = client.count_tokens(modelId=MODEL_ID.removeprefix("us."), input={"converse": request})["inputTokens"]
        usage = client.converse(modelId=MODEL_ID, **request)["usage"]
    assert 0 < counted == usage["inputTokens"] == usage["totalTokens"] - usage["outputTokens"]


def test_a_stop_sequence_is_told_where_it_is_asked_for():
    asked = {
        "inferenceConfig": {"stopSequences": ["END"]},
        "additionalModelResponseFieldPaths": ["/stop_sequence", "/x"],
    }
    answer = send(MockClaude().reply("One END two"), **asked).json()
    assert (answer["stopReason"], answer["additionalModelResponseFields"]) == (
        "stop_sequence",
        {"stop_sequence": "END"},
    )


def test_a_field_that_bedrock_ignores_gets_a_notice():
    claude = MockClaude(auto=True)
    assert send(claude, **THINKING).status_code == 200
    assert found(claude) == [("converse-not-simulated", "thinking")]


def test_without_max_tokens_a_long_reply_is_whole():
    assert send(MockClaude().reply("word " * 9000)).json()["stopReason"] == "end_turn"


def test_a_beta_is_read_from_the_additional_fields():
    claude = MockClaude(auto=True)
    send(claude, additionalModelRequestFields={"anthropic_beta": ["newer-2031-01-01"]})
    assert rules(claude) == ["beta-unknown"]


def test_every_rule_has_its_cases():
    assert CASES.keys() == {rule.id for rule in CONVERSE.rules}


@pytest.mark.parametrize("rule", CONVERSE.rules, ids=lambda rule: rule.id)
def test_a_rule_fires_and_its_near_miss_passes(rule):
    breaking, near = MockClaude(auto=True), MockClaude(auto=True)
    response = CASES[rule.id][0](breaking)
    assert (rules(breaking), response.status_code) == ([rule.id], 200 if rule.verdict == "notice" else 400)
    assert (CASES[rule.id][1](near).status_code, near.findings) == (200, [])


def test_a_scripted_block_that_converse_cannot_show_is_left_out_with_a_notice():
    with pytest.warns(MockClaudeWarning, match="left out: server_tool_use"), MockClaude(serve=True) as claude:
        claude.reply(web_search("heat"), "It is hot.")
        reply = client_of(claude).converse(**PARAMS, messages=[user(HELLO)])
    assert reply["output"]["message"]["content"] == [{"text": "It is hot."}]
    assert rules(claude) == ["block-left-out"]
