"""The cassettes that this process has read, so that the tests which share one parse it once."""

import time
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from . import files

_MOST_BYTES = 64 << 20
_LEAST_SIZE = 256 << 10  # each file counts as this at least, which bounds their number
_CLOCK_STEP = 2_000_000_000  # nanoseconds; the coarsest of any file system


class _Read(NamedTuple):
    loaded: files.Loaded
    data: bytes
    stamp: tuple[int, ...] | None  # None while the file could still change without its times changing


_read: LRUCache[tuple[Path, str], _Read] = LRUCache(_MOST_BYTES, lambda each: max(len(each.data), _LEAST_SIZE))
_lock = Lock()


def load(path: Path, name: str) -> files.Loaded:
    """As `files.load`. The result may be shared, so nobody may change it."""
    with _lock:
        known = _read.get((path, name))
    try:
        status = path.stat()
        stamp = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if known and known.stamp == stamp:
            return known.loaded
        if status.st_size > _MOST_BYTES or not path.is_file():
            return files.load(path, name)
        is_settled = time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) > _CLOCK_STEP
        data = path.read_bytes()
    except OSError:
        return files.load(path, name)  # which says why
    loaded = known.loaded if known and known.data == data else files.load(path, name)
    if loaded.exchanges:
        with _lock:
            _read[path, name] = _Read(loaded, data, stamp if is_settled else None)
    return loaded


def clear() -> None:
    with _lock:
        _read.clear()
