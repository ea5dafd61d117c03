"""The files that a server answers from, kept up to date as they change."""

from collections.abc import Sequence
from pathlib import Path

from ..api.documents import BadFile, Unrelated
from ..api.secrets.hiding import hide_keys
from ..files import Loaded, expand, formats, load

_Stamp = tuple[int, int] | None


class Library:
    """The scenarios and cassettes in some files and folders. A file that breaks keeps its last good version."""

    def __init__(self, paths: Sequence[Path]) -> None:
        """Raises BadFile, since a server should not start on a broken file."""
        self._paths = paths
        self._stamps: dict[Path, _Stamp] = {}
        self._loaded: dict[Path, Loaded] = {}
        self._not_read: dict[Path, str] = {}
        for path, is_named in expand(paths):
            self._load(path, is_named)
        if paths and not self._loaded:
            raise BadFile(f"{paths[0]}: there is no scenario or cassette in it. {formats()}")

    @property
    def files(self) -> list[Loaded]:
        return list(self._loaded.values())

    def not_read(self) -> list[str]:
        """What to tell the user of the files in a folder that are not served."""
        lines = [f"not read: {reason}" for reason in self._not_read.values()]
        if lines:
            lines.append(f"not read: {len(lines)}. {formats()}")
        return lines

    def refresh(self) -> tuple[bool, list[str]]:
        """Whether the files to serve changed, and what to tell the user."""
        present = dict(expand(self._paths))
        has_changed = False
        news = []

        for path in list(self._stamps):
            if path in present:
                continue
            del self._stamps[path]
            if self._loaded.pop(path, None):
                has_changed = True
                news.append(f"removed {path}")

        for path, is_named in present.items():
            if path in self._stamps and self._stamps[path] == _stamp(path):
                continue
            try:
                if self._load(path, is_named):
                    has_changed = True
                    news.append(f"reloaded {path}")
                else:
                    news.append(f"not read: {self._not_read[path]}")
            except BadFile as error:
                news.append(self._explain(path, error))
        return has_changed, news

    def _load(self, path: Path, is_named: bool) -> bool:
        """False for an unrelated file that only happens to be in a folder."""
        self._stamps[path] = _stamp(path)
        try:
            self._loaded[path] = load(path)
        except Unrelated as error:
            if is_named or path in self._loaded:
                raise Unrelated(f"{error}. {formats()}") from None
            self._not_read[path] = hide_keys(str(error))
            return False
        return True

    def _explain(self, path: Path, error: BadFile) -> str:
        text = str(error)
        if path not in self._loaded:
            return text
        if not text.endswith(("?", ".")):
            text += "."
        return f"{text} The last good version keeps serving"


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
