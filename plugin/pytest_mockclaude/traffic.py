"""Whose watched traffic is whose, so that no test's result depends on which others ran.

Theory of operation
-------------------
Every request has one owner, which is whatever was running when it was sent. Each owner has a `Traffic`, with a double
of its own, and builds on a few others:

    owner                       knows the replies of                   its findings fail
    a test                      its file, and the fixtures it uses     the test
    a wider fixture's set-up    its file, and the fixtures it uses     each test that uses the fixture
    a test file's import        any other import                       each test of the file
    a wider fixture's teardown  its set-up                             the run
    a thread left running       its test                               the run
    any other import            nothing                                the run

The last three happen beside whichever test or file comes last or first, so none can be blamed for them.
"""

import inspect
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import Any

import pytest

from mockclaude import Finding
from mockclaude.api.http import HttpRequest
from mockclaude.checks.verdict import Verdict
from mockclaude.double.double import Double
from mockclaude.double.observing import Reading
from mockclaude.double.settings import Settings


class Traffic:
    """The requests of one owner, checked against its own replies and those of what it builds on.

    `bases` gives what it builds on. That can grow, since a test may ask for a fixture at any time.
    """

    def __init__(self, settings: Settings, bases: Callable[[], Iterable["Traffic"]] = tuple) -> None:
        self._settings = settings
        self._bases = bases
        self._lock = RLock()
        self._double: Double | None = None  # most tests send nothing
        self._exchanges: list[tuple[HttpRequest, Reading]] = []
        self._learned: dict[Traffic, int] = {}  # how many of each one's exchanges the double has been shown
        self._not_its_own = Verdict()  # what the double made of those

    def ancestors(self) -> list["Traffic"]:
        """All that it builds on, however indirectly, with each after its own bases."""
        found: list[Traffic] = []
        for base in self._bases():
            found += base.ancestors()
            found.append(base)
        return list(dict.fromkeys(found))

    def settle_bases(self) -> None:
        """From now on it builds on no more than it does already."""
        bases = list(self._bases())
        self._bases = lambda: bases

    def observe(self, http: HttpRequest, reading: Reading) -> None:
        with self._lock:
            double = self._opened()
            for ancestor in self.ancestors():
                self._learn(double, ancestor)
            double.observe(http, reading)
            self._exchanges.append((http, reading))

    def add_findings(self, findings: Collection[Finding]) -> None:
        with self._lock:
            self._opened().add_findings(list(findings))

    def exchanges(self) -> list[tuple[HttpRequest, Reading]]:
        return list(self._exchanges)

    def verdict(self) -> Verdict:
        """On its own requests alone."""
        with self._lock:
            if self._double is None:
                return Verdict()
            return _without(self._double.verdict(), self._not_its_own)

    def _opened(self) -> Double:
        if self._double is None:
            self._double = Double(self._settings)
        return self._double

    def _learn(self, double: Double, ancestor: "Traffic") -> None:
        exchanges = ancestor.exchanges()
        new = exchanges[self._learned.get(ancestor, 0) :]
        if not new:
            return
        self._learned[ancestor] = len(exchanges)
        before = double.verdict()
        for http, reading in new:
            double.observe(http, reading)
        self._not_its_own += _without(double.verdict(), before)


def _without(whole: Verdict, part: Verdict) -> Verdict:
    left_out = part.failures + part.notices
    rest = whole.where(lambda finding: finding not in left_out)
    return replace(rest, requests=whole.requests - part.requests, echoes=whole.echoes - part.echoes)


class LiveFixtures:
    """The fixtures that are set up now, with the traffic of those that outlast a test."""

    def __init__(self) -> None:
        self._by_name: dict[str, dict[Any, Traffic | None]] = {}  # and then by definition

    def add(self, fixturedef: Any, traffic: Traffic | None) -> None:
        self._by_name.setdefault(fixturedef.argname, {})[fixturedef] = traffic

    def remove(self, fixturedef: Any) -> None:
        self._by_name.get(fixturedef.argname, {}).pop(fixturedef, None)

    def traffic_of(self, names: Iterable[str], item: pytest.Item) -> list[Traffic]:
        """Of the fixtures that these names mean to this test."""
        found = []
        for name in names:
            traffic = self._nearest(name, item)
            if traffic is not None:
                found.append(traffic)
        return found

    def _nearest(self, name: str, item: pytest.Item) -> Traffic | None:
        """A fixture hides one of the same name that is defined further from the test."""
        definitions = self._by_name.get(name, {})
        places = ["", *(node.nodeid for node in item.listchain())]
        for place in reversed(places):
            for fixturedef in reversed(definitions):
                if fixturedef.baseid == place:
                    return definitions[fixturedef]
        return None


def fixtures_used_by(fixturedef: Any) -> list[str]:
    """Its arguments, and any name that it may pass to `getfixturevalue`."""
    names = list(fixturedef.argnames)
    code = getattr(inspect.unwrap(fixturedef.func), "__code__", None)
    if code is not None and "getfixturevalue" in code.co_names:
        names += [constant for constant in code.co_consts if isinstance(constant, str)]
    return names


def is_defined_beside(fixturedef: Any, item: pytest.Item) -> bool:
    """Whether the fixture belongs to the test's own file."""
    file, _, _ = item.nodeid.partition("::")
    return bool(fixturedef.baseid.partition("::")[0] == file)


def is_importing_only(path: Path) -> bool:
    """Whether the code that runs now is for this file, and not for another module that it imports."""
    frame = inspect.currentframe()
    inner_modules = 0
    while frame is not None:
        if frame.f_code.co_name == "<module>":
            if Path(frame.f_code.co_filename) == path:
                return inner_modules == 0
            inner_modules += 1
        frame = frame.f_back
    return True  # a thread or a hook, at work for this file
