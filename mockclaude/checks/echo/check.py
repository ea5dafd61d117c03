"""The echo of one request: each assistant turn against the reply that it came from, and what is missing altogether.

Nearly every turn is an exact echo, which one look in the ledger proves. Only the others go to `search`. What is not
where it was sent is found here: a block in another turn, a turn that is gone, exchanges cut from a tool loop.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from ...api.blocks import anchor_of, block_digest, text_of
from ...api.conversation.history import History, PlacedBlock, Turn, is_summary, turns_of
from ...api.conversation.request import Request
from ...api.values import Json
from ..context import Unchecked
from ..rule import Hit, hit
from .comparison import Change
from .ledger import GivenReply, Ledger
from .search import Search
from .speakers import expected_replies


class Echo(NamedTuple):
    """What the echo check made of a request."""

    changes: list[Hit]  # those that are not waived
    answers: GivenReply | None  # the reply that the last assistant turn came from
    resigned: set[str]  # paths of blocks whose signature is not the one that was sent
    unsettled: list[Turn]  # the turns that a later request must judge again
    ends_exactly: bool  # the last assistant turn, if there is one, is its reply to the byte


class _Gap(NamedTuple):
    """Where the user speaks twice in a row. The reply in between was empty, or is gone."""

    first: History
    second: History

    @property
    def has_empty_turn(self) -> bool:
        return self.second.parent is not self.first


def check_echo(request: Request, ledger: Ledger, unchecked: Unchecked, waived: Callable[[Hit], bool]) -> Echo:
    return _EchoCheck(request, ledger, unchecked, waived).run()


class _EchoCheck:
    def __init__(self, request: Request, ledger: Ledger, unchecked: Unchecked, waived: Callable[[Hit], bool]) -> None:
        self.request = request
        self.ledger = ledger
        self.unchecked = unchecked
        self.waived = waived
        self.changes: list[Hit] = []
        self.resigned: set[str] = set()
        self.unsettled: list[Turn] = []

    def run(self) -> Echo:
        said = [turn for turn in self.unchecked.turns if turn.role == "assistant"]
        gaps = _gaps(self.unchecked.links)
        emptied = [Turn(gap.second.parent) for gap in gaps if gap.has_empty_turn]
        turns = [*self.unchecked.unsettled, *said, *emptied]
        turns.sort(key=lambda turn: turn.before.length)

        answers = None
        for turn in turns:
            is_last = bool(said) and turn is said[-1]
            reply = self.ledger.exact(self.request, turn) if turn.placed_blocks else None
            if reply is None:
                reply = self._judge(turn, is_last)
            if is_last:
                answers = reply

        if answers:
            self._report(_trimmed_loop(self.request, said[-1], answers))
        if gaps:
            answers = self._judge_last_gaps(gaps) or answers
        if answers:
            self._report(_changed_thinking(answers.request, self.request))

        ends_exactly = not gaps
        if said and (answers is None or answers.content != said[-1].digest):
            ends_exactly = False
        return Echo(self.changes, answers, self.resigned, self.unsettled, ends_exactly)

    def _report(self, found: Hit | None) -> None:
        if found and not self.waived(found):
            self.changes.append(found)

    def _judge(self, turn: Turn, is_last: bool) -> GivenReply | None:
        """Reports the changes in a turn that is not exact, and returns the reply that it came from."""
        final = is_last and turn is self.unchecked.turns[-1]
        match = Search(self.request, self.ledger, turn, final, self.waived).match()
        reply = match.reply

        for change in match.changes:
            if self.waived(change.hit):
                continue
            if reply is None or (is_last and reply.was_given_after(turn.before)):
                self.changes.append(change.hit)
            else:
                self._report_unless_moved(change, turn, reply)

        resigned = []
        if match.anchored:
            resigned = [each.details["block"] for each in match.changes if each.rule == "echo-signature-changed"]
        self.resigned.update(resigned)
        if resigned or not match.settled:
            self.unsettled.append(turn)
        return reply

    def _report_unless_moved(self, change: Change, turn: Turn, reply: GivenReply) -> None:
        """A block that seems dropped may be in another turn. That is reported in its place."""
        placed = None
        if change.rule.endswith("-dropped"):
            placed = self._find_elsewhere(change.details["sent"], turn, reply)
        if placed is None:
            self.changes.append(change.hit)
        elif placed.link.length > turn.before.length or reply.was_given_after(turn.before):
            details = {**change.details, "to": placed.path, "echoed": placed.block}
            self._report(hit("echo-block-moved", change.where, **details))
        # Otherwise this turn is the part that was moved, and the turn that it left says so.

    def _find_elsewhere(self, block: Json, turn: Turn, reply: GivenReply) -> PlacedBlock | None:
        anchors = set(filter(None, map(anchor_of, reply.blocks)))
        here = anchors & _anchors_in(turn)
        wanted = block_digest(block)
        for other in self._changed_turns:
            there = anchors & _anchors_in(other)
            if other.before is turn.before or not there:
                continue
            if here and here <= there:
                continue  # a turn that holds all that this one does is the same scripted reply, served again
            for placed in other.placed_blocks:
                if placed.link.message.digests[placed.position] == wanted:
                    return placed
        return None

    @cached_property
    def _changed_turns(self) -> list[Turn]:
        turns = turns_of(self.request.history.links())
        return [turn for turn in turns if turn.role == "assistant" and not self.ledger.with_content(turn.digest)]

    def _judge_last_gaps(self, gaps: list[_Gap]) -> GivenReply | None:
        """For those in the user's last turn. An empty reply cannot be sent back, so this returns one that fits."""
        last_turn = self.unchecked.turns[-1]
        if last_turn.role != "user":
            return None
        gaps = [gap for gap in gaps if gap.second.length > last_turn.before.length]
        if gaps and not gaps[-1].has_empty_turn:
            self._report(_lost_turn(self.request, self.ledger, gaps[-1]))
        for gap in reversed(gaps):
            for reply in reversed(self.ledger.at_position(gap.first, self.request.system)):
                if not reply.blocks:
                    return reply
        return None


def _anchors_in(turn: Turn) -> set[str]:
    return {anchor_of(placed.block) for placed in turn.placed_blocks}


def _gaps(links: list[History]) -> list[_Gap]:
    gaps = []
    for link in links[1:]:
        previous = link.parent
        if previous.message.role == "assistant" and not previous.message.blocks:
            previous = previous.parent
        if link.message.role == previous.message.role == "user":
            gaps.append(_Gap(previous, link))
    return gaps


def _lost_turn(request: Request, ledger: Ledger, gap: _Gap) -> Hit | None:
    """A reply that only spoke is often given up on, but not a call."""
    expected = expected_replies(ledger, request, gap.first)
    reply = max(expected, key=lambda each: each.number, default=None)
    if reply is None or reply.cut_off or not _calls(reply.blocks):
        return None
    said = text_of(gap.second.message.blocks).lower()
    if "summar" in said and (not request.tools.items or "continuation summary" in said):
        return None  # the SDK's tool runner sets a pending call aside to ask for a summary
    layout = ", ".join(block["type"] for block in reply.blocks)
    return hit("echo-turn-dropped", gap.second, layout=layout, sent=reply.blocks, echoed=None)


def _trimmed_loop(request: Request, turn: Turn, reply: GivenReply) -> Hit | None:
    """`turn` is the last assistant turn. The loop that led to its reply must still be there while it is open."""
    if reply.was_given_after(turn.before):
        return None
    if "tool_result" not in reply.before.message.features or not request.tool_results():
        return None
    if request.history.summary() != reply.before.summary():
        return None  # a new summary stands for what is gone

    kept: set[str] = set()
    for link in request.history.backwards():
        kept.update(map(anchor_of, _calls(link.message.blocks)))
    gone = [call for call in _loop_calls(reply.before) if anchor_of(call) not in kept]
    if not gone:
        return None
    gone.reverse()
    names = ", ".join(dict.fromkeys(str(call.get("name")) for call in gone))
    count = f"{len(gone)} calls and their results"
    if len(gone) == 1:
        count = "1 call and its result"
    return hit("echo-loop-trimmed", turn.links[0], count=count, names=names, sent=gone, echoed=None)


def _calls(blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] == "tool_use"]


def _loop_calls(history: History) -> Iterator[Json]:
    """The calls since the user last wrote without sending results, the newest first."""
    for link in history.backwards():
        message = link.message
        if message.role == "user" and "tool_result" not in message.features:
            return
        yield from reversed(_calls(message.blocks))
        if any(map(is_summary, message.blocks)):
            return


def _changed_thinking(earlier: Request, request: Request) -> Hit | None:
    """Thinking must be set up alike throughout one model's tool loop."""
    if earlier.model.id != request.model.id:
        return None
    was = _thinking_config(earlier)
    now = _thinking_config(request)
    if was == now or not request.in_tool_loop:
        return None
    return hit("thinking-config-changed", "thinking", before=was, after=now)


def _thinking_config(request: Request) -> str:
    if request.mode != "enabled":
        return request.mode
    return f"enabled with a budget of {request.thinking.get('budget_tokens')}"
