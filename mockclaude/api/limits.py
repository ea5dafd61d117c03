"""Limits on the files that are read."""

from collections.abc import Iterable
from typing import Any

from .exceptions import InvalidValue

MAX_FILE_BYTES = 128 << 20  # after unpacking, and after expanding YAML aliases
MAX_YAML_NODES = 2_000_000
MAX_DEPTH = 220  # a request's 200 levels, and the cassette around it
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_TOO_LARGE = f"its references and stand-ins expand past the limit of {MAX_FILE_BYTES >> 20} MB"
_MOST_GROWTH = 5_000
_CONTAINERS = (dict, list)


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, _CONTAINERS)
        )
        level = [inner for container in containers for inner in container if isinstance(inner, _CONTAINERS)]
        if not level:
            return
    raise InvalidValue(TOO_DEEP)


class Budget:
    """What a cassette may grow to when its references are followed. Passing a limit raises ValueError.

    A shared value takes memory once, so a large cassette may stand for far more than `MAX_FILE_BYTES`. A small one may
    not, and nor may any one exchange, or the text that reading has to build.
    """

    def __init__(self, file_bytes: int) -> None:
        self._file_bytes = file_bytes
        self._built = 0
        self._in_all = 0
        self._deltas = 0
        self._measured: dict[int, tuple[int, int, Any]] = {}  # by identity: size, depth, and the value to keep it alive

    def spend(self, size: int) -> None:
        """Call it before building something of that size."""
        self._built += size
        if self._built > MAX_FILE_BYTES:
            raise InvalidValue(_TOO_LARGE)

    def count_deltas(self, count: int) -> None:
        """Each becomes an event, and each takes a character or more of any file that we wrote."""
        self._deltas += count
        if self._deltas > self._file_bytes:
            raise InvalidValue("its references expand to more deltas than the file has characters")

    def count_entry(self, size: int) -> None:
        self.check_exchange(size)
        self._in_all += size
        if self._in_all > max(MAX_FILE_BYTES, _MOST_GROWTH * self._file_bytes):
            raise InvalidValue(f"{_TOO_LARGE}, and {_MOST_GROWTH:,} times the size of the file")

    def check_exchange(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise InvalidValue(_TOO_LARGE)

    def size_of(self, value: Any) -> int:
        """Roughly the length of its JSON. A shared value counts each time, but is walked once."""
        size, depth = self._measure(value)
        if depth > MAX_DEPTH:
            raise InvalidValue(TOO_DEEP)
        return size

    def _measure(self, value: Any) -> tuple[int, int]:
        if isinstance(value, str):
            return len(value) + 2, 0
        if isinstance(value, int):
            return value.bit_length() // 4 + 1, 0
        if not isinstance(value, _CONTAINERS):
            return 3, 0
        if known := self._measured.get(id(value)):
            return known[:2]

        size, deepest = 2, 0
        members: Iterable[Any] = value
        if isinstance(value, dict):
            size += sum(map(len, value))
            members = value.values()
        for member in members:
            member_size, depth = self._measure(member)
            size += member_size + 1
            if depth > deepest:
                deepest = depth
        self._measured[id(value)] = (size, deepest + 1, value)
        return size, deepest + 1
