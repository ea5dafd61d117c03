"""Taking out of a cassette what no test uses."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from shlex import quote

from ...api.documents import BadFile, write_atomically
from ..exchange import Exchange, needless_polls
from ..files import load_ours, shown
from . import aside, store
from .uses import file_key

# Given a cassette's path and its exchanges: why one of them that went unused may be in use all the same, if it may.
Doubts = Callable[[Path, Sequence[Exchange]], Callable[[Exchange], str | None]]


def prune(path: Path, used: Collection[str], doubts: Doubts, start: Path) -> list[str]:
    """Says what it did. `used` are identities."""
    name = shown(path, start)
    with store.locked(path):
        try:
            loaded = load_ours(path, name)
        except BadFile:  # it is another recorder's, or a test has damaged its own copy on purpose
            return []

        exchanges = loaded.exchanges
        doubt_about = doubts(path, exchanges)
        never_replayed = needless_polls(exchanges)
        kept = []
        removed = []
        reasons: Counter[str] = Counter()
        for index, exchange in enumerate(exchanges):
            if exchange.identity in used or index in never_replayed:
                kept.append(exchange)
            elif reason := doubt_about(exchange):
                kept.append(exchange)
                reasons[reason] += 1
            else:
                removed.append(exchange)

        lines = []
        if removed:
            copy = aside.put(path, store.text_of(removed, loaded))
            write_atomically(path, store.text_of(kept, loaded))
            undo = f"mockclaude keep {quote(shown(copy, start))}"
            lines.append(f"{name}: removed {len(removed)} of {len(exchanges)} exchanges. To undo it: {undo}")
    for reason, count in reasons.items():
        lines.append(f"{name}: spared {count}, since {reason}")
    return lines


def unopened(opened: Collection[Path]) -> list[Path]:
    """The other cassettes in the same folders."""
    keys = set(map(file_key, opened))
    others = []
    for folder in {path.parent for path in opened}:
        for path in folder.glob("*.json"):
            if file_key(path) in keys or not path.is_file():
                continue
            if not store.is_empty(path) and store.is_ours(path):
                others.append(path)
    return sorted(others)
