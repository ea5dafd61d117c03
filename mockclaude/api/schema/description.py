"""The objects of a request: the SDK's parameter types, with the API's departures from them.

`sdk_types.json` is written by `python -m tests.api.sdk_types`. It gives each object's fields, where a name that ends in
`?` is optional. A type is one of:

    "str", "int", "float", "bool", "null", "any"
    "'5m'"                      that very string
    "TextBlock"                 another object
    {"list": T}, {"map": T}     an array of T, or an object whose values are T
    [T, U]                      either
"""

import json
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from . import departures

GENERATED = Path(__file__).with_name("sdk_types.json")


class Field(NamedTuple):
    type: Any
    required: bool


@cache
def _generated() -> dict[str, dict[str, Any]]:
    objects: dict[str, dict[str, Any]] = json.loads(GENERATED.read_bytes())
    return objects


@cache
def fields_of(owner: str) -> dict[str, Field]:
    written = [*_generated().get(owner, {}).items(), *departures.FIELDS.get(owner, {}).items()]
    return {name.removesuffix("?"): Field(kind, not name.endswith("?")) for name, kind in written}


def alternatives(kind: Any) -> list[Any]:
    listed = kind if isinstance(kind, list) else [kind]
    return [*listed, *(other for each in listed if isinstance(each, str) for other in departures.BESIDE.get(each, ()))]


def literals(kind: Any) -> list[str]:
    return [each.strip("'") for each in alternatives(kind) if isinstance(each, str) and each.startswith("'")]


def by_tag(names: list[str]) -> dict[str, str]:
    """Objects by their `type`, in the order in which the API lists the tags."""
    return dict(sorted((tag, name) for name in names for tag in literals(fields_of(name)["type"].type)))


def items_by_tag(owner: str, field: str) -> dict[str, str]:
    """The objects that an array may hold."""
    array = next(each for each in alternatives(fields_of(owner)[field].type) if isinstance(each, dict))
    return by_tag(alternatives(array["list"]))


def limits_of(owner: str, field: str) -> dict[str, Any]:
    return next((limits for place, limits in _limits_on(field) if fnmatchcase(owner, place)), {})


def _limits_on(field: str) -> list[tuple[str, dict[str, Any]]]:
    return [(place.partition(".")[0], each) for place, each in departures.LIMITS.items() if place.endswith(f".{field}")]
