"""A cassette on disk: where it is, what it holds, and reading one in our own format.

`mockclaude/files.py` opens the other kinds of file: scenarios, and other recorders' cassettes.
"""

import os
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache

from ..api import documents
from ..api.values import Json, as_dict, as_list, as_str
from .exchange import Exchange
from .format.encoding import CLOSING, FORMAT
from .histories.stored import Stored

_UNFINISHED = '"unfinished": true'  # at the top of a cassette that a run is adding to
_START_OF_AN_ENTRY = ",\n  {"


@dataclass(frozen=True)
class Cassette:
    """A cassette as one double opens it, with what its host knows about the other users."""

    path: Path
    remedy: str  # how to record it again
    test: str | None = None  # this test's name in the file, where others may share it
    own: bool = False  # its path was made from this test's name
    users: Collection[str] = ()  # the names of the tests whose markers give this path
    is_shared: Callable[[], bool] = lambda: False  # whether any other test may use it. It can be slow
    start: Path | None = None  # the folder that messages give its path from; by default, the current one

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(eq=False)
class Loaded:
    """What a file holds: a cassette's exchanges, or a scenario's conversations."""

    name: str  # as messages give it
    conversations: list[Any] = field(default_factory=list)  # they are the script's, and nothing here reads them
    exchanges: list[Exchange] = field(default_factory=list)
    path: Path | None = None
    catalogues: dict[object, Any] = field(default_factory=dict)  # its indexes, made when it is first replayed

    # Of a cassette in our own format:
    version: int | None = None
    unfinished: bool = False  # a run is adding to it, or was killed while it did

    # Of a recording that was kept aside, as identities:
    replaces: list[str] = field(default_factory=list)  # what it stands in for
    follows: list[str] | None = None  # what its run replayed

    # Of another recorder's cassette: why some of its traffic with Claude is not among the exchanges.
    left_out: list[str] = field(default_factory=list)

    stored: Stored | None = None  # the conversation that the exchanges were worked out from


def shown(path: Path, start: Path | None = None) -> str:
    """A path as a message gives it: from the current folder, or from `start`, unless it lies elsewhere."""
    absolute = Path(os.path.abspath(path))
    if start and absolute.parts[:2] == start.parts[:2]:
        return os.path.relpath(absolute, start)
    if absolute.is_relative_to(start or Path.cwd()):
        return os.path.relpath(absolute, start)
    return str(path)


# Our own format


def load_ours(path: Path, name: str | None = None) -> Loaded:
    """Raises BadFile, which is `Unrelated` for a readable file of any other kind."""
    name = name or shown(path)
    with documents.reading(name):
        text = documents.read_text(path)
        document: Any = None
        if documents.is_json(path, text) or text.lstrip().startswith("{"):
            document = parse_json(text)
        if not is_our_format(document):
            raise documents.Unrelated("it is not a mockclaude cassette")
        loaded = from_document(document, name)
    loaded.path = path
    return loaded


def parse_json(text: str) -> Any:
    """Any JSON. A cassette whose run was killed in the middle of a write loses only that last entry."""
    try:
        return documents.parse_json(text)
    except documents.NotJson:
        whole_entries, _, _ = text.rpartition(_START_OF_AN_ENTRY)
        if _UNFINISHED not in text[:200] or not whole_entries:
            raise
    return documents.parse_json(whole_entries + CLOSING)


def is_our_format(document: Any) -> bool:
    return bool(as_dict(document).get("format") == FORMAT)


def from_document(document: Json, name: str) -> Loaded:
    from .format.decoding import decode  # pydantic is imported only when a file needs it

    loaded = Loaded(name, exchanges=decode(document))
    loaded.version = document["version"]
    loaded.unfinished = bool(document.get("unfinished"))
    loaded.replaces = _identities(document.get("replaces"))
    if "follows" in document:
        loaded.follows = _identities(document["follows"])
    return loaded


def _identities(value: Any) -> list[str]:
    return [as_str(each) for each in as_list(value)]


# The cassettes that this process has read, so that the tests which share one parse it once

_MOST_CACHED_BYTES = 64 << 20
_LEAST_SIZE = 256 << 10  # each file counts as this at least, which bounds their number
_CLOCK_STEP = 2_000_000_000  # nanoseconds; the coarsest of any file system


class _Cached(NamedTuple):
    loaded: Loaded
    data: bytes
    stamp: tuple[int, ...] | None  # None while the file could still change without its times changing

    def size(self) -> int:
        return max(len(self.data), _LEAST_SIZE)


_cache: LRUCache[tuple[Path, str], _Cached] = LRUCache(_MOST_CACHED_BYTES, _Cached.size)
_cache_lock = Lock()


def load_cached(path: Path, name: str, load: Callable[[Path, str], Loaded]) -> Loaded:
    """Calls `load` unless the file is as it was. The result may be shared, so nobody may change it."""
    with _cache_lock:
        known = _cache.get((path, name))
    try:
        status = path.stat()
        stamp = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if known and known.stamp == stamp:
            return known.loaded
        if status.st_size > _MOST_CACHED_BYTES or not path.is_file():
            return load(path, name)
        age = time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns)
        data = path.read_bytes()
    except OSError:
        return load(path, name)  # which says why

    if known and known.data == data:
        loaded = known.loaded
    else:
        loaded = load(path, name)
    if loaded.exchanges:
        with _cache_lock:
            _cache[path, name] = _Cached(loaded, data, stamp if age > _CLOCK_STEP else None)
    return loaded


def clear_cache() -> None:
    with _cache_lock:
        _cache.clear()
