"""Recordings that are kept aside: paid for, but not in the cassette.

They are in the folder `.mockclaude` beside the cassette, which git ignores. It is there only while it holds one.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...api.documents import BadFile, write_atomically
from ...api.values import to_bytes
from ..exchange import Exchange
from ..files import Loaded, load_ours, shown
from ..format.encoding import CLOSING, Encoder
from . import store
from .revision import Revision, Used, identities, superseded

FOLDER = ".mockclaude"
PARTIAL = ".partial"
DAMAGED = ".damaged"
_NAME = re.compile(r"(.+?)(\.[0-9]+)?\.partial")


def put(cassette: Path, content: str | bytes, ending: str = PARTIAL) -> Path:
    """Under a name that no earlier file has."""
    cassette = cassette.resolve()
    folder = cassette.parent / FOLDER
    with store.locked(folder):
        store.make_ignored_folder(folder)
        path = folder / f"{cassette.name}{ending}"
        number = 1
        while path.exists():
            number += 1
            path = folder / f"{cassette.name}.{number}{ending}"
        write_atomically(path, content, mode_of=cassette)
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
    beside = [*cassette.parent.glob(f"*{PARTIAL}"), *cassette.parent.glob(f"{FOLDER}/*{PARTIAL}")]
    return sorted(path for path in beside if cassette_of(path) == cassette)


def cassette_of(aside: Path) -> Path | None:
    name = _NAME.fullmatch(aside.name)
    if name is None:
        return None
    folder = aside.absolute().parent
    if folder.name == FOLDER:
        folder = folder.parent
    return folder / name[1]


def keep(aside: Path) -> tuple[Path, int]:
    """Does what the run that left it would have done, had it passed. Returns the cassette, and how much it gained."""
    if not aside.exists() and (aside.parent / FOLDER / aside.name).exists():
        aside = aside.parent / FOLDER / aside.name
    path = cassette_of(aside)
    if path is None:
        raise BadFile(f"{shown(aside)}: expected a recording that was kept aside, such as agent.json{PARTIAL}")
    loaded = load_ours(aside)
    store.check_target(path, shown(path))
    with store.locked(path):
        current = store.read(path)
        merged = _revision(loaded, current.exchanges).applied_to(current.exchanges)
        older = min(current, loaded, key=lambda each: each.version or 0)
        write_atomically(path, store.text_of(merged, older))
        remove(aside)
    return path, len(loaded.exchanges)


def _revision(aside: Loaded, current: Sequence[Exchange]) -> Revision:
    by_identity = {each.identity: each for each in current}
    used = []
    for identity in aside.follows or ():
        if identity in by_identity:
            used.append(Used(by_identity[identity], identity))
    used += map(Used, aside.exchanges)

    tests = aside.exchanges[-1].tests if aside.exchanges else ()
    test = tests[0] if tests else None

    # A run that was killed could not say what it replaces, and the same test may have been recorded again since.
    replaced = list(aside.replaces)
    is_stale = not replaced or any(identity not in by_identity for identity in replaced)
    if is_stale and aside.exchanges and aside.follows is not None:
        accounted_for = {*replaced, *aside.follows}
        its_own = [each for each in current if each.tests == tests or set(tests) & set(each.tests)]
        candidates = [each for each in its_own if each.identity not in accounted_for]
        replaced += identities(superseded(current, candidates, aside.exchanges, (), with_sequels=False))
    return Revision(test, used, replaced)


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
            write_atomically(self._path, text)
        else:
            self._path = put(self._cassette, text)
        return self._path

    def remove(self) -> None:
        if self._path:
            remove(self._path)
        self._path = None
