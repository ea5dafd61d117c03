import json
from functools import partial
from types import SimpleNamespace

import anthropic
import pytest

from mockclaude import MockClaude, cite, code_execution, mcp_call, tool_search, web_fetch, web_search
from mockclaude.adapters.intercept.transport import Transport
from mockclaude.double.double import Double
from mockclaude.double.settings import Settings
from mockclaude.explore.assistant import Assistant
from mockclaude.explore.director import Director
from mockclaude.explore.scorecard import score
from mockclaude.explore.situation import read_situation
from mockclaude.explore.trial import Trial
from mockclaude.replies.shapes import BY_NAME
from tests.support import (
    ADAPTIVE,
    MODEL,
    QUESTION,
    WEATHER,
    assistant,
    blocks,
    kinds,
    results_for,
    rules,
    user,
    weather_call,
)

SEARCH = {"type": "web_search_20250305", "name": "web_search"}
FETCH = {"type": "web_fetch_20250910", "name": "web_fetch", "citations": {"enabled": True}}
CODE = {"type": "code_execution_20250825", "name": "code_execution"}
OLD_CODE = {**CODE, "type": "code_execution_20250522"}
REGEX = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
BM25 = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
DEFERRED = {**WEATHER, "defer_loading": True}
MCP = {
    "tools": [{"type": "mcp_toolset", "mcp_server_name": "wiki"}],
    "mcp_servers": [{"type": "url", "name": "wiki", "url": "https://example.com/mcp"}],
    "betas": ["mcp-client-2025-11-20"],
}
PAGE = "https://example.com/paris"
USES = {
    "web_search": (lambda **more: web_search("Paris", [PAGE, {"title": "Rain"}], **more), {"tools": [SEARCH]}),
    "web_fetch": (lambda **more: web_fetch(PAGE, "Paris is hot.", **more), {"tools": [FETCH]}),
    "bash_code_execution": (lambda **more: code_execution("ls", "a", files=["file_1"], **more), {"tools": [CODE]}),
    "code_execution": (lambda **more: code_execution("1", files=["file_1"], **more), {"tools": [OLD_CODE]}),
    "tool_search_tool_regex": (lambda **more: tool_search("w", ["get_weather"], **more), {"tools": [REGEX, DEFERRED]}),
    "tool_search_tool_bm25": (lambda **more: tool_search("w", ["get_weather"], **more), {"tools": [BM25, DEFERRED]}),
    "lookup": (lambda **more: mcp_call("lookup", {"page": "Paris"}, "Hot.", **more), MCP),
}
HAND_WRITTEN = [
    {"type": "server_tool_use", "name": "web_search", "input": {"query": "Paris"}},
    {"type": "web_search_tool_result", "content": [{"type": "web_search_result", "url": PAGE, "title": "Paris"}]},
    {"type": "text", "text": "Hot.", "citations": [{"type": "web_search_result_location", "url": PAGE}]},
]
both_ways = pytest.mark.parametrize("stream", [False, True])


def ask(claude, messages=(QUESTION,), stream=False, **params):
    api = claude.client(_strict_response_validation=True, max_retries=0).beta.messages
    params = {"model": MODEL, "max_tokens": 4096, "tools": [SEARCH], "messages": messages, **params}
    if not stream:
        return api.create(**params)
    with api.stream(**params) as events:
        return events.get_final_message()


def converse(claude, **params):
    """A correct client, which asks a second question. Returns the replies to the first."""
    messages, replies = [QUESTION], []
    while not replies or replies[-1].stop_reason != "end_turn":
        replies.append(ask(claude, messages, **params))
        messages.append(assistant(*blocks(replies[-1])))
        if answers := results_for(blocks(replies[-1])):
            messages.append(user(*answers))
    ask(claude, [*messages, user("And then?")], **params)
    assert claude.findings == []
    return replies


@both_ways
@pytest.mark.parametrize("error", [None, "unavailable"])
@pytest.mark.parametrize("name", USES)
def test_each_builder_is_valid_and_can_be_sent_back(name, error, stream):
    build, params = USES[name]
    [reply] = converse(MockClaude().reply(build(error=error), "Hot.").reply("Yes."), stream=stream, **params)
    call, result, _ = reply.content
    assert (call.name, result.tool_use_id) == (name, call.id)
    assert ("unavailable" in result.to_json()) == bool(error)
    assert (reply.container is not None) == ("code" in name)
    if name.startswith("web"):
        assert reply.usage.server_tool_use.web_search_requests == (name == "web_search" and not error)
        assert reply.usage.server_tool_use.web_fetch_requests == (name == "web_fetch")


def without(key, value):
    if isinstance(value, dict):
        return {name: without(key, item) for name, item in value.items() if name != key}
    return [without(key, item) for item in value] if isinstance(value, list) else value


@both_ways
@pytest.mark.parametrize("script", [[web_search("Paris"), cite("Hot.")], HAND_WRITTEN])
@pytest.mark.parametrize(
    ("key", "rule"),
    [
        ("encrypted_content", "search-result-tampered"),
        ("citations", "echo-citations-changed"),
        ("encrypted_index", "echo-citations-changed"),
    ],
)
def test_a_client_that_strips_something_fails(key, rule, script, stream):
    claude = MockClaude().reply(script).reply("Yes.")
    content = without(key, blocks(ask(claude, stream=stream)))
    with pytest.raises(anthropic.BadRequestError):
        ask(claude, [QUESTION, assistant(*content), user("And then?")])
    assert rule in rules(claude)


def test_whole_blocks_are_served_as_written():
    call, result, text = json.loads(json.dumps(HAND_WRITTEN))
    result["content"][0]["encrypted_content"] = "abc"
    text["citations"][0] |= {"cited_text": "Hot", "encrypted_index": "def"}
    served = blocks(ask(MockClaude().reply(call, result, text)))
    assert (served[1]["content"], served[2]) == (result["content"], text)


@both_ways
def test_citations_point_at_their_sources(stream):
    claude = MockClaude().reply(
        web_search("Paris", [{"url": "https://example.com/a", "title": "A"}, "https://example.com/b"]),
        *(cite("First."), cite("Second.", "https://example.com/b")),
        *(web_fetch(PAGE, "Paris is hot.", title="Paris"), cite("Warm.", quote="is hot"), cite("Again.", "A")),
    )
    content = ask(claude, stream=stream, tools=[SEARCH, FETCH]).content
    first, second, page, again = (block.citations[0] for block in content if block.type == "text")
    assert [each.url[-1] for each in (first, second, again)] == ["a", "b", "a"]
    assert (page.document_index, page.document_title, page.start_char_index, page.end_char_index) == (0, "Paris", 6, 12)


@pytest.mark.parametrize("name", USES)
def test_an_undeclared_server_tool_is_refused(name):
    claude = MockClaude().reply(USES[name][0]())
    with pytest.raises(anthropic.APIStatusError, match="calls the tool"):
        ask(claude, tools=[{**WEATHER, "name": name}])
    assert "tool-not-declared" in rules(claude)


def test_newer_web_tools_bring_code_execution():
    claude = MockClaude().reply(code_execution("ls"), "Done.")
    reply = ask(claude, tools=[{**SEARCH, "type": "web_search_20260209"}], container="container_mine")
    assert (reply.container.id, claude.findings) == ("container_mine", [])


@both_ways
@pytest.mark.parametrize("name", ["web_search", "web_fetch", "code_execution", "tool_search_tool_regex", "lookup"])
def test_automatic_replies_use_a_named_tool(name, stream):
    with MockClaude(auto=["wiki" if name == "lookup" else name]) as claude:
        [reply] = converse(claude, stream=stream, **USES[name][1])
    assert kinds(reply)[0] in ("server_tool_use", "mcp_tool_use") and kinds(reply)[1].endswith("_tool_result")
    assert claude.findings == []
    assert kinds(ask(MockClaude(auto=True), **USES[name][1])) == ["text"]


def test_a_forced_server_tool():
    [reply] = converse(MockClaude(auto=True), tool_choice={"type": "tool", "name": "web_search"})
    assert reply.content[-1].citations[0].url == reply.content[1].content[0].url


def test_a_result_that_comes_after_the_clients_own_tool():
    call, result = web_search("Paris")
    claude = MockClaude().reply(call, weather_call()).reply(result, cite("Hot.")).reply("Yes.")
    first, second = converse(claude, tools=[SEARCH, WEATHER])
    assert second.content[0].tool_use_id == first.content[0].id


@both_ways
@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ("cited-text", "call result text text text"),
        ("thinking-around-search", "thinking call result thinking text"),
        ("server-tool-error", "call result call result text"),
        ("pause-turn", "text call result text"),
    ],
)
def test_a_correct_client_passes_each_shape(shape, layout, stream):
    claude = MockClaude().reply("It is hot today.", shape=shape).reply("Yes.", times=None)
    replies = converse(claude, stream=stream, thinking=ADAPTIVE)
    short = {"server_tool_use": "call", "web_search_tool_result": "result"}
    assert " ".join(short.get(kind, kind) for reply in replies for kind in kinds(reply)) == layout
    assert "".join(block.text for block in replies[0].content if block.type == "text") == "It is hot today."


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("shape", ["server-tool-error", "pause-turn"])
def test_errors_and_pauses_fit_every_tool(shape, name):
    replies = converse(MockClaude(auto=True, shape=shape), **USES[name][1])
    assert any(kind.endswith("_tool_result") for kind in kinds(replies[-1]))


@pytest.mark.parametrize("shape", ["cited-text", "thinking-around-search"])
def test_shake_adds_no_call(shape):
    [reply] = converse(MockClaude(shape=shape).reply("It is hot today.", times=2), thinking=ADAPTIVE)
    assert [kind for kind in kinds(reply) if kind != "thinking"] == ["text"]


@pytest.mark.parametrize("shape", ["cited-text", "thinking-around-search", "server-tool-error", "pause-turn"])
def test_probe_scores_a_correct_client(shape):
    trial = Trial(read_situation(shape))
    trial.assistant = Assistant({"get_weather": None}, BY_NAME[shape])
    trial.is_scripted = False
    double = Double(Settings(), director=Director(trial))
    http = anthropic.DefaultHttpxClient(transport=Transport(double.handle))
    claude = SimpleNamespace(client=partial(MockClaude().client, http_client=http), findings=[])
    converse(claude, tools=[SEARCH, WEATHER], thinking=ADAPTIVE if "thinking" in shape else {"type": "disabled"})
    assert score(shape, trial, has_tools=True).result == "exact"


def test_shorthand_gives_what_the_builders_do():
    params = {**MCP, "tools": [*MCP["tools"], SEARCH, FETCH, CODE, BM25, DEFERRED]}
    shorthand = [
        *({"web_search": "Paris", "results": [PAGE]}, {"cite": "Hot.", "quote": "31"}),
        *({"text": "Hot.", "web_fetch": PAGE}, {"code_execution": "ls", "error": "unavailable"}),
        *({"tool_search": "w", "tools": ["get_weather"]}, {"mcp_call": "lookup", "result": "Hot."}),
    ]
    built = MockClaude().reply(
        *(web_search("Paris", [PAGE]), cite("Hot.", quote="31"), web_fetch(PAGE, "Hot.")),
        *(code_execution("ls", error="unavailable"), tool_search("w", ["get_weather"]), mcp_call("lookup", {}, "Hot.")),
    )
    assert ask(MockClaude(scenario=[shorthand]), **params).to_dict() == ask(built, **params).to_dict()


@pytest.mark.parametrize(
    "build", [lambda: web_search(1), lambda: web_search("a", [1]), lambda: mcp_call("a", "b"), lambda: cite("a", 1)]
)
def test_bad_arguments_fail_where_they_are_written(build):
    with pytest.raises(TypeError, match="must"):
        build()
