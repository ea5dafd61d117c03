"""JSON values: reading untrusted ones, writing them, and comparing them as JSON."""

import json
import marshal
import struct
from collections.abc import Callable
from hashlib import blake2b
from typing import Any, NamedTuple

Json = dict[str, Any]

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_HASHER = blake2b(digest_size=12)


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_str(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_int(value: object) -> int | None:
    return value if type(value) is int else None


def dumps(value: object) -> str:
    return _ENCODER.encode(value)


def to_bytes(text: str) -> bytes:
    # A lone surrogate becomes its JSON escape.
    return text.encode("utf-8", "backslashreplace")


def freeze(value: Any) -> bytes:
    """A fast key that, unlike ==, tells `true` from `1`. Only for memory: Python may change its form."""
    return marshal.dumps(value, 2)  # version 2 ignores object identity


def digest(*parts: bytes) -> bytes:
    hasher = _HASHER.copy()  # quicker than setting one up
    hasher.update(b"".join(parts))
    return hasher.digest()


def normalise(value: Any) -> Any:
    """The same value with one spelling: keys sorted, and 1.0 as 1."""
    if isinstance(value, dict):
        return {key: item if type(item) is str else normalise(item) for key, item in sorted(value.items())}
    if isinstance(value, list):
        return [normalise(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def fingerprint(value: Any) -> bytes:
    return digest(stable_bytes(normalise(value)))


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def shared_length(first: str, second: str) -> int:
    """How many characters two texts have in common at their start."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))


class _Absent:
    def __repr__(self) -> str:
        return "(nothing)"


ABSENT: Any = _Absent()


class Difference(NamedTuple):
    path: str
    before: Any
    after: Any


_HIDDEN_NUMBER = "[scrubbed:number:"  # a cassette has text in its place


def first_difference(
    before: Any, after: Any, path: str, same_text: Callable[[str, str], bool] = str.__eq__
) -> Difference | None:
    """Where two values first differ as JSON: 1 equals 1.0, but not true."""
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    elif isinstance(before, str) and isinstance(after, str):
        return None if same_text(before, after) else Difference(path, before, after)
    elif isinstance(before, str) and before.startswith(_HIDDEN_NUMBER) and type(after) in (int, float):
        return None if same_text(before, str(after)) else Difference(path, before, after)
    elif not (isinstance(before, dict) and isinstance(after, dict)):
        same = before == after and isinstance(before, bool) == isinstance(after, bool)
        return None if same else Difference(path, before, after)
    for key in {**before, **after}:
        inner = f"{path}.{key}" if path else str(key)
        if found := first_difference(before.get(key, ABSENT), after.get(key, ABSENT), inner, same_text):
            return found
    return None


def to_text(body: bytes) -> str:
    return body.decode("utf-8", "surrogateescape")


def to_binary(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return to_bytes(text)


def read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


# The bytes that ids and signatures hash. Users keep both in their fixtures, so this form must never change.
#
# It is what `marshal` writes as version 2, many times faster than we can. Python does not promise to keep that form, so
# `write` defines it, and `marshal` stands in only where it writes a sample of every type alike.


_SAMPLE = {"text": ["", "a", "a", "\xe9\ud800" * 200], "": [None, True, False, -1, 0.1, -0.0, 2**31, -(2**70), {}, []]}


def write(value: Any) -> bytes:
    if isinstance(value, str):
        data = value.encode("utf-8", "surrogatepass")
        return b"u" + len(data).to_bytes(4, "little") + data
    if isinstance(value, dict):
        return b"{%b0" % b"".join([write(key) + write(item) for key, item in value.items()])
    if isinstance(value, list):
        return struct.pack("<ci", b"[", len(value)) + b"".join(map(write, value))
    if value is None or isinstance(value, bool):
        return {None: b"N", True: b"T", False: b"F"}[value]
    if isinstance(value, float) or -(2**31) <= value < 2**31:
        return struct.pack("<cd", b"g", value) if isinstance(value, float) else struct.pack("<ci", b"i", value)
    digits = [abs(value) >> shift & 0x7FFF for shift in range(0, value.bit_length(), 15)]
    return struct.pack(f"<ci{len(digits)}H", b"l", len(digits) if value > 0 else -len(digits), *digits)


def _marshalled(value: Any) -> bytes:
    return marshal.dumps(value, 2)


stable_bytes: Callable[[Any], bytes] = _marshalled if _marshalled(_SAMPLE) == write(_SAMPLE) else write
