"""What the generated schema refuses, in which words, and what it must take."""

import pytest

from mockclaude import MockClaude
from mockclaude.api.schema.description import items_by_tag
from tests.checks.cases import CITATION, CITED, EDITS, FOUND, HAIKU, HIT, SEARCH, WEB, beta
from tests.support import MODEL, PARAMS, QUESTION, assistant, post, rules, user

NO_TAG = "Input tag '{}' found using 'type' does not match any of the expected tags: "
EXTRA = "Extra inputs are not permitted"
COMPUTER = {"type": "computer_20251124", "name": "computer", "display_width_px": 800}
SAFEGUARDS = beta("dangerous-tool-use-2026-09-03")
ASKED = user(CITED, {"type": "text", "text": "Well?"})


def tools(*definitions):
    return {"tools": list(definitions)}


def edits(*steps):
    return {"context_management": {"edits": list(steps)}, **EDITS}


def after(*content):
    return {"messages": [ASKED, assistant(*content), user("Go on.")]}


def citing(citation):
    return {"type": "text", "text": "So.", "citations": [citation]}


def without(key, value):
    return {name: item for name, item in value.items() if name != key}


def message(response):
    assert response.status_code == 400
    return response.json()["error"]["message"]


REFUSED = [
    (tools({"type": "bash_20250124", "name": "shell"}), "tools.0.bash_20250124.name: Input should be 'bash'"),
    (tools(without("name", WEB)), "tools.0.web_search_20250305.name: Field required"),
    (tools(WEB | {"description": "x"}), f"tools.0.web_search_20250305.description: {EXTRA}"),
    (tools(COMPUTER), "tools.0.computer_20251124.display_height_px: Field required"),
    (tools(WEB | {"user_location": {}}), "tools.0.web_search_20250305.user_location.type: Field required"),
    (tools(WEB | {"allowed_domains": "a"}), "tools.0.web_search_20250305.allowed_domains: Input should be a valid ar"),
    (tools(WEB | {"type": "web_serch_20250305"}), "tools.0: " + NO_TAG.format("web_serch_20250305") + "'advisor_"),
    (tools(WEB | {"type": "web_serch_20270101"}), "tools.0: " + NO_TAG.format("web_serch_20270101")),
    (tools(WEB | {"type": "web_search"}), "tools.0: " + NO_TAG.format("web_search")),
    (tools(WEB | {"blocked_domains": []}), "tools.0.web_search_20250305.blocked_domains: Empty list of domains is"),
    (tools({"type": []}), "tools.0: " + NO_TAG.format("[]")),
    ({"fallbacks": 7}, "fallbacks: Input should be a valid array"),
    ({"fallbacks": "any"}, "fallbacks: Input should be 'default'"),
    ({"fallbacks": [{"model": HAIKU, "top_k": 1}]}, f"fallbacks.0.top_k: {EXTRA}"),
    ({"server_timeout_minutes": 14}, "server_timeout_minutes: Input should be greater than or equal to 15"),
    ({"server_timeout_minutes": 61}, "server_timeout_minutes: Input should be less than or equal to 60"),
    ({"container": {"skills": [{"type": "custom"}]}}, "container.skills.0.skill_id: Field required"),
    ({"system": [{"text": "x"}]}, "system.0.type: Field required"),
    (edits({"type": "clear_all"}), "context_management.edits.0: " + NO_TAG.format("clear_all")),
    (after(SEARCH, FOUND | {"content": "[]"}), "messages.1.content.1.web_search_tool_result.content: Input should"),
    (after(SEARCH | {"name": "lookup"}, FOUND), "messages.1.content.0.server_tool_use.name: Input should be 'advi"),
    (
        after(citing(without("cited_text", CITATION))),
        "messages.1.content.0.text.citations.0.char_location.cited_text: Field required",
    ),
    ({"model": HAIKU, "temperature": -1}, "`temperature` cannot be set to -1 for this model."),
    ({"safeguards": []}, f"safeguards: {EXTRA}"),
    ({"messages": [{"role": 1, "content": "x"}]}, "messages.0.role: Input should be 'user', 'assistant', 'system'"),
    # Two faults, of which the API names this one.
    ({"foo": 1, "messages": [{"role": "robot", "content": "x"}]}, 'messages: Unexpected role "robot"'),
    ({"foo": 1, "thinking": {"type": "adaptive", "display": "updates"}}, "thinking.adaptive.display: Input should"),
    ({"top_p": "x", "temperature": 3}, "temperature: range: 0..1"),
    ({"max_tokens": -1, "safeguards": [{"type": "z"}], **SAFEGUARDS}, "safeguards.0: " + NO_TAG.format("z")),
    ({"messages": [QUESTION | {"output_config": {"effort": "low"}}]}, f"messages.0.output_config: {EXTRA}"),
]


@pytest.mark.parametrize(("fields", "words"), REFUSED)
def test_it_is_refused(fields, words):
    assert message(post(MockClaude(auto=True), **fields)).startswith(words)


@pytest.mark.parametrize(
    "fields",
    [
        {"server_timeout_minutes": 15},
        {"safeguards": [{"type": "dangerous_tool_use", "anything": 1}], **SAFEGUARDS},
        tools(WEB | {"max_uses": None, "user_location": {"type": "approximate", "country": "FR", "city": None}}),
        tools({"type": None, "name": "t", "description": None, "input_schema": {"type": "object", "title": "T"}}),
        edits({"type": "clear_tool_uses_20250919", "clear_tool_inputs": True}),
        edits({"type": "clear_tool_uses_20250919", "clear_tool_inputs": ["t"]}),
        after(SEARCH, FOUND | {"content": {"type": "web_search_tool_result_error", "error_code": "unavailable"}}),
        after(citing(CITATION | {"file_id": None})),
    ],
)
def test_it_passes(fields):
    claude = MockClaude(auto=True)
    assert (post(claude, **fields).status_code, claude.findings) == (200, [])


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        (tools({"type": "teleport_20280101", "name": "teleport"}), "tool-version-unknown"),
        (edits({"type": "clear_tool_uses_20280101"}), "tool-version-unknown"),
        (tools(WEB | {"depth": 2}) | beta("depth-2028-01-01"), "field-unknown"),
    ],
)
def test_what_may_be_new_is_a_notice(fields, rule):
    claude = MockClaude(auto=True)
    assert post(claude, **fields).status_code == 200
    assert [each for each in rules(claude) if not each.startswith("beta-")] == [rule]


@pytest.mark.parametrize("kind", items_by_tag("Request", "tools"))
def test_every_tool_refuses_an_unknown_key(kind):
    assert message(post(MockClaude(auto=True), **tools({"type": kind, "foo": 1}))).startswith(f"tools.0.{kind}.")


@pytest.mark.parametrize("name", ["top_p", "top_k", "container", "fallbacks"])
def test_counting_takes_only_its_own_fields(name):
    body = {"model": MODEL, "messages": [QUESTION], name: 1}
    assert message(post(MockClaude(), body, path="/v1/messages/count_tokens")) == f"{name}: {EXTRA}"


ODD = [SEARCH, FOUND | {"content": [without("title", HIT) | {"rank": 1}]}, citing(without("cited_text", CITATION))]


@pytest.mark.parametrize("dump", [{}, {"exclude_unset": True}])
def test_what_a_reply_held_is_taken_back(dump):
    claude = MockClaude(auto=True).reply(*ODD)
    reply = claude.client().messages.create(**{**PARAMS, "messages": [ASKED], **tools(WEB)})
    content = [block.model_dump(**dump, warnings=False) for block in reply.content]
    assert (post(claude, **after(*content), **tools(WEB)).status_code, claude.findings) == (200, [])


def test_a_fault_that_the_client_added_is_its_own():
    claude = MockClaude(auto=True).reply(*ODD)
    content = post(claude, messages=[ASKED], **tools(WEB)).json()["content"]
    content[1]["content"][0]["url"] = 7
    assert message(post(claude, **after(*content), **tools(WEB))).endswith(
        ".content.0.url: Input should be a valid string"
    )
