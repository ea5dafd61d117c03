"""Changing a cassette on disk, which other tests and processes may be changing too."""

import errno
import getpass
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from ...api.documents import MAX_FILE_BYTES, BadFile, Unrelated
from ...api.secrets.hiding import Secrets
from ..exchange import Exchange
from ..files import Loaded, load_cached, load_ours, shown
from ..format.encoding import FORMAT, VERSION, Encoder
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
        load_ours(path)
    except Unrelated:
        return False
    except BadFile:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES)
        return not data.strip() or FORMAT.encode() in data
    return True


def check_target(path: Path, name: str, *, known_ours: bool = False) -> None:
    """Raises BadFile now, before any call is paid for, if saving would fail later."""
    if path.suffix.lower() != ".json":
        raise BadFile(f"{name}: record into a .json file. `mockclaude convert` turns it into vcrpy's format, and back")
    try:
        if not (known_ours or is_ours(path)):
            raise BadFile(f"{name}: it is not a mockclaude cassette, so recording will not overwrite it")
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        nearest_folder = next(folder for folder in path.resolve().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest_folder).close()
    except OSError as error:
        raise BadFile(f"{name}: it cannot be written: {error.strerror}") from None


def read(path: Path) -> Loaded:
    if is_empty(path):
        return Loaded(shown(path), version=VERSION)
    return load_cached(path, shown(path), load_ours)


def text_of(exchanges: Sequence[Exchange], source: Loaded, **notes: object) -> str:
    """A cassette's text. What comes from an older format, or another recorder, is scrubbed by today's rules first."""
    if source.version != VERSION:
        exchanges = scrubbed(exchanges, Secrets())
    return Encoder(exchanges).text(**notes)
