"""Where secrets lie in a text."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal, NamedTuple

from .credentials import PLACEHOLDER

ANY_PLACEHOLDER = re.compile(r"\[scrubbed(?::[\w-]+)*\]")
_PRECEDENCE = ("secret", "token", "value")


class Found(NamedTuple):
    """One secret in a text. Its `kind` says how it was told:

    secret   a value from the environment, a header, a field, a URL or a tool input
    token    by its format alone
    value    by one of the user's own patterns
    """

    start: int
    end: int
    kind: Literal["token", "secret", "value"]


def merged(found: list[Found], text: str) -> list[Found]:
    """In order, with those that overlap made one, and with the text's placeholders left out."""
    if not found:
        return []
    placeholders = [match.span() for match in ANY_PLACEHOLDER.finditer(text)]
    result: list[Found] = []
    for each in sorted(part for whole in found for part in _outside(placeholders, whole)):
        if result and each.start < result[-1].end:
            last = result.pop()
            each = Found(last.start, max(last.end, each.end), min(last.kind, each.kind, key=_PRECEDENCE.index))
        result.append(each)
    return result


def _outside(placeholders: list[tuple[int, int]], found: Found) -> Iterator[Found]:
    start = found.start
    index = bisect_right(placeholders, start, key=lambda span: span[1])
    while index < len(placeholders) and placeholders[index][0] < found.end:
        opens, closes = placeholders[index]
        if start < opens:
            yield Found(start, opens, found.kind)
        start = closes
        index += 1
    if start < found.end:
        yield Found(start, found.end, found.kind)


def replaced(found: list[Found], text: str) -> str:
    """The text with the plain placeholder for each."""
    if not found:
        return text
    parts, done = [], 0
    for start, end, _ in merged(found, text):
        parts += [text[done:start], PLACEHOLDER]
        done = end
    return "".join(parts) + text[done:]
