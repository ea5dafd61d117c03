"""The objects of a request: the SDK's parameter types, with the API's departures from them.

`sdk_types.json` is written by `python -m tests.tools.sdk_types`. It gives each object's fields, where a name that ends
in `?` is optional. A type is one of:

    "str", "int", "float", "bool", "null", "any"
    "'5m'"                      that very string
    "TextBlock"                 another object
    {"list": T}, {"map": T}     an array of T, or an object whose values are T
    [T, U]                      either
"""

import json
import re
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from . import departures

GENERATED = Path(__file__).with_name("sdk_types.json")

_DATED = re.compile(r"([a-z0-9_]+)_(20\d\d[01]\d[0-3]\d)")


class Field(NamedTuple):
    type: Any
    required: bool


@cache
def _generated() -> dict[str, dict[str, Any]]:
    objects: dict[str, dict[str, Any]] = json.loads(GENERATED.read_bytes())
    return objects


@cache
def fields_of(owner: str) -> dict[str, Field]:
    generated = _generated().get(owner, {})
    corrected = departures.FIELDS.get(owner, {})
    fields = {}
    for name, kind in [*generated.items(), *corrected.items()]:
        required = not name.endswith("?")
        fields[name.removesuffix("?")] = Field(kind, required)
    return fields


def alternatives(kind: Any) -> list[Any]:
    listed = kind if isinstance(kind, list) else [kind]
    found = list(listed)
    for each in listed:
        if isinstance(each, str):
            found += departures.BESIDE.get(each, ())
    return found


def literals(kind: Any) -> list[str]:
    found = []
    for each in alternatives(kind):
        if isinstance(each, str) and each.startswith("'"):
            found.append(each.strip("'"))
    return found


def by_tag(names: list[str]) -> dict[str, str]:
    """Objects by their `type`, in the order in which the API lists the tags."""
    pairs = []
    for name in names:
        field = fields_of(name)["type"]
        for tag in literals(field.type):
            pairs.append((tag, name))
    return dict(sorted(pairs))


def items_by_tag(owner: str, field: str) -> dict[str, str]:
    """The objects that an array may hold."""
    options = alternatives(fields_of(owner)[field].type)
    array = next(each for each in options if isinstance(each, dict))
    return by_tag(alternatives(array["list"]))


def limits_of(owner: str, field: str) -> dict[str, Any]:
    for place, limits in departures.LIMITS.items():
        owners, _, name = place.partition(".")
        if name == field and fnmatchcase(owner, owners):
            return limits
    return {}


def is_newer_name(name: str, expected: str) -> bool:
    """Tells a tool that is newer than the description from one that is misspelt.

    It is newer if it is another version of a dated name among the `expected`, or is later than all and like none.
    """
    dated = _DATED.fullmatch(name)
    known = _DATED.findall(expected)
    if not dated or not known:
        return False

    stem, date = dated.groups()
    stems, dates = zip(*known, strict=True)
    if stem in stems:
        return True
    return date > max(dates) and not get_close_matches(stem, stems, cutoff=0.85)
