"""Where a cassette is, and who uses it."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path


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


def shown(path: Path, start: Path | None = None) -> str:
    """A path as a message gives it: from the current folder, or from `start`, unless it lies elsewhere."""
    absolute = Path(os.path.abspath(path))
    if start and absolute.parts[:2] == start.parts[:2]:
        return os.path.relpath(absolute, start)
    if absolute.is_relative_to(start or Path.cwd()):
        return os.path.relpath(absolute, start)
    return str(path)
