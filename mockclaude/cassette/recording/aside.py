"""Recordings that are kept aside: paid for, but not in the cassette.

They are in the folder `.mockclaude` beside the cassette, which git ignores. It is there only while it holds one.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from ...api.values import to_bytes
from .. import files
from ..exchange import Exchange
from ..format.encoding import CLOSING, Encoder
from ..location import shown
from . import store
from .revision import Revision, Used
from .superseded import superseded

FOLDER = ".mockclaude"
PARTIAL = ".partial"
DAMAGED = ".damaged"
_NAME = re.compile(r"(.+?)(\.[0-9]+)?\.partial")


def put(cassette: Path, content: str | bytes, ending: str = PARTIAL) -> Path:
    """Under a name that no earlier file has."""
    cassette = cassette.resolve()
    folder = cassette.parent / FOLDER
    numbers = ("" if number == 1 else f".{number}" for number in count(1))
    paths = (folder / f"{cassette.name}{number}{ending}" for number in numbers)
    with store.locked(folder):
        store.make_ignored_folder(folder)
        path = next(path for path in paths if not path.exists())
        files.write_atomically(path, content, mode_of=cassette)
    return path


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    folder = path.parent
    with store.locked(folder), suppress(OSError):
        if folder.name == FOLDER and os.listdir(folder) == [".gitignore"]:
            (folder / ".gitignore").unlink()
            folder.rmdir()


def in_folder(folder: Path, ending: str = PARTIAL) -> list[Path]:
    """At any depth, in a folder of their own or not."""
    return sorted(folder.rglob(f"*.json*{ending}"))


def of_cassette(cassette: Path) -> list[Path]:
    cassette = cassette.resolve()
    beside = (path for folder in (cassette.parent, cassette.parent / FOLDER) for path in folder.glob(f"*{PARTIAL}"))
    return sorted(path for path in beside if cassette_of(path) == cassette)


def cassette_of(aside: Path) -> Path | None:
    name = _NAME.fullmatch(aside.name)
    folder = aside.absolute().parent
    return name and (folder.parent if folder.name == FOLDER else folder) / name[1]


def keep(aside: Path) -> tuple[Path, int]:
    """Does what the run that left it would have done, had it passed. Returns the cassette, and how much it gained."""
    if not aside.exists() and (aside.parent / FOLDER / aside.name).exists():
        aside = aside.parent / FOLDER / aside.name
    path = cassette_of(aside)
    if path is None:
        raise files.BadFile(f"{shown(aside)}: expected a recording that was kept aside, such as agent.json{PARTIAL}")
    loaded = files.load(aside)
    store.check_target(path, shown(path))
    with store.locked(path):
        current = store.read(path)
        merged = _revision(loaded, current.exchanges).applied_to(current.exchanges)
        older = min(current, loaded, key=lambda each: each.version or 0)
        files.write_atomically(path, store.text_of(merged, older))
        remove(aside)
    return path, len(loaded.exchanges)


def _revision(aside: files.Loaded, current: Sequence[Exchange]) -> Revision:
    new, replaced = aside.exchanges, aside.replaces
    tests = new[-1].tests if new else ()
    # A run that was killed could not say what it replaces, and the same test may have been recorded again since.
    is_stale = not replaced or not set(replaced) <= {each.identity for each in current}
    if new and aside.follows is not None and is_stale:
        accounted_for = {*replaced, *aside.follows}
        its_own = [each for each in current if each.tests == tests or not set(tests).isdisjoint(each.tests)]
        candidates = [each for each in its_own if each.identity not in accounted_for]
        replaced = replaced + [each.identity for each in superseded(current, candidates, new, (), with_sequels=False)]
    by_identity = {each.identity: each for each in current}
    replayed = [Used(by_identity[identity], identity) for identity in aside.follows or () if identity in by_identity]
    return Revision(tests[0] if tests else None, [*replayed, *map(Used, new)], replaced)


class LiveCopy:
    """What a run has recorded so far, kept aside in case it is killed. Each exchange costs one short write."""

    def __init__(self, cassette: Path) -> None:
        self._cassette = cassette
        self._path: Path | None = None
        self._encoder = Encoder()
        self._is_whole = False

    def save(self, recorded: Sequence[Exchange], follows: Sequence[str], *, only_last: bool) -> None:
        """`only_last` says that the earlier ones are as they were when it was last called."""
        can_append = only_last and self._is_whole
        self._is_whole = False  # until the write has succeeded
        if self._path and self._path.exists() and can_append:
            self._encoder.add(recorded[-1])
            with self._path.open("r+b") as file:
                file.seek(-len(CLOSING), os.SEEK_END)
                file.write(to_bytes(f",\n{self._encoder.entries[-1]}{CLOSING}"))
        else:
            self._encoder = Encoder(recorded)
            self.replace(self._encoder.text(unfinished=True, follows=list(follows)))
        self._is_whole = True

    def replace(self, text: str) -> Path:
        self._is_whole = False
        if self._path and self._path.exists():
            files.write_atomically(self._path, text)
        else:
            self._path = put(self._cassette, text)
        return self._path

    def remove(self) -> None:
        if self._path:
            remove(self._path)
        self._path = None
