"""Preserved thinking: on recent models a block is bound to its prefix and to the block before it.

A signature holds digests of the system prompt, the tools and the messages that its block followed. `_diagnose` compares
those with the request, as the API does, and can say only which part differs. Where the ledger still has the request
that the block answered, `_find_edit` goes on to show the edit itself.
"""

from collections.abc import Iterator
from itertools import combinations, zip_longest
from typing import Any, NamedTuple

from ...api.blocks import THINKING, after_last, text_of, token_of
from ...api.catalog import betas
from ...api.catalog.clients import client_of, own_parts
from ...api.catalog.models import can_read
from ...api.conversation.history import History, PlacedBlock
from ...api.conversation.prefix import bound_blocks, bound_system, bound_tools, prefix_of, system_digest
from ...api.conversation.request import Request, definition
from ...api.signatures import FIRST, Prefix, Seal
from ...api.values import ABSENT, Difference, Json, as_dict, as_str, first_difference, shared_length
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


class _Edit(NamedTuple):
    """The first change to a block's prefix, if it is known, and any more that there is to say of it."""

    difference: Difference | None = None
    account: str | None = None

    @property
    def block_path(self) -> str:
        if self.difference is None:
            return "messages.0.content.0"
        steps = self.difference.path.split(".")
        return ".".join(steps[:4])


@FAMILY.check(*THINKING)
def binding(context: Context) -> Hits:
    request = context.request
    binds = _binds(request)
    failed_runs: set[bytes] = set()  # a block takes the rest of its run with it
    dropped: set[str] = set()
    edit = _Edit()  # the first is the cause of all that follow

    for placed, seal in _sealed_blocks(context):
        author = request.models.get(seal.model)
        if not can_read(request.model, author):
            yield _unreadable(request, placed, seal)
            continue
        if not binds or not seal.prefix or _is_compacted(request.history, placed):
            continue

        diagnosis = _diagnose(context, placed, seal, seal.prefix, dropped)
        if not diagnosis and seal.run not in failed_runs:
            continue
        failed_runs.add(seal.run)
        if edit.difference is None:
            edit = _find_edit(context, placed)
        yield _mismatch(request, placed, diagnosis.format(edit.block_path), edit)
        if _mismatch_behavior(request) == "drop_block":
            dropped.add(token_of(placed.block))


def _sealed_blocks(context: Context) -> Iterator[tuple[PlacedBlock, Seal]]:
    """The assistant's thinking blocks whose signatures we can read."""
    for turn in context.turns:
        if turn.role != "assistant":
            continue
        for placed in turn.placed_blocks:
            if placed.block["type"] not in THINKING:
                continue
            seal = context.ledger.seal(token_of(placed.block))
            if seal is not None:
                yield placed, seal


def _binds(request: Request) -> bool:
    if request.model.prefix_check == "none":
        return False
    if _starts_with_signed_summary(request.history):
        return False  # whether blocks outlive an on-demand summary of their prefix is unknown
    return not _client_mends_its_summary(request)


def _starts_with_signed_summary(history: History) -> bool:
    if "compaction" not in history.features:
        return False
    blocks = history.links()[0].message.blocks
    return any(block["type"] == "compaction" and block.get("signature") for block in blocks)


def _client_mends_its_summary(request: Request) -> bool:
    """It keeps the last turns behind its own summary, and drops their thinking unasked when the API objects."""
    client = client_of({}, request.system.blocks)  # not by its headers, which no checkpoint knows
    if not client or not client.summary_opening:
        return False
    if _mismatch_behavior(request):
        return False
    first_message = request.history.links()[0].message
    opening = text_of(own_parts(first_message.blocks))
    return opening.startswith(client.summary_opening)


def _is_compacted(history: History, placed: PlacedBlock) -> bool:
    """Whether a summary follows the block, in its own message or in a later one."""
    if placed.position < after_last("compaction", placed.link.message.blocks):
        return True
    return placed.link.length <= history.before_summary().length


def _mismatch_behavior(request: Request) -> object:
    settings = as_dict(request.thinking.get("block_binding"))
    return settings.get("prefix_mismatch_behavior")


def _unreadable(request: Request, placed: PlacedBlock, seal: Seal) -> Hit:
    return hit(
        "thinking-unreadable",
        placed,
        author=seal.model,
        reader=request.model.id,
        transformation=Transformation("thinking_dropped", placed, "model_binding_mismatch"),
    )


def _mismatch(request: Request, placed: PlacedBlock, diagnosis: str, edit: _Edit) -> Hit:
    behavior = _mismatch_behavior(request)
    if behavior == "drop_block":
        kind = "thinking_dropped"
        outcome = "drops it"
    elif behavior is None and request.model.prefix_check == "reported":
        kind = "thinking_mismatch_allowed"
        outcome = "would refuse it on a newer account"
    else:
        beta = "" if betas.BINDING_CONTROLS in request.betas else _NEEDS_BETA
        return hit("prefix-mismatch", placed, beta=beta, diagnosis=diagnosis, edit=edit.difference, remedy=edit.account)

    return hit(
        "prefix-mismatch-tolerated",
        placed,
        outcome=outcome,
        diagnosis=diagnosis,
        edit=edit.difference,
        remedy=edit.account,
        transformation=Transformation(kind, placed, "prefix_binding_mismatch"),
    )


# What the signature shows


def _diagnose(context: Context, placed: PlacedBlock, seal: Seal, then: Prefix, dropped: set[str]) -> str:
    """The API's account of what is wrong, with {} for the path of the edit. Empty if the block is where it belongs."""
    request = context.request
    before = placed.link.parent
    own_blocks = placed.link.message.blocks[: placed.position]
    now = prefix_of(request, before, own_blocks)
    tools_differ = now.tools != then.tools

    # A stored signature may cover the client's attribution block too.
    if now.system != then.system and then.system != system_digest(bound_blocks(request.system.blocks)):
        if tools_differ:
            return f"The `system` prompt and the `tools` list both differ {_SINCE}"
        return f"The `system` prompt differs {_SINCE}"
    if now.messages != then.messages and not _was_only_repaired(context, placed, then):
        if tools_differ:
            return f"The `tools` list and the earlier `messages` both differ {_SINCE}"
        return "Content before this block differs from when it was created, first at `{}`."
    if tools_differ:
        return f"The `tools` list differs {_SINCE}"

    author = request.models.get(seal.model)
    previous = previous_block(request, context.ledger, dropped, author, before, own_blocks)
    if previous in (FIRST, seal.previous):
        return ""
    if seal.previous == FIRST:
        return "This block was created as the first `thinking` block after its prompt, but another one now precedes it."
    return "The `thinking` block that preceded this one when it was created is missing from this request."


def _was_only_repaired(context: Context, placed: PlacedBlock, then: Prefix) -> bool:
    """Whether the messages are the same, but that the client filled the empty texts between runs."""
    ahead = placed.link.message.blocks[: placed.position]
    for filled in _choices(_placeholders(context, placed)):
        blocks = [block for index, block in enumerate(ahead) if index not in filled]
        prefix = prefix_of(context.request, placed.link.parent, blocks)
        if prefix.messages == then.messages:
            return True
    return False


def _placeholders(context: Context, placed: PlacedBlock) -> list[int]:
    """The positions, ahead of a block in its message, of texts that may have been put in to keep two runs apart."""
    blocks = placed.link.message.blocks
    positions = []
    for index in range(1, placed.position):
        if not is_placeholder(blocks[index]) or blocks[index - 1]["type"] not in THINKING:
            continue
        following = context.ledger.seal(token_of(blocks[index + 1]))
        if following is not None and following.position == 0:
            positions.append(index)
    return positions


def _choices(positions: list[int]) -> Iterator[tuple[int, ...]]:
    """All of them, and then each choice among the first few."""
    yield tuple(positions)
    few = positions[:_MOST_PLACEHOLDERS]
    for size in range(1, len(few) + 1):
        yield from combinations(few, size)


# What the earlier request shows

_Section = list[tuple[str, Json]]  # values with their paths


class _Sections(NamedTuple):
    """All that a block is bound to."""

    system: _Section
    tools: _Section
    messages: _Section


def _find_edit(context: Context, placed: PlacedBlock) -> _Edit:
    token = token_of(placed.block)
    replies = context.ledger.holding(token)
    if not replies:
        return _Edit()
    reply = replies[0]
    before = placed.link.parent
    then = _sections(reply.request, reply.before, _blocks_ahead_of(token, reply.blocks))
    now = _sections(context.request, before, placed.link.message.blocks[: placed.position])

    difference = _compare(then.system, now.system) or _compare(then.tools, now.tools)
    if difference:
        return _Edit(difference)
    difference = _compare(then.messages, now.messages)
    if difference:
        return _edit_to_messages(reply.before, before, difference)
    return _Edit()


def _blocks_ahead_of(token: str, blocks: list[Json]) -> list[Json]:
    ahead = []
    for block in blocks:
        if block["type"] in THINKING and token_of(block) == token:
            break
        ahead.append(block)
    return ahead


def _sections(request: Request, before: History, own_blocks: list[Json]) -> _Sections:
    system = [(f"system.{index}", block) for index, block in bound_system(request)]

    tools = {}
    for index in bound_tools(request, before):
        tool = request.tools.items[index]
        name = as_str(tool.get("name") or tool.get("type"))
        tools[name] = definition(tool)

    contents = [link.message.blocks for link in before.links()]
    contents.append(own_blocks)
    messages = []
    for index, blocks in enumerate(contents):
        for position, block in bound_blocks(blocks):
            messages.append((f"messages.{index}.content.{position}", block))

    return _Sections(system, [("tools", tools)], messages)


def _compare(then: _Section, now: _Section) -> Difference | None:
    for (old_path, old), (new_path, new) in zip_longest(then, now, fillvalue=("", ABSENT)):
        difference = first_difference(old, new, new_path or old_path)
        if difference:
            return difference
    return None


def _edit_to_messages(before: History, after: History, first: Difference) -> _Edit:
    """Where whole messages were removed or put in, those that slid into their place are no edit."""
    then = _bound_messages(before)
    now = _bound_messages(after)
    start = shared_length(then, now)
    same_at_end = shared_length(then[start:][::-1], now[start:][::-1])
    removed = then[start : len(then) - same_at_end]
    inserted = now[start : len(now) - same_at_end]

    if len(removed) == len(inserted) or message_index(first.path) != start:
        return _Edit(first)
    if removed and inserted:
        return _Edit(first, f"At messages.{start}, {_were(removed)} removed and {_were(inserted)} put in.")

    path = f"messages.{start}.content.0"
    if removed:
        difference = Difference(path, _first_block(removed), ABSENT)
        return _Edit(difference, f"{_were(removed)} removed at messages.{start}.")
    difference = Difference(path, ABSENT, _first_block(inserted))
    return _Edit(difference, f"{_were(inserted)} inserted at messages.{start}.")


def _bound_messages(history: History) -> list[Json]:
    messages = []
    for link in history.links():
        content = [block for _, block in bound_blocks(link.message.blocks)]
        messages.append({"role": link.message.role, "content": content})
    return messages


def _first_block(messages: list[Json]) -> Any:
    for message in messages:
        if message["content"]:
            return message["content"][0]
    return None


def _were(messages: list[Json]) -> str:
    if len(messages) == 1:
        return "1 message was"
    return f"{len(messages)} messages were"
