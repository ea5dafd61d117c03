"""Queued replies: each is used once, in order, narrowed by `when`."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from heapq import merge
from itertools import islice

from ..api.tables import TextIndex
from .script import Offer, Reply, Step, Subjects, blocks_in, demands

_MOST_LISTED = 5


@dataclass(eq=False)
class _Entry:
    number: int
    step: Step
    uses: int = 0
    filed_in: "list[_Entry]" = field(default_factory=list)

    def describe_unused(self) -> str:
        used = f"used {self.uses} of {self.step.times} times" if self.uses else "never used"
        return f"reply {self.number} was {used}: {self.step}"


class Queue:
    def __init__(self) -> None:
        self.waiting: dict[int, _Entry] = {}
        self.total = 0
        self._names_a_sub_agent = False
        # Replies that wait for some plain text are found by it, since there may be thousands.
        self._by_subject: defaultdict[str, TextIndex[_Entry]] = defaultdict(TextIndex)
        self._others: list[_Entry] = []

    def add(self, step: Step) -> None:
        self.total += 1
        demanded = demands(step.when)
        self._names_a_sub_agent |= "agent" in demanded
        entry = self.waiting[self.total] = _Entry(self.total, step, filed_in=self._others)
        if texts := [(subject, text) for subject, text in demanded.items() if isinstance(text, str)]:
            entry.filed_in = self._by_subject[texts[0][0]].add(entry, [texts[0][1]])
        else:
            self._others.append(entry)

    def choose(self, subjects: Subjects) -> Offer | None:
        entry = self._first_for(subjects)
        if entry is None:
            return None
        return Offer(entry.step.script, f"reply {entry.number} of the queue", lambda: self._use(entry))

    def _first_for(self, subjects: Subjects) -> _Entry | None:
        indexes = self._by_subject.items()
        lists = [found for subject, index in indexes for text in subjects[subject] for found in index.within(text)]
        candidates = merge(self._others, *lists, key=lambda entry: entry.number) if lists else self._others
        return next(filter(partial(self._is_for, subjects), candidates), None)

    def _is_for(self, subjects: Subjects, entry: _Entry) -> bool:
        if entry.step.when is not None:
            return subjects.is_singled_out_by(entry.step.when)
        if subjects.side:  # a title comes with a question, which needs a reply too
            has_spare = not subjects.side.system or len(self.waiting) > 1
            return entry is self._next_in_line() and has_spare and subjects.is_answered_by(entry.step)
        return not subjects.by_sub_agent or (not self._names_a_sub_agent and self._has_a_turn_to_spare())

    def _next_in_line(self) -> _Entry | None:
        return next((entry for entry in self._others if entry.step.when is None), None)

    def _has_a_turn_to_spare(self) -> bool:
        """Whether a sub-agent can take replies until its turn ends, and leave the main agent one to end its own."""
        endings = (
            2 if step.times is None else step.times - entry.uses
            for entry in self.waiting.values()
            if isinstance((step := entry.step).script, Reply)
            and all(block["type"] != "tool_use" for block in blocks_in(step))
        )
        return sum(islice(endings, 2)) > 1

    def _use(self, entry: _Entry) -> None:
        entry.uses += 1
        if entry.uses == entry.step.times:
            entry.filed_in.remove(self.waiting.pop(entry.number))

    def reserve(self, requests: Iterable[Subjects]) -> Callable[[], None]:
        """Takes out what these requests would get now, so that no later one does. The result puts it back, unused."""
        held = []
        for subjects in requests if self.waiting else ():
            with suppress(Exception):  # a `when` that raises is reported when the request is answered
                if entry := self._first_for(subjects):
                    held.append(entry)
                    self._use(entry)
        return partial(self._put_back, held)

    def _put_back(self, held: list[_Entry]) -> None:
        for entry in held:
            entry.uses -= 1
            if entry.number not in self.waiting:
                self.waiting[entry.number] = entry
                insort(entry.filed_in, entry, key=lambda each: each.number)
        self.waiting = dict(sorted(self.waiting.items()))

    def explain_miss(self) -> str:
        if not self.waiting:
            return f"All queued replies ({self.total}) are used up." if self.total else ""
        lines = [f"  reply {entry.number}: {entry.step}" for entry in islice(self.waiting.values(), _MOST_LISTED)]
        return "\n".join(["No queued reply is for this request. Waiting:", *lines])

    def unused(self) -> list[str]:
        return [entry.describe_unused() for entry in self.waiting.values() if entry.step.times is not None]
