"""What a run changes in a cassette. It applies to the file as it is by then, which others may have changed."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..exchange import Exchange


class Used(NamedTuple):
    """An exchange that a run replayed or recorded."""

    exchange: Exchange  # as it is to be saved
    was: str | None = None  # if it was replayed, its identity then


@dataclass(frozen=True)
class Revision:
    test: str | None
    used: Sequence[Used]  # in the order of the run
    released: Sequence[str] = ()  # the identities of what it has superseded
    spared: Sequence[str] = ()  # and of what it no longer uses, but must leave in the file
    users: Collection[str] = ()  # the tests that are known to open the file

    def applied_to(self, current: Sequence[Exchange]) -> list[Exchange]:
        # A slot is None where an exchange was dropped, or is to move.
        slots = self._let_go(current)
        positions: dict[str, list[int]] = {}
        for index, exchange in enumerate(slots):
            if exchange:
                positions.setdefault(exchange.identity, []).append(index)
        own = []
        for exchange, was in self.used:
            found = positions.get(was or "")
            if not found:  # it is new, or another run has dropped it since
                own.append(self._brought_back(exchange) if was else exchange)
                continue
            index = next((index for index in found if self.test in current[index].tests), found[0])
            found.remove(index)
            there = slots[index]
            assert there
            slots[index] = exchange = self._named(replace(exchange, tests=there.tests, spare=there.spare))
            if exchange.tests[:1] == ((self.test,) if self.test else ()):
                own.append(exchange)
                slots[index] = None
        start = next((index for index, exchange in enumerate(slots) if exchange is None), len(slots))
        merged = filter(None, [*slots[:start], *own, *slots[start:]])
        # By name, so that it does not matter which worker came first.
        return sorted(merged, key=lambda exchange: exchange.tests[:1])

    def _let_go(self, current: Sequence[Exchange]) -> list[Exchange | None]:
        released, spared = Counter(self.released), Counter(self.spared)
        slots: list[Exchange | None] = []
        heirs = self._heirs(current) if released else ()
        for exchange in current:
            others = tuple(name for name in exchange.tests if name != self.test)
            is_ours = self.test in exchange.tests or not exchange.tests
            if is_ours and released and released[exchange.identity]:
                released[exchange.identity] -= 1
                if others:
                    slots.append(replace(exchange, tests=others))
                elif heirs and not (exchange.spare and exchange.tests):  # it is handed on only once
                    slots.append(replace(exchange, tests=heirs, spare=True))
                else:
                    slots.append(None)
            elif is_ours and spared and spared[exchange.identity]:
                spared[exchange.identity] -= 1
                slots.append(replace(exchange, tests=others, spare=exchange.spare or not others))
            else:
                slots.append(exchange)
        return slots

    def _heirs(self, current: Sequence[Exchange]) -> tuple[str, ...]:
        """A test that has never recorded may have been replaying what this one drops."""
        recorded = {name for exchange in current if not exchange.spare for name in exchange.tests}
        return tuple(sorted(name for name in self.users if name != self.test and name not in recorded))

    def _brought_back(self, exchange: Exchange) -> Exchange:
        """Without the names of the tests that have dropped it, which would fail for leaving it unused."""
        if not exchange.tests:
            return exchange
        return replace(exchange, tests=(self.test,) if self.test else (), spare=not self.test)

    def _named(self, exchange: Exchange) -> Exchange:
        """With this test's name, so that it outlives the test that recorded it. One with no names stays anyone's."""
        if self.test is None or not exchange.tests:
            return exchange
        tests = tuple(sorted({*exchange.tests, self.test}))
        return replace(exchange, tests=tests, spare=exchange.spare and tests != (self.test,))
