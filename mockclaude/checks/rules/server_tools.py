"""Rules on what the server made itself, when it is sent back: tool calls, summaries, and citations of their sources."""

from collections import Counter
from collections.abc import Iterable

from ...api.blocks import SERVER_CALLS, after_last, is_server_result
from ...api.catalog import betas
from ...api.conversation.history import History, PlacedBlock, Turn, with_nested
from ...api.conversation.request import Request
from ...api.schema import BLOCKS
from ...api.stand_ins import stand_in_for
from ...api.values import Json, as_dict, as_int, as_list, as_str, first_difference
from ..context import Context
from ..rule import DOCUMENTED, Family, Hits, Rule, hit, worded_by_us
from .envelope import has_unknown_beta

_RESULT_TYPES = [kind for kind in BLOCKS if kind.endswith("_tool_result")]
_LOWEST_TRIGGER = 50_000
# What the signature of a summary covers, with the API's error code for a change to each.
_SIGNED_FIELDS = {
    "content": "compaction_content_mismatch",
    "tool_changes": "compaction_tool_changes_mismatch",
}

CALLS_AND_SUMMARIES = Family(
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


@CALLS_AND_SUMMARIES.check(*SERVER_CALLS, *_RESULT_TYPES)
def server_calls(context: Context) -> Hits:
    request = context.request
    summary = request.history.summary()
    summarised = request.history.before_summary().length
    called: set[str] = set()
    pending: dict[str, PlacedBlock] = {}  # the calls that have no result yet, by id

    for turn in context.all_turns:
        for placed in turn.placed_blocks:
            block = placed.block
            is_read = placed.link.length > summarised
            if block is summary:
                pending.clear()
            elif block["type"] in SERVER_CALLS:
                id = as_str(block.get("id"))
                called.add(id)
                pending[id] = placed
            elif is_server_result(block):
                id = as_str(block.get("tool_use_id"))
                if id not in called:
                    id = _call_sent_with(context, id, pending)
                pending.pop(id, None)
                # A call can be made before a summary and answered after it.
                is_excused = summary and (not is_read or _was_left_open(context, id))
                if id not in called and not is_excused:
                    yield hit("server-result-orphan", placed, kind=block["type"], id=id)
                if _is_tampered_search(context, block, id):
                    yield hit("search-result-tampered", placed)
            elif turn.role == "user" and block["type"] != "tool_result" and is_read:
                for id, call in pending.items():
                    yield hit("server-tool-unresolved", call, name=call.block.get("name"), id=id)
                pending.clear()

    for id, call in pending.items():
        name = as_str(call.block.get("name"))
        if name in ("web_search", "web_fetch") and name not in request.declared_tools():
            yield hit("server-tool-undeclared", call, name=name, id=id)


def _results_sent(context: Context, call_id: str, result_id: str) -> list[Json]:
    """The results with one id that went out in the same reply as a call."""
    results = []
    for reply in context.ledger.holding(call_id):
        for block in reply.blocks:
            if block.get("tool_use_id") == result_id:
                results.append(block)
    return results


def _call_sent_with(context: Context, result_id: str, call_ids: Iterable[str]) -> str:
    """The id of the call that a result went out with. The two differ where a script or a scrubber made them so."""
    for call_id in call_ids:
        if _results_sent(context, call_id, result_id):
            return call_id
    return result_id


def _was_left_open(context: Context, call_id: str) -> bool:
    if not context.ledger.holding(call_id):
        return False
    return not _results_sent(context, call_id, call_id)


def _is_tampered_search(context: Context, result: Json, call_id: str) -> bool:
    if result["type"] != "web_search_tool_result":
        return False
    sent: set[str] = set()
    for original in _results_sent(context, call_id, call_id):
        sent |= _encrypted_contents(original)
    if not sent:
        return False
    # A stored history has the real ones, where a cassette gave their stand-ins.
    others = _encrypted_contents(result) - sent
    return any(stand_in_for(content) not in sent for content in others)


def _encrypted_contents(result: Json) -> set[str]:
    pages = as_list(result.get("content"))
    return {as_str(as_dict(page).get("encrypted_content")) for page in pages}


@CALLS_AND_SUMMARIES.check(".context_management")
def compaction_trigger(context: Context) -> Hits:
    for index, edit in enumerate(context.request.context_edits):
        if edit.get("type") != "compact_20260112":
            continue
        trigger = as_dict(edit.get("trigger"))
        value = as_int(trigger.get("value"))
        if value is not None and value < _LOWEST_TRIGGER:
            yield hit("compaction-trigger-low", f"context_management.edits.{index}")


@CALLS_AND_SUMMARIES.check("compaction")
def signed_summaries(context: Context) -> Hits:
    placed_blocks: list[PlacedBlock] = []
    for turn in context.all_turns:
        placed_blocks += turn.placed_blocks
    signed = [placed for placed in placed_blocks if _is_signed_summary(placed.block)]
    if not signed:
        return
    if len(signed) > 1:
        yield hit("compaction-multiple", signed[1])

    placed = signed[0]
    if placed is not placed_blocks[0]:
        yield hit("compaction-misplaced", placed)

    replies = context.ledger.holding(as_str(placed.block["signature"]))
    if not replies:
        return
    blocks = replies[0].blocks
    original = blocks[after_last("compaction", blocks) - 1]
    for field, code in _SIGNED_FIELDS.items():
        sent = original.get(field) or None
        echoed = placed.block.get(field) or None
        if first_difference(sent, echoed, field):
            yield hit("compaction-tampered", placed, field=field, code=code)


def _is_signed_summary(block: Json) -> bool:
    if block["type"] != "compaction":
        return False
    return bool(block.get("signature") and block.get("content"))


@CALLS_AND_SUMMARIES.check(".compaction")
def summary_request(context: Context) -> Hits:
    request = context.request
    if not request.fields["compaction"]:
        return
    task_budget = as_dict(request.output_config.get("task_budget"))
    conflicts = {
        "context_management": request.context_edits,
        "stop_sequences": request.fields.get("stop_sequences"),
        "output_config.format": request.output_format,
        "a forced tool_choice": request.forces_tool,
        "task_budget.remaining": task_budget.get("remaining") is not None,
    }
    for name, is_used in conflicts.items():
        if is_used:
            yield hit("compaction-param-conflict", "compaction", other=name)

    if not context.turns:
        yield hit("compaction-nothing", "messages")
    turn = context.final_assistant_turn
    if turn is not None and turn.of_type("tool_use"):
        yield hit("compaction-incomplete-turn", turn.links[-1])


_REPORTED = "reported by several projects"

REFERENCES = Family(
    "What blocks refer to",
    Rule(
        "citation-without-search-result",
        "A citation's web search result is no longer in the conversation.",
        "{at}: Could not find search result for citation index.",
        _REPORTED,
    ),
    Rule(
        "citation-without-document",
        "A citation's `document_index` is past the last document of the request.",
        "{at}: Invalid document index in document citation",
        _REPORTED,
    ),
    Rule(
        "citation-source-moved",
        "A citation's document comes only after it, or its `search_result` block is not before it.",
        "{path}: the {kind} that this cites is not ahead of it in the conversation",
        "inferred",
        "notice",
    ),
    Rule(
        "container-missing",
        "A call from running code is answered without `container`.",
        "container_id is required when there are pending tool uses generated by code execution with tools.",
        f"documented: programmatic tool calling; {_REPORTED}",
    ),
    Rule(
        "compaction-empty",
        "A compaction block's content is an empty string.",
        "{at}.compaction.content: content cannot be empty",
        "reported: vercel/ai pull 16601",
    ),
    Rule(
        "compaction-without-strategy",
        "An unsigned summary is sent with neither a `compact_20260112` edit nor the beta for compaction on demand.",
        "{at}: `compaction` blocks require a `compact_20260112` strategy in `context_management.edits`.",
        _REPORTED,
    ),
)


def _all_blocks(history: History) -> list[Json]:
    blocks: list[Json] = []
    for link in history.links():
        blocks += link.message.blocks
    return blocks


class _Sources:
    """What a conversation offers to cite, with the blocks of a reply to it, if they are given."""

    def __init__(self, history: History, reply_blocks: Iterable[Json] = ()) -> None:
        self._counts: Counter[str] = Counter()
        self._urls: set[str] = set()
        for block in with_nested([*_all_blocks(history), *reply_blocks]):
            self._counts[block["type"]] += 1
            if block["type"] == "web_search_tool_result":
                for page in as_list(block.get("content")):
                    self._urls.add(as_str(as_dict(page).get("url")))

    def lack(self, citation: Json) -> str | None:
        """The kind of source that the citation needs, if it is not here."""
        counts = self._counts
        if citation.get("type") == "web_search_result_location":
            if as_str(citation.get("url")) in self._urls:
                return None
            if counts["code_execution_tool_result"]:
                return None  # the results of a search that code made can be left out of the reply
            return "web search result"

        index = as_int(citation.get("document_index"))
        if index is not None:
            if index < counts["document"] + counts["web_fetch_tool_result"]:
                return None
            return "document"

        index = as_int(citation.get("search_result_index"))
        if index is None or index < counts["search_result"]:
            return None
        return "search result"


@REFERENCES.check("new citations")
def citations(context: Context) -> Hits:
    request = context.request
    if "compaction" in request.history.features or has_unknown_beta(request):
        return
    for turn in context.turns:
        is_stored_in_thread = turn.links[-1].length <= request.first_sent
        if turn.role == "assistant" and not is_stored_in_thread:
            yield from _first_dangling_citation(context, turn)


def _first_dangling_citation(context: Context, turn: Turn) -> Hits:
    dangling = _dangling_citations(turn)
    if not dangling:
        return
    ledger = context.ledger
    blocks = [placed.block for placed in turn.placed_blocks]
    replies = [ledger.with_content(turn.digest), *ledger.same_text(blocks)]
    as_given = [_Sources(reply.before, reply.blocks) for reply in replies if reply]

    for placed, citation, kind in dangling:
        # A script may cite what was never there, and a client that sends that back has done nothing wrong.
        if any(sources.lack(citation) for sources in as_given):
            continue
        if kind == "web search result":
            yield hit("citation-without-search-result", placed)
        elif _Sources(context.request.history).lack(citation) == "document":
            yield hit("citation-without-document", placed)
        else:
            # The notice also keeps this turn from being skipped once the later document is gone.
            yield hit("citation-source-moved", placed, kind=kind)
        return


def _dangling_citations(turn: Turn) -> list[tuple[PlacedBlock, Json, str]]:
    """Those with no source up to the end of their turn, each with its block and the kind of source that it lacks."""
    citing = [placed for placed in turn.placed_blocks if placed.block.get("citations")]
    if not citing:
        return []
    sources = _Sources(turn.links[-1])
    dangling = []
    for placed in citing:
        for citation in map(as_dict, as_list(placed.block["citations"])):
            kind = sources.lack(citation)
            if kind:
                dangling.append((placed, citation, kind))
    return dangling


@REFERENCES.check("tool_search_tool_result")
def found_tools(context: Context) -> Hits:
    request = context.request
    if request.has_unlisted_tools:
        return
    declared = request.declared_tools()
    start = max(request.first_sent, request.history.before_summary().length)
    for link in request.history.links(start):
        if "tool_search_tool_result" not in link.message.features:
            continue
        for block in link.message.blocks:
            content = as_dict(block.get("content"))
            for reference in as_list(content.get("tool_references")):
                name = as_str(as_dict(reference).get("tool_name"))
                if name not in declared:
                    yield hit("tool-reference-unknown", link, name=name)


@REFERENCES.check("server_tool_use")
def container(context: Context) -> Hits:
    request = context.request
    if request.fields.get("container") or request.thread:
        return
    if request.counting or has_unknown_beta(request):
        return
    if len(context.turns) < 2 or not request.tool_results():
        return

    callers: set[str] = set()
    for placed in context.turns[-2].of_type("tool_use"):
        caller = as_dict(placed.block.get("caller"))
        callers.add(as_str(caller.get("tool_id")))
    callers.discard("")
    if callers and callers & _running_calls(request.history):
        yield hit("container-missing", "container")


def _running_calls(history: History) -> set[str]:
    started = set()
    ended = set()
    for block in _all_blocks(history):
        if block["type"] == "server_tool_use":
            started.add(as_str(block.get("id")))
        elif is_server_result(block):
            ended.add(as_str(block.get("tool_use_id")))
    return started - ended


@REFERENCES.check("compaction")
def summaries(context: Context) -> Hits:
    request = context.request
    for placed in context.placed_blocks("compaction"):
        if placed.block.get("content") == "":
            yield hit("compaction-empty", placed)

    summary = request.history.summary()
    if not summary or summary.get("signature") or request.counting:
        return
    if _has_strategy(request) or request.may_have_beta(betas.COMPACT_ON_DEMAND):
        return
    for turn in context.all_turns:
        for placed in turn.placed_blocks:
            if placed.block is summary and not _echoes_an_unasked_summary(context, turn):
                yield hit("compaction-without-strategy", placed)


def _has_strategy(request: Request) -> bool:
    return any(edit.get("type") == "compact_20260112" for edit in request.context_edits)


def _echoes_an_unasked_summary(context: Context, turn: Turn) -> bool:
    """A script may give a summary that nothing asked for, and the client can only send it back."""
    ledger = context.ledger
    for reply in [ledger.with_content(turn.digest), *ledger.at_position(turn.before)]:
        if not reply or _has_strategy(reply.request):
            continue
        if any(block["type"] == "compaction" for block in reply.blocks):
            return True
    return False
