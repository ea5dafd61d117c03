"""Preserved thinking: on recent models a block is bound to its prefix and to the block before it."""

from collections.abc import Iterator
from itertools import combinations, zip_longest
from typing import Any

from ...api import betas
from ...api.blocks import THINKING, after_last, text_of, token_of
from ...api.clients import client_of, own_parts
from ...api.conversation.history import History, PlacedBlock
from ...api.conversation.prefix import bound_blocks, bound_system, bound_tools, prefix_of, system_digest
from ...api.conversation.request import Request, definition
from ...api.models import can_read
from ...api.signatures import FIRST, Prefix, Seal
from ...api.values import ABSENT, Difference, Json, as_dict, as_str, first_difference
from ..context import Context
from ..echo.comparison import is_placeholder
from ..echo.sealing import previous_block
from ..rule import Family, Hit, Hits, Rule, Transformation, hit, message_index, notice

_NEEDS_BETA = f" That setting requires the `{betas.BINDING_CONTROLS}` value in the `anthropic-beta` header."
_SINCE = "from when this block was created."
_MOST_PLACEHOLDERS = 6  # in one message; every choice among them is tried

FAMILY = Family(
    "Preserved thinking",
    Rule(
        "prefix-mismatch",
        "On a model from 5.1 on, the system prompt, the tools or earlier content changed after a thinking block was "
        "made, or the block before it is missing.",
        "{at}: Invalid `signature` in `thinking` block. The block is bound to a different conversation. Remove the "
        'block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".{beta} {diagnosis}',
    ),
    notice(
        "prefix-mismatch-tolerated",
        "The same, under `drop_block` or on an account that is not held to the check.",
        "{path} is bound to a different conversation, so the API {outcome}. {diagnosis}",
    ),
    notice(
        "thinking-unreadable",
        "A block comes from a model whose thinking the requested model cannot read.",
        "{path} was written by {author}, so the API drops it for {reader}",
    ),
)


@FAMILY.check(*THINKING)
def binding(context: Context) -> Hits:
    request = context.request
    # Whether blocks outlive an on-demand summary of their prefix is unknown.
    binds = request.model.prefix_check != "none" and not _starts_with_signed_summary(request.history)
    binds = binds and not _client_mends_its_summary(request)
    failed_runs: set[bytes] = set()
    unbound: set[str] = set()
    edit, account = None, None  # the first is the cause of all that follow
    for turn in context.turns:
        for placed in turn.placed_blocks if turn.role == "assistant" else ():
            seal = context.ledger.seal(token_of(placed.block)) if placed.block["type"] in THINKING else None
            if seal is None:
                continue
            if not can_read(request.model, request.models.get(seal.model)):
                unread = Transformation("thinking_dropped", placed, "model_binding_mismatch")
                yield hit(
                    "thinking-unreadable", placed, author=seal.model, reader=request.model.id, transformation=unread
                )
            elif binds and seal.prefix and not _is_compacted(request.history, placed):
                diagnosis = _diagnose(context, placed, seal, seal.prefix, unbound)
                if diagnosis or seal.run in failed_runs:
                    failed_runs.add(seal.run)
                    if edit is None:
                        edit, account = _find_edit(context, placed)
                    first_at = ".".join(edit.path.split(".")[:4]) if edit else "messages.0.content.0"
                    yield _mismatch(
                        request, placed, diagnosis=(diagnosis or "").format(first_at), edit=edit, remedy=account
                    )
                    if _behavior(request) == "drop_block":
                        unbound.add(token_of(placed.block))


def _starts_with_signed_summary(history: History) -> bool:
    return "compaction" in history.features and any(
        block["type"] == "compaction" and block.get("signature") for block in history.links()[0].message.blocks
    )


def _client_mends_its_summary(request: Request) -> bool:
    """It keeps the last turns behind its own summary, and drops their thinking unasked when the API objects."""
    client = client_of({}, request.system.blocks)  # not by its headers, which no checkpoint knows
    if not (client and client.summary_opening) or _behavior(request):
        return False
    return text_of(own_parts(request.history.links()[0].message.blocks)).startswith(client.summary_opening)


def _is_compacted(history: History, placed: PlacedBlock) -> bool:
    in_own_message = placed.position < after_last("compaction", placed.link.message.blocks)
    return in_own_message or placed.link.length <= history.before_summary().length


def _behavior(request: Request) -> object:
    return as_dict(request.thinking.get("block_binding")).get("prefix_mismatch_behavior")


def _mismatch(request: Request, placed: PlacedBlock, **found: Any) -> Hit:
    drops = _behavior(request) == "drop_block"
    if drops or (_behavior(request) is None and request.model.prefix_check == "reported"):
        kind = "thinking_dropped" if drops else "thinking_mismatch_allowed"
        found["transformation"] = Transformation(kind, placed, "prefix_binding_mismatch")
        outcome = "drops it" if drops else "would refuse it on a newer account"
        return hit("prefix-mismatch-tolerated", placed, outcome=outcome, **found)
    return hit("prefix-mismatch", placed, beta="" if betas.BINDING_CONTROLS in request.betas else _NEEDS_BETA, **found)


def _diagnose(context: Context, placed: PlacedBlock, seal: Seal, then: Prefix, unbound: set[str]) -> str | None:
    """The API's account of what is wrong; None if the block is where it belongs."""
    request, own_blocks = context.request, placed.link.message.blocks[: placed.position]
    now = prefix_of(request, placed.link.parent, own_blocks)
    system, tools, messages = (before != after for before, after in zip(then, now, strict=True))
    # Signatures of earlier releases cover the attribution block too.
    system = system and then.system != system_digest(bound_blocks(request.system.blocks))
    messages = messages and all(
        prefix_of(request, placed.link.parent, blocks).messages != then.messages
        for blocks in _before_repair(context, placed)
    )
    if system:
        return f"The `system` prompt {'and the `tools` list both differ' if tools else 'differs'} {_SINCE}"
    if tools:
        return f"The `tools` list {'and the earlier `messages` both differ' if messages else 'differs'} {_SINCE}"
    if messages:
        return "Content before this block differs from when it was created, first at `{}`."
    author = request.models.get(seal.model)
    previous = previous_block(request, context.ledger, unbound, author, placed.link.parent, own_blocks)
    if previous in (FIRST, seal.previous):
        return None
    if seal.previous == FIRST:
        return "This block was created as the first `thinking` block after its prompt, but another one now precedes it."
    return "The `thinking` block that preceded this one when it was created is missing from this request."


def _before_repair(context: Context, placed: PlacedBlock) -> Iterator[list[Json]]:
    """What may have been ahead of a block in its message, before the client filled the empty texts between runs."""
    blocks = placed.link.message.blocks
    filled = [
        index
        for index in range(1, placed.position)
        if is_placeholder(blocks[index]) and blocks[index - 1]["type"] in THINKING
        if (seal := context.ledger.seal(token_of(blocks[index + 1]))) and seal.position == 0
    ]
    few = filled[:_MOST_PLACEHOLDERS]
    for chosen in [filled, *(each for count in range(len(few)) for each in combinations(few, count + 1))]:
        yield [block for index, block in enumerate(blocks[: placed.position]) if index not in chosen]


def _find_edit(context: Context, placed: PlacedBlock) -> tuple[Difference | None, str | None]:
    """The first edit to a block's prefix, from the request that the block answered, and any more to say of it."""
    token = token_of(placed.block)
    for issued in context.ledger.holding(token)[:1]:
        position = next(
            i for i, block in enumerate(issued.blocks) if block["type"] in THINKING and token_of(block) == token
        )
        then = _prefix_parts(issued.request, issued.before, issued.blocks[:position])
        now = _prefix_parts(context.request, placed.link.parent, placed.link.message.blocks[: placed.position])
        for section_then, section_now in zip(then, now, strict=True):
            for (old_path, old), (path, new) in zip_longest(section_then, section_now, fillvalue=("", ABSENT)):
                if found := first_difference(old, new, path or old_path):
                    whole = section_now is now[-1] and _whole_messages(issued.before, placed.link.parent, found)
                    return whole or (found, None)
    return None, None


def _whole_messages(before: History, after: History, first: Difference) -> tuple[Difference, str] | None:
    """Where messages were removed or put in, those that slid into their place are no edit."""
    then, now = (
        [(link.message.role, [block for _, block in bound_blocks(link.message.blocks)]) for link in history.links()]
        for history in (before, after)
    )
    start = _shared_length(then, now)
    end = _shared_length(then[start:][::-1], now[start:][::-1])
    gone, new = then[start : len(then) - end], now[start : len(now) - end]
    if len(gone) == len(new) or message_index(first.path) != start:
        return None
    if gone and new:
        return first, f"At messages.{start}, {_were(len(gone))} removed and {_were(len(new))} put in."
    block = next((block for _, blocks in gone or new for block in blocks), None)
    sides = (block, ABSENT) if gone else (ABSENT, block)
    account = f"{_were(len(gone or new))} {'removed' if gone else 'inserted'} at messages.{start}."
    return Difference(f"messages.{start}.content.0", *sides), account


def _shared_length(one: list[Any], other: list[Any]) -> int:
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _were(count: int) -> str:
    return "1 message was" if count == 1 else f"{count} messages were"


def _prefix_parts(request: Request, before: History, own_blocks: list[Json]) -> list[list[tuple[str, Json]]]:
    tools = [request.tools.items[index] for index in bound_tools(request, before)]
    contents = [*(link.message.blocks for link in before.links()), own_blocks]
    return [
        [(f"system.{index}", block) for index, block in bound_system(request)],
        [("tools", {as_str(tool.get("name") or tool.get("type")): definition(tool) for tool in tools})],
        [
            (f"messages.{i}.content.{j}", block)
            for i, blocks in enumerate(contents)
            for j, block in bound_blocks(blocks)
        ],
    ]
