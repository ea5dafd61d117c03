"""Taking out of a cassette what no test uses."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from shlex import quote

from .. import files
from ..exchange import Exchange, needless_polls
from ..location import shown
from . import aside, store
from .uses import file_key

# Given a cassette's path and its exchanges: why one of them that went unused may be in use all the same, if it may.
Doubts = Callable[[Path, Sequence[Exchange]], Callable[[Exchange], str | None]]


def prune(path: Path, used: Collection[str], doubts: Doubts, start: Path) -> list[str]:
    """Says what it did. `used` are identities."""
    name = shown(path, start)
    with store.locked(path):
        try:
            loaded = files.load(path, name)
        except files.BadFile:  # a test may have damaged its own copy on purpose
            return []
        if loaded.version is None:
            return []
        exchanges, doubt_about = loaded.exchanges, doubts(path, loaded.exchanges)
        never_replayed = needless_polls(exchanges)
        kept, removed, reasons = [], [], []
        for index, exchange in enumerate(exchanges):
            if exchange.identity in used or index in never_replayed:
                kept.append(exchange)
            elif reason := doubt_about(exchange):
                kept.append(exchange)
                reasons.append(reason)
            else:
                removed.append(exchange)
        lines = [f"{name}: spared {reasons.count(reason)}, since {reason}" for reason in dict.fromkeys(reasons)]
        if not removed:
            return lines
        undo = quote(shown(aside.put(path, store.text_of(removed, loaded)), start))
        files.write_atomically(path, store.text_of(kept, loaded))
    return [f"{name}: removed {len(removed)} of {len(exchanges)} exchanges. To undo it: mockclaude keep {undo}", *lines]


def unopened(opened: Collection[Path]) -> list[Path]:
    """The other cassettes in the same folders."""
    keys = set(map(file_key, opened))
    beside = (path for folder in {path.parent for path in opened} for path in folder.glob("*.json"))
    others = (path for path in beside if file_key(path) not in keys and path.is_file())
    return sorted(path for path in others if not store.is_empty(path) and store.is_ours(path))
