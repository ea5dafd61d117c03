import json

import jsonschema
import pydantic
import pytest

from mockclaude import MockClaude
from mockclaude.replies.automatic import REDACTION_TRIGGER
from tests.support import MODEL, QUESTION, WEATHER, ask, kinds, run_agent, tool, user


def client(auto=True):
    return MockClaude(auto=auto).client()


def test_thinking_follows_the_request():
    assert kinds(ask(client())) == ["thinking", "text"]
    assert kinds(ask(client(), thinking=None)) == ["text"]


@pytest.mark.parametrize("question", ["What is the weather?", "Do not call get_weather.", "What does get_weather do?"])
def test_no_tool_is_called_unasked(question):
    assert "tool_use" not in kinds(ask(client(), [user(question)]))


@pytest.mark.parametrize(("auto", "question"), [(["get_weather"], "Hello."), (True, "Call get_weather for Paris.")])
def test_a_named_tool_is_called_once_and_the_loop_ends(auto, question):
    responses = run_agent(client(auto), question, tools=[tool("delete_everything"), WEATHER])
    assert [getattr(response.content[-1], "name", None) for response in responses] == ["get_weather", None]


def test_a_forced_call_prefers_the_agents_final_tool():
    message = ask(client(), tools=[tool("final_result"), WEATHER], tool_choice={"type": "any"})
    assert [block.name for block in message.content] == ["final_result"]


def test_the_redaction_string():
    messages = [user(f"Hi {REDACTION_TRIGGER}")]
    assert kinds(ask(client(), messages)) == ["redacted_thinking", "text"]
    assert kinds(ask(client(), messages, thinking=None)) == ["text"]


NODE = {"$ref": "#/$defs/Node"}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "minLength": 20},
        {"type": "string", "maxLength": 2},
        {"type": "string", "format": "date"},
        {"type": "string", "pattern": r"^[A-Z]{3}-\d{2,4}(x|y)?[^a-z]$"},
        {"type": "string", "pattern": r"^[а-я]+\.\w*$", "minLength": 9},  # noqa: RUF001
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
        {"type": "integer", "maximum": -3},
        {"type": "integer", "minimum": 1.5},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": ["null", "boolean"]},
        {"enum": ["c", "f"]},
        {"const": None},
        {"type": "array", "items": {"type": "string"}, "minItems": 3, "uniqueItems": True},
        {"type": "array", "prefixItems": [{"type": "integer"}, {"type": "string"}], "items": False},
        {"type": "object", "additionalProperties": {"type": "integer"}, "minProperties": 2},
        {"allOf": [{"properties": {"a": {"type": "integer"}}, "required": ["a"]}, {"required": ["b"]}]},
        {"oneOf": [{"type": "integer", "minimum": 5}, {"type": "string"}]},
        NODE,
    ],
    ids=json.dumps,
)
def test_tool_input_fits_its_schema(schema):
    links = {"next": {"anyOf": [NODE, {"type": "null"}]}, "children": {"type": "array", "items": NODE}}
    node = {"type": "object", "properties": links, "required": list(links)}
    root = {"type": "object", "properties": {"value": schema}, "required": ["value"], "$defs": {"Node": node}}
    message = ask(client(), tools=[{"name": "t", "input_schema": root}], tool_choice={"type": "tool", "name": "t"})
    jsonschema.validate(message.content[0].input, root, format_checker=jsonschema.FormatChecker())


def test_structured_output_fits_its_schema():
    schema = {**WEATHER["input_schema"], "additionalProperties": False}
    message = ask(client(), output_config={"format": {"type": "json_schema", "schema": schema}})
    jsonschema.validate(json.loads(message.content[-1].text), schema)


def test_parse_gets_what_the_sdk_moved_into_descriptions():
    class Order(pydantic.BaseModel):
        count: int = pydantic.Field(ge=5, le=9, description="How many.")
        code: str = pydantic.Field(pattern=r"^[A-Z]{2,3}$")
        lines: list[str] = pydantic.Field(min_length=3)

    order = client().messages.parse(model=MODEL, max_tokens=999, messages=[QUESTION], output_format=Order).parsed_output
    assert (order.count, order.code, len(order.lines)) == (5, "AA", 3)
