"""Whether a JSON Schema is valid under draft 2020-12, and whether a value fits one.

`jsonschema` is slow to import and slow to run. Most schemas use a few common keywords, and `is_plainly_valid` vouches
for those. The library judges the rest, once in a process.
"""

import marshal
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from .values import freeze

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


class Fault(NamedTuple):
    path: str  # empty, or starting with a dot
    is_tuple_items: bool  # `items` as a list, which earlier drafts allowed


def _are_distinct_strings(value: Any) -> bool:
    return type(value) is list and all(type(item) is str for item in value) and len(set(value)) == len(value)


def is_plainly_valid(schema: Any) -> bool:
    """False means only that the metaschema must decide."""
    if type(schema) is not dict:
        return type(schema) is bool
    return all(keyword in _PLAIN and _PLAIN[keyword](value) for keyword, value in schema.items())


_KINDS_OF_KEYWORD: dict[str, Callable[[Any], bool]] = {
    "type": lambda value: value in _TYPES or (_are_distinct_strings(value) and set() < set(value) <= set(_TYPES)),
    "title description format pattern $ref $schema $comment": lambda value: type(value) is str,
    "default const discriminator": lambda value: True,
    "enum examples": lambda value: type(value) is list,
    "required": _are_distinct_strings,
    "uniqueItems deprecated": lambda value: type(value) is bool,
    "minimum maximum exclusiveMinimum exclusiveMaximum": lambda value: type(value) in (int, float),
    "minLength maxLength minItems maxItems": lambda value: type(value) is int and value >= 0,
    "items additionalProperties propertyNames not": is_plainly_valid,
    "properties $defs definitions": lambda value: type(value) is dict and all(map(is_plainly_valid, value.values())),
    "anyOf oneOf allOf prefixItems": lambda value: (
        type(value) is list and bool(value) and all(map(is_plainly_valid, value))
    ),
}
_PLAIN = {keyword: test for keywords, test in _KINDS_OF_KEYWORD.items() for keyword in keywords.split()}


def faults(schema: Any) -> tuple[Fault, ...]:
    try:
        return () if is_plainly_valid(schema) else _faults(freeze(schema))
    except RecursionError:  # too deep to judge
        return ()


@lru_cache(maxsize=1024)
def _faults(frozen: bytes) -> tuple[Fault, ...]:
    from jsonschema import Draft202012Validator

    found = []
    for error in Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(marshal.loads(frozen)):
        path = "".join(f".{step}" for step in error.absolute_path)
        is_keyword = path.endswith(".items") and not path.endswith(".properties.items")
        found.append(Fault(path, is_keyword and isinstance(error.instance, list)))
    return tuple(dict.fromkeys(found))


def misfit(schema: Any, value: Any) -> str | None:
    """Why the value does not fit. None if it does, or if that cannot be told."""
    return _misfit(freeze([schema, value]))


@lru_cache(maxsize=1024)
def _misfit(frozen: bytes) -> str | None:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    if b"pattern" in frozen:  # Python's dialect is not the API's, and a pattern can run for ever
        return None
    schema, value = marshal.loads(frozen)
    try:
        # An empty registry, so that no reference is ever fetched.
        error = next(iter(Draft202012Validator(schema, registry=Registry()).iter_errors(value)), None)
    except Exception:  # a reference that leads nowhere, or round in a circle
        return None
    return None if error is None else error.message[:200]
