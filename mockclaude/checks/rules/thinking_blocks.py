"""Rules on the thinking blocks that come back: their signatures, and the runs that they were produced in."""

from itertools import groupby, pairwise

from ...api.blocks import THINKING, token_of
from ...api.conversation.history import PlacedBlock
from ..context import Context
from ..echo.ledger import UNKNOWN_RUN
from ..rule import Family, Hits, Rule, hit

_MADE_UP = "If the test wrote this block itself, build its history with mockclaude.signed_history()."

FAMILY = Family(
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


@FAMILY.check(*THINKING)
def signatures_and_runs(context: Context) -> Hits:
    turns = [turn for turn in context.turns if turn.role == "assistant"]
    for turn in turns:
        for is_thinking, group in groupby(turn.placed_blocks, key=lambda placed: placed.block["type"] in THINKING):
            if is_thinking:
                run = list(group)
                for placed in run:
                    yield from _signature(context, placed)
                yield from _run(context, run, latest=turn is turns[-1])


def _signature(context: Context, placed: PlacedBlock) -> Hits:
    token = token_of(placed.block)
    # A recording can start mid-conversation, so there a signature is false only if we saw the true one.
    unseen = token and context.request.recorded and placed.path not in context.resigned
    if unseen or (token and context.ledger.is_genuine(token)):
        return
    advice = {"remedy": _MADE_UP} if token and placed.path not in context.resigned else {}
    if placed.block["type"] == "redacted_thinking":
        yield hit("redacted-data-invalid", placed, **advice)
    else:
        yield hit(
            "signature-invalid" if token or placed.block.get("thinking") else "thinking-block-empty", placed, **advice
        )


def _run(context: Context, run: list[PlacedBlock], latest: bool) -> Hits:
    seals = [seal for placed in run if (seal := context.ledger.seal(token_of(placed.block)))]
    if len(seals) < len(run) or any(seal.length == UNKNOWN_RUN for seal in seals):
        return
    for placed, (before, seal) in zip(run[1:], pairwise(seals), strict=True):
        if seal.run != before.run or seal.position == before.position:
            yield hit("thinking-run-modified", placed)
            return
    positions = [seal.position for seal in seals]
    if latest and positions != list(range(seals[0].length)):
        was_cut = any(issued.cut_off for issued in context.ledger.holding(token_of(run[0].block)))
        if not (was_cut and positions == list(range(len(run)))):
            misplaced = (placed for index, placed in enumerate(run) if positions[index] != index)
            yield hit("thinking-run-modified", next(misplaced, run[-1]))
