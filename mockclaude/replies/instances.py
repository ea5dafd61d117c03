"""A plausible value for a JSON Schema, for automatic calls and structured output.

The schema comes from a request, so it must not be able to stall the server: depth and size are bounded, and a `pattern`
is parsed and never run.
"""

import json
import math
import re
import string
from importlib import import_module
from typing import Any, NamedTuple

from ..api.schema.json_schema import resolve, types_of
from ..api.values import Json, as_dict, as_int, as_list, as_str

_regex_parser = import_module("re._parser")  # the standard library's only one; it has no public name

_MAX_DEPTH = 48
_MAX_VALUES = 10_000
_LONGEST_MATCH = 10_000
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
_USUAL_CHARACTERS = string.ascii_letters + string.digits + " _-.@"
_CATEGORIES = {
    "DIGIT": string.digits,
    "WORD": string.ascii_letters + string.digits + "_",
    "SPACE": " ",
}


def instance_of(schema: Json, variant: int = 0) -> Any:
    """Holds the required properties only. Another `variant` gives other values, where the schema leaves room."""
    try:
        return _Builder(schema).value(schema, variant, _Place())
    except _TooDeep:
        return {}


class _TooDeep(Exception):
    """This part of the schema has no value within the limits. Another option may have."""


class _Place(NamedTuple):
    """Where in a schema the builder is."""

    depth: int = 0
    references: tuple[str, ...] = ()  # that it has followed to get there

    def deeper(self, *references: str) -> "_Place":
        return _Place(self.depth + 1, self.references + references)


class _Builder:
    """Builds one value, and counts its parts."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._values = 0

    def value(self, schema: Any, variant: int, place: _Place) -> Any:
        schema = _with_described_limits(as_dict(schema))
        reference = as_str(schema.get("$ref"))
        self._values += 1
        if place.depth > _MAX_DEPTH or self._values > _MAX_VALUES or reference in place.references:
            raise _TooDeep

        if reference:
            merged = _merged(schema, "$ref", resolve(self._root, reference))
            return self.value(merged, variant, place.deeper(reference))
        if parts := as_list(schema.get("allOf")):
            merged = _merged(schema, "allOf", *map(self._resolved, parts))
            return self.value(merged, variant, place.deeper())
        for keyword in ("anyOf", "oneOf"):
            if options := as_list(schema.get(keyword)):
                options = [_merged(schema, keyword, option) for option in options]
                return self._first_possible(options, variant, place)
        if "const" in schema:
            return schema["const"]
        if choices := as_list(schema.get("enum")):
            return choices[variant % len(choices)]

        types = types_of(schema) or [_implied_type(schema)]
        if len(types) > 1:
            options = [{**schema, "type": kind} for kind in types]
            return self._first_possible(options, variant, place)
        match types[0]:
            case "object":
                return self._object(schema, variant, place)
            case "array":
                return self._array(schema, variant, place)
            case "integer":
                return _number(schema, variant, whole=True)
            case "number":
                return _number(schema, variant, whole=False)
            case "boolean":
                return variant % 2 == 1
            case "null":
                return None
        return _string(schema, variant)

    def _resolved(self, part: Any) -> Any:
        reference = as_str(as_dict(part).get("$ref"))
        return resolve(self._root, reference) or part

    def _first_possible(self, options: list[Json], variant: int, place: _Place) -> Any:
        """Null is the last resort."""
        for option in sorted(options, key=lambda option: option.get("type") == "null"):
            try:
                return self.value(option, variant, place.deeper())
            except _TooDeep:
                continue
        raise _TooDeep

    def _object(self, schema: Json, variant: int, place: _Place) -> Json:
        properties = as_dict(schema.get("properties"))
        fewest = _bound(schema, "minProperties", 0)
        names = dict.fromkeys(map(as_str, as_list(schema.get("required"))))
        made_up = [f"key{index}" for index in range(fewest)]
        for name in [*properties, *made_up]:
            if len(names) < fewest:
                names[name] = None
        built = {}
        for name in names:
            inner = properties.get(name, schema.get("additionalProperties"))
            built[name] = self.value(inner, variant, place.deeper())
        return built

    def _array(self, schema: Json, variant: int, place: _Place) -> list[Any]:
        prefix = as_list(schema.get("prefixItems"))
        fewest = _bound(schema, "minItems", 0)
        most = _bound(schema, "maxItems", _MAX_VALUES)
        count = min(max(fewest, len(prefix), 1), most)
        items = prefix + [schema.get("items")] * count
        built = []
        try:
            for index, item in enumerate(items[:count]):
                built.append(self.value(item, variant + index, place.deeper()))
        except _TooDeep:
            if fewest:
                raise
            return []
        return built


def _implied_type(schema: Json) -> str:
    if "properties" in schema:
        return "object"
    if "items" in schema:
        return "array"
    return "string"


def _with_described_limits(schema: Json) -> Json:
    """The SDK moves what the API cannot enforce into the description, as `{minimum: 5}`, and checks it later."""
    described = as_str(schema.get("description")).rpartition("\n\n")[2]
    if not (described.startswith("{") and described.endswith("}")):
        return schema
    _, *parts = _DESCRIBED_KEYWORD.split(f", {described[1:-1]}")
    texts = dict(zip(parts[::2], parts[1::2], strict=True))
    limits = {}
    for keyword, text in texts.items():
        if _NUMBER.fullmatch(text):
            limits[keyword] = json.loads(text)
        elif keyword in ("pattern", "format"):
            limits[keyword] = text
    return limits | schema


def _merged(schema: Json, keyword: str, *parts: Any) -> Json:
    """The schema with these parts in place of the keyword that led to them."""
    merged = {key: value for key, value in schema.items() if key != keyword}
    for part in map(as_dict, parts):
        properties = as_dict(merged.get("properties")) | as_dict(part.get("properties"))
        required = as_list(merged.get("required")) + as_list(part.get("required"))
        merged |= part
        if properties or required:
            merged["properties"] = properties
            merged["required"] = required
    return merged


def _bound(schema: Json, keyword: str, default: int) -> int:
    value = as_int(schema.get(keyword))
    if value is None:
        return default
    return max(0, min(value, _MAX_VALUES))


def _number(schema: Json, variant: int, *, whole: bool) -> float:
    """The multiple nearest to 1 that the bounds allow."""
    given = {}
    for keyword, value in schema.items():
        if type(value) in (int, float) and abs(value) < 1e100:
            given[keyword] = value
    low = max(given.get("minimum", -math.inf), given.get("exclusiveMinimum", -math.inf))
    high = min(given.get("maximum", math.inf), given.get("exclusiveMaximum", math.inf))
    excluded = (given.get("exclusiveMinimum"), given.get("exclusiveMaximum"))
    step = given.get("multipleOf", 1)
    if step <= 1e-100:
        step = 1

    nearest = round(min(max(1, low), high) / step)
    for offset in (variant, variant + 1, 0, 1, -1, *range(2, 101)):
        value = (nearest + offset) * step
        if not low <= value <= high or value in excluded:
            continue
        if value == int(value):
            return int(value)
        if not whole:
            return float(value)
    if math.isfinite(low + high):
        return float((low + high) / 2)
    return 0


def _string(schema: Json, variant: int) -> str:
    shortest = _bound(schema, "minLength", 0)
    longest = _bound(schema, "maxLength", _MAX_VALUES)
    if known := _FORMATS.get(as_str(schema.get("format"))):
        return known
    if pattern := as_str(schema.get("pattern")):
        try:
            return _text_matching(pattern, shortest, longest)
        except (re.error, OverflowError, RecursionError):
            pass  # a dialect that Python lacks
    word = "example"
    if variant:
        word = f"{variant + 1} example"
    return word.ljust(shortest, "x")[:longest]


def _text_matching(pattern: str, shortest: int, longest: int) -> str:
    tree = _regex_parser.parse(pattern)
    least = _MatchWriter(0).write(tree)
    # Repeats are stretched to reach the shortest length, and so that `\w*` does not give an empty string.
    wanted_length = max(shortest, min(longest, 1))
    text = _MatchWriter(wanted_length - len(least)).write(tree)
    if len(text) > longest:
        text = least
    return text.ljust(shortest, "x")


class _MatchWriter:
    """Writes the shortest text that a parsed expression matches, with `extra` characters more if its repeats allow."""

    def __init__(self, extra: int) -> None:
        self._extra = extra
        self._groups: dict[int, str] = {}

    def write(self, tree: Any) -> str:
        parts = [self._node(str(operation), argument) for operation, argument in tree]
        return "".join(parts)[:_LONGEST_MATCH]

    def _node(self, operation: str, argument: Any) -> str:
        match operation:
            case "LITERAL":
                return chr(argument)
            case "NOT_LITERAL" if argument == ord("a"):
                return "b"
            case "NOT_LITERAL" | "ANY":
                return "a"
            case "IN":
                return _member_of(argument)
            case "BRANCH":
                _, branches = argument
                return self.write(branches[0])
            case "SUBPATTERN":
                group, _, _, body = argument
                self._groups[group] = self.write(body)
                return self._groups[group]
            case "GROUPREF":
                return self._groups.get(argument, "")
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return self._repeat(*argument)
        return ""

    def _repeat(self, least: int, most: int, body: Any) -> str:
        extra = self._extra
        self._extra = 0  # only the outermost repeat is stretched
        part = self.write(body)
        more = 0
        if part and extra > 0:
            more = min(most - least, math.ceil(extra / len(part)))
        self._extra = extra - more * len(part)
        room = _LONGEST_MATCH // max(1, len(part))
        return part * int(min(least + more, room))


def _member_of(items: list[tuple[Any, Any]]) -> str:
    """A character of a parsed class, such as `[^a-f]`."""
    is_negated = str(items[0][0]) == "NEGATE"
    candidates = list(_USUAL_CHARACTERS)
    for operation, argument in items:
        if str(operation) == "LITERAL":
            candidates.append(chr(argument))
        elif str(operation) == "RANGE":
            candidates.append(chr(argument[0]))
    for character in candidates:
        is_listed = any(_covers(str(operation), argument, character) for operation, argument in items)
        if is_listed != is_negated:
            return character
    return "!"


def _covers(operation: str, argument: Any, character: str) -> bool:
    match operation:
        case "LITERAL":
            return bool(ord(character) == argument)
        case "RANGE":
            first, last = argument
            return bool(first <= ord(character) <= last)
        case "CATEGORY":
            name = str(argument).removeprefix("CATEGORY_")
            members = _CATEGORIES.get(name.removeprefix("NOT_"), "")
            if name.startswith("NOT_"):
                return character not in members
            return character in members
    return False
