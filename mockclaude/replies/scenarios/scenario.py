"""Scenarios: scripts that every new conversation starts from the top, however many run at once.

No position is kept for a conversation. Its last assistant turn says which reply it came from. A script that is
`in_order` is the exception: its replies are used up, as the queue's are.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from cachetools import FIFOCache

from ...api.blocks import anchor_of, text_of
from ...api.conversation.history import Turn, turns_of
from ...api.conversation.request import Request
from ...api.values import Json, as_str
from ...checks.context import last_round
from ...checks.echo.landmarks import UNIQUE_LENGTH
from ..script import Bookmark, ErrorReply, Offer, Reply, ScriptStep, Subjects, When, demands, describe_when

_MOST_RETRYING = 1000


@dataclass(frozen=True, eq=False)
class Conversation:
    """One script of a scenario. `when` says which first requests start it."""

    name: str
    steps: Sequence[ScriptStep]
    when: When | None = None
    in_order: bool = False


class Position(NamedTuple):
    """How far a conversation has got in a scenario."""

    conversation: Conversation
    step_index: int = 0
    uses: int = 0  # of that step

    @property
    def step(self) -> ScriptStep:
        return self.conversation.steps[self.step_index]

    def advanced(self) -> "Position":
        if self.uses + 1 == self.step.times:
            return Position(self.conversation, self.step_index + 1)
        return self._replace(uses=self.uses + 1)


class Scenarios:
    """The conversations of all the scenario files that a double answers from."""

    def __init__(self, conversations: Sequence[Conversation]) -> None:
        self.conversations = sorted(conversations, key=_generality)
        # For a request that met a fault, where each of its retries is to go on.
        self._retrying: FIFOCache[bytes, list[Position]] = FIFOCache(_MOST_RETRYING)
        self._used: dict[Conversation, set[int]] = {}
        self._uses_in_order = Counter[Position]()

    def choose(self, subjects: Subjects, bookmark: Bookmark | None) -> Offer | str:
        """The reply, or why there is none. `bookmark` is that of the reply in the last assistant turn."""
        start = self._position(subjects, bookmark)
        if start is None:
            return self._explain_no_conversation()
        if start.conversation.in_order:
            return self._next_in_order(start.conversation, subjects)

        # A retry looks like a new conversation. The SDK's own retries say so; any other is taken to be one.
        request = subjects.request
        request_key = request.system.digest + request.history.digest
        retrying = self._retrying.get(request_key, [])
        if retries := _retry_count(request):
            start = _past_faults(start, retries, subjects)
            if retrying:
                start = max(start, retrying[0], key=_progress)
        elif retrying:
            start = retrying[0]

        position = _next_fitting(start, subjects)
        if position is None:
            return f"{start.conversation.name} has no reply left for this conversation."
        return Offer(
            position.step.reply,
            name=f"reply {position.step_index + 1} of {position.conversation.name}",
            take=partial(self._take, position, request_key, retrying[1:]),
            bookmark=Bookmark(position.advanced(), results=position.step.results),
        )

    def unused(self) -> list[str]:
        if self.conversations and not self._used:
            return [f"{self.conversations[0].name} was never used"]
        texts = []
        for conversation, used in self._used.items():
            for index, step in enumerate(conversation.steps):
                if index not in used and step.when is None:
                    texts.append(f"reply {index + 1} of {conversation.name} was never used: {step}")
        return texts

    def _next_in_order(self, conversation: Conversation, subjects: Subjects) -> Offer | str:
        for index, step in enumerate(conversation.steps):
            position = Position(conversation, index)
            if self._uses_in_order[position] == step.times or not subjects.fits(step.when):
                continue
            if subjects.side and not subjects.is_singled_out_by(step.when):
                continue
            name = f"reply {index + 1} of {conversation.name}"
            bookmark = Bookmark(position, results=step.results)
            return Offer(step.reply, name, partial(self._use_up, position), bookmark)
        return f"{conversation.name} is in_order, and has no reply left for this request."

    def _use_up(self, position: Position) -> None:
        self._used.setdefault(position.conversation, set()).add(position.step_index)
        self._uses_in_order[position] += 1

    def _take(self, position: Position, request_key: bytes, retrying: list[Position]) -> None:
        self._used.setdefault(position.conversation, set()).add(position.step_index)
        if _fails(position.step):
            retrying = [*retrying, position.advanced()]
        if retrying:
            self._retrying[request_key] = retrying
        else:
            self._retrying.pop(request_key, None)

    def _explain_no_conversation(self) -> str:
        lines = ["No conversation of the scenario is for this request:"]
        for conversation in self.conversations:
            lines.append(f"  {conversation.name}{describe_when(conversation.when)}")
        return "\n".join(lines)

    def _position(self, subjects: Subjects, bookmark: Bookmark | None) -> Position | None:
        if subjects.side:
            for conversation in self.conversations:
                if _is_its_own(conversation, subjects):
                    return Position(conversation)
        if bookmark and bookmark.position and bookmark.position.conversation in self.conversations:
            return bookmark.position

        last_turn = _last_assistant_turn(subjects.request)
        # A few-shot example can say just what a reply does, so the turn must show that it was once served.
        was_served = last_turn and (bookmark or _has_a_served_id(last_turn))
        if last_turn and was_served:
            recognised = self._recognise(last_turn, subjects.request)
            if recognised:
                return recognised
        return self._first_position(subjects)

    def _first_position(self, subjects: Subjects) -> Position | None:
        """For a request that starts a conversation. A sub-agent prefers one of its own."""
        first_fitting = None
        for conversation in self.conversations:
            if not subjects.fits(conversation.when):
                continue
            if not subjects.by_sub_agent or _is_its_own(conversation, subjects):
                return Position(conversation)
            first_fitting = first_fitting or Position(conversation)
        return first_fitting

    def _recognise(self, turn: Turn, request: Request) -> Position | None:
        """After a restart or a reload, a turn is known by what it says. Of equal replies, the nearest is taken."""
        said = _gist([placed.block for placed in turn.placed_blocks])
        found = []
        for conversation in self.conversations:
            for index, step in enumerate(conversation.steps):
                is_written_out = isinstance(step.reply, Reply) and not callable(step.reply.content)
                if is_written_out and _gist(step.blocks) == said:
                    found.append(Position(conversation, index))
        if not found:
            return None
        roles = [each.role for each in turns_of(request.history.links())]
        expected_index = roles.count("assistant") - 1
        nearest = min(found, key=lambda position: abs(position.step_index - expected_index))
        return nearest.advanced()


def _generality(conversation: Conversation) -> tuple[bool, bool]:
    """One that names its requests goes ahead of one that takes any, and one that names an agent goes first."""
    return conversation.when is None, "agent" not in demands(conversation.when)


def _progress(position: Position) -> tuple[int, int]:
    return position.step_index, position.uses


def _retry_count(request: Request) -> int:
    header = request.headers.get("x-stainless-retry-count", "")
    if not header.isdecimal():
        return 0
    return int(header[:3])


def _last_assistant_turn(request: Request) -> Turn | None:
    for turn in reversed(last_round(request).turns):
        if turn.role == "assistant":
            return turn
    return None


def _has_a_served_id(turn: Turn) -> bool:
    return any(len(anchor_of(placed.block)) >= UNIQUE_LENGTH for placed in turn.placed_blocks)


def _gist(blocks: list[Json]) -> tuple[str, list[str]]:
    called = [as_str(block.get("name")) for block in blocks if block["type"] == "tool_use"]
    return text_of(blocks), called


def _fails(step: ScriptStep) -> bool:
    return isinstance(step.reply, ErrorReply) or step.reply.fault is not None


def _launches(step: ScriptStep, subjects: Subjects) -> bool:
    return any(map(subjects.is_launched_by, step.blocks))


def _is_its_own(conversation: Conversation, subjects: Subjects) -> bool:
    """For a side request or a sub-agent. The conversation that launches a sub-agent would launch it again."""
    if not subjects.is_singled_out_by(conversation.when):
        return False
    return not any(_launches(step, subjects) for step in conversation.steps)


def _is_for(subjects: Subjects, position: Position, index: int) -> bool:
    """A side request or a sub-agent takes from another's conversation only what asks for it."""
    steps = position.conversation.steps
    step = steps[index]
    is_main_agent = not (subjects.side or subjects.by_sub_agent)
    if is_main_agent or _is_its_own(position.conversation, subjects):
        return subjects.fits(step.when)
    if subjects.side:
        if subjects.is_singled_out_by(step.when):
            return True
        is_in_line = index == position.step_index and not subjects.side.system
        return is_in_line and subjects.is_answered_by(step)
    if step.when is None:  # it may go on from a reply that it was given
        names_an_agent = any("agent" in demands(each.when) for each in steps)
        return position.step_index > 0 and not names_an_agent
    return subjects.fits(step.when) and not _launches(step, subjects)


def _next_fitting(position: Position, subjects: Subjects) -> Position | None:
    conversation = position.conversation
    for index in range(position.step_index, len(conversation.steps)):
        if _is_for(subjects, position, index):
            if index == position.step_index:
                return position
            return Position(conversation, index)
    return None


def _past_faults(position: Position, retries: int, subjects: Subjects) -> Position:
    """Where a conversation stands once it has met this many faults in a row."""
    for _ in range(retries):
        fitting = _next_fitting(position, subjects)
        if fitting is None or not _fails(fitting.step):
            break
        position = fitting.advanced()
    return position
