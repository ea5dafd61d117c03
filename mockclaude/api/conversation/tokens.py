"""One deterministic estimate of token counts: what a request holds, times what each thing costs on its model."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from operator import mul
from typing import NamedTuple

from ..blocks import CALLS, THINKING, token_of
from ..models import Model
from ..size import Size, size_of, size_of_schema
from ..token_weights import Settings, weights
from ..values import Json, as_dict, as_int, as_list, as_str
from .history import History, intern_message, is_summary
from .request import Request


def terms(request: Request, dropped_thinking: float = 0) -> tuple[Size, Settings]:
    """All that the model is shown, apart from the tool prompt."""
    size = request.history.size
    if "compaction" in request.history.features:
        size = size.minus(request.history.before_summary().size)
    thinking = size.thinking - dropped_thinking
    if thinking and not request.model.keeps_past_thinking:
        thinking = min(thinking, request.history.size.thinking - request.turn_start().size.thinking)
    if thinking != size.thinking:
        size = size._replace(thinking=max(0, thinking))
    if request.system.blocks:
        size = size.plus(system_size(request))
    if request.tools.items:
        size = size.plus(request.tools.size)
    if schema := request.output_format.get("schema"):
        size = size.plus(size_of_schema(schema))
    return size, Settings(1, request.mode == "enabled", bool(schema), bool(size.cited))


def system_size(request: Request) -> Size:
    """The system prompt is kept as a message, but has no turn's markers around it."""
    return request.system.size._replace(messages=0)


def tool_prompt_tokens(request: Request) -> int:
    if not (request.tools.items or request.fields.get("mcp_servers")):
        return 0
    prompt = weights(request.model).tool_prompt
    if request.forces_tool:
        return prompt.forced
    if request.tool_choice.get("disable_parallel_tool_use"):
        return prompt.auto_without_parallel or prompt.auto
    return prompt.auto


def input_tokens(request: Request, dropped_thinking: float = 0) -> int:
    size, settings = terms(request, dropped_thinking)
    costs = weights(request.model).tokenizer
    count = sum(map(mul, size, costs.content)) + sum(map(mul, settings, costs.settings))
    return max(1, round(count + tool_prompt_tokens(request)))


def content_tokens(size: Size, model: Model) -> float:
    """The tokens of a part of a prompt that lies before the current turn."""
    costs = weights(model).tokenizer.content
    unseen = 0 if model.keeps_past_thinking else size.thinking * costs.thinking
    count: float = sum(map(mul, size, costs))
    return count - unseen


# The conversation as the model sees it.
#
# The client keeps sending its whole history, and the server edits its own copy: it reads nothing ahead of the latest
# summary, then applies `context_management.edits` in their order. Checks judge what was sent. Token counts
# and the prompt
# cache follow what is seen, which is a `Request` too, with another history.


CLEAR_THINKING, CLEAR_TOOL_USES, COMPACT = "clear_thinking_20251015", "clear_tool_uses_20250919", "compact_20260112"
_CLEARING_TRIGGER, _COMPACTION_TRIGGER, _KEPT_TOOL_USES = 100_000, 150_000, 3


class Seen(NamedTuple):
    request: Request
    tokens: int
    original_tokens: int  # before anything was cleared
    applied_edits: Sequence[Json] = ()
    due_compaction: Json | None = None  # the compaction edit, if the conversation is past its trigger


def seen_by_model(request: Request, dropped: Sequence[Json] = ()) -> Seen:
    """`dropped` are the thinking blocks that the API leaves out because of their signatures."""
    if "compaction" in request.history.features:
        request = with_history(request, _from_summary(request.history))
    edits = request.context_edits
    if edits and any(edit.get("type") == CLEAR_THINKING and edit.get("keep") for edit in edits):
        request = copy(request)  # `keep` takes the place of the model's own habit
        request.model = replace(request.model, keeps_past_thinking=True)
    original = tokens = _count(request, dropped)
    applied, due = [], None
    for edit in edits:
        kind = edit.get("type")
        if kind == COMPACT and tokens > _value(edit, "trigger", _COMPACTION_TRIGGER):
            due = edit
        if kind not in (CLEAR_THINKING, CLEAR_TOOL_USES):
            continue
        clear = _clear_thinking if kind == CLEAR_THINKING else _clear_tool_uses
        history, count = clear(request.history, edit, tokens)
        edited = with_history(request, history)
        left = _count(edited, dropped)
        if count and tokens - left >= _value(edit, "clear_at_least", 0):
            unit = "cleared_thinking_turns" if kind == CLEAR_THINKING else "cleared_tool_uses"
            applied.append({"type": kind, unit: count, "cleared_input_tokens": tokens - left})
            request, tokens = edited, left
    return Seen(request, tokens, original, applied, due)


def with_history(request: Request, history: History) -> Request:
    edited = copy(request)
    edited.history = history
    return edited


def _count(request: Request, dropped: Sequence[Json]) -> int:
    if not dropped:
        return input_tokens(request)
    present = {token_of(block) for block in _blocks(request.history) if block["type"] in THINKING}
    return input_tokens(request, size_of(block for block in dropped if token_of(block) in present).thinking)


def _value(edit: Json, option: str, default: int) -> int:
    value = as_int(as_dict(edit.get(option)).get("value"))
    return default if value is None else max(0, value)


def _blocks(history: History) -> list[Json]:
    return [block for link in history.links() for block in link.message.blocks]


def _rewrite(start: History, links: list[History], change: Callable[[History], list[Json]]) -> History:
    """`links` after `start`, each with the blocks that `change` gives it."""
    for link in links:
        message, blocks = link.message, change(link)
        same = blocks == message.blocks
        start = start.then(message if same else intern_message({"role": message.role, "content": blocks}))
    return start


def _from_summary(history: History) -> History:
    def read(link: History) -> list[Json]:
        blocks = link.message.blocks
        if "compaction" not in link.message.features:
            return blocks
        return blocks[max((index for index, block in enumerate(blocks) if is_summary(block)), default=0) :]

    links = history.links()
    return _rewrite(links[0].parent, links[history.before_summary().length :], read)


def _clear_thinking(history: History, edit: Json, tokens: int) -> tuple[History, int]:
    links = history.links()
    # A tool loop is one turn, and all its messages follow the same words of the user's.
    turns = sorted({link.spoken for link in links if not THINKING.isdisjoint(link.message.features)})
    cleared = set(turns[: -max(1, _value(edit, "keep", len(turns)))])

    def without_thinking(link: History) -> list[Json]:
        return [block for block in link.message.blocks if block["type"] not in THINKING or link.spoken not in cleared]

    return _rewrite(links[0].parent, links, without_thinking) if cleared else history, len(cleared)


def _clear_tool_uses(history: History, edit: Json, tokens: int) -> tuple[History, int]:
    by_uses = as_dict(edit.get("trigger")).get("type") == "tool_uses"
    if (history.size.calls if by_uses else tokens) <= _value(edit, "trigger", _CLEARING_TRIGGER):
        return history, 0
    calls = [block for block in _blocks(history) if block["type"] in CALLS]
    old = calls[: max(0, len(calls) - _value(edit, "keep", _KEPT_TOOL_USES))]
    ids = {as_str(call.get("id")) for call in old if call.get("name") not in as_list(edit.get("exclude_tools"))}
    inputs = edit.get("clear_tool_inputs")

    def cleared(block: Json) -> Json:
        if "tool_use_id" in block and as_str(block["tool_use_id"]) in ids:
            return {**block, "content": []}
        clears_input = block["type"] in CALLS and (inputs is True or block.get("name") in as_list(inputs))
        return {**block, "input": {}} if clears_input and as_str(block.get("id")) in ids else block

    if not ids:
        return history, 0
    links = history.links()
    return _rewrite(links[0].parent, links, lambda link: list(map(cleared, link.message.blocks))), len(ids)
