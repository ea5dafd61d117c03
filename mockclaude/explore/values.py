"""Finding a reply's words, or a call's arguments, in whatever objects an app keeps them in."""

import re
from collections.abc import Iterator, Mapping

_DEPTH = 5
_MOST_ITEMS = 200
_WORD = re.compile(r"[^\W\d_]+|[^\w\s\x00-\x7f]")  # letters, or a symbol such as an emoji


def leaves_of(value: object, depth: int = _DEPTH, *, keys: bool = False) -> Iterator[str | float]:
    """Its strings and numbers. No code of the app's is run, beyond that of a mapping."""
    if isinstance(value, str | int | float):
        yield value
        return
    if depth == 0:
        return
    if isinstance(value, list | tuple):
        items = list(value)
    else:
        fields = _fields_of(value)
        items = list(fields.values())
        if keys:
            items += fields.keys()
    for item in items[:_MOST_ITEMS]:
        yield from leaves_of(item, depth - 1, keys=keys)


def _fields_of(value: object) -> Mapping[object, object]:
    if isinstance(value, dict):
        return value
    if callable(value):  # a class, a function or a mock
        return {}
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def strings_of(value: object, *, keys: bool = False) -> list[str]:
    return [leaf for leaf in leaves_of(value, keys=keys) if isinstance(leaf, str)]


def words_of(value: object, *, keys: bool = False) -> set[str]:
    """Without numbers, which vary from run to run."""
    return set(_WORD.findall(" ".join(strings_of(value, keys=keys)).casefold()))
