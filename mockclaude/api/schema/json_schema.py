"""JSON Schemas: finding one's way around them, whether one is valid under draft 2020-12, and whether a value fits one.

`jsonschema` is slow to import and slow to run. So it is imported when it is first needed, and is asked each distinct
question once in a process.
"""

import marshal
from collections.abc import Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..values import Json, as_dict, as_list, as_str, freeze

DEFINITIONS = ("$defs", "definitions")
_COMBINATIONS = ("anyOf", "oneOf", "allOf", "prefixItems")


def subschemas(schema: Any, path: str = "", *, definitions: bool = True) -> Iterator[tuple[str, Any]]:
    """The schema and every schema inside it, each with its path. References are not followed."""
    yield path, schema

    schema = as_dict(schema)
    keywords = ["properties"]
    if definitions:
        keywords += DEFINITIONS

    inner: dict[str, Any] = {}
    for keyword in keywords:
        for name, item in as_dict(schema.get(keyword)).items():
            inner[f"{keyword}.{name}"] = item
    for keyword in _COMBINATIONS:
        for index, item in enumerate(as_list(schema.get(keyword))):
            inner[f"{keyword}.{index}"] = item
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
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        name = step.replace("~1", "/").replace("~0", "~")
        target = as_dict(target).get(name)
    return target


def types_of(schema: Json) -> list[str]:
    declared = schema.get("type", [])
    if isinstance(declared, list):
        return [as_str(kind) for kind in declared]
    return [as_str(declared)]


def find_cycle(root: Json) -> list[str]:
    """The names along a circle of references, if there is one."""
    graph: dict[str, list[str]] = {}
    pending = ["#"]
    while pending:
        reference = pending.pop()
        if reference not in graph:
            graph[reference] = _references_in(resolve(root, reference))
            pending += graph[reference]

    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = reversed(error.args[1])
        return [reference.rpartition("/")[2] for reference in cycle]
    return []


def _references_in(schema: Any) -> list[str]:
    references = []
    for _, inner in subschemas(schema, definitions=False):
        reference = as_str(as_dict(inner).get("$ref"))
        if reference:
            references.append(reference)
    return references


class Fault(NamedTuple):
    """A place where a schema breaks the metaschema."""

    path: str  # empty, or starting with a dot
    is_tuple_items: bool  # `items` as a list, which earlier drafts allowed


def faults(schema: Any) -> tuple[Fault, ...]:
    return _faults(freeze(schema))


@lru_cache(maxsize=8192)  # one request may defer thousands of tools
def _faults(frozen: bytes) -> tuple[Fault, ...]:
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    try:
        errors = list(validator.iter_errors(marshal.loads(frozen)))
    except RecursionError:  # too deep to judge
        return ()

    found = []
    for error in errors:
        path = "".join(f".{step}" for step in error.absolute_path)
        is_keyword = path.endswith(".items") and not path.endswith(".properties.items")
        is_tuple_items = is_keyword and isinstance(error.instance, list)
        found.append(Fault(path, is_tuple_items))
    return tuple(dict.fromkeys(found))


def misfit(schema: Any, value: Any) -> str | None:
    """Why the value does not fit. None if it does, or if that cannot be told."""
    return _misfit(freeze([schema, value]))


@lru_cache(maxsize=1024)
def _misfit(frozen: bytes) -> str | None:
    if b"pattern" in frozen:  # Python's dialect is not the API's, and a pattern can run for ever
        return None

    from jsonschema import Draft202012Validator
    from referencing import Registry

    schema, value = marshal.loads(frozen)
    try:
        # An empty registry, so that no reference is ever fetched.
        validator = Draft202012Validator(schema, registry=Registry())
        error = next(iter(validator.iter_errors(value)), None)
    except Exception:  # a reference that leads nowhere, or round in a circle
        return None
    if error is None:
        return None
    return str(error.message)[:200]
