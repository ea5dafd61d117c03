"""Rules on the schemas that the API compiles into a grammar: those of strict tools, and the output format's."""

from ...api.schema.json_schema import find_cycle, subschemas, types_of
from ...api.values import as_dict, as_list
from ..context import Context
from ..rule import Family, Hits, Rule, hit
from .capabilities import has_unknown_beta
from .strict_keywords import keywords, structure

FAMILY = Family(
    "Strict schemas",
    Rule(
        "strict-too-many-tools",
        "Over 20 strict tools.",
        "Too many strict tools ({count}). The maximum number of strict tools supported is 20. "
        "Try reducing the number of tools marked as strict.",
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
            if isinstance(schema, dict) and not has_unknown_beta(request):
                yield from structure(owner, path + step, schema, as_dict(root))
            yield from keywords(owner, path + step, as_dict(schema))
        if cycle := find_cycle(as_dict(root)):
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
