"""A quick yes for the usual valid value, so that a scripted call neither imports nor runs a schema validator."""

from typing import Any

from ..api.schema.json_schema import resolve
from ..api.values import Json

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_ANNOTATIONS = frozenset({"title", "description", "default", "examples", "format", "$schema", "$defs", "definitions"})
_MOST_STEPS = 200


def plainly_fits(value: Any, schema: Json) -> bool:
    """False only means that a validator has to decide."""
    steps = 0

    def fits(value: Any, part: Any) -> bool:
        nonlocal steps
        steps += 1
        if steps > _MOST_STEPS or not isinstance(part, dict):
            return part is True
        return all(keyword in _ANNOTATIONS or holds(keyword, wanted, value, part) for keyword, wanted in part.items())

    def holds(keyword: str, wanted: Any, value: Any, part: Json) -> bool:
        kind = _TYPES.get(type(value), "null")
        match keyword:
            case "type":
                allowed = wanted if isinstance(wanted, list) else [wanted]
                return kind in allowed or (kind == "integer" and "number" in allowed)
            case "properties":
                return kind != "object" or all(fits(value[key], wanted[key]) for key in value if key in wanted)
            case "required":
                return kind != "object" or all(key in value for key in wanted)
            case "additionalProperties":
                named = part.get("properties", ())
                return kind != "object" or all(fits(value[key], wanted) for key in value if key not in named)
            case "items":
                return kind != "array" or all(fits(item, wanted) for item in value)
            case "enum" | "const":
                return kind == "string" and value in (wanted if keyword == "enum" else [wanted])
            case "minimum" | "maximum":
                return kind in ("integer", "number") and (value >= wanted if keyword == "minimum" else value <= wanted)
            case "anyOf":
                return any(fits(value, option) for option in wanted)
            case "$ref":
                return (wanted == "#" or wanted.startswith("#/")) and fits(value, resolve(schema, wanted))
        return False

    try:
        return fits(value, schema)
    except (TypeError, AttributeError, RecursionError):  # a malformed or circular schema
        return False
