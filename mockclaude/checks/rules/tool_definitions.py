"""Rules on the tool list and on `tool_choice`."""

import re

from ...api.conversation.request import is_custom
from ...api.schema import json_schema
from ...api.values import Json, as_dict, as_list, as_str
from ..context import Context
from ..rule import DOCUMENTED, Family, Hits, Rule, hit, worded_by_us

_PROPERTY_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")

FAMILY = Family(
    "Tool definitions",
    worded_by_us(
        "async-wait-name-clash",
        "A custom tool named `wait` stands beside the wait tool.",
        "{path}: a custom tool cannot be named 'wait' beside the wait tool",
    ),
    Rule("tool-name-duplicate", "Two tools have one name.", "tools: Tool names must be unique."),
    Rule(
        "tool-schema-root-combinator",
        "An input schema has `oneOf`, `allOf` or `anyOf` at its root.",
        "tools.{index}.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level",
    ),
    Rule(
        "tool-schema-invalid",
        "An input schema does not fit the metaschema of draft 2020-12.",
        "tools.{index}.custom.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12",
    ),
    Rule(
        "tool-schema-tuple-items",
        "`items` is a list, as in earlier drafts. Some models refuse that, and some take it.",
        "{path}: draft 2020-12 spells a tuple `prefixItems`, and some models refuse this schema as invalid",
        "disputed: openclaw/openclaw issue 98588",
        "notice",
    ),
    Rule(
        "tool-property-key",
        "The name of a tool's parameter is empty, is over 64 characters, or has a character such as `[` or `$`.",
        "tools.{index}.custom.input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{{1,64}}$'",
        "reported: beautyfree/appstore-connect-mcp issue 2",
    ),
    Rule(
        "tool-example-invalid",
        "One of `input_examples` does not fit the tool's schema.",
        "{path}: the example does not fit input_schema: {reason}",
        "documented: define tools",
        own_words=True,
    ),
    Rule(
        "tools-all-deferred",
        "Every tool has `defer_loading: true`.",
        "At least one tool must have defer_loading=false. All tools cannot be deferred.",
    ),
    Rule(
        "tool-reference-unknown",
        "A `tool_reference` names a tool that is not declared.",
        "Tool reference '{name}' not found in available tools",
        DOCUMENTED,
    ),
    Rule(
        "tool-choice-unknown-tool",
        "`tool_choice` names a tool that is not declared.",
        "Tool '{name}' not found in provided tools",
    ),
    Rule(
        "tool-choice-without-tools",
        "`tool_choice` is `any`, with no tools.",
        "tool_choice.any may only be specified while providing tools",
    ),
)


@FAMILY.check("new tools")
def definitions(context: Context) -> Hits:
    tools = context.fresh_tools
    first_named: dict[str, Json] = {}
    for index, tool in enumerate(tools):
        first = first_named.setdefault(as_str(tool.get("name")), tool)
        if first is not tool and tool.get("name"):
            clash = tool["name"] == "wait" and is_custom(tool) != is_custom(first)
            yield hit("async-wait-name-clash" if clash else "tool-name-duplicate", f"tools.{index}.name")
        schema = as_dict(tool.get("input_schema"))
        if schema.keys() & {"oneOf", "allOf", "anyOf"}:
            yield hit("tool-schema-root-combinator", f"tools.{index}.input_schema", index=index)
        if schema:
            yield from _input_schema(index, schema, as_list(tool.get("input_examples")))
    if all(tool.get("defer_loading") is True for tool in tools):
        yield hit("tools-all-deferred", "tools")


def _input_schema(index: int, schema: Json, examples: list[Json]) -> Hits:
    path = f"tools.{index}.input_schema"
    # The SDK's types allow a null `properties` or `required` at the root.
    schema = {keyword: value for keyword, value in schema.items() if value is not None}
    for key in as_dict(schema.get("properties")):
        if not _PROPERTY_KEY.fullmatch(key):
            yield hit("tool-property-key", f"{path}.properties.{key[:100]}", index=index)
    faults = json_schema.faults(schema)
    for fault in faults:
        yield hit(
            "tool-schema-tuple-items" if fault.is_tuple_items else "tool-schema-invalid", path + fault.path, index=index
        )
    for number, example in enumerate(() if faults else examples):
        if reason := json_schema.misfit(schema, example):
            yield hit("tool-example-invalid", f"tools.{index}.input_examples.{number}", reason=reason)


@FAMILY.check(".tool_choice", "tool_reference")
def names_in_use(context: Context) -> Hits:
    request = context.request
    if request.has_unlisted_tools:
        return
    declared, choice = request.declared_tools(), request.tool_choice
    if choice.get("type") == "tool" and as_str(choice.get("name")) not in declared:
        yield hit("tool-choice-unknown-tool", "tool_choice.name", name=choice.get("name"))
    if choice.get("type") == "any" and not declared:
        yield hit("tool-choice-without-tools", "tool_choice")
    summarised = request.history.before_summary().length
    read = [link for link in context.sent if link.length > summarised] if summarised else None
    for path, block in context.with_nested("tool_reference", read):
        if as_str(block.get("tool_name")) not in declared:
            yield hit("tool-reference-unknown", path, name=block.get("tool_name"))
