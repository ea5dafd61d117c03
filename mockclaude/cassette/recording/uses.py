"""Which exchanges were used during a run that prunes, by any double in any of its processes.

Each process appends to a file of its own, in a folder that an environment variable names.
"""

import json
import os
from pathlib import Path

from ..exchange import Exchange

VARIABLE = "MOCKCLAUDE_USES"
folder_in_force: str | None = None  # in pytest's own processes, where a test may clear the environment


def _folder() -> str | None:
    return folder_in_force or os.environ.get(VARIABLE)


def are_noted() -> bool:
    return _folder() is not None


def note(cassette: Path | None, exchange: Exchange | None = None) -> None:
    """Without an exchange, that the cassette was opened."""
    folder = _folder()
    if folder and cassette and os.path.isdir(folder):
        line = json.dumps([str(cassette.resolve()), exchange and exchange.identity])
        with Path(folder, f"{os.getpid()}.jsonl").open("a", encoding="ascii") as file:
            file.write(f"{line}\n")


def read(folder: Path) -> dict[Path, set[str]]:
    """The identities that were used, for each cassette that was opened and is still there."""
    by_file: dict[tuple[int, int], tuple[Path, set[str]]] = {}
    for log in sorted(folder.glob("*.jsonl")):
        for line in log.read_text(encoding="ascii").splitlines():
            name, identity = json.loads(line)
            path = Path(name)
            key = file_key(path)
            if key is None:
                continue
            _, identities = by_file.setdefault(key, (path, set()))
            identities.add(identity)
    return dict(sorted(by_file.values(), key=lambda pair: pair[0]))


def file_key(path: Path) -> tuple[int, int] | None:
    """The same for every spelling of a file's path, even where case does not count. None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
