"""What the model sees of a request, and one deterministic estimate of its tokens.

The client keeps sending its whole history, and the server edits its own copy: it reads nothing ahead of the latest
summary, then applies `context_management.edits` in their order. Checks judge what was sent. Token counts and the prompt
cache follow what is seen, which is a `Request` too, with another history.

The estimate is what that request holds, times what each thing costs on its model.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from operator import mul
from typing import NamedTuple

from ..blocks import THINKING, Size, size_of, size_of_schema, token_of
from ..catalog.models import Model
from ..catalog.token_weights import Settings, weights
from ..values import Json
from . import context_edits
from .context_edits import CLEAR_THINKING, CLEAR_TOOL_USES
from .context_edits import COMPACT as COMPACT
from .history import History
from .request import Request


class CacheUse(NamedTuple):
    """How many of a request's tokens were read from the prompt cache, or written to it."""

    read: int = 0
    written_5m: int = 0
    written_1h: int = 0
    marked: int = 0  # tokens up to the last marker, cached or not
    expired: bool = False  # a longer prefix would have been read, had it lived

    @property
    def total(self) -> int:
        return self.read + self.written_5m + self.written_1h


def terms(request: Request, dropped_thinking: float = 0) -> tuple[Size, Settings]:
    """All that the model is shown, apart from the tool prompt."""
    history = request.history
    size = history.size
    if "compaction" in history.features:
        size = size.minus(history.before_summary().size)

    thinking = size.thinking - dropped_thinking
    if thinking and not request.model.keeps_past_thinking:
        in_this_turn = history.size.thinking - request.turn_start().size.thinking
        thinking = min(thinking, in_this_turn)
    if thinking != size.thinking:
        size = size._replace(thinking=max(0, thinking))

    if request.system.blocks:
        size = size.plus(system_size(request))
    if request.tools.items:
        size = size.plus(request.tools.size)
    schema = request.output_format.get("schema")
    if schema:
        size = size.plus(size_of_schema(schema))

    settings = Settings(
        request=1,
        manual_thinking=request.mode == "enabled",
        output_format=bool(schema),
        citations=bool(size.cited),
    )
    return size, settings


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
    count = sum(map(mul, size, costs.content))
    count += sum(map(mul, settings, costs.settings))
    count += tool_prompt_tokens(request)
    return max(1, round(count))


def content_tokens(size: Size, model: Model) -> float:
    """The tokens of a part of a prompt that lies before the current turn."""
    costs = weights(model).tokenizer.content
    count: float = sum(map(mul, size, costs))
    if not model.keeps_past_thinking:
        count -= size.thinking * costs.thinking
    return count


class Seen(NamedTuple):
    """A request as the model sees it, once the server has edited its history."""

    request: Request
    tokens: int
    original_tokens: int  # before anything was cleared
    applied_edits: Sequence[Json] = ()
    due_compaction: Json | None = None  # the compaction edit, if the conversation is past its trigger


def seen_by_model(request: Request, dropped: Sequence[Json] = ()) -> Seen:
    """`dropped` are the thinking blocks that the API leaves out because of their signatures."""
    if "compaction" in request.history.features:
        history = context_edits.from_summary(request.history)
        request = with_history(request, history)

    edits = request.context_edits
    for edit in edits:
        if edit.get("type") == CLEAR_THINKING and edit.get("keep"):
            request = copy(request)  # `keep` takes the place of the model's own habit
            request.model = replace(request.model, keeps_past_thinking=True)
            break

    tokens = _count(request, dropped)
    seen = Seen(request, tokens, tokens, [])
    for edit in edits:
        seen = _after_edit(seen, edit, dropped)
    return seen


def _after_edit(seen: Seen, edit: Json, dropped: Sequence[Json]) -> Seen:
    kind = edit.get("type")
    if kind == COMPACT:
        trigger = context_edits.option(edit, "trigger", context_edits.COMPACTION_TRIGGER)
        if seen.tokens > trigger:
            return seen._replace(due_compaction=edit)
        return seen

    history = seen.request.history
    if kind == CLEAR_THINKING:
        history, count = context_edits.clear_thinking(history, edit)
        unit = "cleared_thinking_turns"
    elif kind == CLEAR_TOOL_USES:
        history, count = context_edits.clear_tool_uses(history, edit, seen.tokens)
        unit = "cleared_tool_uses"
    else:
        return seen

    edited = with_history(seen.request, history)
    left = _count(edited, dropped)
    cleared = seen.tokens - left
    if not count or cleared < context_edits.option(edit, "clear_at_least", 0):
        return seen

    applied = {"type": kind, unit: count, "cleared_input_tokens": cleared}
    applied_edits = [*seen.applied_edits, applied]
    return seen._replace(request=edited, tokens=left, applied_edits=applied_edits)


def with_history(request: Request, history: History) -> Request:
    edited = copy(request)
    edited.history = history
    return edited


def _count(request: Request, dropped: Sequence[Json]) -> int:
    if not dropped:
        return input_tokens(request)

    present = set()
    for block in request.history.blocks():
        if block["type"] in THINKING:
            present.add(token_of(block))
    not_yet_cleared = [block for block in dropped if token_of(block) in present]
    return input_tokens(request, size_of(not_yet_cleared).thinking)
