"""JSON in short lines, so that a review shows what changed."""

import json
from typing import Any

from .markers import SAME, STAND_IN, TEXT

_WIDTH = 116  # not counting the indent
_one_line = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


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
            return label + _enclose(f'{{"{TEXT}": [', list(map(_one_line, value[TEXT])), "]}", depth)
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
