"""The subset of JSON Schema that structured output and strict tools may use, one schema object at a time.

The authorities are the documentation's schema rules and what the SDK's `transform_schema` leaves in. The API also
refuses keywords that are in neither, but not for every type, so only those known to fail are listed.
"""

import re
from typing import Any

from ...api.schema.json_schema import DEFINITIONS, types_of
from ...api.values import Json, as_dict, as_int, as_list, as_str
from ..rule import Family, Hits, Rule, hit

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
_PYTHON_TYPES = {"string": (str,), "integer": (int, float), "number": (int, float), "boolean": (bool,)}
_ESCAPE_OR_CLASS = re.compile(r"\\[^1-9bB]|\[(?:\\.|[^\]\\])*\]")
_UNSUPPORTED_REGEX = re.compile(r"\(\?<?[=!]|\\[1-9bB]")

FAMILY = Family(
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


def keywords(owner: str, path: str, schema: Json) -> Hits:
    types = types_of(schema)
    if "object" in types and (extra := schema.get("additionalProperties")) is not False:
        value = "true" if extra is True else "object"
        yield hit("strict-additional-properties", path, owner=owner, value=value, variant=int(extra is not None))
    if any(item is True for item in as_dict(schema.get("properties")).values()):
        yield hit("strict-unsupported-keyword", path, owner=owner, kind="object", keyword="properties")
    for kind in types:
        if found := [keyword for keyword in _UNSUPPORTED.get(kind, "").split() if keyword in schema]:
            words = {"kind": kind, "keyword": ", ".join(found), "variant": int(len(found) > 1)}
            yield hit("strict-unsupported-keyword", f"{path}.{found[0]}", owner=owner, **words)
    if isinstance(schema.get("items"), list):
        yield hit("strict-unsupported-keyword", f"{path}.items", owner=owner, variant=2)
    if (as_int(schema.get("minItems")) or 0) > 1:
        yield hit("strict-min-items", f"{path}.minItems", owner=owner)
    if _UNSUPPORTED_REGEX.search(_ESCAPE_OR_CLASS.sub("x", as_str(schema.get("pattern"))[:2000])):
        yield hit("strict-regex", f"{path}.pattern", owner=owner)


def structure(owner: str, path: str, schema: Json, root: Json) -> Hits:
    yield from _combinators(owner, path, schema)
    yield from _literals(owner, path, schema)
    if _GIVE_A_TYPE.isdisjoint(schema):
        yield hit("strict-type-missing", path, owner=owner, schema=str(schema)[:200], variant=int(bool(schema)))
    if "string" in types_of(schema) and (format := as_str(schema.get("format"))) and format not in _FORMATS:
        yield hit("strict-format", f"{path}.format", owner=owner, format=format[:200])
    if (reference := as_str(schema.get("$ref"))) and not _is_defined(reference, root):
        yield hit("strict-reference", f"{path}.$ref", owner=owner, reference=reference[:200])


def _is_defined(reference: str, root: Json) -> bool:
    section, _, name = reference.removeprefix("#/").partition("/")
    names = as_dict(root.get(section)) if section in DEFINITIONS else {}
    return reference == "#" or name in names  # the root is refused as a cycle


def _combinators(owner: str, path: str, schema: Json) -> Hits:
    for variant, keyword in enumerate(("oneOf", "not")):
        if keyword in schema:
            yield hit("strict-combinator", f"{path}.{keyword}", owner=owner, variant=variant)
    if "anyOf" in schema and (beside := [keyword for keyword in _NOT_BESIDE_ANY_OF if keyword in schema]):
        yield hit("strict-combinator", f"{path}.anyOf", owner=owner, keywords=", ".join(beside), variant=2)
    parts = [as_dict(part) for part in as_list(schema.get("allOf"))]
    reasons = [
        f"schema {index} contains {keyword}"
        for index, part in enumerate(parts)
        for keyword in ("$ref", "anyOf", "allOf")
        if keyword in part
    ]
    if len({as_str(part.get("type")).replace("integer", "number") for part in parts} - {""}) > 1:
        reasons.append("their types differ")
    if reasons and len(parts) > 1:
        yield hit("strict-combinator", f"{path}.allOf", owner=owner, reason=reasons[0], variant=3)


def _literals(owner: str, path: str, schema: Json) -> Hits:
    values, declared = as_list(schema.get("enum")), schema.get("type")
    if any(isinstance(value, dict | list) for value in (*values, schema.get("const"))):
        yield hit("strict-enum-complex", path, owner=owner)
    for value in [value for value in values if not _is_of_type(value, declared)][:1]:
        yield hit("strict-enum-type", f"{path}.enum", owner=owner, value=value, declared=declared)


def _is_of_type(value: Any, declared: Any) -> bool:
    if isinstance(declared, list):
        return len(declared) < 2  # the API matches no value with a union
    return type(value) in _PYTHON_TYPES.get(as_str(declared), (type(value),))
