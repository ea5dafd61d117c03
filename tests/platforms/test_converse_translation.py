"""Converse to Messages and back, on requests drawn from botocore's own description of the API."""

import json
from base64 import b64encode
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mockclaude import MockClaude
from mockclaude.api.stream import Style, to_events, to_message
from mockclaude.cassette.format.folding import fold, unfold
from mockclaude.platforms.converse import reply, stream
from mockclaude.platforms.converse.items import to_item
from mockclaude.platforms.converse.paths import converse_path
from mockclaude.platforms.converse.request import ADDITIONAL, INFERENCE, to_messages
from mockclaude.platforms.converse.shape import broken_constraints, members
from tests.platforms.converse_cases import CACHE_POINT, HELLO, MODEL_ID, SERVICE, SPEC, assistant, document, send, user
from tests.support import post

WORDS = st.text("ab é\n", min_size=1, max_size=4)
SCALARS = st.none() | st.booleans() | st.integers(-2, 2) | WORDS
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2))
OBJECTS = st.dictionaries(WORDS, SCALARS, max_size=2)
ADDITIONAL_FIELDS = {"thinking": OBJECTS, "top_k": st.integers(), "anthropic_beta": st.lists(WORDS, max_size=2)}
BY_MEMBER = {
    "uri": st.just("s3://bucket/key"),
    "bucketOwner": st.just("123456789012"),
    "guardrailIdentifier": st.just("abc"),
    "guardrailVersion": st.sampled_from(["1", "DRAFT"]),
    "requestMetadata": st.just({"team": "search"}),
    "schema": OBJECTS.map(json.dumps),
    ADDITIONAL: st.fixed_dictionaries({}, optional=ADDITIONAL_FIELDS).filter(bool),
}


def valid(shape):
    """Values as they go over the wire. An empty list or object is drawn only where it is required."""
    if shape.type_name == "list":
        return st.lists(valid(shape.member), min_size=1, max_size=3)
    if shape.type_name == "map":
        return st.dictionaries(WORDS, valid(shape.value), min_size=1, max_size=2)
    if shape.type_name == "string":
        plain = st.text("ab_", min_size=1, max_size=3) if "pattern" in shape.metadata else WORDS
        return st.sampled_from(shape.enum) if shape.enum else plain
    if shape.type_name != "structure":
        blobs = st.binary(min_size=1, max_size=4).map(lambda data: b64encode(data).decode())
        return {"blob": blobs, "boolean": st.booleans(), "float": st.floats(0, 1)}.get(
            shape.type_name, st.integers(1, 9)
        )
    if shape.is_document_type:
        return OBJECTS
    inner = {name: BY_MEMBER.get(name, valid(each)) for name, each in shape.members.items() if name != "modelId"}
    if shape.is_tagged_union:
        return st.one_of([st.fixed_dictionaries({name: each}) for name, each in inner.items()])
    required = {name: inner.pop(name) for name in shape.required_members if name in inner}
    return st.fixed_dictionaries(required, optional=inner).filter(lambda value: value or not shape.members)


ITEMS = valid(SERVICE.shape_for("ContentBlock"))
MESSAGES = st.lists(valid(SERVICE.shape_for("Message")), min_size=1, max_size=3)
REQUESTS = st.builds(
    lambda rest, each: {**rest, "messages": each}, valid(SERVICE.shape_for("ConverseRequest")), MESSAGES
)


def item_of(block):
    """The reverse of the translation, for the blocks that only a request holds."""
    kind, source = block.get("type"), block.get("source")
    if kind is None:
        spec = {name: block.get(name) for name in ("name", "description", "strict")}
        return {"toolSpec": members({**spec, "inputSchema": {"json": block["input_schema"]}})}
    if kind == "image":
        return {"image": {"format": source["media_type"].removeprefix("image/"), "source": {"bytes": source["data"]}}}
    if kind == "document":
        name = {"base64": "bytes", "text": "text", "content": "content"}[source["type"]]
        data = list(map(item_of, source["content"])) if name == "content" else source["data"]
        options = {"context": block.get("context"), "citations": block.get("citations")}
        return {"document": members({"name": block["title"], "source": {name: data}, **options})}
    if kind == "search_result":
        fields = {name: block.get(name) for name in ("source", "title", "citations")}
        return {"searchResult": members({**fields, "content": list(map(item_of, block["content"]))})}
    if kind == "tool_result":
        status = {True: "error", False: "success"}.get(block.get("is_error"))
        content = list(map(item_of, block["content"]))
        return {"toolResult": members({"toolUseId": block["tool_use_id"], "content": content, "status": status})}
    if kind == "tool_use":
        return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
    if kind in ("tool_addition", "tool_removal"):
        tool = {name.replace("_name", "Name"): value for name, value in block["tool"].items()}
        return {f"tool{kind[5:].title()}": {"tool": tool}}
    return to_item(block)


def items_of(blocks, path, kept, has_block):
    """`has_block` tells whether a kept item replaces a block, or had none."""
    items, waiting = [], list(blocks)
    while waiting or f"{path}.{len(items)}" in kept:
        item = kept.get(f"{path}.{len(items)}")
        block = waiting.pop(0) if item is None or has_block(item) else {}
        items.append(item or item_of(block))
        if marker := block.get("cache_control"):
            items.append({"cachePoint": {**marker, "type": "default"}})
    return items


def to_converse(body, betas, kept):
    body = dict(body)
    messages = [
        {**each, "content": items_of(each["content"], f"messages.{i}.content", kept, lambda x: "cachePoint" not in x)}
        for i, each in enumerate(body.pop("messages"))
    ]
    system = items_of(body.pop("system", []), "system", kept, lambda item: "text" in item.get("guardContent", ()))
    tools = items_of(body.pop("tools", []), "toolConfig.tools", kept, lambda item: False)
    choice, output = dict(body.pop("tool_choice", {})), body.pop("output_config", {})
    choice = {choice.pop("type"): choice} if choice else None
    format = output.get("format")
    format = format and {"type": format["type"], "structure": {"jsonSchema": {"schema": json.dumps(format["schema"])}}}
    parts = {
        "messages": messages,
        "system": system,
        "inferenceConfig": {theirs: body.pop(ours) for theirs, ours in INFERENCE.items() if ours in body},
        "toolConfig": members({"tools": tools or None, "toolChoice": choice}),
        "outputConfig": members({"effort": output.get("effort"), "textFormat": format}),
        ADDITIONAL: body,
    }
    request = {name: part for name, part in parts.items() if part}
    for path, value in sorted(kept.items(), key=lambda each: -len(each[0])):  # a whole item outranks its parts
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
        place = request
        for step in steps:
            place = place[step] if isinstance(place, list) else place.setdefault(step, {})
        place[last] = value
    assert betas == request.get(ADDITIONAL, {}).get("anthropic_beta", [])
    return request


@given(REQUESTS)
def test_a_request_loses_nothing(request):
    sent = deepcopy(request)
    assert broken_constraints(request) == []
    assert to_converse(*deepcopy(to_messages(request))) == sent == request


@given(st.lists(ITEMS, min_size=1, max_size=8))
def test_content_loses_nothing(content):
    request = {"messages": [user(*content)]}
    assert to_converse(*deepcopy(to_messages(request))) == request


def test_only_what_has_no_word_is_kept_aside():
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}
    call = {"toolUse": {"toolUseId": "a", "name": "get_weather", "input": {}}}
    result = {"toolResult": {"toolUseId": "a", "content": [HELLO, {"json": {"t": 31}}], "status": "error"}}
    turns = [user(HELLO, CACHE_POINT), assistant(thought, {"reasoningContent": {"redactedContent": "YWJj"}}, call)]
    body, _, kept = to_messages({"messages": [*turns, user(result)], "requestMetadata": {"a": "b"}})
    assert kept == {"requestMetadata": {"a": "b"}, "messages.2.content.0.toolResult.content.1": {"json": {"t": 31}}}
    texts = [{"type": "text", "text": "Hello."}, {"type": "text", "text": '{"t":31}'}]
    assert [message["content"] for message in body["messages"]] == [
        [{**texts[0], "cache_control": {"type": "ephemeral"}}],
        [
            {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
            {"type": "redacted_thinking", "data": "abc"},
            {"type": "tool_use", "id": "a", "name": "get_weather", "input": {}},
        ],
        [{"type": "tool_result", "tool_use_id": "a", "content": texts, "is_error": True}],
    ]


def test_documents_that_cannot_be_read_are_still_told_apart():
    requests = [{"messages": [user(document("a", {"bytes": data}, "docx"))]} for data in ("UEsx", "UEsy")]
    assert to_messages(requests[0]).body != to_messages(requests[1]).body


@given(st.lists(ITEMS, max_size=5), valid(SERVICE.shape_for("StopReason")), valid(SERVICE.shape_for("TokenUsage")))
def test_a_recorded_reply_loses_nothing(content, reason, usage):
    sent = {"output": {"message": assistant(*content)}, "stopReason": reason, "usage": usage, "trace": {"a": 1}}
    assert reply.to_reply(reply.from_reply(sent, reply.empty_message("id", "model")), {}) == sent


CITATION = {"type": "page_location", "cited_text": "Hot.", "document_index": 0, "start_page_number": 1}
BLOCKS = [
    {"type": "thinking", "thinking": "", "signature": "c2ln"},
    {"type": "thinking", "thinking": "Hm. " * 20, "signature": "c2ln"},
    {"type": "redacted_thinking", "data": "ZGF0YQ=="},
    {"type": "text", "text": "It is hot.", "citations": [{**CITATION, "file_id": None}]},
    {"type": "text", "text": "Let me look."},
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "heat"}},
    {"type": "tool_use", "id": "a", "name": "get_weather", "input": {"in": "Paris"}, "caller": {"type": "direct"}},
]


@given(st.lists(st.sampled_from(BLOCKS), max_size=5), st.booleans(), st.integers(0, 40))
def test_a_stream_tells_what_the_client_can_see_wherever_it_stops(content, silent, cut):
    start = reply.empty_message("id", "model")
    events = to_events({**start, "content": content, "stop_reason": "tool_use"}, Style(silent_empty_thinking=silent))
    sent = list(stream.to_converse(events, {}))
    told = to_message(stream.from_converse(sent, start))
    assert (told["content"], told["stop_reason"]) == (reply.as_seen(content), "tool_use")
    failed = [*sent[:cut], ("error", {"type": "error"})]
    assert list(stream.to_converse(stream.from_converse(failed, start), {})) == failed


def test_a_trace_loses_its_account():
    sent = {"output": {}, "trace": {"guardrailArn": "arn:aws:bedrock:us-east-1:123456789012:guardrail/a"}}
    assert "123456789012" not in json.dumps(reply.from_reply(sent, {}))


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("messages.0.content.1", "messages.0.content.2"),
        ("messages.0.content.0.cache_control.ttl", "messages.0.content.1.cachePoint.ttl"),
        ("messages.0.content.1.title", "messages.0.content.2.document.name"),
        ("messages.1.content.0.thinking", "messages.1.content.0.reasoningContent.reasoningText.text"),
        ("messages.1.content.0.thinking.signature", "messages.1.content.0.reasoningContent.reasoningText.signature"),
        ("messages.1.content.1.text", "messages.1.content.1.text"),
        ("messages.1.content.2.input.id", "messages.1.content.3.toolUse.input.id"),
        ("messages.1.content.2.id", "messages.1.content.3.toolUse.toolUseId"),
        ("messages.2.content.0.content.0.text", "messages.2.content.0.toolResult.content.0.json"),
        ("messages.7.content.0", "messages.7.content.0"),
        ("system.1.text", "system.2.text"),
        ("tools.1.input_schema.type", "toolConfig.tools.2.toolSpec.inputSchema.json.type"),
        ("tools.2.type", f"{ADDITIONAL}.tools.0.type"),
        ("thinking.budget_tokens", f"{ADDITIONAL}.thinking.budget_tokens"),
        ("stop_sequences.0", "inferenceConfig.stopSequences.0"),
        ("output_config.effort", "outputConfig.effort"),
        ("", ""),
    ],
)
def test_paths(path, sent):
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm."}}}
    call = {"toolUse": {"toolUseId": "a", "name": "a", "input": {"id": 1}}}
    result = {"toolResult": {"toolUseId": "a", "content": [{"json": {}}]}}
    request = {
        "messages": [
            user(HELLO, CACHE_POINT, document("a")),
            assistant(thought, HELLO, CACHE_POINT, call),
            user(result),
        ],
        "system": [HELLO, CACHE_POINT, HELLO],
        "toolConfig": {"tools": [{"toolSpec": SPEC}, CACHE_POINT, {"toolSpec": SPEC}]},
        ADDITIONAL: {"tools": [{"type": "bash_20250124"}]},
    }
    assert converse_path(path, request) == sent


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        yield from places(inner) if isinstance(inner, dict | list) else ()


@given(REQUESTS, st.data(), st.sampled_from(["converse", "converse-stream", "count-tokens"]))
def test_a_damaged_request_is_answered_or_refused(request, data, action):
    request = deepcopy(request)
    place, key = data.draw(st.sampled_from(list(places(request))))
    place[key] = data.draw(JSON)
    body = {"input": {"converse": request}} if action == "count-tokens" else request
    response = post(MockClaude(auto=True), body, path=f"/model/{MODEL_ID}/{action}")
    assert (response.status_code, response.headers.get("x-amzn-errortype")) in [
        (200, None),
        (400, "ValidationException"),
    ]


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ({"type": "tool_use", "id": "a"}, "messages.0.content.0: must set exactly one of the following keys: text,"),
        ({**HELLO, **CACHE_POINT}, "messages.0.content.0: must set exactly one"),
        ({"reasoningContent": {"redactedContent": "a"}}, "reasoningContent.redactedContent: Input should be base64"),
        ({"reasoningContent": {"reasoningText": {"signature": "a"}}}, "reasoningText.text: Field required"),
    ],
)
def test_a_malformed_item_is_named(item, words):
    assert words in send(MockClaude(auto=True), user(item)).json()["message"]


@pytest.mark.parametrize("payload", [{}, {"bytes": "e30="}, {"type": 1}])
def test_an_ordinary_frame_named_error_leaves_a_cassette_readable(payload):
    events = stream.from_converse([("error", payload)], {})
    assert unfold(fold(events)) == events
    assert list(stream.to_converse(events, {})) == [("error", payload)]
