"""Two values side by side, with what differs marked."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any
from unicodedata import category

from ..api.secrets.hiding import hide_keys
from ..api.values import ABSENT, Difference, map_strings, shared_length
from .markup import count, pretty, text

Piece = tuple[str, str]  # of the text before and of the text after; equal where nothing changed

_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
_MOST_EDITS = 600  # the search takes their square
_MOST_STEPS = 2_000_000
_LONGEST_WORD = 24
_CONTEXT = 80
_VISIBLE = {" ": "\u00b7", "\n": "\u21b5\n", "\t": "\u21e5", "\r": "\\r"}


def pieces(before: str, after: str) -> list[Piece]:
    """Their first halves spell `before`, and their second halves `after`."""
    if before and after and (after in before or before in after):  # trimmed or padded
        kept = min(before, after, key=len)
        (old_head, _, old_tail), (new_head, _, new_tail) = before.partition(kept), after.partition(kept)
        found = [(old_head, new_head), (kept, kept), (old_tail, new_tail)]
    else:
        old, new = _TOKEN.findall(before), _TOKEN.findall(after)
        found = _shortest_edit(old, new) or (
            list(zip(old, new, strict=True)) if len(old) == len(new) else [(before, after)]
        )
        found = [part for piece in _joined(found) for part in _narrowed(*piece)]
    return _joined(found)


def _joined(found: list[Piece]) -> list[Piece]:
    runs = (list(run) for _, run in groupby(filter(any, found), lambda piece: piece[0] == piece[1]))
    return [("".join(old for old, _ in run), "".join(new for _, new in run)) for run in runs]


def _narrowed(old: str, new: str) -> list[Piece]:
    """A word reads best marked whole. Whitespace, or a long run, is marked only where it differs."""
    if old == new or (max(len(old), len(new)) <= _LONGEST_WORD and not (old + new).isspace()):
        return [(old, new)]
    head = shared_length(old, new)
    tail = shared_length(old[head:][::-1], new[head:][::-1])
    middle = old[head : len(old) - tail], new[head : len(new) - tail]
    return [(old[:head], new[:head]), middle, (old[len(old) - tail :], new[len(new) - tail :])]


def _shortest_edit(old: Sequence[str], new: Sequence[str]) -> list[Piece] | None:
    """Myers's greedy search, since difflib marks repetitive text whole or takes minutes. None if it is too far."""
    rounds: list[dict[int, int]] = [{1: 0}]  # for each number of edits: how far into `old` each diagonal gets
    steps = 0
    for edits in range(_MOST_EDITS):
        reached: dict[int, int] = {}
        for diagonal in range(-edits, edits + 1, 2):
            x = start = _arrival(rounds[-1], diagonal)[1]
            while x < len(old) and x - diagonal < len(new) and old[x] == new[x - diagonal]:
                x += 1
            reached[diagonal], steps = x, steps + x - start
            if x >= len(old) and x - diagonal >= len(new):
                return list(_retraced(old, new, rounds, diagonal))[::-1]
            if steps > _MOST_STEPS:
                return None
        rounds.append(reached)
    return None


def _arrival(reached: dict[int, int], diagonal: int) -> tuple[int, int]:
    """The neighbouring diagonal from which one more edit gets furthest, and where that edit ends in `old`."""
    inserting, deleting = reached.get(diagonal + 1, -1), reached.get(diagonal - 1, -2) + 1
    return (diagonal + 1, inserting) if inserting >= deleting else (diagonal - 1, deleting)


def _retraced(old: Sequence[str], new: Sequence[str], rounds: list[dict[int, int]], diagonal: int) -> Iterator[Piece]:
    x = len(old)
    for reached in reversed(rounds):
        origin, start = _arrival(reached, diagonal)
        same = "".join(old[start:x])
        yield same, same
        x = reached[origin]
        if reached is not rounds[0]:
            yield ("", new[x - origin]) if origin > diagonal else (old[x], "")
        diagonal = origin


def side_by_side(change: Difference, labels: tuple[str, str]) -> str:
    both_text = all(isinstance(value, str) or value is ABSENT for value in change[1:])
    found = pieces(*(_as_text(value, both_text) for value in change[1:]))
    columns = []
    for side, tag in enumerate(("del", "ins")):
        marked = "".join(
            _unchanged(piece[0]) if piece[0] == piece[1] else piece[side] and f"<{tag}>{_spelt(piece[side])}</{tag}>"
            for piece in found
        )
        nothing = "<i>(nothing)</i>" if change[side + 1] is ABSENT else "<i>(empty)</i>"
        columns.append(f'<div><div class="label">{labels[side]}</div><div class="side">{marked or nothing}</div></div>')
    return f'<div class="diff">{"".join(columns)}</div>'


def _as_text(value: Any, unquoted: bool) -> str:
    if value is ABSENT:
        return ""
    if isinstance(value, tuple):  # the types of a turn's blocks
        return hide_keys(repr(value))
    return hide_keys(value if unquoted else pretty(map_strings(value, hide_keys)))


def _unchanged(same: str) -> str:
    if len(same) <= 4 * _CONTEXT:
        return text(same)
    middle = same[_CONTEXT:-_CONTEXT]
    gap = f'<details class="gap"><summary>{count(len(middle), "more character")}</summary>{text(middle)}</details>'
    return text(same[:_CONTEXT]) + gap + text(same[-_CONTEXT:])


def _spelt(changed: str) -> str:
    """With a sign for each character that would not show. A lone space between words shows well enough."""

    def sign(match: re.Match[str]) -> str:
        each = match[0]
        return _VISIBLE.get(each) or (f"<U+{ord(each):04X}>" if category(each)[0] in "CZM" else each)

    return text(re.sub(r"[^ -~]|(?<!\S) | (?!\S)", sign, changed))
