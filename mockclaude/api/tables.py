"""Tables that stay small, or stay quick, however much a long-lived server puts in them."""

from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any, Generic, TypeVar

from cachetools import FIFOCache

T = TypeVar("T")


def newest(limit: int | None) -> MutableMapping[Any, Any]:
    """A table that keeps only its newest `limit` keys; all of them, for None."""
    if limit:
        return FIFOCache(limit)
    return {}


class TextIndex(Generic[T]):
    """Finds, among thousands of items that each wait for a part of some text, those whose part a text holds."""

    def __init__(self) -> None:
        self._by_length: dict[int, dict[str, list[T]]] = {}

    def add(self, item: T, parts: Iterable[str]) -> list[T]:
        """Files it under the least shared of the `parts` that it needs. Returns the list to remove it from."""
        lists = []
        for part in parts:
            by_part = self._by_length.setdefault(len(part), {})
            lists.append(by_part.setdefault(part, []))
        chosen = min(lists, key=len)
        chosen.append(item)
        return chosen

    def within(self, text: str) -> Iterator[list[T]]:
        """The items whose part is in the text, each list in the order of `add`."""
        for length, by_part in self._by_length.items():
            # Look for each part in the text, or for each stretch of the text among the parts: whichever are fewer.
            if len(by_part) < len(text):
                for part, items in by_part.items():
                    if items and part in text:
                        yield items
            else:
                stretches = {text[start : start + length] for start in range(len(text) + 1)}
                for part in by_part.keys() & stretches:
                    yield by_part[part]
