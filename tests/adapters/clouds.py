"""Each cloud client as a function that takes a conversation and gives the reply's blocks."""

import asyncio
import json
from functools import cache

import aiobotocore.session
import anthropic
import boto3
import botocore.session
import pytest

from mockclaude import redacted_thinking, thinking
from tests.support import MODEL, PARAMS, QUESTION, assistant, blocks, results_for, user, weather_call

BEDROCK_MODEL = f"us.anthropic.{MODEL}"
SDK_CLIENTS = {
    "AnthropicBedrock": ("bedrock", BEDROCK_MODEL, {"aws_region": "eu-west-1"}),
    "AnthropicBedrockMantle": ("bedrock", f"anthropic.{MODEL}", {"aws_region": "eu-west-1"}),
    "AnthropicVertex": ("vertex", MODEL, {"region": "us-east5", "project_id": "acme-prod-7"}),
    "AnthropicFoundry": ("foundry", MODEL, {"resource": "acme", "azure_ad_token_provider": lambda: 1 / 0}),
    "AnthropicAWS": ("aws", MODEL, {"aws_region": "eu-west-1", "workspace_id": "wrkspc_1"}),
    "AnthropicGoogleCloud": ("google-cloud", MODEL, {"workspace_id": "wrkspc_1"}),
}
INVOKE = {name: value for name, value in PARAMS.items() if name != "model"} | {
    "anthropic_version": "bedrock-2023-05-31"
}
CONVERSE = {
    "modelId": BEDROCK_MODEL,
    "inferenceConfig": {"maxTokens": 4096},
    "additionalModelRequestFields": {"thinking": PARAMS["thinking"]},
    "toolConfig": {
        "tools": [{"toolSpec": {"name": "get_weather", "inputSchema": {"json": PARAMS["tools"][0]["input_schema"]}}}]
    },
}
ASKED = [{"role": "user", "content": [{"text": QUESTION["content"]}]}]


def script(claude):
    claude.reply(thinking("I need the forecast."), redacted_thinking(), weather_call()).reply("It is 31°C.")


def without_redacted(content):
    return [block for block in content if "redacted" not in str(block)]


def sdk_class(name):
    return getattr(anthropic, name, None) or pytest.skip(f"this SDK has no {name}")


def sdk_loop(client, model, stream=False, edit=list):
    async def ask_async(params):
        if not stream:
            return await client.messages.create(**params)
        async with client.messages.stream(**params) as events:
            return await events.get_final_message()

    def ask(messages):
        params = PARAMS | {"model": model, "messages": messages}
        if type(client).__name__.startswith("Async"):
            return blocks(asyncio.run(ask_async(params)))
        if not stream:
            return blocks(client.messages.create(**params))
        with client.messages.stream(**params) as events:
            return blocks(events.get_final_message())

    content = ask([QUESTION])
    return ask([QUESTION, assistant(*edit(content)), user(*results_for(content))])[-1]["text"]


@cache
def _loader():
    return botocore.session.Session().get_component("data_loader")


def aws_client(service="bedrock-runtime", **options):
    session = botocore.session.Session()
    session.register_component("data_loader", _loader())  # reading the service models again would take a while
    return boto3.Session(botocore_session=session).client(service, **options)


class Blocking:
    """An aiobotocore client behind boto3's interface. Each body is read to its end."""

    def __init__(self, **options):
        self.session, self.options = aiobotocore.session.get_session(), options
        self.session.register_component("data_loader", _loader())

    def __getattr__(self, operation):
        async def call(params):
            async with self.session.create_client("bedrock-runtime", **self.options) as client:
                response = await getattr(client, operation)(**params)
                if operation == "invoke_model":
                    response["body"] = [await response["body"].read()]
                elif operation.endswith("stream"):
                    key = "body" if "body" in response else "stream"
                    response[key] = [event async for event in response[key]]
                return response

        return lambda **params: asyncio.run(call(params))


def invoke(client, messages=(QUESTION,), stream=False, model=BEDROCK_MODEL):
    params = {"modelId": model, "body": json.dumps(INVOKE | {"messages": messages})}
    if not stream:
        return json.loads(b"".join(client.invoke_model(**params)["body"]))["content"]
    content, arguments = [], ""
    for frame in client.invoke_model_with_response_stream(**params)["body"]:
        event = json.loads(frame["chunk"]["bytes"])
        content += [event["content_block"]] if "content_block" in event else []
        arguments += event.get("delta", {}).get("partial_json", "")
        for field in event.get("delta", {}).keys() & {"text", "thinking", "signature"}:
            content[-1][field] = content[-1].get(field, "") + event["delta"][field]
    return [block | {"input": json.loads(arguments)} if "input" in block else block for block in content]


def converse(client, messages=ASKED, stream=False):
    if not stream:
        return client.converse(**CONVERSE, messages=messages)["output"]["message"]["content"]
    parts = {}
    for event in client.converse_stream(**CONVERSE, messages=messages)["stream"]:
        if detail := event.get("contentBlockStart") or event.get("contentBlockDelta"):
            [(kind, fields)] = (detail.get("start") or detail["delta"]).items()
            joined = parts.setdefault(detail["contentBlockIndex"], (kind, {}))[1]
            for name, value in fields.items() if kind != "text" else [("text", fields)]:
                joined[name] = joined[name] + value if name in joined else value
    return [_converse_block(*part) for part in parts.values()]


def _converse_block(kind, fields):
    if kind == "toolUse":
        return {kind: fields | {"input": json.loads(fields["input"])}}
    return fields if kind == "text" else {kind: fields if "redactedContent" in fields else {"reasoningText": fields}}


def invoke_loop(client, stream=False, edit=list, model=BEDROCK_MODEL):
    content = invoke(client, stream=stream, model=model)
    return invoke(client, [QUESTION, assistant(*edit(content)), user(*results_for(content))], stream, model)[-1]["text"]


def converse_loop(client, stream=False, edit=list):
    content = converse(client, stream=stream)
    result = {"toolResult": {"toolUseId": content[-1]["toolUse"]["toolUseId"], "content": [{"text": "31°C"}]}}
    turns = [{"role": "assistant", "content": edit(content)}, {"role": "user", "content": [result]}]
    return converse(client, [*ASKED, *turns], stream)[-1]["text"]
