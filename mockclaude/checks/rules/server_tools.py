"""Rules on what the server did itself: its tool calls, and its summaries of the conversation."""

from ...api.blocks import SERVER_CALLS, after_last, is_server_result
from ...api.conversation.history import PlacedBlock
from ...api.schema import BLOCKS
from ...api.stand_ins import stand_in_for
from ...api.values import Json, as_dict, as_int, as_list, as_str, first_difference
from ..context import Context
from ..rule import DOCUMENTED, Family, Hits, Rule, hit, worded_by_us

_RESULT_TYPES = [kind for kind in BLOCKS if kind.endswith("_tool_result")]
_SUMMARY_FIELDS = {
    "content": "compaction_content_mismatch",
    "tool_changes": "compaction_tool_changes_mismatch",
}

FAMILY = Family(
    "Server tools and compaction",
    Rule(
        "server-result-orphan",
        "A server tool's result has no call before it.",
        "{at}: unexpected `tool_use_id` found in `{kind}` blocks: {id}. "
        "Each `{kind}` block must have a corresponding `server_tool_use` block before it.",
    ),
    Rule(
        "server-tool-unresolved",
        "The user speaks while a server tool call has no result.",
        "{message}: `{name}` tool use with id `{id}` was found without a corresponding `{name}_tool_result` block",
    ),
    Rule(
        "server-tool-undeclared",
        "A server tool call is waiting to run, and its tool is no longer in `tools`.",
        "{message}: `{name}` tool use with id `{id}` is pending but no `{name}` tool was provided",
        DOCUMENTED,
        own_words=True,
    ),
    Rule(
        "search-result-tampered",
        "A search result's `encrypted_content` is not what was sent.",
        "{at}: Invalid `encrypted_content` in `search_result` block",
    ),
    Rule(
        "compaction-trigger-low",
        "A compaction trigger is under 50,000 tokens.",
        "{path}.compact_20260112: trigger.value must be at least 50000",
    ),
    worded_by_us(
        "compaction-misplaced",
        "A signed compaction block is not the first block of the conversation.",
        "{path}: a signed compaction block must come first",
        "compaction_block_misplaced",
    ),
    worded_by_us(
        "compaction-multiple",
        "More than one signed compaction block has content.",
        "{path}: only one signed compaction block may be sent",
        "compaction_block_ambiguous",
    ),
    worded_by_us(
        "compaction-tampered",
        "A signed compaction block's content or tool changes are not what was sent.",
        "{path}: the compaction block's {field} is not what was sent",
        "compaction_content_mismatch",
    ),
    worded_by_us(
        "compaction-incomplete-turn",
        "A summary is asked for while a tool call is unanswered.",
        "compaction: the conversation ends on an unfinished assistant turn",
        "compaction_incomplete_turn",
    ),
    worded_by_us(
        "compaction-nothing",
        "A summary is asked for, with no user or assistant content.",
        "compaction: there is nothing to summarize",
        "compaction_nothing_to_summarize",
    ),
    worded_by_us(
        "compaction-param-conflict",
        "`compaction` with `context_management`, stop sequences, an output format, a forced tool or a task budget.",
        "compaction cannot be combined with {other}",
    ),
)


@FAMILY.check(*SERVER_CALLS, *_RESULT_TYPES)
def server_calls(context: Context) -> Hits:
    request = context.request
    seen: set[str] = set()
    pending: dict[str, PlacedBlock] = {}
    summary = request.history.summary()
    summarised = request.history.before_summary().length
    for turn in context.all_turns:
        for placed in turn.placed_blocks:
            block = placed.block
            if block is summary:
                pending.clear()
            elif block["type"] in SERVER_CALLS:
                seen.add(as_str(block.get("id")))
                pending[as_str(block.get("id"))] = placed
            elif is_server_result(block):
                id = as_str(block.get("tool_use_id"))
                id = next((call for call in pending if id not in seen and _results_sent(context, call, id)), id)
                pending.pop(id, None)
                # A call can be made before a summary and answered after it.
                excused = summary and (placed.link.length <= summarised or _was_left_open(context, id))
                if id not in seen and not excused:
                    yield hit("server-result-orphan", placed, kind=block["type"], id=id)
                yield from _tampered_search(context, placed, id)
            elif turn.role == "user" and block["type"] != "tool_result" and placed.link.length > summarised:
                for id, call in pending.items():
                    yield hit("server-tool-unresolved", call, name=call.block.get("name"), id=id)
                pending.clear()
    for id, call in pending.items():
        name = as_str(call.block.get("name"))
        if name in ("web_search", "web_fetch") and name not in request.declared_tools():
            yield hit("server-tool-undeclared", call, name=name, id=id)


def _was_left_open(context: Context, call_id: str) -> bool:
    return bool(context.ledger.holding(call_id)) and not _results_sent(context, call_id, call_id)


def _results_sent(context: Context, call_id: str, result_id: str) -> list[Json]:
    """The results that went out with a call. Their ids differ where a script or a scrubber made them so."""
    replies = context.ledger.holding(call_id)
    return [block for issued in replies for block in issued.blocks if block.get("tool_use_id") == result_id]


def _tampered_search(context: Context, placed: PlacedBlock, call_id: str) -> Hits:
    def payloads(content: object) -> set[str]:
        return {as_str(as_dict(result).get("encrypted_content")) for result in as_list(content)}

    if placed.block["type"] == "web_search_tool_result":
        results = _results_sent(context, call_id, call_id)
        sent = {payload for result in results for payload in payloads(result.get("content"))}
        # A stored history has the real ones, where a cassette gave their stand-ins.
        if sent and not set(map(stand_in_for, payloads(placed.block.get("content")) - sent)) <= sent:
            yield hit("search-result-tampered", placed)


@FAMILY.check(".context_management")
def compaction_trigger(context: Context) -> Hits:
    for index, edit in enumerate(context.request.context_edits):
        value = as_int(as_dict(edit.get("trigger")).get("value"))
        if edit.get("type") == "compact_20260112" and value is not None and value < 50_000:
            yield hit("compaction-trigger-low", f"context_management.edits.{index}")


@FAMILY.check("compaction")
def signed_summaries(context: Context) -> Hits:
    placed_blocks = [placed for turn in context.all_turns for placed in turn.placed_blocks]
    signed = [
        placed for placed in placed_blocks if placed.block["type"] == "compaction" and placed.block.get("signature")
    ]
    signed = [placed for placed in signed if placed.block.get("content")]
    if len(signed) > 1:
        yield hit("compaction-multiple", signed[1])
    for placed in signed[:1]:
        if placed is not placed_blocks[0]:
            yield hit("compaction-misplaced", placed)
        for issued in context.ledger.holding(as_str(placed.block["signature"]))[:1]:
            sent = issued.blocks[after_last("compaction", issued.blocks) - 1]
            for field, code in _SUMMARY_FIELDS.items():
                if first_difference(sent.get(field) or None, placed.block.get(field) or None, field):
                    yield hit("compaction-tampered", placed, field=field, code=code)


@FAMILY.check(".compaction")
def summary_request(context: Context) -> Hits:
    request = context.request
    if not request.fields["compaction"]:
        return
    others = {
        "context_management": request.context_edits,
        "stop_sequences": request.fields.get("stop_sequences"),
        "output_config.format": request.output_format,
        "a forced tool_choice": request.forces_tool,
        "task_budget.remaining": as_dict(request.output_config.get("task_budget")).get("remaining") is not None,
    }
    yield from (hit("compaction-param-conflict", "compaction", other=name) for name, on in others.items() if on)
    if not context.turns:
        yield hit("compaction-nothing", "messages")
    elif (turn := context.final_assistant_turn) and turn.of_type("tool_use"):
        yield hit("compaction-incomplete-turn", turn.links[-1])
