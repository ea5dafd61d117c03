"""What is not where it was sent: a block in another turn, a turn that is gone, exchanges cut from a tool loop."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from ...api.blocks import anchor_of, block_digest, text_of
from ...api.conversation.history import History, PlacedBlock, Turn, is_summary, turns_of
from ...api.conversation.request import Request
from ...api.values import Json
from ..rule import Hit, Hits, hit
from .ledger import GivenReply, Ledger


class Moves:
    """Tells a block that was moved from one that was dropped. It reads the request only once a block is missed."""

    def __init__(self, request: Request, ledger: Ledger) -> None:
        self._request, self._ledger = request, ledger

    @cached_property
    def _changed_turns(self) -> list[Turn]:
        turns = turns_of(self._request.history.links())
        return [turn for turn in turns if turn.role == "assistant" and not self._ledger.with_content(turn.digest)]

    def explain(self, changes: Iterable[Hit], turn: Turn, reply: GivenReply) -> Hits:
        for change in changes:
            block = change.sent if change.rule.endswith("-dropped") else None
            placed = self._find(block, turn, reply) if block else None
            if placed is None:
                yield change
            elif placed.link.length > turn.before.length or reply.before.user_side == turn.before.user_side:
                shown = {"kind": change.values["kind"], "change": change.change, "sent": change.sent}
                yield hit("echo-block-moved", change.where, **shown, to=placed.path, echoed=placed.block)
            # Otherwise this turn is the part that was moved, and the turn that it left says so.

    def _find(self, block: Json, turn: Turn, reply: GivenReply) -> PlacedBlock | None:
        anchors, wanted = set(filter(None, map(anchor_of, reply.blocks))), block_digest(block)
        own = {anchor_of(placed.block) for placed in turn.placed_blocks} & anchors
        for other in self._changed_turns:
            held = {anchor_of(placed.block) for placed in other.placed_blocks} & anchors
            # A turn that holds all that this one does is the same scripted reply, served again.
            if other.before is not turn.before and held and not (own and own <= held):
                for placed in other.placed_blocks:
                    if placed.link.message.digests[placed.position] == wanted:
                        return placed
        return None


def lost_turn(request: Request, ledger: Ledger, link: History, before: History) -> Hit | None:
    """`link` is a user message that follows another. A reply that only spoke is often given up on, but not a call."""
    owners = ledger.owners(request, before)
    reply = max(owners, key=lambda each: each.number, default=None)
    if reply is None or reply.cut_off or not _calls(reply.blocks):
        return None
    said = text_of(link.message.blocks).lower()
    if "summar" in said and (not request.tools.items or "continuation summary" in said):
        return None  # the SDK's tool runner sets a pending call aside to ask for a summary
    layout = ", ".join(block["type"] for block in reply.blocks)
    return hit("echo-turn-dropped", link, layout=layout, sent=reply.blocks, echoed=None)


def trimmed_loop(request: Request, turn: Turn, reply: GivenReply) -> Hit | None:
    """`turn` is the last assistant turn. The loop that led to its reply must still be there while it is open."""
    if reply.before.user_side == turn.before.user_side or "tool_result" not in reply.before.message.features:
        return None
    if not request.tool_results() or request.history.summary() != reply.before.summary():  # a new one stands for it
        return None
    kept = {anchor_of(block) for link in request.history.backwards() for block in _calls(link.message.blocks)}
    gone = [call for call in _loop_calls(reply.before) if anchor_of(call) not in kept][::-1]
    if not gone:
        return None
    names = ", ".join(dict.fromkeys(str(call.get("name")) for call in gone))
    count = "1 call and its result" if len(gone) == 1 else f"{len(gone)} calls and their results"
    return hit("echo-loop-trimmed", turn.links[0], count=count, names=names, sent=gone, echoed=None)


def _calls(blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] == "tool_use"]


def _loop_calls(history: History) -> Iterator[Json]:
    """The calls since the user last wrote without sending results, the newest first."""
    for link in history.backwards():
        if link.message.role == "user" and "tool_result" not in link.message.features:
            return
        yield from reversed(_calls(link.message.blocks))
        if any(map(is_summary, link.message.blocks)):
            return
