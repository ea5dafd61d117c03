"""Rules on pairing: each call of a client tool has its result, and each result its call."""

from itertools import takewhile

from ...api.blocks import blocks_of
from ...api.conversation.history import PlacedBlock, Turn, turns_of
from ...api.conversation.request import is_custom
from ...api.values import Json, as_dict, as_str
from ..context import Context
from ..rule import DOCUMENTED, Family, Hits, Rule, hit, worded_by_us

_UNANSWERED = (
    "{message}: `tool_use` ids were found without `tool_result` blocks immediately after: {ids}. "
    "Each `tool_use` block must have a corresponding `tool_result` block in the next message."
)

FAMILY = Family(
    "Tool calls and results",
    Rule("tool-use-id-duplicate", "A tool id is repeated within a turn.", "{at}: `tool_use` ids must be unique"),
    Rule(
        "tool-result-orphan",
        "A result's id is not in the assistant turn before it.",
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


@FAMILY.check("tool_use", "tool_result")
def pairing(context: Context) -> Hits:
    history, turns = context.request.history, context.turns
    # A running call stays open across turns, and the API reads nothing ahead of a compaction block.
    if "status" in history.features or "compaction" in history.features:
        turns = turns_of(history.links(history.before_summary().length))
    running: set[str] = set()
    calls: dict[str, PlacedBlock] = {}
    for turn in turns:
        if turn.role == "user":
            yield from _results(context, turn, calls, running)
            calls = {}
            continue
        for placed in turn.of_type("tool_use"):
            if calls.setdefault(as_str(placed.block.get("id")), placed) is not placed:
                yield hit("tool-use-id-duplicate", placed)
    if calls and not context.request.counting and not context.request.fields.get("compaction"):
        yield hit("tool-use-unanswered", next(iter(calls.values())), ids=", ".join(calls))


def _results(context: Context, turn: Turn, calls: dict[str, PlacedBlock], running: set[str]) -> Hits:
    answered: set[str] = set()
    for placed in turn.of_type("tool_result"):
        id = as_str(placed.block.get("tool_use_id"))
        if id in running:
            running.discard(id)
        elif id not in calls:
            yield hit("tool-result-orphan", placed, id=id)
        elif id in answered:
            yield hit("tool-result-duplicate", placed, id=id)
        else:
            yield from _first_result(context, placed, calls[id].block)
        answered.add(id)
        if placed.block.get("status") == "running":
            running.add(id)
        if placed.block.get("is_error") is not None:
            yield from _error_result(placed)

    leading = list(takewhile(lambda placed: placed.block["type"] == "tool_result", turn.placed_blocks))
    if missing := [id for id in calls if id not in answered]:
        yield hit("tool-use-unanswered", calls[missing[0]], ids=", ".join(missing))
    elif len(leading) < len(turn.placed_blocks) and calls:
        in_front = {as_str(placed.block.get("tool_use_id")) for placed in leading}
        if late := [id for id in calls if id not in in_front]:
            yield hit(
                "tool-result-not-first", turn.placed_blocks[len(leading)], ids=", ".join(late), api_at=calls[late[0]]
            )
        elif any(_is_programmatic(call.block) for call in calls.values()):
            yield hit("programmatic-results-only", turn.placed_blocks[len(leading)])


def _is_programmatic(call: Json) -> bool:
    return as_str(as_dict(call.get("caller")).get("type")).startswith("code_execution")


def _first_result(context: Context, placed: PlacedBlock, call: Json) -> Hits:
    if call.get("toolset_name") and placed.block.get("toolset_name") != call["toolset_name"]:
        yield hit("toolset-name-missing", placed, name=call["toolset_name"])
    if placed.block.get("status") == "running":
        tool = context.request.declared_tools().get(as_str(call.get("name")))
        if not any(as_str(tool.get("type")).startswith("wait_") for tool in context.request.declared_tools().values()):
            yield hit("async-wait-tool-missing", placed)
        if tool is None or not is_custom(tool):
            yield hit("async-not-custom-tool", placed)
        if _is_programmatic(call):
            yield hit("async-programmatic-call", placed)


def _error_result(placed: PlacedBlock) -> Hits:
    if placed.block.get("status"):
        yield hit("async-status-with-is-error", placed)
    if placed.block["is_error"] is True:
        content = blocks_of(placed.block.get("content"))
        if not content:
            yield hit("tool-error-empty", placed)
        elif any(block["type"] not in ("text", "browser_state") for block in content):
            yield hit("tool-error-not-text", placed)
