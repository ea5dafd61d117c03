"""Finding one's way around a JSON Schema."""

import marshal
from collections.abc import Callable, Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..values import Json, as_dict, as_list, as_str, freeze

DEFINITIONS = ("$defs", "definitions")


def subschemas(schema: Any, path: str = "", *, definitions: bool = True) -> Iterator[tuple[str, Any]]:
    """The schema and every schema inside it, each with its path. References are not followed."""
    yield path, schema
    schema = as_dict(schema)
    inner: dict[str, Any] = {}
    for keyword in ("properties", *(DEFINITIONS if definitions else ())):
        inner |= {f"{keyword}.{name}": item for name, item in as_dict(schema.get(keyword)).items()}
    for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
        inner |= {f"{keyword}.{index}": item for index, item in enumerate(as_list(schema.get(keyword)))}
    if isinstance(schema.get("items"), dict):
        inner["items"] = schema["items"]
    for step, item in inner.items():
        yield from subschemas(item, f"{path}.{step}", definitions=definitions)


def resolve(root: Json, reference: str) -> Any:
    """What a local `$ref` points to; None for any other."""
    if not reference.startswith("#"):
        return None
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        entries = {str(i): item for i, item in enumerate(target)} if isinstance(target, list) else as_dict(target)
        target = entries.get(step.replace("~1", "/").replace("~0", "~"))
    return target


def types_of(schema: Json) -> list[str]:
    declared = schema.get("type", [])
    return [as_str(kind) for kind in (declared if isinstance(declared, list) else [declared])]


def find_cycle(root: Json) -> list[str]:
    """The names along a circle of references, if there is one."""
    graph: dict[str, list[str]] = {}
    pending = ["#"]
    while pending:
        reference = pending.pop()
        if reference not in graph:
            inside = subschemas(resolve(root, reference), definitions=False)
            graph[reference] = [target for _, schema in inside if (target := as_str(as_dict(schema).get("$ref")))]
            pending += graph[reference]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return [reference.rpartition("/")[2] for reference in reversed(error.args[1])]
    return []


# Whether a JSON Schema is valid under draft 2020-12, and whether a value fits one.
#
# `jsonschema` is slow to import and slow to run. Most schemas use a few common keywords, and `is_plainly_valid` vouches
# for those. The library judges the rest, once in a process.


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
