"""A plausible value for a JSON Schema."""

import json
import math
import re
from typing import Any

from ..api.schema.json_schema import resolve, types_of
from ..api.values import Json, as_dict, as_int, as_list, as_str
from .patterns import text_matching

_MAX_DEPTH = 48
_MAX_VALUES = 10_000  # a schema cannot make the server build something huge
_DESCRIBED_KEYWORD = re.compile(r", ([a-zA-Z]+): ")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_FORMATS = {
    "date-time": "2026-01-15T09:30:00Z",
    "date": "2026-01-15",
    "time": "09:30:00Z",
    "duration": "PT15M",
    "email": "someone@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}


def instance_of(schema: Json, variant: int = 0) -> Any:
    """Holds the required properties only. Another `variant` gives other values, where the schema leaves room."""
    return _Builder(schema).build(variant)


class _TooDeep(Exception):
    pass


class _Builder:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._values = 0

    def build(self, variant: int) -> Any:
        try:
            return self._value(self._root, variant, 0, ())
        except _TooDeep:
            return {}

    def _value(self, schema: Any, variant: int, depth: int, inside: tuple[str, ...]) -> Any:
        schema, self._values = _with_described_limits(as_dict(schema)), self._values + 1
        reference = as_str(schema.get("$ref"))
        if depth > _MAX_DEPTH or self._values > _MAX_VALUES or reference in inside:
            raise _TooDeep
        if reference:
            return self._value(
                _merged(schema, "$ref", resolve(self._root, reference)), variant, depth + 1, (*inside, reference)
            )
        if parts := as_list(schema.get("allOf")):
            parts = [resolve(self._root, as_str(as_dict(part).get("$ref"))) or part for part in parts]
            return self._value(_merged(schema, "allOf", *parts), variant, depth + 1, inside)
        for keyword in ("anyOf", "oneOf"):
            if options := as_list(schema.get(keyword)):
                return self._first_possible(
                    [_merged(schema, keyword, option) for option in options], variant, depth, inside
                )
        if "const" in schema:
            return schema["const"]
        if choices := as_list(schema.get("enum")):
            return choices[variant % len(choices)]
        types = types_of(schema) or ["object" if "properties" in schema else "array" if "items" in schema else "string"]
        if len(types) > 1:
            return self._first_possible([{**schema, "type": kind} for kind in types], variant, depth, inside)
        match types[0]:
            case "object":
                return self._object(schema, variant, depth, inside)
            case "array":
                return self._array(schema, variant, depth, inside)
            case "integer" | "number":
                return _number(schema, variant, whole=types[0] == "integer")
            case "boolean":
                return variant % 2 == 1
            case "null":
                return None
        return _string(schema, variant)

    def _first_possible(self, options: list[Json], variant: int, depth: int, inside: tuple[str, ...]) -> Any:
        for option in sorted(options, key=lambda option: option.get("type") == "null"):
            try:
                return self._value(option, variant, depth + 1, inside)
            except _TooDeep:
                continue
        raise _TooDeep

    def _object(self, schema: Json, variant: int, depth: int, inside: tuple[str, ...]) -> Json:
        properties = as_dict(schema.get("properties"))
        names = dict.fromkeys(map(as_str, as_list(schema.get("required"))))
        for name in [*properties, *(f"key{index}" for index in range(_bound(schema, "minProperties", 0)))]:
            if len(names) < _bound(schema, "minProperties", 0):
                names[name] = None
        rest = schema.get("additionalProperties")
        return {name: self._value(properties.get(name, rest), variant, depth + 1, inside) for name in names}

    def _array(self, schema: Json, variant: int, depth: int, inside: tuple[str, ...]) -> list[Any]:
        fixed, least = as_list(schema.get("prefixItems")), _bound(schema, "minItems", 0)
        count = min(max(least, len(fixed), 1), _bound(schema, "maxItems", _MAX_VALUES))
        items = (fixed + [schema.get("items")] * count)[:count]
        try:
            return [self._value(item, variant + index, depth + 1, inside) for index, item in enumerate(items)]
        except _TooDeep:
            if least:
                raise
            return []


def _with_described_limits(schema: Json) -> Json:
    """The SDK moves what the API cannot enforce into the description, as `{minimum: 5}`, and checks it later."""
    described = as_str(schema.get("description")).rpartition("\n\n")[2]
    if not (described.startswith("{") and described.endswith("}")):
        return schema
    _, *parts = _DESCRIBED_KEYWORD.split(f", {described[1:-1]}")
    limits = dict(zip(parts[::2], parts[1::2], strict=True))
    numbers = {key: json.loads(text) for key, text in limits.items() if _NUMBER.fullmatch(text)}
    return {**{key: limits[key] for key in ("pattern", "format") if key in limits}, **numbers, **schema}


def _merged(schema: Json, keyword: str, *parts: Any) -> Json:
    merged = {key: value for key, value in schema.items() if key != keyword}
    for part in map(as_dict, parts):
        properties = {**as_dict(merged.get("properties")), **as_dict(part.get("properties"))}
        required = [*as_list(merged.get("required")), *as_list(part.get("required"))]
        merged |= {**part, **({"properties": properties, "required": required} if properties or required else {})}
    return merged


def _bound(schema: Json, keyword: str, default: int) -> int:
    value = as_int(schema.get(keyword))
    return default if value is None else max(0, min(value, _MAX_VALUES))


def _number(schema: Json, variant: int, *, whole: bool) -> float:
    given = {key: value for key, value in schema.items() if type(value) in (int, float) and abs(value) < 1e100}
    low = max(given.get("minimum", -math.inf), given.get("exclusiveMinimum", -math.inf))
    high = min(given.get("maximum", math.inf), given.get("exclusiveMaximum", math.inf))
    step = given["multipleOf"] if given.get("multipleOf", 0) > 1e-100 else 1
    nearest = round(min(max(1, low), high) / step)
    for offset in (variant, variant + 1, 0, 1, -1, *range(2, 101)):
        value = (nearest + offset) * step
        excluded = value in (given.get("exclusiveMinimum"), given.get("exclusiveMaximum"))
        if low <= value <= high and not excluded and (value == int(value) or not whole):
            return int(value) if value == int(value) else float(value)
    return float((low + high) / 2) if math.isfinite(low + high) else 0


def _string(schema: Json, variant: int) -> str:
    shortest, longest = _bound(schema, "minLength", 0), _bound(schema, "maxLength", _MAX_VALUES)
    if known := _FORMATS.get(as_str(schema.get("format"))):
        return known
    if pattern := as_str(schema.get("pattern")):
        try:
            return text_matching(pattern, shortest, longest)
        except (re.error, OverflowError, RecursionError):
            pass  # a dialect that Python lacks
    word = f"{variant + 1} example" if variant else "example"
    return word.ljust(shortest, "x")[:longest]
