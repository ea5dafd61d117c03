"""Queued replies: each is used once, in order, narrowed by `when`."""

from collections import deque
from dataclasses import dataclass

from .received import ReceivedRequest
from .script import Failure, Offer, Reply, Step, matches

_MOST_LISTED = 5


@dataclass(eq=False)
class _Entry:
    number: int
    step: Step
    uses: int = 0

    def describe_unused(self) -> str:
        used = f"used {self.uses} of {self.step.times} times" if self.uses else "never used"
        return f"reply {self.number} was {used}: {self.step}"


class Queue:
    def __init__(self) -> None:
        self._waiting: deque[_Entry] = deque()
        self.total = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, step: Step) -> None:
        self.total += 1
        self._waiting.append(_Entry(self.total, step))

    def offer(self, request: ReceivedRequest) -> Offer[Reply | Failure] | None:
        entry = next((entry for entry in self._waiting if matches(entry.step.when, request)), None)
        return Offer(entry.step.script, lambda: self._use(entry)) if entry else None

    def _use(self, entry: _Entry) -> None:
        entry.uses += 1
        if entry.uses == entry.step.times:
            self._waiting.remove(entry)

    def explain_miss(self) -> str:
        if not self._waiting:
            return f"All queued replies ({self.total}) are used up." if self.total else "No reply was queued."
        lines = [f"  reply {entry.number}: {entry.step}" for entry in list(self._waiting)[:_MOST_LISTED]]
        return "\n".join(["No queued reply is for this request. Waiting:", *lines])

    def unused(self) -> list[str]:
        return [entry.describe_unused() for entry in self._waiting if entry.step.times is not None]
