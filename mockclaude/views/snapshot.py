"""What the live page remembers of each request, so that an update costs little more than what is new."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..checks.findings import Finding
from ..checks.journal import JournalCopy, Record
from .conversations import Member, Position, arrange, position_of
from .outcomes import went_wrong

_ID_IN_PATH = re.compile(r"^(/v1/(?:models|files|messages/batches))/[^/]+")


@dataclass(eq=False, slots=True)
class Item:
    """One request in the live page's list.

    It holds no text that is ready to show, since a later request can prove some of it to be a secret.
    """

    session: str
    record: Record
    stamp: int  # higher for each new or amended record
    position: Position | None
    route: str
    fails: bool
    went_wrong: bool

    @property
    def key(self) -> str:
        return f"{self.session}/{self.record.number}"


def _route(record: Record) -> str:
    """What the page's filter calls it."""
    path = _ID_IN_PATH.sub(r"\1/{id}", record.path)
    route = f"{record.method} {path}"
    if record.part:
        route = "batch entry"
    if record.platform != "anthropic":
        route = f"{record.platform}: {route}"
    return route


class Snapshot:
    """One session at one moment."""

    def __init__(self, session: str, journal: JournalCopy, earlier: "Snapshot | None", stamps: Iterator[int]) -> None:
        self.session = session
        self.journal = journal
        self.queue = journal.queue
        known = {}
        if earlier:
            known = {id(item.record): item for item in earlier.items}

        self.items: list[Item] = []
        for record in journal.records:
            item = known.get(id(record))
            if item is None:
                item = Item(
                    session,
                    record,
                    stamp=next(stamps),
                    position=position_of(record),
                    route=_route(record),
                    fails=any(map(journal.policy.fails, record.findings)),
                    went_wrong=went_wrong(record),
                )
            self.items.append(item)

        self.failing = sum(item.fails for item in self.items)
        self.rules = Counter(finding.rule for finding in self._findings())
        self.models = {item.record.request.model_name for item in self.items}
        self.routes = {item.route for item in self.items}

    def _findings(self) -> Iterator[Finding]:
        for item in self.items:
            yield from item.record.findings

    @cached_property
    def orphans(self) -> list[Finding]:
        """Failures that still count, though their requests have been dropped or reset."""
        kept = set(map(id, self._findings()))
        return [finding for finding in self.journal.failures if id(finding) not in kept]

    def find(self, number: int) -> Item | None:
        if not self.items:
            return None
        index = number - self.items[0].record.number
        if 0 <= index < len(self.items):
            return self.items[index]
        return None

    @cached_property
    def _conversations(self) -> dict[int, list[Member]]:
        """By the index of each of their items."""
        positions = [item.position for item in self.items]
        by_index = {}
        for conversation in arrange(positions, follow_edits=True):
            for member in conversation:
                by_index[member.place] = conversation
        return by_index

    def conversation_of(self, item: Item) -> list[tuple[Item, int | None]]:
        """Each request, with how many of its messages are old."""
        index = item.record.number - self.items[0].record.number
        members = self._conversations.get(index, [Member(index, 0)])
        return [(self.items[each.place], each.old_messages) for each in members]
