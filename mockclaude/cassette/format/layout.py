"""How a cassette's JSON is spelt: the marker keys, the places that they refer to, and the layout in lines.

Lines are short, so that a review shows what changed.
"""

import json
import re
from typing import Any

SAME = "$same"  # the value at an earlier place
TEXT = "$text"  # a long text, in pieces
STAND_IN = "$stand_in"  # a stand-in's seed and length
KEYS = "$keys"  # an object's keys, in order

_LIKE_A_MARKER = re.compile(r"\$+(?:same|text|stand_in|keys)")

Place = tuple[str, ...]  # an exchange's name, then the keys and indexes that lead to a value, as the file has them

_WIDTH = 116  # not counting the indent
_one_line = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def escape(key: str) -> str:
    """A key of the user's own gains a `$` if it could be taken for a marker. `$ref` and its like stay as they are."""
    if key.startswith("$") and _LIKE_A_MARKER.fullmatch(key):
        return "$" + key
    return key


def unescape(key: str) -> str:
    if key.startswith("$$") and _LIKE_A_MARKER.fullmatch(key):
        return key[1:]
    return key


def pointer_to(place: Place) -> str:
    """The place as a JSON Pointer (RFC 6901) that starts with the exchange's name."""
    return "/".join(step.replace("~", "~0").replace("/", "~1") for step in place)


def place_of(pointer: str) -> Place:
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/"))


def lay_out(value: Any, depth: int, label: str = "") -> str:
    """A value on one line if it fits, and otherwise opened.

    Args:
        depth: The indent of the line that the value starts on.
        label: What stands before the value on that line.
    """
    line = label + _one_line(value)
    if len(line) <= _WIDTH or not value or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        if SAME in value or STAND_IN in value:
            return line
        if TEXT in value:
            pieces = [_one_line(piece) for piece in value[TEXT]]
            return label + _enclose(f'{{"{TEXT}": [', pieces, "]}", depth)
    return label + opened(value, depth)


def opened(value: dict[str, Any] | list[Any], depth: int) -> str:
    """An object or a list with each member on a line of its own."""
    lines = []
    if isinstance(value, list):
        for item in value:
            lines.append(lay_out(item, depth + 1))
        return _enclose("[", lines, "]", depth)
    for key, item in value.items():
        lines.append(lay_out(item, depth + 1, f"{_one_line(key)}: "))
    return _enclose("{", lines, "}", depth)


def _enclose(opening: str, lines: list[str], closing: str, depth: int) -> str:
    indent = " " * depth
    members = f",\n{indent} ".join(lines)
    return f"{opening}\n{indent} {members}\n{indent}{closing}"
