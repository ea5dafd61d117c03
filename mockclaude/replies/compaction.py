"""The summaries that the server writes, on demand or past a trigger, and what they cost."""

from base64 import b64encode
from hashlib import blake2b

from ..api.conversation.history import intern_message, is_summary
from ..api.conversation.request import Request
from ..api.conversation.tokens import COMPACT, Seen, content_tokens, input_tokens, with_history
from ..api.size import size_of
from ..api.values import Json, as_dict, as_list
from .script import Reply

_CACHE_COUNTS = ("cache_creation_input_tokens", "cache_read_input_tokens")
_NO_TOKENS: Json = {
    **dict.fromkeys(("input_tokens", *_CACHE_COUNTS, "output_tokens"), 0),
    "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0},
}


def compacts(seen: Seen) -> bool:
    """Whether it is past its trigger. A turn that is being continued is left to end first."""
    return seen.due_compaction is not None and not seen.request.prefill()


def wants_only_a_summary(seen: Seen) -> bool:
    if seen.request.fields.get("compaction"):
        return True
    return compacts(seen) and as_dict(seen.due_compaction).get("pause_after_compaction") is True


def has_compaction(content: list[Json]) -> bool:
    return any(block["type"] == "compaction" for block in content)


def scripts_a_summary(reply: Reply, content: list[Json]) -> bool:
    """Whether a reply was written for a compaction. One that failed has no content, and says why it stopped."""
    failed = not content and reply.stop_reason not in (None, "end_turn")
    return failed or reply.stop_reason == "compaction" or has_compaction(content)


def summary_block(request: Request) -> Json:
    text = f"This is an automatic summary from mockclaude. Messages summarised: {request.history.length}."
    block: Json = {"type": "compaction", "content": text}
    if request.fields.get("compaction"):
        block["signature"] = b64encode(blake2b(request.history.digest + request.system.digest).digest()).decode()
        if changes := _tool_changes(request):
            block["tool_changes"] = changes
    return block


def _tool_changes(request: Request) -> list[Json]:
    history = request.history
    return [
        *as_list(history.summary().get("tool_changes")),
        *(
            {"type": block["type"], "tool": block.get("tool")}
            for link in history.links(history.before_summary().length)
            for block in link.message.blocks
            if block["type"] in ("tool_addition", "tool_removal")
        ),
    ]


def usage_by_iteration(seen: Seen, content: list[Json], usage: Json) -> Json:
    """What changes in `usage`. Writing a summary is an iteration of its own, which the top level leaves out."""
    request = seen.request
    on_demand = request.fields.get("compaction")
    if not on_demand and COMPACT not in [edit.get("type") for edit in request.context_edits]:
        return {}
    whole = {name: usage[name] for name in _NO_TOKENS}
    if not on_demand and not has_compaction(content):
        return {"iterations": [{**whole, "type": "message"}]}
    summaries = list(filter(is_summary, content))
    written = round(content_tokens(size_of(summaries), request.model))
    iterations = [{**whole, "output_tokens": written, "type": "compaction"}]
    if all(block["type"] == "compaction" for block in content):
        return {**_NO_TOKENS, "iterations": iterations}
    root = request.history.links()[0].parent
    after = with_history(request, root.then(intern_message({"role": "assistant", "content": summaries})))
    answer = {**_NO_TOKENS, "input_tokens": input_tokens(after), "output_tokens": usage["output_tokens"]}
    return {**answer, "iterations": [*iterations, {**answer, "type": "message"}]}
