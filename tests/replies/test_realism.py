"""Scripts that could not happen."""

import json

import anthropic.types
import jsonschema
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from mockclaude import MockClaude, MockClaudeWarning, thinking, tool_use
from mockclaude.cli import main
from mockclaude.replies.realism import STOP_REASONS, USAGE_KEYS
from mockclaude.replies.validation import violation
from tests.support import ADAPTIVE, WEATHER, Upstream, ask, post, rules, tool, weather_call

FORMAT = {"format": {"type": "json_schema", "schema": {**WEATHER["input_schema"], "additionalProperties": False}}}
EXPLOSIVE, NEAR_MISS = "^(a+)+$", "a" * 100 + "!"


def notices(claude):
    assert set(rules(claude)) <= {"reply-unrealistic"}
    return "\n".join(finding.message for finding in claude.findings)


@pytest.mark.parametrize(
    ("input", "says"), [({"city": "Oslo"}, "'location' is a required"), ({"location": 5}, "at location, 5 is not of")]
)
def test_tool_input_that_breaks_the_schema_is_served_with_a_notice(input, says):
    claude = MockClaude().reply(tool_use("get_weather", input))
    assert ask(claude.client()).content[0].input == input
    assert says in notices(claude)


@pytest.mark.parametrize(
    ("blocks", "options", "says"),
    [
        (["Sunny."], {}, "is not JSON"),
        (['{"location": NaN}'], {}, "is not JSON"),
        (['{"location": "Oslo", "more": 1}'], {}, "'more' was unexpected"),
        ([thinking("Hm."), '{"location":', ' "Oslo"}'], {}, None),
        (["Let me check.", weather_call()], {}, None),
        (["I cannot."], {"stop_reason": "refusal"}, None),
        (['{"loc'], {"stop_reason": "max_tokens"}, None),
        ([tool_use("get_weather")], {"stop_reason": "max_tokens"}, None),
    ],
)
def test_structured_output(blocks, options, says):
    claude = MockClaude().reply(*blocks, **options)
    assert post(claude, output_config=FORMAT, tools=[WEATHER], thinking=ADAPTIVE).status_code == 200
    assert says in notices(claude) if says else not notices(claude)


def test_an_automatic_reply_is_not_blamed_on_the_user():
    claude = MockClaude(auto=["odd"])
    response = post(claude, tools=[{"name": "odd", "input_schema": {"type": "object", "not": {}}}])
    assert (response.json()["stop_reason"], claude.findings) == ("tool_use", [])


@pytest.mark.parametrize(
    ("value", "schema", "fits"),
    [
        (NEAR_MISS, {"pattern": EXPLOSIVE}, False),
        ([NEAR_MISS], {"items": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": EXPLOSIVE}}, False),
        ({NEAR_MISS: 1}, {"patternProperties": {EXPLOSIVE: {}}, "additionalProperties": False}, False),
        ({"aa": 1}, {"patternProperties": {EXPLOSIVE: {}}, "additionalProperties": False}, True),
        ({"aa": 1}, {"patternProperties": {EXPLOSIVE: {"type": "string"}}}, False),
        ({NEAR_MISS: 1}, {"patternProperties": {EXPLOSIVE: {}}, "unevaluatedProperties": {}}, True),
        ("xay", {"pattern": "a"}, True),
        ("b", {"not": {"pattern": "(?=a)"}}, True),
        ("b", {"pattern": "(?=b)", "minLength": 2}, False),
        (19.99, {"multipleOf": 0.01}, True),
        (19.995, {"multipleOf": 0.01}, False),
        (None, {"type": "string", "nullable": True}, True),
        (1, {"$ref": "#"}, True),
        (1, {"type": "whole"}, True),
    ],
)
def test_awkward_schemas(value, schema, fits):
    assert (violation(value, schema) is None) == fits


def test_references_that_multiply_are_given_up_on():
    levels = {str(level): {"anyOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(40)}
    schema = {"$defs": {**levels, "40": {"type": "string"}}, "$ref": "#/$defs/0"}
    assert violation(1, schema) is None


def test_a_remote_reference_is_not_fetched():
    with Upstream() as server:
        schema = {"properties": {"a": {"$ref": f"{server.url}/a.json"}}, "required": ["b"]}
        assert violation({"a": 1}, schema) == "'b' is a required property"
        assert server.seen == []


KEYS = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0, 1.5, "a", "b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=4,
)
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object", ["string", "null"]])
SCHEMAS = st.recursive(
    st.booleans() | st.fixed_dictionaries({"type": TYPES}),
    lambda inner: st.lists(
        st.one_of(
            st.tuples(st.just("type"), TYPES),
            st.tuples(st.just("properties"), st.dictionaries(KEYS, inner)),
            st.tuples(st.just("required"), st.lists(KEYS, unique=True)),
            st.tuples(st.sampled_from(["items", "additionalProperties", "not"]), inner),
            st.tuples(st.just("enum"), st.lists(VALUES, max_size=2)),
            st.tuples(st.sampled_from(["const", "minimum", "maximum"]), st.integers(0, 1)),
            st.tuples(st.just("anyOf"), st.lists(inner, min_size=1, max_size=2)),
            st.just(("$ref", "#/$defs/word")),
        ),
        max_size=3,
    ).map(dict),
    max_leaves=4,
)


@given(st.lists(VALUES, min_size=5, max_size=10), SCHEMAS)
def test_ours_agrees_with_jsonschema(values, inner):
    schema = {"$defs": {"word": {"type": "string"}}, "anyOf": [inner]}
    for value in values:
        valid = jsonschema.Draft202012Validator(schema).is_valid(value)
        assert (violation(value, schema) is None) == valid


def test_a_kept_result_is_only_for_the_same_schema_and_value():
    schema = {"type": "integer"}
    for _ in range(2):
        assert [violation(value, schema) is None for value in (1, True, "1", 1.5)] == [True, False, False, False]
    schema["type"] = "boolean"
    assert [violation(value, schema) is None for value in (1, True)] == [False, True]


@pytest.mark.parametrize(
    ("options", "meant"),
    [
        ({"stop_reason": "END_TURN"}, "end_turn"),
        ({"usage": {"input_token": 1}}, "input_tokens"),
        ({"usage": {"server_tool_use": {"web_searches": 1}}}, "web_search_requests"),
    ],
)
def test_mistyped_options(options, meant):
    claude = MockClaude().reply("Hi.", **options)
    post(claude)
    assert f"Did you mean {meant!r}?" in notices(claude)


def test_what_the_sdk_knows_is_not_mistyped():
    assert set(anthropic.types.beta.BetaUsage.model_fields) <= set(USAGE_KEYS)
    assert set(anthropic.types.beta.BetaStopReason.__args__) <= set(STOP_REASONS)


def test_an_auto_name_is_mistyped_only_if_no_request_declared_it():
    claude = MockClaude(auto=["get_wether", "search"]).reply("Queued.")
    post(claude, tools=[tool("search")])
    post(claude, tools=[WEATHER])
    with pytest.warns(MockClaudeWarning, match="'get_wether'.*Did you mean 'get_weather'") as warned:
        claude.verify()
    assert "'search'" not in "".join(str(each.message) for each in warned)


def scenario(tmp_path, replies):
    path = tmp_path / "scenario.yaml"
    path.write_bytes(f"# A scenario\nreplies:\n{replies}\n".encode())
    return path


def test_check_lints_a_scenario(tmp_path):
    path = str(scenario(tmp_path, "- Hi\n- {content: Hi, stop_reason: max_token, usage: {output: 1}}"))

    def check(*options):
        return CliRunner().invoke(main, ["check", path, *options]).output

    assert all(part in check() for part in ("reply 2 of", "'max_tokens'?", "'output'", "findings: 2"))
    assert len(json.loads(check("--format", "json"))["files"][0]["findings"]) == 2
    assert "findings: 0" in check("--allow", "reply-unrealistic")
