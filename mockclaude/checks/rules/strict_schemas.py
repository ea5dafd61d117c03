"""Rules on the schemas that the API compiles into a grammar: those of strict tools, and the output format's.

They may use only a subset of JSON Schema. The authorities are the documentation's schema rules and what the SDK's
`transform_schema` leaves in. The API also refuses keywords that are in neither, but not for every type, so only those
known to fail are listed.
"""

import re
from typing import Any, NamedTuple

from ...api.conversation.request import Request
from ...api.schema.json_schema import DEFINITIONS, find_cycle, subschemas, types_of
from ...api.values import Json, as_dict, as_int, as_list, as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit
from .envelope import has_unknown_beta

_MOST_TOOLS = 20
_MOST_OPTIONAL = 24
_MOST_UNIONS = 16

LIMITS = Family(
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


class _StrictSchema(NamedTuple):
    owner: str  # the API's name for it
    path: str
    root: Any
    is_deferred: bool = False  # whether such tools count towards the limits is unknown


@LIMITS.check("new tool.strict", ".output_config", ".output_format")
def strict_schemas(context: Context) -> Hits:
    """Applies the rules of `KEYWORDS` too, since the API reports on one schema at a time."""
    request = context.request
    if not context.fresh_tools and not request.output_format:
        return
    schemas = _tool_schemas(request)
    count = sum(not schema.is_deferred for schema in schemas)
    if count > _MOST_TOOLS:
        yield hit("strict-too-many-tools", "tools", count=count)

    if request.output_format:
        schemas.append(_output_schema(request))
    for schema in schemas:
        yield from _whole_schema(request, schema)
    yield from _parameter_totals([schema.root for schema in schemas if not schema.is_deferred])


def _tool_schemas(request: Request) -> list[_StrictSchema]:
    schemas = []
    for index, tool in enumerate(request.tools.items):
        if tool.get("strict") is True:
            schema = _StrictSchema(
                owner=f"tools.{index}.custom",
                path=f"tools.{index}.input_schema",
                root=tool.get("input_schema"),
                is_deferred=bool(tool.get("defer_loading")),
            )
            schemas.append(schema)
    return schemas


def _output_schema(request: Request) -> _StrictSchema:
    path = "output_config.format.schema"
    if request.fields.get("output_format"):
        path = "output_format.schema"
    return _StrictSchema(path, path, request.output_format.get("schema"))


def _whole_schema(request: Request, strict: _StrictSchema) -> Hits:
    owner = strict.owner
    root = as_dict(strict.root)
    for steps, schema in subschemas(strict.root):
        path = strict.path + steps
        if isinstance(schema, dict) and not has_unknown_beta(request):
            yield from _structure(owner, path, schema, root)
        yield from _keywords(owner, path, as_dict(schema))

    cycle = find_cycle(root)
    if cycle:
        yield hit("strict-recursive", strict.path, owner=owner, cycle=" -> ".join(cycle))


def _parameter_totals(roots: list[Any]) -> Hits:
    optional = 0
    unions = 0
    for root in roots:
        for _, subschema in subschemas(root):
            schema = as_dict(subschema)
            required = as_list(schema.get("required"))
            for name, parameter in as_dict(schema.get("properties")).items():
                if name not in required:
                    optional += 1
                if _is_union(as_dict(parameter)):
                    unions += 1

    if optional > _MOST_OPTIONAL:
        yield hit("strict-too-many-optional", "tools", count=optional)
    if unions > _MOST_UNIONS:
        yield hit("strict-too-many-unions", "tools", count=unions)


def _is_union(schema: Json) -> bool:
    return "anyOf" in schema or len(types_of(schema)) > 1


_DOCS = "documented: structured outputs, schema rules"
_NUMBER_KEYWORDS = "exclusiveMaximum exclusiveMinimum maximum minimum multipleOf"
# `minLength` and `maxLength` are documented as unsupported, and recorded as accepted.
_UNSUPPORTED = {
    "number": _NUMBER_KEYWORDS,
    "integer": _NUMBER_KEYWORDS,
    "array": "contains maxContains maxItems minContains prefixItems unevaluatedItems uniqueItems",
    "object": "dependencies dependentRequired dependentSchemas else if maxProperties minProperties patternProperties "
    "propertyNames then unevaluatedProperties",
}
_NOT_BESIDE_ANY_OF = ("additionalProperties", "discriminator", "properties", "required", "type")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_GIVE_A_TYPE = frozenset({"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"})
_PYTHON_TYPES = {
    "string": (str,),
    "integer": (int, float),
    "number": (int, float),
    "boolean": (bool,),
}
_ESCAPE_OR_CLASS = re.compile(r"\\[^1-9bB]|\[(?:\\.|[^\]\\])*\]")
_UNSUPPORTED_REGEX = re.compile(r"\(\?<?[=!]|\\[1-9bB]")
_LONGEST_PATTERN_READ = 2000
_LONGEST_QUOTE = 200

KEYWORDS = Family(
    "Keywords in strict schemas",
    Rule(
        "strict-additional-properties",
        "An object lacks `additionalProperties: false`.",
        "{owner}: For 'object' type, 'additionalProperties' must be explicitly set to false",
        variants=(
            "{owner}: For 'object' type, 'additionalProperties: {value}' is not supported. "
            "Please set 'additionalProperties' to false",
        ),
    ),
    Rule(
        "strict-unsupported-keyword",
        "A bound on a number, an array or an object, a tuple, a condition, or a property whose schema is `true`.",
        "{owner}: For '{kind}' type, property '{keyword}' is not supported",
        variants=(
            "{owner}: For '{kind}' type, properties {keyword} are not supported",
            "{owner}: Invalid schema: Array types must be specified with a single object schema for 'items'.",
        ),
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
        "strict-combinator",
        "`oneOf`, `not`, `anyOf` beside `type` or `properties`, or an `allOf` that cannot be merged.",
        "{owner}: Schema type 'oneOf' is not supported",
        f"{_DOCS}; reported: vercel/ai pull 16612",
        variants=(
            "{owner}: Schema keyword 'not' is not supported",
            "{owner}: For 'anyOf', '{keywords}' is not supported",
            "{owner}: Cannot merge allOf schemas: {reason}",
        ),
    ),
    Rule(
        "strict-enum-type",
        "An `enum` stands beside a list of types, or holds a value of another type.",
        "{owner}: Invalid schema: Enum value {value!r} does not match declared type '{declared}'",
        "reported: BerriAI/litellm pull 37882",
    ),
    Rule(
        "strict-enum-complex",
        "An `enum` or `const` holds an object or an array.",
        "{owner}: an enum or const may hold only strings, numbers, booleans and null",
        _DOCS,
        own_words=True,
    ),
    Rule(
        "strict-format",
        f"A string's `format` is none of {', '.join(_FORMATS)}.",
        "{owner}: For 'string' type, format '{format}' is not supported",
        _DOCS,
    ),
    Rule(
        "strict-type-missing",
        "A schema takes any value, as one for `Any` does.",
        "{owner}: Empty schema ({{}}) that accepts any JSON value is not supported. Please specify a concrete type.",
        "the SDK's `transform_schema`; reported: dxos/dxos pull 12752",
        variants=("{owner}: Invalid schema: Schema type is missing for schema: {schema}",),
    ),
    Rule(
        "strict-reference",
        "A `$ref` is external, or names no entry of `$defs` or `definitions`.",
        "{owner}: Invalid schema: Reference to non-existent definition: {reference}",
        _DOCS,
    ),
)


def _structure(owner: str, path: str, schema: Json, root: Json) -> Hits:
    """What an unknown beta may allow in one schema object."""
    yield from _combinators(owner, path, schema)
    yield from _literals(owner, path, schema)

    if _GIVE_A_TYPE.isdisjoint(schema):
        variant = 1 if schema else 0
        yield hit("strict-type-missing", path, owner=owner, schema=str(schema)[:_LONGEST_QUOTE], variant=variant)

    format = as_str(schema.get("format"))
    if format and format not in _FORMATS and "string" in types_of(schema):
        yield hit("strict-format", f"{path}.format", owner=owner, format=format[:_LONGEST_QUOTE])

    reference = as_str(schema.get("$ref"))
    if reference and not _is_defined(reference, root):
        yield hit("strict-reference", f"{path}.$ref", owner=owner, reference=reference[:_LONGEST_QUOTE])


def _is_defined(reference: str, root: Json) -> bool:
    if reference == "#":
        return True  # the root is refused as a cycle
    section, _, name = reference.removeprefix("#/").partition("/")
    return section in DEFINITIONS and name in as_dict(root.get(section))


def _combinators(owner: str, path: str, schema: Json) -> Hits:
    if "oneOf" in schema:
        yield hit("strict-combinator", f"{path}.oneOf", owner=owner)
    if "not" in schema:
        yield hit("strict-combinator", f"{path}.not", owner=owner, variant=1)
    if "anyOf" in schema:
        beside = [keyword for keyword in _NOT_BESIDE_ANY_OF if keyword in schema]
        if beside:
            yield hit("strict-combinator", f"{path}.anyOf", owner=owner, keywords=", ".join(beside), variant=2)

    parts = [as_dict(part) for part in as_list(schema.get("allOf"))]
    reason = _why_not_merged(parts)
    if reason:
        yield hit("strict-combinator", f"{path}.allOf", owner=owner, reason=reason, variant=3)


def _why_not_merged(parts: list[Json]) -> str | None:
    """Why the API cannot make one schema of the parts of an `allOf`."""
    if len(parts) < 2:
        return None
    for index, part in enumerate(parts):
        for keyword in ("$ref", "anyOf", "allOf"):
            if keyword in part:
                return f"schema {index} contains {keyword}"

    types = {as_str(part.get("type")).replace("integer", "number") for part in parts}
    types.discard("")
    if len(types) > 1:
        return "their types differ"
    return None


def _literals(owner: str, path: str, schema: Json) -> Hits:
    members = as_list(schema.get("enum"))
    literals = [*members, schema.get("const")]
    if any(isinstance(value, dict | list) for value in literals):
        yield hit("strict-enum-complex", path, owner=owner)

    declared = schema.get("type")
    for value in members:
        if not _is_of_type(value, declared):
            yield hit("strict-enum-type", f"{path}.enum", owner=owner, value=value, declared=declared)
            return


def _is_of_type(value: Any, declared: Any) -> bool:
    if isinstance(declared, list):
        return len(declared) < 2  # the API matches no value with a union
    python_types = _PYTHON_TYPES.get(as_str(declared))
    return python_types is None or type(value) in python_types


def _keywords(owner: str, path: str, schema: Json) -> Hits:
    """What one schema object may not hold, under any beta."""
    types = types_of(schema)
    if "object" in types:
        yield from _additional_properties(owner, path, schema)

    properties = as_dict(schema.get("properties"))
    if any(value is True for value in properties.values()):
        yield hit("strict-unsupported-keyword", path, owner=owner, kind="object", keyword="properties")
    for kind in types:
        yield from _unsupported_for_type(owner, path, schema, kind)
    if isinstance(schema.get("items"), list):
        yield hit("strict-unsupported-keyword", f"{path}.items", owner=owner, variant=2)

    min_items = as_int(schema.get("minItems"))
    if min_items is not None and min_items > 1:
        yield hit("strict-min-items", f"{path}.minItems", owner=owner)

    # What is escaped, or stands in a character class, only looks like a lookaround or a backreference.
    pattern = as_str(schema.get("pattern"))[:_LONGEST_PATTERN_READ]
    if _UNSUPPORTED_REGEX.search(_ESCAPE_OR_CLASS.sub("x", pattern)):
        yield hit("strict-regex", f"{path}.pattern", owner=owner)


def _additional_properties(owner: str, path: str, schema: Json) -> Hits:
    setting = schema.get("additionalProperties")
    if setting is None:
        yield hit("strict-additional-properties", path, owner=owner)
    elif setting is True:
        yield hit("strict-additional-properties", path, owner=owner, value="true", variant=1)
    elif setting is not False:
        yield hit("strict-additional-properties", path, owner=owner, value="object", variant=1)


def _unsupported_for_type(owner: str, path: str, schema: Json, kind: str) -> Hits:
    unsupported = _UNSUPPORTED.get(kind, "").split()
    found = [keyword for keyword in unsupported if keyword in schema]
    if found:
        yield hit(
            "strict-unsupported-keyword",
            f"{path}.{found[0]}",
            owner=owner,
            kind=kind,
            keyword=", ".join(found),
            variant=1 if len(found) > 1 else 0,
        )
