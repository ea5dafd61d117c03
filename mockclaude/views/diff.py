"""Two values side by side, with what differs marked."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any
from unicodedata import category

from ..api.secrets.hiding import hide_keys
from ..api.values import ABSENT, Difference, map_strings, shared_length
from .markup import count, pretty, text

Piece = tuple[str, str]  # of the text before and of the text after; equal where nothing changed

_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
_MOST_EDITS = 600  # the search takes their square
_MOST_COMPARISONS = 2_000_000
_LONGEST_WORD = 24
_CONTEXT = 80
_VISIBLE = {" ": "\u00b7", "\n": "\u21b5\n", "\t": "\u21e5", "\r": "\\r"}


def pieces(before: str, after: str) -> list[Piece]:
    """Their first halves spell `before`, and their second halves `after`."""
    if before and after and (after in before or before in after):  # trimmed or padded
        kept = min(before, after, key=len)
        old_head, _, old_tail = before.partition(kept)
        new_head, _, new_tail = after.partition(kept)
        return _joined([(old_head, new_head), (kept, kept), (old_tail, new_tail)])

    narrowed = []
    for old, new in _joined(_by_word(before, after)):
        narrowed += _narrowed(old, new)
    return _joined(narrowed)


def _by_word(before: str, after: str) -> list[Piece]:
    old = _TOKEN.findall(before)
    new = _TOKEN.findall(after)
    edit = _shortest_edit(old, new)
    if edit:
        return edit
    if len(old) == len(new):
        return list(zip(old, new, strict=True))
    return [(before, after)]


def _joined(found: list[Piece]) -> list[Piece]:
    """With each run of changed pieces as one, and each run of unchanged ones too."""
    joined = []
    not_empty = filter(any, found)
    for _, run in groupby(not_empty, key=lambda piece: piece[0] == piece[1]):
        old, new = zip(*run, strict=True)
        joined.append(("".join(old), "".join(new)))
    return joined


def _narrowed(old: str, new: str) -> list[Piece]:
    """A word reads best marked whole. Whitespace, or a long run, is marked only where it differs."""
    is_word = max(len(old), len(new)) <= _LONGEST_WORD and not (old + new).isspace()
    if old == new or is_word:
        return [(old, new)]
    start = shared_length(old, new)
    tail = shared_length(old[start:][::-1], new[start:][::-1])
    old_end = len(old) - tail
    new_end = len(new) - tail
    return [
        (old[:start], new[:start]),
        (old[start:old_end], new[start:new_end]),
        (old[old_end:], new[new_end:]),
    ]


def _shortest_edit(old: Sequence[str], new: Sequence[str]) -> list[Piece] | None:
    """Myers's greedy search, since difflib marks repetitive text whole or takes minutes. None if it is too far.

    As in his paper, `x` is a place in `old`, and `x - diagonal` is the place in `new` that goes with it.
    """
    rounds: list[dict[int, int]] = [{1: 0}]  # for each number of edits: how far into `old` each diagonal gets
    comparisons = 0
    for edits in range(_MOST_EDITS):
        reached: dict[int, int] = {}
        for diagonal in range(-edits, edits + 1, 2):
            _, start = _arrival(rounds[-1], diagonal)
            x = start
            while x < len(old) and x - diagonal < len(new) and old[x] == new[x - diagonal]:
                x += 1
            if x >= len(old) and x - diagonal >= len(new):
                return _retraced(old, new, rounds, diagonal)
            reached[diagonal] = x
            comparisons += x - start
            if comparisons > _MOST_COMPARISONS:
                return None
        rounds.append(reached)
    return None


def _arrival(reached: dict[int, int], diagonal: int) -> tuple[int, int]:
    """The neighbouring diagonal from which one more edit gets furthest, and where that edit ends in `old`."""
    inserting = reached.get(diagonal + 1, -1)
    deleting = reached.get(diagonal - 1, -2) + 1
    if inserting >= deleting:
        return diagonal + 1, inserting
    return diagonal - 1, deleting


def _retraced(old: Sequence[str], new: Sequence[str], rounds: list[dict[int, int]], diagonal: int) -> list[Piece]:
    """The path that the search took, found by walking back from its end."""
    backwards = []
    x = len(old)
    for reached in reversed(rounds):
        origin, start = _arrival(reached, diagonal)
        same = "".join(old[start:x])
        backwards.append((same, same))
        if reached is rounds[0]:
            break
        x = reached[origin]
        if origin > diagonal:
            backwards.append(("", new[x - origin]))
        else:
            backwards.append((old[x], ""))
        diagonal = origin
    return backwards[::-1]


def side_by_side(change: Difference, labels: tuple[str, str]) -> str:
    both_text = all(isinstance(value, str) or value is ABSENT for value in (change.before, change.after))
    before = _as_text(change.before, both_text)
    after = _as_text(change.after, both_text)

    left = []
    right = []
    for old, new in pieces(before, after):
        if old == new:
            same = _unchanged(old)
            left.append(same)
            right.append(same)
            continue
        if old:
            left.append(f"<del>{_spelt(old)}</del>")
        if new:
            right.append(f"<ins>{_spelt(new)}</ins>")
    columns = _column(labels[0], change.before, left) + _column(labels[1], change.after, right)
    return f'<div class="diff">{columns}</div>'


def _column(label: str, value: Any, html: list[str]) -> str:
    body = "".join(html) or "<i>(empty)</i>"
    if value is ABSENT:
        body = "<i>(nothing)</i>"
    return f'<div><div class="label">{label}</div><div class="side">{body}</div></div>'


def _as_text(value: Any, unquoted: bool) -> str:
    if value is ABSENT:
        return ""
    if isinstance(value, tuple):  # the types of a turn's blocks
        return hide_keys(repr(value))
    if unquoted:
        return hide_keys(value)
    return hide_keys(pretty(map_strings(value, hide_keys)))


def _unchanged(same: str) -> str:
    if len(same) <= 4 * _CONTEXT:
        return text(same)
    middle = same[_CONTEXT:-_CONTEXT]
    gap = f'<details class="gap"><summary>{count(len(middle), "more character")}</summary>{text(middle)}</details>'
    return text(same[:_CONTEXT]) + gap + text(same[-_CONTEXT:])


def _spelt(changed: str) -> str:
    """With a sign for each character that would not show. A lone space between words shows well enough."""
    return text(re.sub(r"[^ -~]|(?<!\S) | (?!\S)", _sign, changed))


def _sign(match: re.Match[str]) -> str:
    character = match[0]
    if character in _VISIBLE:
        return _VISIBLE[character]
    if category(character)[0] in "CZM":  # controls, separators and combining marks
        return f"<U+{ord(character):04X}>"
    return character
