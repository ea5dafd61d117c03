"""The edits that the server makes to its own copy of a history: compaction, and clearing thinking or tool uses."""

from collections.abc import Callable

from ..blocks import CALLS, THINKING
from ..values import Json, as_dict, as_int, as_list, as_str
from .history import History, intern_message, is_summary

CLEAR_THINKING = "clear_thinking_20251015"
CLEAR_TOOL_USES = "clear_tool_uses_20250919"
COMPACT = "compact_20260112"

# The API's defaults.
COMPACTION_TRIGGER = 150_000
_CLEARING_TRIGGER = 100_000
_KEPT_TOOL_USES = 3


def option(edit: Json, name: str, default: int) -> int:
    """The number in an option such as `"keep": {"type": "tool_uses", "value": 3}`."""
    value = as_int(as_dict(edit.get(name)).get("value"))
    if value is None:
        return default
    return max(0, value)


def from_summary(history: History) -> History:
    """The history from its latest summary on."""

    def read(link: History) -> list[Json]:
        blocks = link.message.blocks
        start = 0
        for index, block in enumerate(blocks):
            if is_summary(block):
                start = index
        return blocks[start:]

    return _rewrite(history, read, start=history.before_summary().length)


def clear_thinking(history: History, edit: Json) -> tuple[History, int]:
    """The history without the thinking of its older turns, and the number of those turns."""
    # A tool loop is one turn, and all its messages follow the same words of the user's.
    turns = set()
    for link in history.links():
        if not THINKING.isdisjoint(link.message.features):
            turns.add(link.spoken)

    kept = max(1, option(edit, "keep", len(turns)))
    cleared = set(sorted(turns)[:-kept])
    if not cleared:
        return history, 0

    def without_thinking(link: History) -> list[Json]:
        blocks = link.message.blocks
        if link.spoken not in cleared:
            return blocks
        return [block for block in blocks if block["type"] not in THINKING]

    return _rewrite(history, without_thinking), len(cleared)


def clear_tool_uses(history: History, edit: Json, tokens: int) -> tuple[History, int]:
    """The history without the results of its older calls, and the number of those calls."""
    amount: float = tokens
    if as_dict(edit.get("trigger")).get("type") == "tool_uses":
        amount = history.size.calls
    if amount <= option(edit, "trigger", _CLEARING_TRIGGER):
        return history, 0

    ids = _calls_to_clear(history, edit)
    if not ids:
        return history, 0

    def without_results(link: History) -> list[Json]:
        return [_cleared(block, ids, edit) for block in link.message.blocks]

    return _rewrite(history, without_results), len(ids)


def _calls_to_clear(history: History, edit: Json) -> set[str]:
    calls = [block for block in history.blocks() if block["type"] in CALLS]
    kept = option(edit, "keep", _KEPT_TOOL_USES)
    excluded = as_list(edit.get("exclude_tools"))
    ids = set()
    for call in calls[: max(0, len(calls) - kept)]:
        if call.get("name") not in excluded:
            ids.add(as_str(call.get("id")))
    return ids


def _cleared(block: Json, ids: set[str], edit: Json) -> Json:
    if "tool_use_id" in block and as_str(block["tool_use_id"]) in ids:
        return {**block, "content": []}
    if block["type"] in CALLS and as_str(block.get("id")) in ids:
        inputs = edit.get("clear_tool_inputs")
        if inputs is True or block.get("name") in as_list(inputs):
            return {**block, "input": {}}
    return block


def _rewrite(history: History, change: Callable[[History], list[Json]], start: int = 0) -> History:
    """A history in the same tree, of the messages from index `start` on, with the blocks that `change` gives each."""
    links = history.links()
    result = links[0].parent
    for link in links[start:]:
        message = link.message
        blocks = change(link)
        if blocks != message.blocks:
            message = intern_message({"role": message.role, "content": blocks})
        result = result.then(message)
    return result
