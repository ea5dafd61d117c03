"""Queued replies that are kept for requests which have arrived, and will be answered later."""

from bisect import insort
from collections.abc import Iterable
from contextlib import suppress

from .asked import Asked
from .queue import Queue


class Reservation:
    """Takes out of the queue what these requests would get now, so that no later request does."""

    def __init__(self, queue: Queue, requests: Iterable[Asked]) -> None:
        self._queue = queue
        by_script = {id(entry.step.script): entry for entry in queue.waiting.values()}
        self._held = []
        for asked in requests if by_script else ():
            with suppress(Exception):  # a `when` that raises is reported when the request is answered
                if choice := queue.choose(asked):
                    self._held.append(by_script[id(choice.script)])
                    choice.take()

    def release(self) -> None:
        """Puts each reply back in its place, unused."""
        if not self._held:
            return
        waiting = self._queue.waiting
        for entry in self._held:
            entry.uses -= 1
            if entry.number not in waiting:
                waiting[entry.number] = entry
                insort(entry.filed_in, entry, key=lambda each: each.number)
        self._queue.waiting, self._held = dict(sorted(waiting.items())), []
