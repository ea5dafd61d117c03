"""What the live page remembers of each request, so that an update costs little more than what is new."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..checks.findings import Finding
from ..checks.journal import JournalCopy, Record
from .conversations import Position, arrange, position_of
from .outcomes import went_wrong

_ID_IN_PATH = re.compile(r"^(/v1/(?:models|files|messages/batches))/[^/]+")


@dataclass(eq=False, slots=True)
class Item:
    """It holds no text that is ready to show, since a later request can prove some of it to be a secret."""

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
    route = "batch entry" if record.part else record.method + " " + _ID_IN_PATH.sub(r"\1/{id}", record.path)
    return route if record.platform == "anthropic" else f"{record.platform}: {route}"


class Snapshot:
    """One session at one moment."""

    def __init__(self, session: str, journal: JournalCopy, earlier: "Snapshot | None", stamps: Iterator[int]) -> None:
        self.journal = journal
        self.queued = journal.queued
        records = journal.records
        known = {id(item.record): item for item in earlier.items} if earlier else {}

        def describe(record: Record) -> Item:
            fails = any(map(journal.policy.fails, record.findings))
            return Item(session, record, next(stamps), position_of(record), _route(record), fails, went_wrong(record))

        self.items: list[Item] = [known.get(id(record)) or describe(record) for record in records]
        self.failing = sum(item.fails for item in self.items)
        self.rules = Counter(finding.rule for record in records for finding in record.findings)
        self.models = {record.request.model_name for record in records}
        self.routes = {item.route for item in self.items}

    @cached_property
    def orphans(self) -> list[Finding]:
        """Failures that still count, though their requests have been dropped or reset."""
        kept = {id(finding) for item in self.items for finding in item.record.findings}
        return [finding for finding in self.journal.failures if id(finding) not in kept]

    def find(self, number: int) -> Item | None:
        index = number - self.items[0].record.number if self.items else -1
        return self.items[index] if 0 <= index < len(self.items) else None

    @cached_property
    def _conversations(self) -> dict[int, list[tuple[int, int | None]]]:
        conversations = arrange([item.position for item in self.items], follow_edits=True)
        return {index: conversation for conversation in conversations for index, _ in conversation}

    def conversation_of(self, item: Item) -> list[tuple[Item, int | None]]:
        """Each request, with how many of its messages are old."""
        index = item.record.number - self.items[0].record.number
        return [(self.items[each], old) for each, old in self._conversations.get(index, [(index, 0)])]
