"""Rules on thinking: how a request configures it, and the blocks that come back.

A signature says which run of adjacent thinking blocks its block was produced in, and at which position. Whether the
conversation ahead of a block is still the same is the matter of `binding.py`.
"""

from itertools import groupby

from ...api.blocks import THINKING, token_of
from ...api.catalog import betas
from ...api.conversation.history import PlacedBlock
from ...api.conversation.request import Request
from ...api.signatures import Seal
from ...api.values import as_int
from ..context import Context
from ..echo.ledger import UNKNOWN_RUN
from ..rule import DOCUMENTED, Family, Hit, Hits, Rule, hit

THINKING_DOC = (
    "Please consult our documentation at https://platform.claude.com/docs/en/build-with-claude/extended-thinking"
)
_USE_ADAPTIVE = 'Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'

CONFIGURATION = Family(
    "Thinking configuration",
    Rule(
        "enabled-unsupported",
        "Manual thinking on a model from 4.7 on.",
        f'"thinking.type.enabled" is not supported for this model. {_USE_ADAPTIVE}',
    ),
    Rule(
        "adaptive-unsupported",
        "Adaptive thinking on a 4.5 or older model.",
        "adaptive thinking is not supported on this model",
    ),
    Rule(
        "disabled-unsupported",
        "Thinking disabled on a model that always thinks.",
        f'"thinking.type.disabled" is not supported for this model. {_USE_ADAPTIVE}',
        variants=(
            'To turn thinking off on this model, send "thinking": {{"type": "between_tools"}} instead of '
            '{{"type": "disabled"}}. The model does not think before responding. The short updates it writes '
            "between tool calls come back as thinking blocks.",
            '"thinking.type.disabled" is not supported for this model. Thinking defaults to adaptive mode when not '
            'specified; use "thinking.type.enabled" with "budget_tokens" for extended thinking.',
        ),
    ),
    Rule(
        "between-tools-unsupported",
        "`between_tools` on any model but Sonnet 5.5.",
        '"thinking.type.between_tools" is not supported for this model.',
    ),
    Rule(
        "budget-not-below-max-tokens",
        "`budget_tokens` is not below `max_tokens`, without the interleaved beta.",
        f"`max_tokens` must be greater than `thinking.budget_tokens`. {THINKING_DOC}"
        "#max-tokens-and-context-window-size-with-extended-thinking",
    ),
    Rule(
        "budget-exceeds-context",
        "`budget_tokens` is over the context window, with the interleaved beta.",
        "`thinking.budget_tokens` should not exceed maximum possible tokens in the context window.",
        DOCUMENTED,
    ),
    Rule(
        "effort-unsupported",
        "Any effort on a model without effort levels.",
        "This model does not support the effort parameter.",
    ),
    Rule(
        "effort-level-unsupported",
        "An effort level that the model lacks.",
        "This model does not support effort level '{level}'. Supported levels: {levels}.",
    ),
    Rule(
        "effort-needs-thinking",
        "Effort `xhigh` or `max` with thinking off, on Opus 5, Sonnet 5.5 or Haiku 5.5.",
        "output_config.effort '{level}' is not supported when thinking is disabled on this model. "
        "Use effort 'high' or below, or enable thinking.",
    ),
    Rule(
        "forced-tool-unsupported",
        "`tool_choice` is `any` or `tool` on a model that never allows it.",
        'tool_choice: type "tool" and "any" are not supported for this model.',
    ),
    Rule(
        "forced-tool-with-manual",
        "`tool_choice` is `any` or `tool` under manual thinking. Adaptive thinking allows it.",
        "Thinking may not be enabled when tool_choice forces tool use.",
    ),
    Rule(
        "clear-thinking-needs-thinking",
        "A `clear_thinking_20251015` edit with thinking off.",
        "`clear_thinking_20251015` strategy requires `thinking` to be enabled or adaptive",
    ),
)


@CONFIGURATION.check(".thinking")
def type_and_budget(context: Context) -> Hits:
    request = context.request
    if request.mode not in request.model.thinking_types:
        yield _unsupported_type(request)
    if request.mode == "enabled":
        yield from _budget(request)


def _unsupported_type(request: Request) -> Hit:
    path = "thinking.type"
    if request.mode == "enabled":
        return hit("enabled-unsupported", path)
    if request.mode == "adaptive":
        return hit("adaptive-unsupported", path)
    if request.mode == "between_tools":
        return hit("between-tools-unsupported", path)

    # The API advises what this model takes in place of `disabled`.
    supported = request.model.thinking_types
    if "between_tools" in supported:
        return hit("disabled-unsupported", path, variant=1)
    if "enabled" in supported:
        return hit("disabled-unsupported", path, variant=2)
    return hit("disabled-unsupported", path)


def _budget(request: Request) -> Hits:
    path = "thinking.budget_tokens"
    budget = as_int(request.thinking.get("budget_tokens"))
    if budget is None:
        return
    # Whether the beta lifts the limit where it has no other effect is unknown, so it always does here.
    if betas.INTERLEAVED in request.betas:
        if request.context_window and budget > request.context_window:
            yield hit("budget-exceeds-context", path)
        return
    if request.may_have_beta(betas.INTERLEAVED):
        return
    if request.max_tokens and budget >= request.max_tokens:
        yield hit("budget-not-below-max-tokens", path)


@CONFIGURATION.check(".output_config")
def effort(context: Context) -> Hits:
    request = context.request
    model = request.model
    path = "output_config.effort"
    level = request.output_config.get("effort")
    if level is None or model.lifecycle == "unknown":
        return
    if not model.efforts:
        yield hit("effort-unsupported", path)
        return

    if level not in ("xhigh", "max"):
        return
    if level not in model.efforts:
        levels = ", ".join(sorted(model.efforts))
        yield hit("effort-level-unsupported", path, level=level, levels=levels)
    elif model.high_effort_needs_thinking and not request.thinks:
        yield hit("effort-needs-thinking", path, level=level)


@CONFIGURATION.check(".tool_choice")
def forced_tool(context: Context) -> Hits:
    request = context.request
    if not request.forces_tool:
        return
    if not request.model.forced_tools:
        yield hit("forced-tool-unsupported", "tool_choice")
    elif request.mode == "enabled":
        yield hit("forced-tool-with-manual", "tool_choice")


@CONFIGURATION.check(".context_management")
def clear_thinking(context: Context) -> Hits:
    request = context.request
    if request.mode != "disabled":
        return
    if not request.thinking and request.model.lifecycle == "unknown":
        return  # it may think by default
    for index, edit in enumerate(request.context_edits):
        if edit.get("type") == "clear_thinking_20251015":
            yield hit("clear-thinking-needs-thinking", f"context_management.edits.{index}")


_MADE_UP = "If the test wrote this block itself, build its history with mockclaude.signed_history()."

BLOCKS = Family(
    "Thinking blocks",
    Rule(
        "thinking-block-empty",
        "A thinking block has neither text nor a signature.",
        "{path}.thinking: each thinking block must contain thinking",
    ),
    Rule(
        "signature-invalid",
        "A signature is altered, cut short, empty or invented.",
        "{at}: Invalid `signature` in `thinking` block",
    ),
    Rule(
        "redacted-data-invalid",
        "The `data` of a redacted_thinking block is altered or invented.",
        "{at}: Invalid `data` in `redacted_thinking` block",
    ),
    Rule(
        "thinking-run-modified",
        "Blocks stand side by side that were not produced so, or the latest turn has part of a run or reorders it.",
        "{at}: `thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified. "
        "These blocks must remain as they were in the original response.",
    ),
)


@BLOCKS.check(*THINKING)
def signatures_and_runs(context: Context) -> Hits:
    turns = [turn for turn in context.turns if turn.role == "assistant"]
    for turn in turns:
        for is_thinking, group in groupby(turn.placed_blocks, key=_is_thinking):
            if not is_thinking:
                continue
            run = list(group)
            for placed in run:
                if not _is_signed(context, placed):
                    yield _false_signature(context, placed)
            misplaced = _misplaced_in_run(context, run, is_latest_turn=turn is turns[-1])
            if misplaced is not None:
                yield hit("thinking-run-modified", misplaced)


def _is_thinking(placed: PlacedBlock) -> bool:
    return placed.block["type"] in THINKING


def _is_signed(context: Context, placed: PlacedBlock) -> bool:
    token = token_of(placed.block)
    if not token:
        return False
    # A recording can start mid-conversation, so there a signature is false only if we saw the true one.
    if context.request.recorded and placed.path not in context.resigned:
        return True
    return context.ledger.is_genuine(token)


def _false_signature(context: Context, placed: PlacedBlock) -> Hit:
    block = placed.block
    token = token_of(block)
    if block["type"] == "redacted_thinking":
        rule = "redacted-data-invalid"
    elif token or block.get("thinking"):
        rule = "signature-invalid"
    else:
        rule = "thinking-block-empty"

    if token and placed.path not in context.resigned:
        return hit(rule, placed, remedy=_MADE_UP)
    return hit(rule, placed)


def _misplaced_in_run(context: Context, run: list[PlacedBlock], is_latest_turn: bool) -> PlacedBlock | None:
    """The first of these adjacent blocks that does not stand as it was produced."""
    seals: list[Seal] = []
    for placed in run:
        seal = context.ledger.seal(token_of(placed.block))
        if seal is None or seal.length == UNKNOWN_RUN:
            return None
        seals.append(seal)

    for index in range(1, len(run)):
        seal = seals[index]
        previous = seals[index - 1]
        if seal.run != previous.run or seal.position == previous.position:
            return run[index]

    # Only the latest turn must have the whole run, in its order.
    if not is_latest_turn:
        return None
    for index, seal in enumerate(seals):
        if seal.position != index:
            return run[index]
    if len(run) == seals[0].length:
        return None
    replies = context.ledger.holding(token_of(run[0].block))
    if any(reply.cut_off for reply in replies):
        return None  # the rest never reached the client
    return run[-1]
