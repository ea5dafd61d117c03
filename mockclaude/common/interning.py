"""One copy of a value that request after request repeats, with all that was worked out from it."""

from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from .values import freeze

T = TypeVar("T")
_KEPT_ALIVE = 64  # the next test is likely to have the same tools and system prompt
_LONGEST_KEPT = 256 << 10


class Interned(Generic[T]):
    def __init__(self, read: Callable[[Any, bytes], T]) -> None:
        """`read` takes the JSON and its frozen form."""
        self._read = read
        self._known: WeakValueDictionary[bytes, T] = WeakValueDictionary()
        self._newest: deque[T] = deque(maxlen=_KEPT_ALIVE)

    def __call__(self, raw: Any) -> T:
        """The whole process may come to share `raw`, so nobody may change it afterwards."""
        key = freeze(raw)
        if (found := self._known.get(key)) is None:
            found = self._known.setdefault(key, self._read(raw, key))
            if len(key) <= _LONGEST_KEPT:
                self._newest.append(found)
        return found
