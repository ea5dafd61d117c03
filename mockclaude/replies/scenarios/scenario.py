"""Scenarios: scripts that every new conversation starts from the top, however many run at once.

No position is kept for a conversation. Its last assistant turn says which reply it came from.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import FIFOCache

from ...api.blocks import anchor_of, text_of
from ...api.conversation.history import Turn, turns_of
from ...api.values import Json, as_str
from ...checks.checkpoints import last_round
from ...checks.echo.ledger import UNIQUE_LENGTH
from ..script import Bookmark, Failure, Offer, Reply, Step, Subjects, When, blocks_in, demands, describe_when


@dataclass(frozen=True, eq=False)
class Conversation:
    name: str
    steps: Sequence[Step]
    when: When | None = None


class Position(NamedTuple):
    """How far a conversation has got in a scenario."""

    conversation: Conversation
    step: int = 0
    uses: int = 0  # of that step

    def advanced(self) -> "Position":
        done = self.uses + 1 == self.conversation.steps[self.step].times
        return self._replace(step=self.step + 1, uses=0) if done else self._replace(uses=self.uses + 1)


class Scenarios:
    def __init__(self, conversations: Sequence[Conversation]) -> None:
        # One that names its requests goes ahead of one that takes any.
        self.conversations = sorted(conversations, key=_generality)
        self._retrying: FIFOCache[bytes, list[Position]] = FIFOCache(1000)  # by the request that met a fault
        self._used: dict[Conversation, set[int]] = {}

    def choose(self, subjects: Subjects, bookmark: Bookmark | None) -> Offer | str:
        """The reply, or why there is none. `bookmark` is that of the reply in the last assistant turn."""
        key = subjects.request.system.digest + subjects.request.history.digest
        waiting = self._retrying.get(key, [])
        attempt = subjects.request.headers.get("x-stainless-retry-count", "")
        start = self._position(subjects, bookmark)
        if start is None:
            options = (
                f"  {conversation.name}{describe_when(conversation.when)}" for conversation in self.conversations
            )
            return "\n".join(["No conversation of the scenario is for this request:", *options])
        # A retry looks like a new conversation. The SDK's own retries say so; any other is taken to be one.
        if attempt.isdecimal() and int(attempt[:3]):
            start = max([_past_faults(start, int(attempt[:3]), subjects), *waiting[:1]], key=lambda at: at[1:])
        elif waiting:
            start = waiting[0]
        cursor = _next_fitting(start, subjects)
        if cursor is None:
            return f"{start.conversation.name} has no reply left for this conversation."
        script = cursor.conversation.steps[cursor.step].script

        def take() -> None:
            self._used.setdefault(cursor.conversation, set()).add(cursor.step)
            still_waiting = [*waiting[1:], *([cursor.advanced()] if _is_fault(script) else [])]
            if still_waiting:
                self._retrying[key] = still_waiting
            else:
                self._retrying.pop(key, None)

        return Offer(
            script, f"reply {cursor.step + 1} of {cursor.conversation.name}", take, Bookmark(cursor.advanced())
        )

    def _position(self, subjects: Subjects, bookmark: Bookmark | None) -> Position | None:
        if subjects.side and (own := next((x for x in self.conversations if _is_its_own(x, subjects)), None)):
            return Position(own)
        if bookmark and bookmark.position and bookmark.position.conversation in self.conversations:
            return bookmark.position
        last = next((turn for turn in reversed(last_round(subjects.request).turns) if turn.role == "assistant"), None)
        # A few-shot example can say just what a reply does, so the turn must show that it was once served.
        if last and (bookmark or any(len(anchor_of(placed.block)) >= UNIQUE_LENGTH for placed in last.placed_blocks)):
            turns_so_far = sum(turn.role == "assistant" for turn in turns_of(subjects.request.history.links()))
            if found := self._recognise(last, turns_so_far):
                return found
        fitting = (each for each in self.conversations if subjects.fits(each.when))
        if subjects.by_sub_agent:
            return next(map(Position, sorted(fitting, key=lambda each: not _is_its_own(each, subjects))), None)
        return next(map(Position, fitting), None)

    def _recognise(self, turn: Turn, turns_so_far: int) -> Position | None:
        """After a restart or a reload, a turn is known by what it says."""
        said = _gist([placed.block for placed in turn.placed_blocks])
        found = [
            Position(conversation, index)
            for conversation in self.conversations
            for index, step in enumerate(conversation.steps)
            if isinstance(step.script, Reply)
            and not callable(step.script.content)
            and _gist(step.script.content) == said
        ]
        return min(found, key=lambda cursor: abs(cursor.step + 1 - turns_so_far)).advanced() if found else None

    def unused(self) -> list[str]:
        if self.conversations and not self._used:
            return [f"{self.conversations[0].name} was never used"]
        return [
            f"reply {index + 1} of {conversation.name} was never used: {step}"
            for conversation, used in self._used.items()
            for index, step in enumerate(conversation.steps)
            if index not in used and step.when is None
        ]


def _gist(blocks: list[Json]) -> tuple[str, list[str]]:
    return text_of(blocks), [as_str(block.get("name")) for block in blocks if block["type"] == "tool_use"]


def _is_fault(script: Reply | Failure) -> bool:
    return isinstance(script, Failure) or script.fault is not None


def _generality(conversation: Conversation) -> tuple[bool, bool]:
    return conversation.when is None, "agent" not in demands(conversation.when)


def _is_its_own(conversation: Conversation, subjects: Subjects) -> bool:
    """For a side request or a sub-agent. The conversation that launches a sub-agent would launch it again."""
    if not subjects.is_singled_out_by(conversation.when):
        return False
    return not any(subjects.is_launched_by(block) for step in conversation.steps for block in blocks_in(step))


def _is_for(subjects: Subjects, cursor: Position, index: int) -> bool:
    """A side request or a sub-agent takes from another's conversation only what asks for it."""
    steps = cursor.conversation.steps
    step = steps[index]
    if not (subjects.side or subjects.by_sub_agent) or _is_its_own(cursor.conversation, subjects):
        return subjects.fits(step.when)
    if subjects.side:
        in_line = index == cursor.step and not subjects.side.system
        return subjects.is_singled_out_by(step.when) or (in_line and subjects.is_answered_by(step))
    if step.when is None:  # it may go on from a reply that it was given
        return cursor.step > 0 and not any("agent" in demands(each.when) for each in steps)
    return subjects.fits(step.when) and not any(map(subjects.is_launched_by, blocks_in(step)))


def _next_fitting(cursor: Position, subjects: Subjects) -> Position | None:
    remaining = range(cursor.step, len(cursor.conversation.steps))
    index = next((index for index in remaining if _is_for(subjects, cursor, index)), None)
    return None if index is None else cursor if index == cursor.step else Position(cursor.conversation, index)


def _past_faults(cursor: Position, attempts: int, subjects: Subjects) -> Position:
    for _ in range(attempts):
        fitting = _next_fitting(cursor, subjects)
        if fitting is None or not _is_fault(fitting.conversation.steps[fitting.step].script):
            break
        cursor = fitting.advanced()
    return cursor
