"""Where two strings differ, found in a time that grows with their length and not with its square.

A sentence or line that occurs once in each string is a landmark, and difflib lines the landmarks up. Between two of
them the strings are walked side by side: an edit starts where they part, and ends at the nearest place where they agree
again. The walk needs no spaces or line breaks, so it also serves for JSON, base64 and text that repeats itself.
"""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from ..api.values import shared_length

_SENTENCE = re.compile(r"[^\n.!?。]+")
_MOST_LANDMARKS = 1000  # difflib can take the square of this
_AGREEMENT = 16  # characters in a row. Fewer may be alike by chance
_PROBES = 64  # the places tried in one search for an agreement


class Span(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


class Edit(NamedTuple):
    """A part of the old string, and the part of the new one that took its place. Either may be empty."""

    old: Span
    new: Span


def edits_between(before: str, after: str) -> Iterator[Edit]:
    """The edits that turn one string into the other, in order."""
    whole = Edit(Span(0, len(before)), Span(0, len(after)))
    for gap in _between_landmarks(before, after, _narrowed(before, after, whole)):
        yield from _walk(before, after, gap)


def _narrowed(before: str, after: str, edit: Edit) -> Edit:
    """The edit without what its two sides share at the start and at the end."""
    old = edit.old.of(before)
    new = edit.new.of(after)
    head = shared_length(old, new)
    tail = shared_length(old[head:][::-1], new[head:][::-1])
    return Edit(
        Span(edit.old.start + head, edit.old.end - tail),
        Span(edit.new.start + head, edit.new.end - tail),
    )


def _between_landmarks(before: str, after: str, whole: Edit) -> Iterator[Edit]:
    old_spans = _unique_sentences(before, whole.old)
    new_spans = _unique_sentences(after, whole.new)
    shared = [sentence for sentence in old_spans if sentence in new_spans]
    step = len(shared) // _MOST_LANDMARKS + 1
    in_old_order = shared[::step]
    in_new_order = sorted(in_old_order, key=new_spans.__getitem__)
    matcher = SequenceMatcher(None, in_old_order, in_new_order, autojunk=False)

    old = whole.old.start
    new = whole.new.start
    for run in matcher.get_matching_blocks():
        for sentence in in_old_order[run.a : run.a + run.size]:
            old_span = old_spans[sentence]
            new_span = new_spans[sentence]
            yield Edit(Span(old, old_span.start), Span(new, new_span.start))
            old = old_span.end
            new = new_span.end
    yield Edit(Span(old, whole.old.end), Span(new, whole.new.end))


def _unique_sentences(text: str, span: Span) -> dict[str, Span]:
    sentences = list(_SENTENCE.finditer(text, span.start, span.end))
    counts = Counter(found[0] for found in sentences)
    return {found[0]: Span(*found.span()) for found in sentences if counts[found[0]] == 1}


def _walk(before: str, after: str, gap: Edit) -> Iterator[Edit]:
    if gap.old.of(before) == gap.new.of(after):
        return
    old, new = _narrowed(before, after, gap)
    while old.start < old.end or new.start < new.end:
        old_next, new_next = _next_agreement(before, after, Edit(old, new))
        edit = Edit(Span(old.start, old_next), Span(new.start, new_next))
        yield _narrowed(before, after, edit)
        same = shared_length(before[old_next : old.end], after[new_next : new.end])
        old = Span(old_next + same, old.end)
        new = Span(new_next + same, new.end)


def _next_agreement(before: str, after: str, rest: Edit) -> tuple[int, int]:
    """The nearest position in each string from which they agree, or else the ends. The search widens by steps."""
    old, new = rest
    reach = _PROBES
    while True:
        found = []
        last_start = min(old.start + reach, old.end - _AGREEMENT)
        limit = min(new.start + reach + _AGREEMENT, new.end)
        for start in range(old.start, last_start + 1, reach // _PROBES):
            match = after.find(before[start : start + _AGREEMENT], new.start, limit)
            if match >= 0:
                found.append((start, match))
        if found:
            return min(found, key=sum)
        if old.start + reach >= old.end and new.start + reach >= new.end:
            return old.end, new.end
        reach *= 4
