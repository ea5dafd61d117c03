"""Finding the reply that one assistant turn came from. `docs/architecture.md` lists the steps."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...api.blocks import THINKING, text_of, token_of
from ...api.conversation.history import PlacedBlock, Turn, placed_blocks_of
from ...api.conversation.request import Request
from ...api.values import Json, as_str
from ..rule import Hit, Hits, hit
from .comparison import compare
from .ledger import GivenReply, Ledger
from .likeness import begins, may_be_own_words, resembles, same_calls
from .origins import asked_the_same, belongs, is_at_home, reworkings
from .places import is_distinctive, kindred_speaker, prompts_begin_alike, role_of
from .sealing import text_digest

_SWAPPED = "This turn is the reply to another question, in place of the one that was given here."


class Tie(NamedTuple):
    reply: GivenReply | None = None
    changes: Sequence[Hit] = ()
    firm: bool = False  # the turn passes, and neither a later reply nor another system prompt could change that
    anchored: bool = False  # by a signature or a tool id


class Search(NamedTuple):
    """For the reply behind one turn. `final`: the turn ends the request."""

    request: Request
    ledger: Ledger
    turn: Turn
    final: bool
    waived: Callable[[Hit], bool]

    @property
    def blocks(self) -> list[Json]:
        return [placed.block for placed in self.turn.placed_blocks]

    def tie(self) -> Tie:
        request, ledger, turn = self[:3]
        if (
            not turn.placed_blocks
        ):  # leaving a turn out altogether is what a retry looks like, but an emptied one is a change
            replies = ledger.owners(request, turn.before) or self._likely_owners()
            return self._closest(self._standing(replies), []) if replies and all(r.blocks for r in replies) else Tie()
        if reply := ledger.exact(request, turn):
            return Tie(reply, firm=True)
        anchored = ledger.by_anchor(self.blocks, turn.before)
        relatives = anchored or ([] if self.final else ledger.at_position(turn.before))
        if whole := [reply for reply in relatives if not reply.interrupted]:
            tie = self._closest(whole, turn.placed_blocks)
            if tie.reply and self._passes(tie) and is_at_home(tie.reply, turn.before):
                return tie._replace(firm=True, anchored=bool(anchored))
        if reply := ledger.exact_after_trimming(turn):
            return Tie(reply)
        if tie_found := self._by_anchor(anchored) if anchored else self._by_place():
            return (self._as_separate_turns() if tie_found.changes else None) or tie_found
        same = ledger.with_content(turn.links[-1].message.digest)
        return Tie(None if same and same.came_after(turn) else same, list(self._edited_thinking()))

    def _by_anchor(self, anchored: list[GivenReply]) -> Tie:
        owners = [] if self.final else self.ledger.owners(self.request, self.turn.before)
        retried = all(reply.interrupted for reply in anchored)
        tie = self._closest(self._standing([*anchored, *owners]) if retried else anchored, self.turn.placed_blocks)
        if not self.final and self._passes(tie) and (swapped := self._swapped(anchored, owners)):
            return swapped
        return tie._replace(anchored=tie.reply in anchored)

    def _by_place(self) -> Tie | None:
        request, ledger, turn = self[:3]
        blocks, before = self.blocks, turn.before
        if self.final or any(ledger.is_genuine(token_of(block)) for block in blocks if block["type"] in THINKING):
            return None  # a prefill; or a reply from before a restart, or one that was forgotten
        if ledger.forgot_place(before):
            return None
        owners, copies = ledger.owners(request, before), ledger.same_text(blocks)
        said, exact = text_of(blocks), [reply for reply in copies if reply.content == turn.digest]
        if not exact and any(text_of(reply.blocks) == said and not reply.interrupted for reply in owners):
            return self._closest(self._standing(owners), turn.placed_blocks)
        for reply in asked_the_same(exact, before):
            if is_at_home(reply, before) and not reply.came_after(turn):
                return Tie(reply)
        nearby = self._nearby()
        repaired = reworkings(nearby, copies or ledger.newest()) if nearby else []
        candidates = [*owners, *filter(self._resembles, [*nearby, *repaired])]
        if candidates:  # a reply that was moved here fairly is judged against itself
            others = [reply for reply in copies if not reply.interrupted and reply not in candidates]
            candidates += [reply for reply in others if belongs(reply, before, [*owners, *nearby], ledger)]
        tie = self._closest(self._standing(candidates), turn.placed_blocks) if candidates else None
        if copies and not any(reply in copies for reply in candidates):
            return self._swapped(copies, owners) or tie
        return tie

    def _nearby(self) -> list[GivenReply]:
        """The replies to the same question, though the history, its context or the system prompt was another."""
        ledger, turn = self.ledger, self.turn
        if ledger.forgot_text(self.blocks):
            return ledger.at_position(turn.before)
        return asked_the_same(dict.fromkeys([*ledger.near(turn.before, self.blocks), *ledger.newest()]), turn.before)

    def _likely_owners(self) -> list[GivenReply]:
        """Of those nearby, the ones that were no side call."""
        nearby = [] if self.ledger.forgot_place(self.turn.before) else self._nearby()
        kindred = [reply for reply in nearby if kindred_speaker(reply.request, self.request)]
        return [reply for reply in kindred if not reply.blocks or is_distinctive(reply.blocks)]

    def _resembles(self, reply: GivenReply) -> bool:
        same_role = role_of(reply.request) == role_of(self.request)
        same_prompt = prompts_begin_alike(reply.request, self.request)
        if not (same_role or same_prompt):
            return False  # a side call, whose answer the app may use as it likes
        one_assistant = same_prompt and (same_role or bool(text_of(self.request.system.blocks)))
        if not one_assistant and text_of(self.blocks).strip() and may_be_own_words(reply.blocks, self.blocks):
            return False
        if reply.before.user_side == self.turn.before.user_side:
            return resembles(reply.blocks, self.blocks) or same_calls(reply.blocks, self.blocks)
        return resembles(reply.blocks, self.blocks) and not reply.saw(self.turn)

    def _swapped(self, sources: list[GivenReply], owners: list[GivenReply]) -> Tie | None:
        """The turn is one of `sources`. That is a change only if it took the place of a reply, and came from afar."""
        turn, only_one = self.turn, len(sources) == 1 and is_distinctive(self.blocks)
        if not owners and only_one and kindred_speaker(sources[0].request, self.request):
            owners = [reply for reply in self._likely_owners() if not reply.saw(turn)]
        whole = [reply for reply in owners if not reply.interrupted]
        displaced = [*owners, *self._nearby()] if whole else []
        if not whole or any(each in owners or belongs(each, turn.before, displaced, self.ledger) for each in sources):
            return None
        tie = self._closest(whole, turn.placed_blocks)
        explained = [change.with_remedy(_SWAPPED) for change in tie.changes[:1]]
        return tie._replace(changes=[*explained, *tie.changes[1:]])

    def _standing(self, candidates: list[GivenReply]) -> list[GivenReply]:
        """Beside a whole reply, an interrupted one accounts for its own beginning, not for whatever is there."""
        candidates, blocks = sorted(set(candidates), key=lambda reply: reply.number), self.blocks
        whole = [reply for reply in candidates if not reply.interrupted]
        if not whole:
            return candidates
        # After a last attempt that failed, the client may put words of its own.
        gave_up = candidates[-1].interrupted and not any(resembles(reply.blocks, blocks) for reply in whole)
        said = text_of(blocks).strip()
        only_text = all(block["type"] == "text" for block in blocks)
        is_whole = only_text and any(said == text_of(reply.blocks).strip() for reply in whole)
        cut = [r for r in candidates if r.interrupted and (gave_up or (begins(r.blocks, blocks) and not is_whole))]
        return [*cut, *whole]

    def _passes(self, tie: Tie) -> bool:
        return all(map(self.waived, tie.changes))

    def _closest(self, candidates: list[GivenReply], placed_blocks: list[PlacedBlock]) -> Tie:
        """Of two that are equally close, the newer."""
        first = self.turn.links[0]
        finished = self.request.history.spoken > first.length or not placed_blocks
        ties = [
            Tie(r, compare(r, first, placed_blocks, finished=finished, final=self.final)) for r in reversed(candidates)
        ]
        if len(ties) == 1:
            return ties[0]
        return min(ties, key=lambda tie: (not self._passes(tie), _distance(tie)))

    def _as_separate_turns(self) -> Tie | None:
        """Adjacent assistant messages may be two replies, or a reply and the client's own words."""
        links, parts = self.turn.links, []
        for link in links if len(links) > 1 else ():
            if whole := self.ledger.with_content(link.message.digest):
                parts.append(Tie(whole))
            elif own := self.ledger.by_anchor(link.message.blocks, link.parent):
                parts.append(self._closest(own, placed_blocks_of(link)))
        tied = Counter(block for reply in {tie.reply for tie in parts} if reply for block in reply.digests)
        repeated = Counter(block for link in links for block in link.message.digests if block in tied) - tied
        return parts[-1] if parts and not repeated and not any(tie.changes for tie in parts) else None

    def _edited_thinking(self) -> Hits:
        """With the reply itself forgotten, the signature still tells whether the text is the same."""
        for placed in self.turn.of_type("thinking"):
            seal = self.ledger.seal(token_of(placed.block))
            if seal and any(seal.text) and seal.text != text_digest(as_str(placed.block.get("thinking"))):
                yield hit("echo-thinking-changed", f"{placed.path}.thinking")


def _distance(tie: Tie) -> int:
    """All the changes to one tool input count as one."""
    inputs = [change.values["block"] for change in tie.changes if change.rule == "echo-tool-input-changed"]
    return len(tie.changes) - len(inputs) + len(set(inputs))
