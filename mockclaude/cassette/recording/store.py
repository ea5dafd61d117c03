"""Changing a cassette on disk, which other tests and processes may be changing too."""

import errno
import getpass
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from ...api.limits import MAX_FILE_BYTES
from ...api.secrets.hiding import Secrets
from .. import cache, files
from ..exchange import Exchange
from ..format.encoding import FORMAT, VERSION, Encoder
from ..location import shown
from ..scrub import scrubbed


def make_ignored_folder(folder: Path) -> None:
    """Git stages nothing in it, whatever the project's own .gitignore says."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("# mockclaude keeps here what is not to be committed.\n*\n")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    from filelock import FileLock  # only recording needs it

    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    folder = Path(tempfile.gettempdir(), f"mockclaude-locks-{user}")
    make_ignored_folder(folder)
    name = sha256(os.fsencode(str(path.resolve()).casefold())).hexdigest()[:16]
    with FileLock(folder / f"{name}.lock"):
        yield


def is_empty(path: Path) -> bool:
    return not path.exists() or not path.stat().st_size


def is_ours(path: Path) -> bool:
    """Whether it is a mockclaude cassette, even a damaged one, or there is nothing there to lose."""
    if is_empty(path):
        return True
    try:
        return files.load(path).version is not None
    except files.Unrelated:
        return False
    except files.BadFile:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES)
        return not data.strip() or FORMAT.encode() in data


def check_target(path: Path, name: str, *, known_ours: bool = False) -> None:
    """Raises BadFile now, before any call is paid for, if saving would fail later."""
    if path.suffix.lower() != ".json":
        raise files.BadFile(
            f"{name}: record into a .json file. `mockclaude convert` turns it into vcrpy's format, and back"
        )
    try:
        if not (known_ours or is_ours(path)):
            raise files.BadFile(f"{name}: it is not a mockclaude cassette, so recording will not overwrite it")
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        tempfile.TemporaryFile(dir=next(folder for folder in path.resolve().parents if folder.exists())).close()
    except OSError as error:
        raise files.BadFile(f"{name}: it cannot be written: {error.strerror}") from None


def read(path: Path) -> files.Loaded:
    return files.Loaded(shown(path), version=VERSION) if is_empty(path) else cache.load(path, shown(path))


def text_of(exchanges: Sequence[Exchange], source: files.Loaded, **notes: object) -> str:
    """A cassette's text. What comes from an older format, or another recorder, is scrubbed by today's rules first."""
    if source.version != VERSION:
        exchanges = scrubbed(exchanges, Secrets())
    return Encoder(exchanges).text(**notes)
