"""Rules on the schemas that the API compiles into a grammar: those of strict tools, and the output format's."""

import re
from graphlib import CycleError, TopologicalSorter

from ...common.json_schema import resolve, subschemas, types_of
from ...common.values import Json, as_dict, as_int, as_list, as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit

_NUMBER_KEYWORDS = ("minimum", "maximum", "multipleOf")
_ESCAPE_OR_CLASS = re.compile(r"\\[^1-9bB]|\[(?:\\.|[^\]\\])*\]")
_UNSUPPORTED_REGEX = re.compile(r"\(\?<?[=!]|\\[1-9bB]")

FAMILY = Family(
    "Strict schemas",
    Rule(
        "strict-too-many-tools",
        "Over 20 strict tools.",
        "Too many strict tools ({count}). The maximum number of strict tools supported is 20. "
        "Try reducing the number of tools marked as strict.",
    ),
    Rule(
        "strict-additional-properties",
        "An object lacks `additionalProperties: false`.",
        "{owner}: For 'object' type, 'additionalProperties' must be explicitly set to false",
    ),
    Rule(
        "strict-unsupported-keyword",
        "A number has `minimum`, `maximum` or `multipleOf`, or a property's schema is `true`.",
        "{owner}: For '{kind}' type, property '{keyword}' is not supported",
    ),
    Rule(
        "strict-min-items",
        "`minItems` is above 1.",
        "{owner}: For 'array' type, 'minItems' values other than 0 or 1 are not supported",
    ),
    Rule(
        "strict-regex",
        "A pattern has a lookaround, a backreference or `\\b`.",
        "{owner}: Invalid regex in pattern field",
    ),
    Rule(
        "strict-recursive",
        "References form a cycle.",
        "{owner}: Invalid schema: Circular reference detected in schema definitions: {cycle}. "
        "Self-referencing or mutually-referencing definitions are not supported.",
    ),
    Rule(
        "strict-too-many-optional",
        "Over 24 optional parameters in the whole request.",
        "Schemas contains too many optional parameters ({count}), which would make grammar compilation inefficient. "
        "Reduce the number of optional parameters in your tool schemas (limit: 24).",
    ),
    Rule(
        "strict-too-many-unions",
        "Over 16 parameters with union types in the whole request.",
        "Schemas contains too many parameters with union types ({count} parameters with type arrays or anyOf). "
        "This causes exponential compilation cost. Reduce the number of nullable or union-typed parameters "
        "(limit: 16 parameters with unions).",
    ),
)


@FAMILY.check("new tools", ".output_config", ".output_format")
def strict_schemas(context: Context) -> Hits:
    request = context.request
    if not context.fresh_tools and not request.output_format:
        return
    strict = {i: tool for i, tool in enumerate(request.tools.items) if tool.get("strict") is True}
    # (the API's name for it, its path, the schema)
    schemas = [(f"tools.{i}.custom", f"tools.{i}.input_schema", tool.get("input_schema")) for i, tool in strict.items()]
    # Whether deferred tools count towards the limits is unknown.
    loaded = [tool.get("input_schema") for tool in strict.values() if not tool.get("defer_loading")]
    if len(loaded) > 20:
        yield hit("strict-too-many-tools", "tools", count=len(loaded))
    if request.output_format:
        path = "output_format.schema" if request.fields.get("output_format") else "output_config.format.schema"
        schemas.append((path, path, request.output_format.get("schema")))
        loaded.append(request.output_format.get("schema"))
    for owner, path, root in schemas:
        for step, schema in subschemas(root):
            yield from _keywords(owner, path + step, as_dict(schema))
        if cycle := _find_cycle(as_dict(root)):
            yield hit("strict-recursive", path, owner=owner, cycle=" -> ".join(cycle))

    optional = unions = 0
    for schema in (as_dict(schema) for root in loaded for _, schema in subschemas(root)):
        for name, parameter in as_dict(schema.get("properties")).items():
            optional += name not in as_list(schema.get("required"))
            unions += "anyOf" in as_dict(parameter) or len(types_of(as_dict(parameter))) > 1
    if optional > 24:
        yield hit("strict-too-many-optional", "tools", count=optional)
    if unions > 16:
        yield hit("strict-too-many-unions", "tools", count=unions)


def _keywords(owner: str, path: str, schema: Json) -> Hits:
    types = types_of(schema)
    if "object" in types and schema.get("additionalProperties") is not False:
        yield hit("strict-additional-properties", path, owner=owner)
    if any(item is True for item in as_dict(schema.get("properties")).values()):
        yield hit("strict-unsupported-keyword", path, owner=owner, kind="object", keyword="properties")
    for kind in (kind for kind in types if kind in ("number", "integer")):
        for keyword in (keyword for keyword in _NUMBER_KEYWORDS if keyword in schema):
            yield hit("strict-unsupported-keyword", f"{path}.{keyword}", owner=owner, kind=kind, keyword=keyword)
    if (as_int(schema.get("minItems")) or 0) > 1:
        yield hit("strict-min-items", f"{path}.minItems", owner=owner)
    if _UNSUPPORTED_REGEX.search(_ESCAPE_OR_CLASS.sub("x", as_str(schema.get("pattern"))[:2000])):
        yield hit("strict-regex", f"{path}.pattern", owner=owner)


def _find_cycle(root: Json) -> list[str]:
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
