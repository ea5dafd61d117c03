"""Tables that a long-lived server must not let grow without end."""

from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any, Generic, TypeVar

from cachetools import FIFOCache


def newest(limit: int | None) -> MutableMapping[Any, Any]:
    """A table that keeps only its newest `limit` keys; all of them, for None."""
    return FIFOCache(limit) if limit else {}


# Finding, among many items, those that wait for a part of some text.


T = TypeVar("T")


class TextIndex(Generic[T]):
    def __init__(self) -> None:
        self._by_length: dict[int, dict[str, list[T]]] = {}

    def add(self, item: T, parts: Iterable[str]) -> list[T]:
        """Files it under the least shared of the `parts` that it needs. Returns the list to remove it from."""
        lists = (self._by_length.setdefault(len(part), {}).setdefault(part, []) for part in parts)
        chosen = min(lists, key=len)
        chosen.append(item)
        return chosen

    def within(self, text: str) -> Iterator[list[T]]:
        """The items whose part is in the text, each list in the order of `add`."""
        for length, parts in self._by_length.items():
            if len(parts) < len(text):
                yield from (items for part, items in parts.items() if items and part in text)
            else:
                yield from (parts[part] for part in parts.keys() & {text[i : i + length] for i in range(len(text) + 1)})
