"""JSON values: reading untrusted ones, writing them, walking them, comparing them and hashing them."""

import json
import marshal
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from hashlib import blake2b
from typing import Any, NamedTuple

Json = dict[str, Any]

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_HASHER = blake2b(digest_size=12)
_HIDDEN_NUMBER = "[scrubbed:number:"  # a cassette has text in its place
_LONGEST_NAME = 200  # comparing names takes quadratic time


def as_dict(value: object) -> Json:
    if isinstance(value, dict):
        return value
    return {}


def as_list(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    return []


def as_str(value: object) -> str:
    if isinstance(value, str):
        return value
    return ""


def as_int(value: object) -> int | None:
    if type(value) is int:  # a bool is not one
        return value
    return None


def read_json(text: str) -> Any:
    """None if the text is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def dumps(value: object) -> str:
    """Compact JSON, as the API and its SDKs write it."""
    return _ENCODER.encode(value)


def to_bytes(text: str) -> bytes:
    """Valid UTF-8, in which a lone surrogate becomes its JSON escape."""
    return text.encode("utf-8", "backslashreplace")


def to_text(body: bytes) -> str:
    """Any bytes as text, from which `to_binary` gets them back."""
    return body.decode("utf-8", "surrogateescape")


def to_binary(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return to_bytes(text)


def map_strings(value: Any, change: Callable[[str], str], *, keys: bool = False) -> Any:
    """A copy with every string changed. With `keys`, the names of fields are changed as well."""
    if isinstance(value, str):
        return change(value)

    if isinstance(value, dict):
        changed = {}
        for key, item in value.items():
            if keys:
                key = map_strings(key, change)
            changed[key] = map_strings(item, change, keys=keys)
        return changed

    if isinstance(value, list):
        return [map_strings(item, change, keys=keys) for item in value]
    if type(value) is tuple:
        return tuple(map_strings(item, change, keys=keys) for item in value)
    return value


def strings_in(value: Any, *, keys: bool = False) -> Iterator[str]:
    """The strings that `map_strings` would change, in order."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, item in value.items():
            if keys:
                yield from strings_in(key)
            yield from strings_in(item, keys=keys)
    elif isinstance(value, list) or type(value) is tuple:
        for item in value:
            yield from strings_in(item, keys=keys)


def did_you_mean(name: object, choices: Iterable[str]) -> str:
    """A sentence to append, with its leading space, that names the closest choice. Empty if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    typed = str(name)[:_LONGEST_NAME].lower()
    close = get_close_matches(typed, by_lower_case, n=1)
    if not close:
        return ""
    return f" Did you mean {by_lower_case[close[0]]!r}?"


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many characters two texts, or items two lists, have in common at their start."""
    for index, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return index
    return min(len(first), len(second))


class _Absent:
    def __repr__(self) -> str:
        return "(nothing)"


ABSENT: Any = _Absent()


class Difference(NamedTuple):
    """What two values hold at one path. A side that holds nothing there is `ABSENT`."""

    path: str
    before: Any
    after: Any


def first_difference(
    before: Any,
    after: Any,
    path: str,
    same_text: Callable[[str, str], bool] = str.__eq__,
) -> Difference | None:
    """Where two values first differ as JSON: 1 equals 1.0, but not true."""
    if isinstance(before, list) and isinstance(after, list):
        before = dict(enumerate(before))
        after = dict(enumerate(after))

    if not (isinstance(before, dict) and isinstance(after, dict)):
        if _is_same_leaf(before, after, same_text):
            return None
        return Difference(path, before, after)

    for key in {**before, **after}:
        old = before.get(key, ABSENT)
        new = after.get(key, ABSENT)
        inner_path = f"{path}.{key}" if path else str(key)
        found = first_difference(old, new, inner_path, same_text)
        if found:
            return found
    return None


def _is_same_leaf(before: Any, after: Any, same_text: Callable[[str, str], bool]) -> bool:
    if isinstance(before, str):
        if isinstance(after, str):
            return same_text(before, after)
        if before.startswith(_HIDDEN_NUMBER) and type(after) in (int, float):
            return same_text(before, str(after))
    if isinstance(before, bool) != isinstance(after, bool):
        return False
    return bool(before == after)


def normalise(value: Any) -> Any:
    """The same value with one spelling: keys sorted, and 1.0 as 1."""
    if isinstance(value, dict):
        result = {}
        for key, item in sorted(value.items()):
            if type(item) is not str:  # most are, which saves a call
                item = normalise(item)
            result[key] = item
        return result
    if isinstance(value, list):
        return [normalise(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def freeze(value: Any) -> bytes:
    """A fast key that, unlike ==, tells `true` from `1`. Only for memory: Python may change its form."""
    return marshal.dumps(value, 2)  # version 2 ignores object identity


def digest(*parts: bytes) -> bytes:
    hasher = _HASHER.copy()  # quicker than setting one up
    hasher.update(b"".join(parts))
    return hasher.digest()


def fingerprint(value: Any) -> bytes:
    """A digest that is the same for values that are equal as JSON."""
    return digest(stable_bytes(normalise(value)))


def write(value: Any) -> bytes:
    """Defines `stable_bytes`, which signatures hash. Users store signatures, so this form must never change.

    It is what `marshal` writes as version 2, many times faster than we can. Python does not promise to keep that form,
    so `marshal` stands in only where it writes a sample of every type alike.
    """
    if value is None:
        return b"N"
    if value is True:
        return b"T"
    if value is False:
        return b"F"
    if isinstance(value, str):
        data = value.encode("utf-8", "surrogatepass")
        return b"u" + len(data).to_bytes(4, "little") + data
    if isinstance(value, dict):
        fields = [write(key) + write(item) for key, item in value.items()]
        return b"{" + b"".join(fields) + b"0"
    if isinstance(value, list):
        header = struct.pack("<ci", b"[", len(value))
        return header + b"".join(map(write, value))
    if isinstance(value, float):
        return struct.pack("<cd", b"g", value)
    return _write_integer(value)


def _write_integer(value: int) -> bytes:
    if -(2**31) <= value < 2**31:
        return struct.pack("<ci", b"i", value)

    # Digits of 15 bits, the lowest first. Their count carries the sign.
    shifts = range(0, value.bit_length(), 15)
    digits = [abs(value) >> shift & 0x7FFF for shift in shifts]
    count = len(digits)
    if value < 0:
        count = -count
    return struct.pack(f"<ci{len(digits)}H", b"l", count, *digits)


_SAMPLE = {
    "text": ["", "a", "a", "\xe9\ud800" * 200],
    "": [None, True, False, -1, 0.1, -0.0, 2**31, -(2**70), {}, []],
}

stable_bytes: Callable[[Any], bytes] = write
if freeze(_SAMPLE) == write(_SAMPLE):
    stable_bytes = freeze
