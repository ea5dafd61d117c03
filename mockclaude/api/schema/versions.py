"""Tells a tool that is newer than our tables from one that is misspelt."""

import re
from difflib import get_close_matches

_DATED = re.compile(r"([a-z0-9_]+)_(20\d\d[01]\d[0-3]\d)")


def is_newer_name(name: str, expected: str) -> bool:
    """Whether it is another version of a dated name among the `expected`, or later than all and like none."""
    dated, known = _DATED.fullmatch(name), _DATED.findall(expected)
    if not dated or not known:
        return False
    stem, date = dated.groups()
    stems, dates = zip(*known, strict=True)
    return stem in stems or (date > max(dates) and not get_close_matches(stem, stems, cutoff=0.85))
