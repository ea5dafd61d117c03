"""Changing a cassette on disk, which other tests and processes may be changing too."""

import errno
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from itertools import count
from pathlib import Path

from ..common.values import to_bytes
from . import files
from .encoding import CLOSING, FORMAT, Encoder
from .exchange import Exchange
from .superseded import superseded

PARTIAL = ".partial"  # ends the name of a recording that was kept beside its cassette


@contextmanager
def locked(path: Path) -> Iterator[None]:
    from filelock import FileLock  # only recording needs it

    name = sha256(os.fsencode(path.resolve())).hexdigest()[:16]  # away from the cassette, which goes into git
    with FileLock(Path(tempfile.gettempdir(), f"mockclaude-{name}.lock"), mode=0o666):
        yield


def is_ours(path: Path) -> bool:
    """Whether it is a mockclaude cassette, or there is nothing there to lose."""
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except FileNotFoundError:
        return True
    return not head.strip() or FORMAT.encode() in head


def check_target(path: Path) -> None:
    """Raises BadFile now, before any call is paid for, if saving would fail later."""
    if path.suffix.lower() != ".json":
        raise files.BadFile(
            f"{path}: record into a .json file. `mockclaude convert` turns it into vcrpy's format, and back"
        )
    try:
        if not is_ours(path):
            raise files.BadFile(f"{path}: it is not a mockclaude cassette, so recording will not overwrite it")
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        tempfile.TemporaryFile(dir=next(folder for folder in path.resolve().parents if folder.exists())).close()
    except OSError as error:
        raise files.BadFile(f"{path}: it cannot be written: {error.strerror}") from None


def exchanges_in(path: Path) -> list[Exchange]:
    return files.load(path).exchanges if path.exists() and path.stat().st_size else []


def merged(current: Iterable[Exchange], replaced: Iterable[str], new: Sequence[Exchange]) -> list[Exchange]:
    """`replaced` are identities. An exchange that other tests use too only loses the name of this one."""
    test, pending, kept = new[0].tests if new else (), Counter(replaced), []
    for exchange in current:
        others = tuple(name for name in exchange.tests if name not in test)
        if pending and pending[exchange.identity] and (not exchange.tests or others != exchange.tests):
            pending[exchange.identity] -= 1
            kept += [replace(exchange, tests=others)] if others else []
        else:
            kept.append(exchange)
    return sorted([*kept, *new], key=lambda exchange: exchange.tests[:1])  # whichever worker was first


def put_aside(path: Path, text: str) -> Path:
    """Under a name that no earlier one has. Call it with the lock held."""
    names = (path.with_name(f"{path.name}{f'.{number}' * (number > 1)}{PARTIAL}") for number in count(1))
    aside = next(name for name in names if not name.exists())
    files.write_atomically(aside, text, mode_of=path)
    return aside


def keep(aside: Path) -> tuple[Path, int]:
    """Does what the run that left it would have done, had it passed. Returns the cassette, and how much it gained."""
    stem, ending, _ = aside.name.rpartition(".json")
    if not (ending and aside.name.endswith(PARTIAL)):
        raise files.BadFile(f"{aside}: expected a recording that was kept aside, such as agent.json{PARTIAL}")
    path, loaded = aside.with_name(stem + ending), files.load(aside)
    check_target(path)
    with locked(path):
        current, new, replaced = exchanges_in(path), loaded.exchanges, loaded.replaces
        is_stale = not replaced or not set(replaced) <= {each.identity for each in current}
        if new and loaded.follows is not None and is_stale:  # the same test may have been recorded again since
            newer = [x for x in current if x.tests == new[0].tests and x.identity not in {*replaced, *loaded.follows}]
            replaced = replaced + [x.identity for x in superseded(current, newer, new, (), with_sequels=False)]
        files.write_atomically(path, Encoder(merged(current, replaced, new)).text())
        aside.unlink()
    return path, len(loaded.exchanges)


class LiveCopy:
    """A whole cassette on disk after every exchange, for the cost of writing that exchange alone.

    It is the cassette itself where that loses nothing, and otherwise a file beside it.
    """

    def __init__(self, cassette: Path, *, only_adds: bool, replaces: list[str]) -> None:
        self._cassette, self._only_adds, self._replaces = cassette, only_adds, replaces
        self.path: Path | None = None
        self.added: list[Exchange] = []  # to the cassette itself
        self._encoder = Encoder()
        self._stamp: tuple[int, int] | None = None

    def save(self, recorded: Sequence[Exchange]) -> None:
        """`recorded` has grown by one."""
        with locked(self._cassette):
            if self.path and self.path.exists() and _stamp(self.path) == self._stamp:
                self._stamp = None  # until the write has succeeded
                self._encoder.add(recorded[-1])
                with self.path.open("r+b") as file:
                    file.seek(-len(CLOSING), os.SEEK_END)
                    file.write(to_bytes(f",\n{self._encoder.entries[-1]}{CLOSING}"))
            else:
                self.path = self._start(recorded)
            self.added += recorded[-1:] if self.path == self._cassette else []
            self._stamp = _stamp(self.path)

    def _start(self, recorded: Sequence[Exchange]) -> Path:
        found = files.load(self._cassette) if self._only_adds and self._cassette.exists() else None
        if self._only_adds and len(recorded) == 1 and not (found and found.unfinished):
            self._encoder = Encoder([*(found.exchanges if found else ()), *recorded])
            files.write_atomically(self._cassette, self._encoder.text(unfinished=True))
            return self._cassette
        self._encoder = Encoder(recorded)
        replaces = [*self._replaces, *(exchange.identity for exchange in self.added)]
        return put_aside(self._cassette, self._encoder.text(unfinished=True, replaces=replaces))

    def remove_aside(self) -> None:
        if self.path and self.path != self._cassette:
            self.path.unlink(missing_ok=True)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_size
