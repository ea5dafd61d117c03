"""Turns the description into pydantic's validators, each when it is first needed.

The API validates with pydantic too, so paths and reasons come out in its words. Core schemas are written directly:
building the same from classes would double the server's start-up time.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic_core import SchemaValidator
from pydantic_core import core_schema as cs

from ..values import as_dict
from . import departures
from .description import alternatives, by_tag, fields_of, limits_of, literals

Schema = cs.CoreSchema
HIDDEN_TAG = "~"  # opens the tags of our own unions, which the API's paths do not have

# Most requests hold these, so they are built at once and cost no call into Python.
_COMMON = {
    *("TextBlock", "ThinkingBlock", "ToolUseBlock", "ToolResultBlock", "DirectCaller"),
    *("Tool", "InputSchema", "ThinkingConfigAdaptive"),
}
_SCALARS: dict[str, tuple[type, Callable[..., Schema]]] = {
    "str": (str, cs.str_schema),
    "int": (int, cs.int_schema),
    "float": (float, cs.float_schema),
    "bool": (bool, cs.bool_schema),
}


@cache
def field_validator(owner: str, name: str) -> SchemaValidator:
    return SchemaValidator(_field(owner, name))


def fields_validator(owner: str, names: tuple[str, ...]) -> SchemaValidator:
    fields = {name: cs.typed_dict_field(_field(owner, name)) for name in names}
    return SchemaValidator(cs.typed_dict_schema(fields, strict=True))


@cache
def object_validator(name: str) -> SchemaValidator:
    return SchemaValidator(_object(name))


def _field(owner: str, name: str) -> Schema:
    schema = _schema(fields_of(owner)[name].type, limits_of(owner, name))
    return cs.nullable_schema(schema) if f"{owner}.{name}" in departures.NULLABLE else schema


@cache
def _object(name: str) -> Schema:
    fields = {
        key: cs.typed_dict_field(_field(name, key), required=each.required) for key, each in fields_of(name).items()
    }
    if name == "SystemMessage":  # any block has a shape there, and the `roles` rules say which belong
        fields["content"] = cs.typed_dict_field(_field("UserMessage", "content"), required=False)
    return cs.typed_dict_schema(fields, extra_behavior="ignore" if name in departures.OPEN else "forbid", strict=True)


def _reference(name: str) -> Schema:
    if name in _COMMON:
        return _object(name)
    return cs.no_info_plain_validator_function(lambda value: object_validator(name).validate_python(value))


def _schema(kind: Any, limits: dict[str, Any]) -> Schema:
    options = alternatives(kind)
    if "any" in options:
        return cs.any_schema()
    # A value of any other JSON type is held against the first of these.
    by_json_type: dict[type, Schema] = {}
    for option in options:
        if isinstance(option, dict) and "list" in option:
            by_json_type[list] = cs.list_schema(_schema(option["list"], {}), strict=True, **limits)
        elif isinstance(option, dict):
            values = None if option["map"] == "any" else _schema(option["map"], {})
            by_json_type[dict] = cs.dict_schema(values_schema=values, strict=True)
    if names := [option for option in options if isinstance(option, str) and option[0].isupper()]:
        by_json_type[dict] = _one_of_the_objects(names)
    if strings := literals(kind):
        by_json_type[str] = cs.literal_schema(strings)
    by_json_type |= {json: make(strict=True, **limits) for name, (json, make) in _SCALARS.items() if name in options}
    schema = _chosen_by(type, by_json_type)
    return cs.nullable_schema(schema) if "null" in options else schema


def _chosen_by(key: Callable[[Any], Any], choices: dict[Any, Schema]) -> Schema:
    """A union that leaves no trace in a path. Its first choice is the default."""
    if len(choices) == 1:
        return next(iter(choices.values()))
    tags = {choice: f"{HIDDEN_TAG}{index}" for index, choice in enumerate(choices)}
    default = f"{HIDDEN_TAG}0"
    tagged = {tags[choice]: schema for choice, schema in choices.items()}
    return cs.tagged_union_schema(tagged, lambda value: tags.get(key(value), default))


def _one_of_the_objects(names: list[str]) -> Schema:
    if "UserMessage" in names:  # an assistant's has the same shape
        messages = {False: _object("UserMessage"), True: _reference("SystemMessage")}
        return _chosen_by(lambda message: as_dict(message).get("role") == "system", messages)
    if len(names) == 1 and names[0] not in departures.TAGGED:
        return _reference(names[0])
    objects = by_tag(names)
    choices = {tag: _reference(name) for tag, name in objects.items()}
    union: Schema = cs.tagged_union_schema(choices, _tool_tag if "Tool" in names else "type", from_attributes=False)
    for alias, tag in departures.TAG_ALIASES.items():
        if tag in objects:
            union = _with_alias(union, alias, tag, choices[tag])
    return union


def _with_alias(union: Schema, alias: str, tag: str, schema: Schema) -> Schema:
    renamed = cs.no_info_before_validator_function(lambda value: {**value, "type": tag}, schema)
    return _chosen_by(lambda value: as_dict(value).get("type") == alias, {False: union, True: renamed})


def _tool_tag(tool: Any) -> str:
    tag = as_dict(tool).get("type")
    return "custom" if tag is None else str(tag)
