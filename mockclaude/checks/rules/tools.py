"""Rules on the client's tools: how they are defined, and that each call has its result and each result its call."""

import re

from ...api.blocks import blocks_of
from ...api.conversation.history import History, PlacedBlock, Turn, turns_of
from ...api.conversation.request import Request, is_custom
from ...api.schema import json_schema
from ...api.values import Json, as_dict, as_list, as_str
from ..context import Context
from ..rule import DOCUMENTED, Family, Hit, Hits, Rule, hit, worded_by_us
from .envelope import has_unknown_beta

_PROPERTY_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_COMBINATORS = frozenset({"oneOf", "allOf", "anyOf"})

DEFINITIONS = Family(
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


@DEFINITIONS.check("new tools")
def definitions(context: Context) -> Hits:
    tools = context.fresh_tools
    first_by_name: dict[str, Json] = {}
    for index, tool in enumerate(tools):
        name = tool.get("name")
        first = first_by_name.setdefault(as_str(name), tool)
        if name and first is not tool:
            yield _name_clash(index, tool, first)
        yield from _input_schema(index, tool)

    if all(tool.get("defer_loading") is True for tool in tools):
        yield hit("tools-all-deferred", "tools")


def _name_clash(index: int, tool: Json, namesake: Json) -> Hit:
    path = f"tools.{index}.name"
    if tool["name"] == "wait" and is_custom(tool) != is_custom(namesake):
        return hit("async-wait-name-clash", path)
    return hit("tool-name-duplicate", path)


def _input_schema(index: int, tool: Json) -> Hits:
    path = f"tools.{index}.input_schema"
    given = as_dict(tool.get("input_schema"))
    if not given:
        return
    if not _COMBINATORS.isdisjoint(given):
        yield hit("tool-schema-root-combinator", path, index=index)

    # The SDK's types allow a null `properties` or `required` at the root.
    schema = {keyword: value for keyword, value in given.items() if value is not None}
    for key in as_dict(schema.get("properties")):
        if not _PROPERTY_KEY.fullmatch(key):
            yield hit("tool-property-key", f"{path}.properties.{key[:100]}", index=index)

    faults = json_schema.faults(schema)
    for fault in faults:
        if fault.is_tuple_items:
            yield hit("tool-schema-tuple-items", path + fault.path, index=index)
        else:
            yield hit("tool-schema-invalid", path + fault.path, index=index)
    if faults:
        return

    for number, example in enumerate(as_list(tool.get("input_examples"))):
        reason = json_schema.misfit(schema, example)
        if reason:
            yield hit("tool-example-invalid", f"tools.{index}.input_examples.{number}", reason=reason)


@DEFINITIONS.check(".tool_choice")
def chosen_tool(context: Context) -> Hits:
    request = context.request
    if request.has_unlisted_tools:
        return
    declared = request.declared_tools()
    kind = request.tool_choice.get("type")
    name = request.tool_choice.get("name")
    if kind == "tool" and as_str(name) not in declared:
        yield hit("tool-choice-unknown-tool", "tool_choice.name", name=name)
    if kind == "any" and not declared:
        yield hit("tool-choice-without-tools", "tool_choice")


@DEFINITIONS.check("tool_reference")
def referenced_tools(context: Context) -> Hits:
    request = context.request
    if request.has_unlisted_tools:
        return
    declared = request.declared_tools()
    summarised = request.history.before_summary().length
    read = [link for link in context.sent if link.length > summarised]
    for path, block in context.with_nested("tool_reference", read):
        name = block.get("tool_name")
        if as_str(name) not in declared:
            yield hit("tool-reference-unknown", path, name=name)


def lacking_tools(request: Request, types: tuple[str, ...]) -> Hits:
    """A hit if the request has built-in tools of these types, which its model or its platform lacks."""
    lacking = [kind for kind in request.tools.built_in if kind in types]
    if lacking and not has_unknown_beta(request):
        yield hit("tool-type-unsupported", "tools", model=request.model.id, types=", ".join(lacking))


_UNANSWERED = (
    "{message}: `tool_use` ids were found without `tool_result` blocks immediately after: {ids}. "
    "Each `tool_use` block must have a corresponding `tool_result` block in the next message."
)

CALLS = Family(
    "Tool calls and results",
    Rule("tool-use-id-duplicate", "A tool id is repeated within a turn.", "{at}: `tool_use` ids must be unique"),
    Rule(
        "tool-result-orphan",
        "A result's id is not in the assistant turn before it. A token count may start with any result.",
        "{at}: unexpected `tool_use_id` found in `tool_result` blocks: {id}. "
        "Each `tool_result` block must have a corresponding `tool_use` block in the previous message.",
    ),
    Rule(
        "tool-result-duplicate",
        "A call has two results.",
        "{at}: each tool_use must have a single result. Found multiple `tool_result` blocks with id: {id}",
    ),
    Rule("tool-use-unanswered", "A call has no result in the next user turn.", _UNANSWERED),
    Rule("tool-result-not-first", "Other content comes before the results.", _UNANSWERED),
    Rule(
        "tool-error-empty",
        "`is_error: true` with no content.",
        "{path}.tool_result: content cannot be empty if `is_error` is true",
    ),
    Rule(
        "tool-error-not-text",
        "`is_error: true` with a block that is not text.",
        "{path}.tool_result: all content must be type `text` if `is_error` is true",
    ),
    worded_by_us(
        "toolset-name-missing",
        "The result of a toolset call does not repeat `toolset_name`.",
        "{path}: the result must repeat the call's toolset_name '{name}'",
    ),
    worded_by_us(
        "programmatic-results-only",
        "The answer to a call made from code execution holds anything but tool results.",
        "{path}: only tool_result blocks may answer a call made from code execution",
    ),
    worded_by_us(
        "async-status-with-is-error",
        "A result has both `status` and `is_error`.",
        "{path}: `status` and `is_error` cannot be sent together",
    ),
    Rule(
        "async-wait-tool-missing",
        "A result is running or late, and `tools` lacks the wait tool.",
        "tools: a request with a running or late result needs an entry for the wait tool",
        DOCUMENTED,
    ),
    Rule(
        "async-not-custom-tool",
        "A running result answers a tool that is not a custom tool of this request.",
        '{at}: a `tool_result` can set `status: "running"`, or follow an earlier result of the same call, only when '
        "the call's tool is a custom tool that the request defines.",
        DOCUMENTED,
    ),
    worded_by_us(
        "async-programmatic-call",
        "A running result answers a call made from code execution.",
        '{path}: a call made from code execution cannot be "running"',
    ),
)

_Calls = dict[str, PlacedBlock]  # by id


@CALLS.check("tool_use", "tool_result")
def pairing(context: Context) -> Hits:
    request = context.request
    history = request.history
    turns = context.turns
    # A running call stays open across turns, and the API reads nothing ahead of a compaction block.
    if "status" in history.features or "compaction" in history.features:
        turns = turns_of(history.links(history.before_summary().length))

    calls: _Calls = {}  # those that the next user turn must answer
    running: set[str] = set()  # the ids of those that may be answered again
    for turn in turns:
        if turn.role == "user":
            yield from _results(request, turn, calls, running)
            calls = {}
            continue
        for placed in turn.of_type("tool_use"):
            id = as_str(placed.block.get("id"))
            if id in calls:
                yield hit("tool-use-id-duplicate", placed)
            else:
                calls[id] = placed

    if calls and not request.counting and not request.fields.get("compaction"):
        yield _unanswered(calls, list(calls), history)


def _unanswered(calls: _Calls, ids: list[str], before_results: History) -> Hit:
    expected_at = f"messages.{before_results.length}"
    return hit("tool-use-unanswered", calls[ids[0]], ids=", ".join(ids), expected_at=expected_at)


def _results(request: Request, turn: Turn, calls: _Calls, running: set[str]) -> Hits:
    """Checks a user turn against the calls before it, and keeps `running` up to date."""
    # Some clients count only the messages that are new. Whether that is refused is unknown.
    may_lack_calls = request.counting and not turn.before.length
    answered: set[str] = set()
    for placed in turn.of_type("tool_result"):
        id = as_str(placed.block.get("tool_use_id"))
        if id in running:
            running.discard(id)
        elif id not in calls:
            if not may_lack_calls:
                yield hit("tool-result-orphan", placed, id=id)
        elif id in answered:
            yield hit("tool-result-duplicate", placed, id=id)
        else:
            yield from _first_result(request, placed, calls[id].block)

        answered.add(id)
        if placed.block.get("status") == "running":
            running.add(id)
        if placed.block.get("is_error") is not None:
            yield from _error_result(placed)

    missing = [id for id in calls if id not in answered]
    if missing:
        yield _unanswered(calls, missing, turn.before)
    elif calls:
        yield from _other_content(turn, calls)


def _other_content(turn: Turn, calls: _Calls) -> Hits:
    """Where a turn that answers every call holds more than results."""
    answered: set[str] = set()
    for placed in turn.placed_blocks:
        if placed.block["type"] == "tool_result":
            answered.add(as_str(placed.block.get("tool_use_id")))
            continue
        late = [id for id in calls if id not in answered]
        if late:
            yield hit("tool-result-not-first", placed, ids=", ".join(late), api_at=calls[late[0]])
        elif any(_is_programmatic(call.block) for call in calls.values()):
            yield hit("programmatic-results-only", placed)
        return


def _is_programmatic(call: Json) -> bool:
    caller = as_dict(call.get("caller"))
    return as_str(caller.get("type")).startswith("code_execution")


def _first_result(request: Request, placed: PlacedBlock, call: Json) -> Hits:
    toolset = call.get("toolset_name")
    if toolset and placed.block.get("toolset_name") != toolset:
        yield hit("toolset-name-missing", placed, name=toolset)

    if placed.block.get("status") != "running":
        return
    declared = request.declared_tools()
    if not any(map(_is_wait_tool, declared.values())):
        yield hit("async-wait-tool-missing", placed)
    tool = declared.get(as_str(call.get("name")))
    if tool is None or not is_custom(tool):
        yield hit("async-not-custom-tool", placed)
    if _is_programmatic(call):
        yield hit("async-programmatic-call", placed)


def _is_wait_tool(tool: Json) -> bool:
    return as_str(tool.get("type")).startswith("wait_")


def _error_result(placed: PlacedBlock) -> Hits:
    if placed.block.get("status"):
        yield hit("async-status-with-is-error", placed)
    if placed.block["is_error"] is not True:
        return
    content = blocks_of(placed.block.get("content"))
    if not content:
        yield hit("tool-error-empty", placed)
    elif any(block["type"] not in ("text", "browser_state") for block in content):
        yield hit("tool-error-not-text", placed)
