"""Preserved thinking: on recent models a block is bound to its prefix and to the block before it."""

from itertools import zip_longest

from ..api import betas
from ..api.blocks import THINKING, after_last, token_of
from ..api.history import History, Spot
from ..api.models import can_read
from ..api.prefix import Prefix, bound_blocks, bound_tools, prefix_of
from ..api.request import Request
from ..api.signatures import FIRST, Seal
from ..api.tools import definition
from ..api.values import ABSENT, Difference, Json, as_dict, as_str, first_difference
from .context import Context
from .rule import Family, Hit, Hits, Rule, hit, notice
from .sealing import previous_block

_NEEDS_BETA = f" That setting requires the `{betas.BINDING_CONTROLS}` value in the `anthropic-beta` header."
_SINCE = "from when this block was created."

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
    failed_runs: set[bytes] = set()
    for turn in context.turns:
        for spot in turn.spots if turn.role == "assistant" else ():
            seal = context.ledger.seal(token_of(spot.block)) if spot.block["type"] in THINKING else None
            if seal is None:
                continue
            if not can_read(request.model, request.models.get(seal.model)):
                _transform(context, spot, "thinking_dropped", "model_binding_mismatch")
                yield hit("thinking-unreadable", spot, author=seal.model, reader=request.model.id)
            elif binds and seal.prefix and not _is_compacted(request.history, spot):
                diagnosis = _diagnose(context, spot, seal, seal.prefix)
                if diagnosis or seal.run in failed_runs:
                    failed_runs.add(seal.run)
                    yield _mismatch(context, spot, diagnosis or "")


def _starts_with_signed_summary(history: History) -> bool:
    return "compaction" in history.features and any(
        block["type"] == "compaction" and block.get("signature") for block in history.links()[0].message.blocks
    )


def _is_compacted(history: History, spot: Spot) -> bool:
    in_own_message = spot.position < after_last("compaction", spot.link.message.blocks)
    return in_own_message or spot.link.length <= history.before_summary().length


def _transform(context: Context, spot: Spot, kind: str, reason: str) -> None:
    context.transformations.append({"type": kind, "path": spot.path, "reason": reason})
    if kind == "thinking_dropped":
        context.dropped.add(token_of(spot.block))


def _mismatch(context: Context, spot: Spot, diagnosis: str) -> Hit:
    request = context.request
    setting = as_dict(request.thinking.get("block_binding")).get("prefix_mismatch_behavior")
    found = {"diagnosis": diagnosis, "edit": _find_edit(context, spot)}
    if setting == "drop_block":
        _transform(context, spot, "thinking_dropped", "prefix_binding_mismatch")
        context.unbound.add(token_of(spot.block))
        return hit("prefix-mismatch-tolerated", spot, outcome="drops it", **found)
    if setting is None and request.model.prefix_check == "reported":
        _transform(context, spot, "thinking_mismatch_allowed", "prefix_binding_mismatch")
        return hit("prefix-mismatch-tolerated", spot, outcome="would refuse it on a newer account", **found)
    return hit("prefix-mismatch", spot, beta="" if betas.BINDING_CONTROLS in request.betas else _NEEDS_BETA, **found)


def _diagnose(context: Context, spot: Spot, seal: Seal, then: Prefix) -> str | None:
    """The API's account of what is wrong; None if the block is where it belongs."""
    request, own_blocks = context.request, spot.link.message.blocks[: spot.position]
    now = prefix_of(request, spot.link.parent, own_blocks)
    system, tools, messages = (before != after for before, after in zip(then, now, strict=True))
    if system:
        return f"The `system` prompt {'and the `tools` list both differ' if tools else 'differs'} {_SINCE}"
    if tools:
        return f"The `tools` list {'and the earlier `messages` both differ' if messages else 'differs'} {_SINCE}"
    if messages:
        edit = _find_edit(context, spot)
        path = ".".join(edit.path.split(".")[:4]) if edit else "messages.0.content.0"
        return f"Content before this block differs from when it was created, first at `{path}`."
    previous = previous_block(context, request.models.get(seal.model), spot.link.parent, own_blocks)
    if previous in (FIRST, seal.previous):
        return None
    if seal.previous == FIRST:
        return "This block was created as the first `thinking` block after its prompt, but another one now precedes it."
    return "The `thinking` block that preceded this one when it was created is missing from this request."


def _find_edit(context: Context, spot: Spot) -> Difference | None:
    """The first edit to a block's prefix, from the request that the block answered."""
    token = token_of(spot.block)
    for issued in context.ledger.holding(token)[:1]:
        position = next(
            i for i, block in enumerate(issued.blocks) if block["type"] in THINKING and token_of(block) == token
        )
        then = _prefix_parts(issued.request, issued.before, issued.blocks[:position])
        now = _prefix_parts(context.request, spot.link.parent, spot.link.message.blocks[: spot.position])
        for section_then, section_now in zip(then, now, strict=True):
            for (old_path, old), (path, new) in zip_longest(section_then, section_now, fillvalue=("", ABSENT)):
                if found := first_difference(old, new, path or old_path):
                    return found
    return None


def _prefix_parts(request: Request, before: History, own_blocks: list[Json]) -> list[list[tuple[str, Json]]]:
    tools = [request.tools.items[index] for index in bound_tools(request, before)]
    contents = [*(link.message.blocks for link in before.links()), own_blocks]
    return [
        [(f"system.{index}", block) for index, block in bound_blocks(request.system.blocks)],
        [("tools", {as_str(tool.get("name") or tool.get("type")): definition(tool) for tool in tools})],
        [
            (f"messages.{i}.content.{j}", block)
            for i, blocks in enumerate(contents)
            for j, block in bound_blocks(blocks)
        ],
    ]
