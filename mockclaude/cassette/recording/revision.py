"""What a run changes in a cassette, and which old exchanges its new ones take the place of.

A revision speaks of exchanges by their identities, since it applies to the file as it is when the run ends, and other
tests or processes may have changed that.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...api.catalog.models import ModelTable
from ...api.conversation.request import Request
from ..exchange import Exchange, requests_of
from ..files import Loaded
from ..matching.catalogue import Catalogue, Recording
from ..matching.replay import Replay

# The file's exchanges while they are revised. A slot is None where one was dropped, or is to move.
_Slots = list[Exchange | None]


class Used(NamedTuple):
    """An exchange that a run replayed or recorded."""

    exchange: Exchange  # as it is to be saved
    was: str | None = None  # if it was replayed, its identity then


def identities(exchanges: Iterable[Exchange]) -> list[str]:
    return [exchange.identity for exchange in exchanges]


@dataclass(frozen=True)
class Revision:
    """One run's changes to a cassette."""

    test: str | None
    used: Sequence[Used]  # in the order of the run
    released: Sequence[str] = ()  # the identities of what it has superseded
    spared: Sequence[str] = ()  # and of what it no longer uses, but must leave in the file
    users: Collection[str] = ()  # the tests that are known to open the file

    def applied_to(self, current: Sequence[Exchange]) -> list[Exchange]:
        slots = self._without_unused(current)
        own = self._take_used(slots, current)

        # The run's exchanges go, in its order, where the first of its old ones was.
        start = len(slots)
        for index, slot in enumerate(slots):
            if slot is None:
                start = index
                break
        slots[start:start] = own

        # By name, so that it does not matter which worker came first.
        return sorted(filter(None, slots), key=lambda exchange: exchange.tests[:1])

    def _without_unused(self, current: Sequence[Exchange]) -> _Slots:
        released = Counter(self.released)
        spared = Counter(self.spared)
        heirs = self._heirs(current)
        slots: _Slots = []
        for exchange in current:
            if not exchange.may_belong_to(self.test):
                slots.append(exchange)
            elif _take_one(released, exchange):
                slots.append(self._release(exchange, heirs))
            elif _take_one(spared, exchange):
                slots.append(self._spare(exchange))
            else:
                slots.append(exchange)
        return slots

    def _release(self, exchange: Exchange, heirs: tuple[str, ...]) -> Exchange | None:
        others = self._other_tests(exchange)
        if others:
            return replace(exchange, tests=others)
        was_handed_on = exchange.spare and exchange.tests
        if heirs and not was_handed_on:
            return replace(exchange, tests=heirs, spare=True)
        return None

    def _spare(self, exchange: Exchange) -> Exchange:
        others = self._other_tests(exchange)
        return replace(exchange, tests=others, spare=exchange.spare or not others)

    def _other_tests(self, exchange: Exchange) -> tuple[str, ...]:
        return tuple(name for name in exchange.tests if name != self.test)

    def _heirs(self, current: Sequence[Exchange]) -> tuple[str, ...]:
        """A test that has never recorded may have been replaying what this one drops."""
        heirs = {name for name in self.users if name != self.test}
        for exchange in current:
            if not exchange.spare:
                heirs.difference_update(exchange.tests)
        return tuple(sorted(heirs))

    def _take_used(self, slots: _Slots, current: Sequence[Exchange]) -> list[Exchange]:
        """Empties the slots of what is filed under this test, and returns those exchanges with the new ones."""
        positions: dict[str | None, list[int]] = {}
        for index, slot in enumerate(slots):
            if slot:
                positions.setdefault(slot.identity, []).append(index)

        own = []
        for exchange, was in self.used:
            if not was:
                own.append(exchange)
                continue
            if not positions.get(was):  # another run has dropped it since
                own.append(self._brought_back(exchange))
                continue

            index = self._best_position(positions[was], current)
            positions[was].remove(index)
            in_the_file = slots[index]
            assert in_the_file
            exchange = self._named(replace(exchange, tests=in_the_file.tests, spare=in_the_file.spare))
            if exchange.tests[:1] == self._own_name:
                own.append(exchange)
                slots[index] = None
            else:
                slots[index] = exchange
        return own

    def _best_position(self, positions: list[int], current: Sequence[Exchange]) -> int:
        """Of identical exchanges, this test's own."""
        for index in positions:
            if self.test in current[index].tests:
                return index
        return positions[0]

    @property
    def _own_name(self) -> tuple[str, ...]:
        """The `tests` of an exchange that only this run uses."""
        if self.test:
            return (self.test,)
        return ()

    def _brought_back(self, exchange: Exchange) -> Exchange:
        """Without the names of the tests that have dropped it, which would fail for leaving it unused."""
        if not exchange.tests:
            return exchange
        return replace(exchange, tests=self._own_name, spare=not self.test)

    def _named(self, exchange: Exchange) -> Exchange:
        """With this test's name, so that it outlives the test that recorded it. One with no names stays anyone's."""
        if self.test is None or not exchange.tests:
            return exchange
        tests = tuple(sorted({*exchange.tests, self.test}))
        return replace(exchange, tests=tests, spare=exchange.spare and tests != self._own_name)


def _take_one(counts: Counter[str], exchange: Exchange) -> bool:
    if not counts or not counts[exchange.identity]:
        return False
    counts[exchange.identity] -= 1
    return True


def superseded(
    old: Sequence[Exchange],
    candidates: Sequence[Exchange],
    run: Sequence[Exchange],
    masks: Sequence[re.Pattern[str]],
    *,
    with_sequels: bool,
    with_drift: bool = True,
) -> list[Exchange]:
    """The `candidates` that were asked again, one for one. It is for a cassette that does not say whose they are.

    `run` is what was replayed, then what was recorded. The new requests are replayed against the candidates, and each
    supersedes the one that would have answered it.
    """
    models = ModelTable()
    catalogue = Catalogue([Loaded("", exchanges=list(old))], models, masks)
    replay = Replay(catalogue)
    candidate_ids = set(map(id, candidates))
    for recording in catalogue.recordings:
        if id(recording.exchange) not in candidate_ids:
            replay.take(recording)

    old_ids = set(map(id, old))
    gone: list[Recording] = []
    forks: set[bytes | None] = set()
    for exchange, request in requests_of(run, models):
        if id(exchange) in old_ids:
            continue
        if request:
            match = replay.for_question(request)
            forks.add(_continued(request))
        else:
            match = replay.for_route(exchange.method, exchange.path, exchange.request_digest or exchange.request)
        if match and (with_drift or not match.changes):
            replay.take(match.recording)
            gone.append(match.recording)

    if with_sequels:
        forks.update(each.request.history.user_side for each in gone if each.request)
        left = [each for each in catalogue.recordings if each not in replay.used]
        gone += _sequels(left, forks)
    return [recording.exchange for recording in gone]


def _sequels(left: list[Recording], forks: set[bytes | None]) -> list[Recording]:
    """Those that go on from a fork: a reply which is gone, or from which this run went on another way."""
    sequels = []
    still_there: set[bytes | None] = {None}
    questions = [each for each in left if each.request]
    for recording in sorted(questions, key=lambda each: each.length):
        history = recording.question.history
        continued = _continued(recording.question)
        if continued in forks and continued not in still_there:
            sequels.append(recording)
            forks.add(history.user_side)
        else:
            still_there.add(history.user_side)
    return sequels


def _continued(request: Request) -> bytes | None:
    """The user's side of the request whose reply this one goes on from."""
    for link in request.history.backwards():
        if link.message.role == "assistant":
            return link.user_side
    return None
