"""The files that a server answers from, kept up to date as they change."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..cassette import files

Stamp = tuple[int, int] | None


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def expand(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether the user named it. One that is merely in a folder may be unrelated."""
    for path in paths:
        yield from ((inner, False) for inner in files.files_in(path)) if path.is_dir() else [(path, True)]


class Library:
    def __init__(self, paths: Sequence[Path]) -> None:
        """Raises BadFile, since a server should not start on a broken file."""
        self._paths = paths
        self._stamps: dict[Path, Stamp] = {}
        self._loaded: dict[Path, files.Loaded] = {}
        for path, named in expand(paths):
            self._load(path, named)
        if paths and not self._loaded:
            raise files.BadFile(f"{paths[0]}: there is no scenario or cassette in it")

    @property
    def files(self) -> list[files.Loaded]:
        return list(self._loaded.values())

    def _load(self, path: Path, named: bool) -> bool:
        self._stamps[path] = _stamp(path)
        try:
            self._loaded[path] = files.load(path)
        except files.Unrelated:
            if named or path in self._loaded:
                raise
            return False
        return True

    def refresh(self) -> tuple[bool, list[str]]:
        """Whether the files to serve changed, and what to tell the user."""
        present = dict(expand(self._paths))
        gone = [path for path in self._stamps if path not in present]
        news = [f"removed {path}" for path in gone if self._loaded.pop(path, None)]
        changed = bool(news)
        for path in gone:
            del self._stamps[path]
        for path, named in present.items():
            if path not in self._stamps or self._stamps[path] != _stamp(path):
                try:
                    if self._load(path, named):
                        changed = True
                        news.append(f"reloaded {path}")
                except files.BadFile as error:
                    stop = "" if str(error).endswith(("?", ".")) else "."
                    news.append(
                        f"{error}{stop} The last good version keeps serving" if path in self._loaded else str(error)
                    )
        return changed, news
