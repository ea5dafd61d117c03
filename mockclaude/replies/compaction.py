"""The summaries that the server writes, on demand or past a trigger, and what they cost."""

from base64 import b64encode
from hashlib import blake2b

from ..api.blocks import size_of
from ..api.conversation.history import intern_message, is_summary
from ..api.conversation.request import Request
from ..api.conversation.tokens import COMPACT, Seen, content_tokens, input_tokens, with_history
from ..api.values import Json, as_dict, as_list
from .script import Reply

_NO_TOKENS: Json = {
    "input_tokens": 0,
    "cache_creation_input_tokens": 0,
    "cache_read_input_tokens": 0,
    "output_tokens": 0,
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
    if request.fields.get("compaction"):  # one that was asked for is signed
        hashed = blake2b(request.history.digest + request.system.digest)
        block["signature"] = b64encode(hashed.digest()).decode()
        if changes := _tool_changes(request):
            block["tool_changes"] = changes
    return block


def _tool_changes(request: Request) -> list[Json]:
    """Those that the last summary carries, and those made since."""
    history = request.history
    changes = list(as_list(history.summary().get("tool_changes")))
    for link in history.links(history.before_summary().length):
        for block in link.message.blocks:
            if block["type"] in ("tool_addition", "tool_removal"):
                changes.append({"type": block["type"], "tool": block.get("tool")})
    return changes


def usage_by_iteration(seen: Seen, content: list[Json], usage: Json) -> Json:
    """What changes in `usage`. Writing a summary is an iteration of its own, which the top level leaves out."""
    request = seen.request
    on_demand = request.fields.get("compaction")
    has_a_trigger = any(edit.get("type") == COMPACT for edit in request.context_edits)
    if not on_demand and not has_a_trigger:
        return {}
    counts = {name: usage[name] for name in _NO_TOKENS}
    if not on_demand and not has_compaction(content):
        return {"iterations": [{**counts, "type": "message"}]}

    summaries = list(filter(is_summary, content))
    written = round(content_tokens(size_of(summaries), request.model))
    iterations = [{**counts, "output_tokens": written, "type": "compaction"}]
    if all(block["type"] == "compaction" for block in content):
        return {**_NO_TOKENS, "iterations": iterations}

    answering = {
        **_NO_TOKENS,
        "input_tokens": _tokens_after_compaction(request, summaries),
        "output_tokens": usage["output_tokens"],
    }
    iterations.append({**answering, "type": "message"})
    return {**answering, "iterations": iterations}


def _tokens_after_compaction(request: Request, summaries: list[Json]) -> int:
    empty_history = request.history
    while empty_history.length:
        empty_history = empty_history.parent
    summary_turn = intern_message({"role": "assistant", "content": summaries})
    return input_tokens(with_history(request, empty_history.then(summary_turn)))
