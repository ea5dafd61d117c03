"""Breaking a long text into short pieces, one for each line of a cassette.

Filling each line to a fixed width would move every later break when a word is added. So the text chooses its own
breaks: after each newline, and within a long line at the boundary with the lowest hash of what stands just before it.
An edit leaves the other hashes alone, so the breaks fall back into their old places at once.
"""

import re
from functools import lru_cache
from zlib import crc32

from ...api.values import dumps, to_bytes, to_text

WIDTH = 100  # of a piece, as JSON spells it
_CONTEXT = 8  # characters before a boundary that its hash is of
_LONGEST_ESCAPE = 6  # the most characters that JSON spells one with
_LINE = re.compile(r"[^\n]+\n*|\n+")
# Streamed deltas can hold half a character each. JSON would read two halves that stand side by side as one.
_BETWEEN_HALVES = re.compile("(?<=[\ud800-\udbff])(?=[\udc00-\udfff])")
_BOUNDARIES = (  # the best kind first
    re.compile(r"[.!?] |[\u3002\uff01\uff1f]"),  # the end of a sentence, also in Chinese and Japanese
    re.compile(r" "),
    re.compile(r"[,;&/\u3001\uff0c\uff1b]"),
    re.compile(r".", re.DOTALL),
)


def fits_one_line(text: str) -> bool:
    """Whether the text can be stored as it is."""
    if len(text) > WIDTH or _width(text) > WIDTH:
        return False
    return text.isascii() or not _BETWEEN_HALVES.search(text)


def pieces_of(text: str) -> list[str]:
    """Short pieces that add up to the text."""
    pieces = []
    for line in _lines_of(text):
        start = 0
        while start < len(line):
            # One character more than fits shows whether the line goes on.
            ahead = line[start : start + WIDTH + 1]
            piece = _first_piece(ahead)
            pieces.append(piece)
            start += len(piece)
    return pieces


def _lines_of(text: str) -> list[str]:
    """The text, broken wherever it must be: after newlines, and between the halves of a character."""
    if text.isascii():
        return _LINE.findall(text)
    lines = []
    for part in _BETWEEN_HALVES.split(text):
        lines += _LINE.findall(part)
    return lines


@lru_cache(maxsize=1 << 15)  # each save writes the whole cassette again
def _first_piece(text: str) -> str:
    window = _as_much_as_fits(text)
    if window == text:
        return text

    shortest = len(window) // 5
    for boundary in _BOUNDARIES:
        ends = [match.end() for match in boundary.finditer(window, shortest)]
        if ends:
            break
    # Of equal hashes the last wins, so that a text which repeats itself still fills its lines.
    end = min(reversed(ends), key=lambda end: _hash_before(window, end))
    return window[:end]


def _hash_before(text: str, end: int) -> int:
    start = max(end - _CONTEXT, 0)
    context = text[start:end]
    return crc32(context.encode("utf-8", "surrogatepass"))


def _as_much_as_fits(text: str) -> str:
    excess = _width(text) - WIDTH
    while excess > 0:
        # Any character may be an escape, so dropping more than this could drop too much.
        to_drop = max(excess // _LONGEST_ESCAPE, 1)
        text = text[:-to_drop]
        excess = _width(text) - WIDTH
    return text


def _width(text: str) -> int:
    """How many characters the file spells the text with, less its quotes."""
    written = to_bytes(dumps(text))
    return len(to_text(written)) - len('""')
