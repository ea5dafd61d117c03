"""For each of Converse's own rules: a request that breaks it, and a near miss."""

import json
from base64 import b64encode
from functools import partial

import botocore.session
from botocore.eventstream import EventStreamBuffer
from botocore.validate import validate_parameters

from tests.support import post

MODEL_ID = "us.anthropic.claude-sonnet-4-6"
SCHEMA = {"type": "object", "properties": {"location": {"type": "string"}}, "required": ["location"]}
SPEC = {"name": "get_weather", "description": "The weather in a place.", "inputSchema": {"json": SCHEMA}}
TOOL_CONFIG = {"tools": [{"toolSpec": SPEC}]}
HELLO = {"text": "Hello."}
CACHE_POINT = {"cachePoint": {"type": "default"}}
IN_S3 = {"s3Location": {"uri": "s3://bucket/key"}}
GIF = {"bytes": b64encode(b"GIF89a\x01\x00\x01\x00\x00\x00\x00;").decode()}
SERVICE = botocore.session.get_session().get_service_model("bedrock-runtime")


def assert_fits_the_service_model(response):
    """Stricter than botocore's parser, which skips what it does not know and misses what is left out."""
    assert response.status_code == 200, response.text
    if response.headers["content-type"] == "application/json":
        validate_parameters(response.json(), SERVICE.shape_for("ConverseResponse"))
        return
    frames = EventStreamBuffer()
    frames.add_data(response.content)
    events = [(frame.headers[":event-type"], json.loads(frame.payload)) for frame in frames]
    assert [name for name, _ in events[:1] + events[-2:]] == ["messageStart", "messageStop", "metadata"]
    for name, payload in events:
        payload.pop("p", None)
        validate_parameters({name: payload}, SERVICE.shape_for("ConverseStreamOutput"))


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def send(claude, *messages, action="converse", model=MODEL_ID, **fields):
    return post(claude, {"messages": list(messages or [user(HELLO)]), **fields}, path=f"/model/{model}/{action}")


def asking(*messages, **fields):
    return lambda claude: send(claude, *messages, **fields)


def saying(*content):
    return asking(user(*content))


def tool_round(input=None, config=TOOL_CONFIG, **result):
    call = {"toolUse": {"toolUseId": "call_1", "name": "get_weather", "input": {} if input is None else input}}
    answer = {"toolResult": {"toolUseId": "call_1", "content": [{"text": ""}], **result}}
    return asking(user(HELLO), assistant(call), user(answer), toolConfig=config)


def document(name, source=None, format="txt"):
    return {"document": {"name": name, "format": format, "source": source or {"bytes": "SGk="}}}


def with_tool_named(name):
    return asking(toolConfig={"tools": [{"toolSpec": {**SPEC, "name": name}}]})


beside_text = partial(saying, HELLO)

CASES = {
    "converse-malformed": (asking({"role": "user", "content": "Hello."}), saying({"type": "text", **HELLO})),
    "converse-constraint": (with_tool_named("a" * 65), with_tool_named("a" * 64)),
    "converse-tool-config-missing": (tool_round(config=None), tool_round()),
    "converse-content-empty": (asking(user(HELLO), assistant(), user(HELLO)), asking(user(HELLO), user(HELLO))),
    "converse-text-blank": (beside_text({"text": ""}), beside_text({"text": " "})),
    "converse-tool-input-not-object": (tool_round("{}"), tool_round({})),
    "converse-result-not-object": (tool_round(content=[{"json": []}]), tool_round(content=[{"json": {}}])),
    "converse-error-result-empty": (tool_round(status="error", content=[]), tool_round(status="success", content=[])),
    "converse-nothing-to-cache": (saying(CACHE_POINT, HELLO), saying(HELLO, CACHE_POINT)),
    "converse-video": (
        beside_text({"video": {"format": "mp4", "source": GIF}}),
        beside_text({"image": {"format": "gif", "source": GIF}}),
    ),
    "converse-s3-source": (
        beside_text({"image": {"format": "gif", "source": IN_S3}}),
        tool_round(content=[document("Report", IN_S3, "pdf")]),
    ),
    "converse-document-name": (beside_text(document("notes.txt")), beside_text(document("my_notes (1)"))),
    "converse-document-name-repeated": (
        beside_text(document("a"), document("a")),
        beside_text(document("a"), document("b")),
    ),
    "converse-document-without-text": (saying(document("a")), saying(document("a"), HELLO)),
    "converse-many-documents": (beside_text(*map(document, "abcdef")), beside_text(*map(document, "abcde"))),
    "converse-not-simulated": (
        asking(guardrailConfig={"guardrailIdentifier": "abc", "guardrailVersion": "1"}),
        asking(requestMetadata={"team": "search"}),
    ),
}
