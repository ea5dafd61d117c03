"""Tying each assistant turn of a request to the reply that it came from, and reporting what changed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...api.blocks import token_of
from ...common.values import as_str
from ...conversation.history import History, Spot, Turn, spots_of
from ...conversation.request import Request
from ..checkpoints import Unchecked
from ..rule import MOST_PER_REQUEST, Hit, Hits, hit
from .comparison import compare
from .ledger import Issued, Ledger
from .sealing import text_digest


class Tie(NamedTuple):
    reply: Issued | None = None
    changes: Sequence[Hit] = ()
    firm: bool = False  # the turn passes, and neither a later reply nor another system prompt could change that
    anchored: bool = False  # by a signature or a tool id


class Echo(NamedTuple):
    changes: list[Hit]  # those that are not waived
    answers: Issued | None  # the reply that the last assistant turn came from
    resigned: set[str]  # paths of blocks whose signature is not the one that was sent
    loose: list[Turn]  # the turns whose tie is not firm


def check_echo(request: Request, ledger: Ledger, unchecked: Unchecked, waived: Callable[[Hit], bool]) -> Echo:
    said = [turn for turn in unchecked.turns if turn.role == "assistant"]
    gaps = list(_gaps(unchecked.links))
    emptied = [Turn(link.parent) for link, before in gaps if link.parent is not before]
    changes, answers, resigned, loose = list[Hit](), None, set[str](), []
    for turn in sorted([*unchecked.loose, *said, *emptied], key=lambda turn: turn.before.length):
        is_last = said[-1:] == [turn]
        final = is_last and turn is unchecked.turns[-1]
        wanted = is_last or len(changes) < MOST_PER_REQUEST
        tie = _Search(request, ledger, turn, final, waived).tie() if wanted else Tie()
        changes += (change for change in tie.changes if not waived(change))
        answers = tie.reply if is_last else answers
        new_signatures = [c.values["block"] for c in tie.changes if tie.anchored and c.rule == "echo-signature-changed"]
        resigned.update(new_signatures)
        if new_signatures or not tie.firm:
            loose.append(turn)

    for link, before in gaps:  # an empty reply cannot be sent back, so the user's next message answers it
        if unchecked.turns[-1].role == "user" and link.length > unchecked.turns[-1].before.length:
            answers = next((r for r in reversed(ledger.at_position(before, request.system)) if not r.blocks), answers)
    if answers and answers.request.model.id == request.model.id:
        was, now = _configuration(answers.request), _configuration(request)
        change = hit("thinking-config-changed", "thinking", before=was, after=now)
        changes += [change] if was != now and request.in_tool_loop and not waived(change) else []
    return Echo(changes, answers, resigned, loose)


def _configuration(request: Request) -> str:
    budget = request.thinking.get("budget_tokens")
    return f"{request.mode} with a budget of {budget}" if request.mode == "enabled" else request.mode


def _gaps(links: list[History]) -> Iterator[tuple[History, History]]:
    """Where the user speaks twice in a row: the second message and the first. The reply was empty, or is gone."""
    for link in links[1:]:
        between = link.parent
        before = between.parent if between.message.role == "assistant" and not between.message.blocks else between
        if link.message.role == before.message.role == "user":
            yield link, before


class _Search(NamedTuple):
    """For the reply behind one turn. `final`: the turn ends the request."""

    request: Request
    ledger: Ledger
    turn: Turn
    final: bool
    waived: Callable[[Hit], bool]

    def tie(self) -> Tie:
        request, ledger, turn = self[:3]
        if not turn.spots:  # leaving a turn out altogether is what a retry looks like, but an emptied one is a change
            replies = ledger.at_position(turn.before, request.system)
            return self._closest(replies, []) if replies and all(reply.blocks for reply in replies) else Tie()
        if reply := ledger.exact(request, turn):
            return Tie(reply, firm=True)
        anchored = ledger.by_anchor((spot.block for spot in turn.spots), turn.before)
        relatives = anchored or ([] if self.final else ledger.at_position(turn.before))
        if whole := [reply for reply in relatives if not reply.interrupted]:
            tie = self._closest(whole, turn.spots)
            if all(map(self.waived, tie.changes)):
                return tie._replace(firm=True, anchored=bool(anchored))
        if reply := ledger.exact_after_trimming(turn):
            return Tie(reply)
        if candidates := anchored or ([] if self.final else ledger.by_position(request, turn)):
            tie = self._closest(candidates, turn.spots)
            return (self._as_separate_turns() if tie.changes else None) or tie._replace(anchored=bool(anchored))
        same = ledger.with_content(turn.links[-1].message.digest)
        return Tie(None if same and same.came_after(turn) else same, list(self._edited_thinking()))

    def _closest(self, candidates: list[Issued], spots: list[Spot]) -> Tie:
        """Of two that are equally close, the newer."""
        first = self.turn.links[0]
        finished = self.request.history.spoken > first.length or not spots
        ties = (Tie(r, compare(r, first, spots, finished=finished, final=self.final)) for r in reversed(candidates))
        return min(ties, key=lambda tie: (not all(map(self.waived, tie.changes)), len(tie.changes)))

    def _as_separate_turns(self) -> Tie | None:
        """Adjacent assistant messages may be two replies, or a reply and the client's own words."""
        links, parts = self.turn.links, []
        for link in links if len(links) > 1 else ():
            if whole := self.ledger.with_content(link.message.digest):
                parts.append(Tie(whole))
            elif own := self.ledger.by_anchor(link.message.blocks, link.parent):
                parts.append(self._closest(own, spots_of(link)))
        tied = Counter(block for reply in {tie.reply for tie in parts} if reply for block in reply.digests)
        repeated = Counter(block for link in links for block in link.message.digests if block in tied) - tied
        return parts[-1] if parts and not repeated and not any(tie.changes for tie in parts) else None

    def _edited_thinking(self) -> Hits:
        """With the reply itself forgotten, the signature still tells whether the text is the same."""
        for spot in self.turn.of_type("thinking"):
            seal = self.ledger.seal(token_of(spot.block))
            if seal and any(seal.text) and seal.text != text_digest(as_str(spot.block.get("thinking"))):
                yield hit("echo-thinking-changed", f"{spot.path}.thinking")
