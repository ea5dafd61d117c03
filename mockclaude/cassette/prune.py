"""Taking out of a cassette what no test uses."""

from collections.abc import Callable, Collection
from pathlib import Path
from shlex import quote

from . import files, store
from .encoding import Encoder


def prune(path: Path, used: Collection[str], is_known: Callable[[Path, tuple[str, ...]], bool]) -> str:
    """Says what it did. `used` are identities; `is_known` tells whether the run shows all that some tests use."""
    if not store.is_ours(path):
        return ""
    with store.locked(path):
        exchanges = store.exchanges_in(path)
        unused = [each.identity not in used and is_known(path, each.tests) for each in exchanges]
        if not any(unused):
            return ""
        removed, kept = ([each for each, it in zip(exchanges, unused, strict=True) if it is x] for x in (True, False))
        aside = store.put_aside(path, Encoder(removed).text())
        files.write_atomically(path, Encoder(kept).text())
    return (
        f"{path}: removed {len(removed)} of {len(exchanges)} exchanges. To undo it: mockclaude keep {quote(str(aside))}"
    )


def unopened(opened: Collection[Path]) -> list[Path]:
    """The other cassettes in the same folders."""
    beside = (path for folder in {path.parent for path in opened} for path in folder.glob("*.json"))
    return sorted(path for path in beside if path not in opened and path.stat().st_size and store.is_ours(path))
