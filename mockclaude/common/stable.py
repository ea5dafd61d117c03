"""The bytes that ids and signatures hash. Users keep both in their fixtures, so this form must never change.

It is what `marshal` writes as version 2, many times faster than we can. Python does not promise to keep that form, so
`write` defines it, and `marshal` stands in only where it writes a sample of every type alike.
"""

import struct
from collections.abc import Callable
from marshal import dumps
from typing import Any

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
    return dumps(value, 2)


stable_bytes: Callable[[Any], bytes] = _marshalled if _marshalled(_SAMPLE) == write(_SAMPLE) else write
