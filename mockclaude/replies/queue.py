"""Queued replies: each is used once, in order, narrowed by `when`."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from heapq import merge
from itertools import islice
from operator import attrgetter
from secrets import token_hex

from ..api.exceptions import InvalidValue
from ..api.secrets.hiding import Secrets
from ..api.tables import TextIndex
from ..checks.journal import QueueCopy, WaitingReply
from .script import Offer, Reply, ScriptStep, Subjects, demands

_MOST_LISTED = 5
_MOST_COPIED = 100
_BY_NUMBER = attrgetter("number")


@dataclass(eq=False)
class _QueuedReply:
    """A step, with its place in the queue and how often it has been used."""

    number: int
    step: ScriptStep
    uses: int = 0
    filed_in: "list[_QueuedReply]" = field(default_factory=list)  # where `Queue` looks for it
    id: str = field(default_factory=partial(token_hex, 8))  # unlike its number, no reply has it after a reset

    def ends_a_turn(self) -> bool:
        if not isinstance(self.step.reply, Reply):
            return False
        return all(block["type"] != "tool_use" for block in self.step.blocks)

    def listing(self) -> WaitingReply:
        uses_left = None
        if self.step.times is not None:
            uses_left = self.step.times - self.uses
        return WaitingReply(self.id, self.number, str(self.step), uses_left)

    def describe_unused(self) -> str:
        if self.uses:
            return f"reply {self.number} was used {self.uses} of {self.step.times} times: {self.step}"
        return f"reply {self.number} was never used: {self.step}"


class Queue:
    """The replies that a test has queued. A request gets the first one that is for it."""

    def __init__(self) -> None:
        self.waiting: dict[int, _QueuedReply] = {}  # by number, in order
        self.total = 0
        self._removed: set[int] = set()  # by number
        self._for_sub_agents: set[int] = set()  # likewise, used or not
        self._copy: QueueCopy | None = None  # until the next change
        self._secrets_learned = 0  # when it was made
        # Replies that wait for some plain text are found by it, since there may be thousands.
        self._indexes: defaultdict[str, TextIndex[_QueuedReply]] = defaultdict(TextIndex)
        self._unindexed: list[_QueuedReply] = []

    def add(self, step: ScriptStep) -> None:
        self._copy = None
        self.total += 1
        queued = _QueuedReply(self.total, step)
        self.waiting[queued.number] = queued
        demanded = demands(step.when)
        if "agent" in demanded:
            self._for_sub_agents.add(queued.number)
        for subject, wanted in demanded.items():
            if isinstance(wanted, str):
                queued.filed_in = self._indexes[subject].add(queued, [wanted])
                return
        self._unindexed.append(queued)
        queued.filed_in = self._unindexed

    def remove(self, id: str) -> None:
        queued = next((each for each in self.waiting.values() if each.id == id), None)
        if queued is None:
            raise InvalidValue("that reply is not waiting: it has been used, removed or reset")
        self._copy = None
        self._take_out(queued)
        self._removed.add(queued.number)
        if not queued.uses:
            self._for_sub_agents.discard(queued.number)

    def copy(self, secrets: Secrets) -> QueueCopy:
        """A summary is cut short, so it is made again once any of its text may have proved to be a secret."""
        if self._copy is None or self._secrets_learned != secrets.learned:
            self._secrets_learned = secrets.learned
            first = islice(self.waiting.values(), _MOST_COPIED)
            self._copy = QueueCopy(len(self.waiting), tuple(each.listing() for each in first))
        return self._copy

    def choose(self, subjects: Subjects) -> Offer | None:
        queued = self._first_for(subjects)
        if queued is None:
            return None
        name = f"reply {queued.number} of the queue"
        return Offer(queued.step.reply, name, partial(self._use, queued))

    def reserve(self, requests: Iterable[Subjects]) -> Callable[[], None]:
        """Takes out what these requests would get now, so that no later one does. The result puts it back, unused."""
        held = []
        if self.waiting:
            for subjects in requests:
                try:
                    queued = self._first_for(subjects)
                except Exception:  # a `when` that raises is reported when the request is answered
                    continue
                if queued:
                    held.append(queued)
                    self._use(queued)
        return partial(self._put_back, held)

    def explain_miss(self) -> str:
        if not self.total:
            return ""
        if not self.waiting and self._removed:
            return f"No queued reply is left: {len(self._removed)} of {self.total} had been removed."
        if not self.waiting:
            return f"All queued replies ({self.total}) are used up."
        lines = ["No queued reply is for this request. Waiting:"]
        for queued in islice(self.waiting.values(), _MOST_LISTED):
            lines.append(f"  reply {queued.number}: {queued.step}")
        return "\n".join(lines)

    def unused(self) -> list[str]:
        required = [queued for queued in self.waiting.values() if queued.step.times is not None]
        return [queued.describe_unused() for queued in required]

    def _first_for(self, subjects: Subjects) -> _QueuedReply | None:
        for queued in self._candidates(subjects):
            if self._is_for(subjects, queued):
                return queued
        return None

    def _candidates(self, subjects: Subjects) -> Iterable[_QueuedReply]:
        """In order, without those that wait for a text which the request lacks."""
        found: list[list[_QueuedReply]] = []
        for subject, index in self._indexes.items():
            for text in subjects[subject]:
                found += index.within(text)
        if not found:
            return self._unindexed
        return merge(self._unindexed, *found, key=_BY_NUMBER)

    def _is_for(self, subjects: Subjects, queued: _QueuedReply) -> bool:
        if queued.step.when is not None:
            return subjects.is_singled_out_by(queued.step.when)
        if subjects.side:
            if queued is not self._next_in_line():
                return False
            if subjects.side.system and len(self.waiting) == 1:
                return False  # a title comes with a question, which needs a reply too
            return subjects.is_answered_by(queued.step)
        if subjects.by_sub_agent:
            return not self._for_sub_agents and self._has_a_turn_to_spare()
        return True

    def _next_in_line(self) -> _QueuedReply | None:
        for queued in self._unindexed:
            if queued.step.when is None:
                return queued
        return None

    def _has_a_turn_to_spare(self) -> bool:
        """Whether a sub-agent can take replies until its turn ends, and leave the main agent one to end its own."""
        endings = 0
        for queued in self.waiting.values():
            if not queued.ends_a_turn():
                continue
            if queued.step.times is None:
                return True
            endings += queued.step.times - queued.uses
            if endings > 1:
                return True
        return False

    def _use(self, queued: _QueuedReply) -> None:
        self._copy = None
        queued.uses += 1
        if queued.uses == queued.step.times:
            self._take_out(queued)

    def _take_out(self, queued: _QueuedReply) -> None:
        del self.waiting[queued.number]
        queued.filed_in.remove(queued)

    def _put_back(self, held: list[_QueuedReply]) -> None:
        self._copy = None
        for queued in held:
            queued.uses -= 1
            if queued.number not in self.waiting and queued.number not in self._removed:
                self.waiting[queued.number] = queued
                insort(queued.filed_in, queued, key=_BY_NUMBER)
        self.waiting = dict(sorted(self.waiting.items()))
