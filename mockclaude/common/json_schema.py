"""Finding one's way around a JSON Schema."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

from .values import Json, as_dict, as_list, as_str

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
