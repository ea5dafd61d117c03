"""Rules on the tool list and on `tool_choice`."""

from collections.abc import Iterator

from ...common.json_schema import subschemas, types_of
from ...common.values import Json, as_dict, as_str
from ...conversation.tools import is_custom
from ..context import Context
from ..rule import DOCUMENTED, Family, Hits, Rule, hit, worded_by_us

_JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_KEYWORD_TYPES = {"required": list, "properties": dict, "enum": list, "anyOf": list, "oneOf": list, "allOf": list}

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
        "A schema names an unknown type, or `required`, `properties`, `enum` or a combinator has the wrong type.",
        "tools.{index}.custom.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12",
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
        for path in _invalid_places(schema):
            yield hit("tool-schema-invalid", f"tools.{index}.input_schema{path}", index=index)
    if all(tool.get("defer_loading") is True for tool in tools):
        yield hit("tools-all-deferred", "tools")


def _invalid_places(root: Json) -> Iterator[str]:
    for path, schema in subschemas(root):
        if any(kind not in _JSON_TYPES for kind in types_of(as_dict(schema))):
            yield f"{path}.type"
        for keyword, expected in _KEYWORD_TYPES.items():
            if not isinstance(as_dict(schema).get(keyword), expected | None):
                yield f"{path}.{keyword}"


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
