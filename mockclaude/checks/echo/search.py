"""Finding the reply behind an assistant turn that is not an exact echo in its own place.

`Search.match` takes these steps, and stops at the first that gives an answer:

    1. A reply with the turn's anchor or position that differs only in what is allowed. The turn passes for good.
    2. The same reply exactly, in a history that has been trimmed since.
    3. A reply with one of the turn's anchors: a signature or a tool id.
    4. With no anchor, a reply that this assistant gave in this place, or one to the same question that the turn
       resembles. If that was another assistant's, see `handoff`.
    5. None. The turn is the app's own, such as a few-shot example.

Where several replies could be meant, the turn is judged against the one that it differs from least.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...api.blocks import THINKING, text_of, token_of
from ...api.conversation.history import PlacedBlock, Turn, placed_blocks_of
from ...api.conversation.request import Request
from ...api.values import as_str
from ..rule import Hit
from .comparison import Change, compare
from .handoff import is_damaged_copy
from .landmarks import is_distinctive, last_message
from .ledger import GivenReply, Ledger, role_of
from .likeness import begins, may_be_own_words, resembles, same_calls, stops_short
from .origins import asked_the_same, belongs, plainly_answers, repairs_of
from .sealing import text_digest
from .speakers import expected_replies, prompts_begin_alike, same_speaker, similar_speaker

_SWAPPED = "This turn is the reply to another question, in place of the one that was given here."


class Match(NamedTuple):
    """The reply that a turn came from, if any, and how the turn differs from it."""

    reply: GivenReply | None = None
    changes: Sequence[Change] = ()
    settled: bool = False  # the turn passes, and neither a later reply nor another system prompt could change that
    anchored: bool = False  # the reply was found by a signature or a tool id


class Search:
    """The search for the reply behind one turn. `final`: the turn ends the request."""

    def __init__(
        self, request: Request, ledger: Ledger, turn: Turn, final: bool, waived: Callable[[Hit], bool]
    ) -> None:
        self.request = request
        self.ledger = ledger
        self.turn = turn
        self.final = final
        self.waived = waived
        self.before = turn.before
        self.blocks = [placed.block for placed in turn.placed_blocks]

    def match(self) -> Match:
        if not self.blocks:
            return self._match_empty_turn()

        anchored = self.ledger.by_anchor(self.blocks, self.before)
        match = self._match_for_good(anchored)
        if match:
            return match

        reply = self.ledger.exact_after_trimming(self.turn)
        if reply:
            return Match(reply)

        match = self._match_by_anchor(anchored) if anchored else self._match_by_place()
        if match is None:
            return self._no_match()
        if match.changes:
            return self._match_as_separate_turns() or match
        return match

    # The steps

    def _match_empty_turn(self) -> Match:
        """Leaving a turn out altogether is what a retry looks like, but an emptied one is a change."""
        replies = self._expected() or self._probably_expected() or self._emptied_in_hand_off()
        if replies and all(reply.blocks for reply in replies):
            return self._closest(self._plausible(replies))
        return Match()

    def _match_for_good(self, anchored: list[GivenReply]) -> Match | None:
        candidates = anchored
        if not anchored and not self.final:
            candidates = self.ledger.at_position(self.before)
        whole = _uninterrupted(candidates)
        if not whole:
            return None
        match = self._closest(whole)
        if match.reply and self._passes(match) and plainly_answers(match.reply, self.before):
            return match._replace(settled=True, anchored=bool(anchored))
        return None

    def _match_by_anchor(self, anchored: list[GivenReply]) -> Match:
        expected = []
        if not self.final:
            expected = self._expected()
        candidates = anchored
        if not _uninterrupted(anchored):  # the request may have been retried
            candidates = self._plausible([*anchored, *expected])
        match = self._closest(candidates)
        if not self.final and self._passes(match):
            swapped = self._match_as_swapped(anchored, expected)
            if swapped:
                return swapped
        return match._replace(anchored=match.reply in anchored)

    def _match_by_place(self) -> Match | None:
        if self.final:
            return None  # a prefill
        if self._has_genuine_signature() or self.ledger.forgot_place(self.before):
            return None  # a reply from before a restart, or one that was forgotten

        expected = self._expected()
        same_text = self.ledger.same_text(self.blocks)
        identical = [reply for reply in same_text if reply.content == self.turn.digest]
        said = text_of(self.blocks)
        if not identical and any(text_of(reply.blocks) == said for reply in _uninterrupted(expected)):
            return self._closest(self._plausible(expected))
        for reply in asked_the_same(identical, self.before):
            if plainly_answers(reply, self.before) and not reply.came_after(self.turn):
                return Match(reply)

        candidates = self._candidates(expected, same_text, is_some_reply=bool(identical))
        match = None
        if candidates:
            match = self._closest(self._plausible(candidates))
        if same_text and not any(reply in same_text for reply in candidates):
            return self._match_as_swapped(same_text, expected) or match
        return match

    def _match_as_swapped(self, sources: list[GivenReply], expected: list[GivenReply]) -> Match | None:
        """The turn is one of `sources`. That is a change only if it took the place of a reply, and came from afar."""
        has_one_source = len(sources) == 1 and is_distinctive(self.blocks)
        if not expected and has_one_source and similar_speaker(sources[0].request, self.request):
            expected = [reply for reply in self._probably_expected() if not reply.saw(self.turn)]
        whole = _uninterrupted(expected)
        if not whole:
            return None
        displaced = [*expected, *self._nearby()]
        for source in sources:
            if source in expected or belongs(source, self.before, displaced, self.ledger):
                return None

        match = self._closest(whole)
        if not match.changes:
            return match
        first, *rest = match.changes
        explained = Change(first.rule, first.where, **first.details, remedy=_SWAPPED)
        return match._replace(changes=[explained, *rest])

    def _match_as_separate_turns(self) -> Match | None:
        """Adjacent assistant messages may be two replies, or a reply and the client's own words."""
        links = self.turn.links
        if len(links) == 1:
            return None
        parts = []
        for link in links:
            if whole := self.ledger.with_content(link.message.digest):
                parts.append(Match(whole))
            elif anchored := self.ledger.by_anchor(link.message.blocks, link.parent):
                parts.append(self._closest(anchored, placed_blocks_of(link)))
        if not parts or any(part.changes for part in parts):
            return None

        sent: Counter[bytes] = Counter()
        for reply in {part.reply for part in parts if part.reply}:
            sent.update(reply.digests)
        echoed: Counter[bytes] = Counter()
        for link in links:
            echoed.update(link.message.digests)
        if any(echoed[block] > times for block, times in sent.items()):
            return None  # a block was doubled
        return parts[-1]

    def _no_match(self) -> Match:
        """The turn is not judged against a reply. A scenario may still go on from one that it is equal to."""
        reply = self.ledger.with_content(self.turn.links[-1].message.digest)
        if reply and reply.came_after(self.turn):
            reply = None
        return Match(reply, list(self._edited_thinking()))

    def _edited_thinking(self) -> Iterator[Change]:
        """With the reply itself forgotten, the signature still tells whether the text is the same."""
        for placed in self.turn.of_type("thinking"):
            seal = self.ledger.seal(token_of(placed.block))
            if seal is None or not any(seal.text):
                continue
            if seal.text != text_digest(as_str(placed.block.get("thinking"))):
                yield Change("echo-thinking-changed", f"{placed.path}.thinking")

    def _has_genuine_signature(self) -> bool:
        tokens = [token_of(block) for block in self.blocks if block["type"] in THINKING]
        return any(map(self.ledger.is_genuine, tokens))

    # Which replies the turn could come from

    def _expected(self) -> list[GivenReply]:
        return expected_replies(self.ledger, self.request, self.before)

    def _nearby(self) -> list[GivenReply]:
        """The replies to the same question, though the history, its context or the system prompt was another."""
        ledger = self.ledger
        if ledger.forgot_text(self.blocks):
            return ledger.at_position(self.before)
        replies = [*ledger.near(self.before, self.blocks), *ledger.newest()]
        return asked_the_same(dict.fromkeys(replies), self.before)

    def _probably_expected(self) -> list[GivenReply]:
        """Of those nearby, the ones that were no side call."""
        if self.ledger.forgot_place(self.before):
            return []
        similar = [reply for reply in self._nearby() if similar_speaker(reply.request, self.request)]
        return [reply for reply in similar if not reply.blocks or is_distinctive(reply.blocks)]

    def _candidates(
        self, expected: list[GivenReply], same_text: list[GivenReply], is_some_reply: bool
    ) -> list[GivenReply]:
        """For a turn with no anchor. `is_some_reply`: it is exactly a reply that was given somewhere."""
        nearby = self._nearby()
        candidates = [*expected, *filter(self._resembles, nearby)]
        if nearby:
            repairs = repairs_of(nearby, same_text or self.ledger.newest())
            candidates += filter(self._resembles, repairs)
        if not is_some_reply:
            candidates += filter(self._was_damaged_in_hand_off, nearby)
        if not candidates:
            return []

        # What arrived of a stopped reply, with a note after it, can be too short to resemble that reply.
        candidates += [reply for reply in nearby if reply.interrupted and begins(reply.blocks, self.blocks)]

        # A reply that was moved here fairly is judged against itself.
        displaced = [*expected, *nearby]
        for reply in _uninterrupted(same_text):
            if reply not in candidates and belongs(reply, self.before, displaced, self.ledger):
                candidates.append(reply)
        return candidates

    def _resembles(self, reply: GivenReply) -> bool:
        """Only a reply whose model or system prompt is still the request's can be known by so little."""
        same_role = role_of(reply.request) == role_of(self.request)
        same_prompt = prompts_begin_alike(reply.request, self.request)
        if not (same_role or same_prompt):
            return False
        has_prompt = bool(text_of(self.request.system.blocks))
        one_assistant = same_prompt and (same_role or has_prompt)
        has_text = bool(text_of(self.blocks).strip())
        if not one_assistant and has_text and may_be_own_words(reply.blocks, self.blocks):
            return False
        if reply.was_given_after(self.before):
            return resembles(reply.blocks, self.blocks) or same_calls(reply.blocks, self.blocks)
        return resembles(reply.blocks, self.blocks) and not reply.saw(self.turn)

    def _was_damaged_in_hand_off(self, reply: GivenReply) -> bool:
        if same_speaker(reply.request, self.request):
            return False
        if reply.last_message != last_message(self.before):
            return False  # a question inside a prompt of the app's own makes a side call
        if not reply.was_given_after(self.before) and reply.saw(self.turn):
            return False
        return is_damaged_copy(reply, self.blocks)

    def _emptied_in_hand_off(self) -> list[GivenReply]:
        replies = self.ledger.at_position(self.before)
        if any(reply.interrupted for reply in replies):
            return []  # the turn may stand for that one
        return list(filter(self._was_damaged_in_hand_off, replies))

    def _plausible(self, candidates: list[GivenReply]) -> list[GivenReply]:
        """Beside a whole reply, an interrupted one accounts for its own beginning, not for whatever is there."""
        candidates = sorted(set(candidates), key=lambda reply: reply.number)
        whole = _uninterrupted(candidates)
        if all(reply.came_after(self.turn) for reply in whole):  # then none of them was its retry
            return candidates
        interrupted = [reply for reply in candidates if reply.interrupted]

        # After a last attempt that failed, the client may put words of its own.
        if candidates[-1].interrupted and not any(resembles(reply.blocks, self.blocks) for reply in whole):
            return [*interrupted, *whole]
        said = text_of(self.blocks).strip()
        only_text = all(block["type"] == "text" for block in self.blocks)
        if only_text and any(said == text_of(reply.blocks).strip() for reply in whole):
            return whole
        begun = [reply for reply in interrupted if begins(reply.blocks, self.blocks)]
        return [*begun, *whole]

    # Choosing among them

    def _closest(self, candidates: list[GivenReply], placed_blocks: list[PlacedBlock] | None = None) -> Match:
        """To the turn, or to some of its blocks. Of two that are equally close, the newer."""
        if placed_blocks is None:
            placed_blocks = self.turn.placed_blocks
        first = self.turn.links[0]
        finished = self.request.history.spoken > first.length or not placed_blocks
        blocks = [placed.block for placed in placed_blocks]
        matches = []
        for reply in reversed(candidates):
            as_read = reply
            # Only the user stops a reply. A loop that goes on with a part of one has lost the rest.
            if reply.may_be_unread and (finished or self.final) and stops_short(reply.blocks, blocks):
                as_read = replace(reply, undelivered=True)
            changes = compare(as_read, first, placed_blocks, finished=finished, final=self.final)
            matches.append(Match(reply, changes))
        if len(matches) == 1:
            return matches[0]
        return min(matches, key=lambda match: (not self._passes(match), _distance(match)))

    def _passes(self, match: Match) -> bool:
        return all(self.waived(change.hit) for change in match.changes)


def _uninterrupted(replies: list[GivenReply]) -> list[GivenReply]:
    return [reply for reply in replies if not reply.interrupted]


def _distance(match: Match) -> int:
    """All the changes to one tool input count as one."""
    inputs = [change.details["block"] for change in match.changes if change.rule == "echo-tool-input-changed"]
    return len(match.changes) - len(inputs) + len(set(inputs))
