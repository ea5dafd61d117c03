"""Seeded properties. HYPOTHESIS_PROFILE=long runs many more, unseeded."""

import json
from copy import deepcopy
from itertools import cycle

import anthropic
from hypothesis import assume, given
from hypothesis import strategies as st

from mockclaude import MockClaude, redacted_thinking, thinking, tool_use
from mockclaude.api import sse
from mockclaude.api.stream import Style, to_events
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.format.decoding import decode
from mockclaude.cassette.format.encoding import Encoder
from mockclaude.checks.table import RULES
from mockclaude.replies.shapes import SHAKEN
from mockclaude.views import page, terminal
from tests.checks.cases import CASES, MARK
from tests.support import MODEL, PARAMS, QUESTION, ask, assistant, blocks, echo_back, found, http_library, post


def json_values(text):
    scalars = (
        st.none()
        | st.booleans()
        | st.integers(-(2**70), 2**70)
        | st.floats(allow_nan=False, allow_infinity=False)
        | text
    )
    return st.recursive(
        scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3), max_leaves=6
    )


WORDS = st.text(max_size=30).filter(str.strip)
ANY_TEXT = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(
    ["\ud83d", "$removed", "role", "reply", "type"]
)
VALUES = json_values(st.text(max_size=8))
BLOCKS = st.one_of(
    WORDS,
    st.builds(thinking, st.text(max_size=30)),
    st.builds(redacted_thinking),
    st.builds(tool_use, st.just("get_weather"), st.dictionaries(st.text(max_size=5), VALUES, max_size=3)),
)
REPLIES = st.lists(BLOCKS, min_size=1, max_size=5)
SHAPES = st.sampled_from([*(shape.name for shape in SHAKEN), "mixed"])


@given(REPLIES, SHAPES, st.lists(st.integers(1, 200), min_size=1, max_size=5))
def test_any_reply_in_any_chunking_reads_back_through_the_sdk(script, shape, sizes):
    claude = MockClaude().reply(script, shape=shape)
    body = post(claude, stream=True, **PARAMS).content

    def chunks():
        offset = 0
        for size in cycle(sizes):
            if offset >= len(body):
                return
            yield body[offset : offset + size]
            offset += size

    transport = http_library.MockTransport(lambda request: http_library.Response(200, content=chunks()))
    client = anthropic.Anthropic(api_key="test", http_client=http_library.Client(transport=transport))
    read = [
        {key: value for key, value in block.items() if key != "parsed_output"}
        for block in blocks(ask(client, stream=True))
    ]
    assert read == claude.requests[0].response["content"]


def respelt(value):
    if isinstance(value, dict):
        return {key: respelt(value[key]) for key in reversed(value)}
    if isinstance(value, list):
        return list(map(respelt, value))
    return float(value) if type(value) is int and abs(value) < 2**53 else value


@given(REPLIES, SHAPES, st.sampled_from([MODEL, "claude-fable-5-1"]), st.randoms(use_true_random=False))
def test_any_faithful_echo_passes(script, shape, model, random):
    def faithful(content):
        turns = []
        for block in respelt(content):
            optional = {"text": {"citations": random.choice([None, []])}, "tool_use": {"toolset_name": None}}
            if block["type"] in optional and random.random() < 0.5:
                block = {key: value for key, value in block.items() if key != "caller"} | optional[block["type"]]
            if not turns or random.random() < 0.2:
                turns.append({"role": "assistant", "content": []})
            turns[-1]["content"].append(block)
        if "thinking" not in turns[-1]["content"][-1]["type"] and random.random() < 0.5:
            turns[-1]["content"][-1]["cache_control"] = MARK
        return turns

    claude, response = echo_back(script, faithful, first={"shape": shape}, model=model)
    assert response.status_code == 200 and not [each for each in claude.findings if each.rule != "reply-unrealistic"]


def places(value, path=()):
    yield path
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from places(item, (*path, key))


def replaced(value, path, change):
    if not path:
        return change(value)
    value = deepcopy(value)
    value[path[0]] = replaced(value[path[0]], path[1:], change)
    return value


@given(REPLIES, st.data())
def test_any_single_change_to_an_echo_is_found_at_its_path(script, data):
    chosen = []

    def edit(content):
        options = [path for path in places(content) if len(path) > 1 and path[1] not in ("type", "caller")]
        chosen.extend(data.draw(st.sampled_from(options)))
        return replaced(content, chosen, lambda old: {**old, "added!": 1} if isinstance(old, dict) else f"{old}x")

    claude, _ = echo_back(script, edit)
    path = ".".join(map(str, ["messages.1.content", *chosen]))
    [finding] = [each for each in claude.findings if each.rule != "reply-unrealistic"]
    assert any(change.path.removesuffix(".added!") == path for change in finding.changes), found(claude)


@given(REPLIES, st.data())
def test_any_dropped_block_is_found(script, data):
    assume(len(script) > 1)
    index = data.draw(st.integers(0, len(script) - 1))
    _, response = echo_back(script, lambda content: content[:index] + content[index + 1 :])
    assert response.status_code == 400


MESSAGES = st.sampled_from(
    [QUESTION, assistant("Hi."), assistant({"type": "text", "text": "Hi.", "cache_control": MARK})]
)
ANYTHING = json_values(ANY_TEXT)
STREAMS = st.builds(
    lambda script, size: to_events(post(MockClaude().reply(script), **PARAMS).json(), Style(delta_size=size)),
    REPLIES,
    st.integers(1, 9),
)


@st.composite
def exchanges(draw):
    messages = st.lists(MESSAGES | st.fixed_dictionaries({"role": ANYTHING, "content": ANYTHING}), max_size=4)
    request = draw(ANYTHING | st.fixed_dictionaries({"messages": messages | ANYTHING}, optional={"system": ANYTHING}))
    if draw(st.booleans()):
        return Exchange(request=request, status=draw(st.sampled_from([200, 400])), response=draw(ANYTHING))
    events = draw(STREAMS)
    if draw(st.booleans()):
        path = draw(st.sampled_from([path for path in places(events) if len(path) > 1 and path[1] != "type"]))
        events = replaced(events, path, lambda old: draw(ANYTHING))
    return Exchange(request=request, events=events[: draw(st.integers(1, 60))], dropped=draw(st.booleans()))


@given(st.lists(exchanges(), max_size=4))
def test_any_cassette_survives_saving_and_loading(originals):
    loaded = decode(json.loads(Encoder(originals).text().encode("utf-8", "backslashreplace")))

    def exactly(listed):
        return [
            json.dumps([each.request, each.status, each.response, each.events, each.dropped], sort_keys=True)
            for each in listed
        ]

    assert exactly(loaded) == exactly(originals)


@given(
    st.text() | st.lists(st.sampled_from(["event: a", "data: {", '"type":"a"}', "\n", "\n", "\r", ":"])).map("".join)
)
def test_any_text_reads_as_events_that_write_back_the_same(text):
    events = sse.parse(text)
    assert sse.parse(b"".join(map(sse.frame, events)).decode()) == events


SMALL_CASES = [case for pair in CASES.values() for case in pair if not callable(case) and len(str(case)) < 2000]
ODD = VALUES | st.sampled_from(
    ["thinking", "tool_use", "compaction", "fallback", "system", "continue", [{}], [[]], {"type": {}}]
)


@given(
    st.sampled_from(SMALL_CASES),
    st.sampled_from([{}, {"check": "off"}, {"allow": list(RULES)}]),
    st.booleans(),
    st.data(),
)
def test_no_json_body_crashes_the_core(case, arguments, stream, data):
    claude = MockClaude(auto=["get_weather"], shape="mixed", **arguments)
    body = {**PARAMS, "messages": [QUESTION], "stream": stream, **case}
    headers, path = body.pop("headers", {}), body.pop("path", "/v1/messages")
    for _ in range(data.draw(st.integers(1, 3))):
        body = replaced(body, data.draw(st.sampled_from(list(places(body)))), lambda old: data.draw(ODD))
    for _ in range(2):
        response = post(claude, content=json.dumps(body), headers=headers, path=path)
        if response.status_code != 200:
            assert response.status_code == RULES[response.headers["x-mockclaude-rule"]].status
            assert response.json()["error"]["message"]
    assert "reply-failed" not in [finding.rule for finding in claude.findings]
    records = claude._double.journal().records
    assert isinstance(page.static_page("", records) + terminal.transcript(records), str)


def test_a_compaction_of_no_messages_does_not_crash_with_check_off():
    claude = MockClaude(auto=True, check="off", shape="mixed")
    fields = {"model": [None], "messages": [], "thinking": {"type": "adaptive"}, "compaction": {"type": "summarize"}}
    assert post(claude, headers={"anthropic-beta": "compact-2026-09-04"}, **fields).status_code == 200
