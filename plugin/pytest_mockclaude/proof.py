"""Whether a run proves that nothing uses an exchange which it left unused.

A test that did not run is no proof, however it came to be left out. So the exchange stays if any of these may use it:

    a test that it names        unless that passed, or its source shows that it is gone
    a test with no recordings   that was left out and opens this cassette: after a rename, it replays another's
    any test that was left out  if the exchange names no test, unless its marker gives another cassette
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.recording.uses import file_key

from .source import is_gone, uncollected
from .suite import source_of


class Test(NamedTuple):
    """One that the run found."""

    file: str
    name: str  # within its file
    passed: bool
    cassette: str | None  # on its marker
    has_a_default: bool  # `cassette=True`
    owns_it: bool  # it opened a cassette that is named after it
    parameters: list[str]  # their names


class Proof:
    """What one run, in all its processes, shows of who may use each exchange."""

    def __init__(
        self,
        tests: Iterable[Test],
        seen: Iterable[Path],
        unseen: Collection[Path],
        gone: Sequence[str],
        start: Path,
        root: Path,
    ) -> None:
        """`unseen` are the test files that were not collected, and `gone` the tests that the user answers for."""
        self.has_doubted = False
        self._start = start
        self._root = root.resolve()
        self._gone = [_pattern_of(each) for each in gone]
        self._source = cache(source_of)
        self._by_file: dict[Path, dict[str, Test]] = {file: {} for file in sorted(seen)}
        for test in sorted(tests, key=lambda each: each.passed):  # each worker lists them all, and passes its share
            self._by_file.setdefault(Path(test.file), {})[test.name] = test
        self._tests: list[Test] = []
        for of_a_file in self._by_file.values():
            self._tests += of_a_file.values()
        self._left_out = [test for test in self._tests if not test.passed and self._counts(Path(test.file), test.name)]
        self._unseen = unseen
        self._shared_defaults = set()
        for test in self._tests:
            if test.cassette and test.has_a_default and not test.owns_it:
                self._shared_defaults.add(file_key(Path(test.cassette)))

    def doubts(self, cassette: Path, exchanges: Sequence[Exchange]) -> Callable[[Exchange], str | None]:
        """Gives a function that says why an unused exchange of this cassette must stay, or None if it may go."""
        named: set[tuple[Path, str]] = set()
        for exchange in exchanges:
            named.update(_locate(cassette, name) for name in exchange.tests)
        is_one_tests_own = any(test.owns_it and test.passed and _opens(test, cassette) for test in self._tests)

        @cache
        def first_user(names: tuple[str, ...]) -> str | None:
            owners = [_locate(cassette, name) for name in names]
            absent = [self._label(*owner) for owner in owners if self._was_left_out(*owner)]
            if not owners and not is_one_tests_own:
                absent += [*self._anyone_left_out(cassette), *self._anyone_hidden(cassette)]
            is_orphan = bool(owners) and not any(name in self._by_file.get(file, ()) for file, name in owners)
            absent += self._borrowers(cassette, named, is_orphan=is_orphan)
            return next(iter(absent), None)

        def doubt(exchange: Exchange) -> str | None:
            user = first_user(exchange.tests)
            if user is None:
                return None
            self.has_doubted = True
            return f"{user} did not run"

        return doubt

    def _was_left_out(self, file: Path, name: str) -> bool:
        found = self._by_file.get(file, {})
        if not self._counts(file, name) or not file.exists():
            return False
        if name in found:
            return not found[name].passed
        if file in self._unseen:
            return True
        collected = {test.name: test.parameters for test in found.values()}
        return not is_gone(self._source(file), name, collected)

    def _anyone_left_out(self, cassette: Path) -> Iterator[str]:
        for test in self._left_out:
            if self._may_open(test, cassette) or not (test.cassette or test.has_a_default):
                yield self._label(Path(test.file), test.name)
        yield from (self._label(file) for file in sorted(self._unseen) if self._counts(file))
        # Other tests may lie beside a cassette that is out there, and the search for test files never saw them.
        if not cassette.is_relative_to(self._root) and self._counts(cassette.parent):
            yield f"any test of {self._label(cassette.parent)}, which is outside pytest's root directory,"

    def _anyone_hidden(self, cassette: Path) -> Iterator[str]:
        """In the files that were collected and may open it: tests, and parameters, that only other runs have."""
        for file, tests in self._by_file.items():
            source = self._source(file)
            by_hand = "MockClaude(" in source and cassette.stem in source
            users = [test for test in tests.values() if _opens(test, cassette) or (by_hand and not test.cassette)]
            if not users and cassette.name not in source:
                continue

            hidden = uncollected(source, tests)
            collected = {name: test.parameters for name, test in tests.items()}
            parametrized = {test.name.partition("[")[0] for test in users if test.parameters}
            for name in sorted(parametrized):
                if not is_gone(source, f"{name}[]", collected):
                    hidden.append(f"{name}[...]")
            for name in hidden:
                if self._counts(file, name):
                    yield self._label(file, name)

    def _may_open(self, test: Test, cassette: Path) -> bool:
        if test.has_a_default and test.cassette is None:  # only its fixtures can say which
            return file_key(cassette) in self._shared_defaults
        return _opens(test, cassette)

    def _borrowers(self, cassette: Path, named: set[tuple[Path, str]], *, is_orphan: bool) -> Iterator[str]:
        for test in self._left_out:
            file = Path(test.file)
            may_open_it_itself = "MockClaude" in self._source(file) and cassette.stem in self._source(file)
            if (file, test.name) not in named and (self._may_open(test, cassette) or may_open_it_itself):
                yield self._label(file, test.name)
        # A test that is gone may only have moved, and its new file may take the path from somewhere else.
        words = [cassette.stem]
        if is_orphan:
            words.append("cassette")
        for file in sorted(set(self._unseen) - {file for file, _ in named}):
            if self._counts(file) and any(word in self._source(file) for word in words):
                yield self._label(file)

    def _counts(self, file: Path, name: str = "") -> bool:
        """Not if the user has said that it is gone."""
        return not any(gone.match(self._label(file, name)) or gone.match(name) for gone in self._gone)

    def _label(self, file: Path, name: str = "") -> str:
        path = os.path.relpath(file, self._start)
        if name:
            return f"{path}::{name}"
        return path


def _pattern_of(test: str) -> re.Pattern[str]:
    """It also matches what is inside the test that is named: a class's methods, and any parameters."""
    name = re.escape(test).replace(r"\*", ".*")
    return re.compile(name + r"(?:$|::|\[)")


def _locate(cassette: Path, test: str) -> tuple[Path, str]:
    """The file of a test that a cassette names, and its name in that."""
    module, _, name = test.partition("::")
    return (cassette.parent / module).resolve(), name


def _opens(test: Test, cassette: Path) -> bool:
    return test.cassette is not None and file_key(Path(test.cassette)) == file_key(cassette)
