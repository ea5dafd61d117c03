"""Checking the shape of a request, with pydantic validators that are made from the description when first needed.

The API validates with pydantic too, so paths and reasons come out in its words. Core schemas are written directly:
building the same from classes would double the server's start-up time.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from pydantic_core import ErrorDetails, SchemaValidator, ValidationError
from pydantic_core import core_schema as cs

from ..values import Json, as_dict
from . import departures
from .description import alternatives, by_tag, fields_of, items_by_tag, limits_of, literals

Schema = cs.CoreSchema
HIDDEN_TAG = "~"  # opens the tags of our own unions, which the API's paths do not have
BLOCKS = items_by_tag("UserMessage", "content")
NOT_FOR_COUNTING = frozenset(fields_of("Request").keys() - fields_of("CountRequest").keys())

# Most requests hold these, so they are built at once and cost no call into Python.
_COMMON = {
    "TextBlock",
    "ThinkingBlock",
    "ToolUseBlock",
    "ToolResultBlock",
    "DirectCaller",
    "Tool",
    "InputSchema",
    "ThinkingConfigAdaptive",
}
_SCALARS: dict[str, tuple[type, Callable[..., Schema]]] = {
    "str": (str, cs.str_schema),
    "int": (int, cs.int_schema),
    "float": (float, cs.float_schema),
    "bool": (bool, cs.bool_schema),
}


@cache
def request_fields(counting: bool) -> dict[str, bool]:
    """Whether each field is required, in the order in which the API checks them."""
    fields = fields_of("Request")
    required = {}
    for name in (*departures.ORDER.split(), *fields):
        if counting and name in NOT_FOR_COUNTING:
            continue
        required[name] = fields[name].required
    return required


def is_well_formed(body: Json, counting: bool) -> bool:
    """Whether no field is missing, unknown or of the wrong shape. One call, where asking about each takes many."""
    validate = _validator_for(tuple(body), counting)
    return validate is not None and validate(body)


@lru_cache(maxsize=64)
def _validator_for(names: tuple[str, ...], counting: bool) -> Callable[[Json], bool] | None:
    """For a body with just these fields. None if one is unknown or missing."""
    known = request_fields(counting)
    if any(name not in known for name in names):
        return None
    for name, required in known.items():
        if required and name not in names:
            return None
    return fields_validator("Request", names).isinstance_python


def field_errors(name: str, value: Any) -> list[ErrorDetails]:
    return _errors(field_validator("Request", name), value, name)


def block_errors(block: Json) -> list[ErrorDetails]:
    kind = block["type"]
    if kind not in BLOCKS:
        return []
    return _errors(object_validator(BLOCKS[kind]), block, kind)


def _errors(validator: SchemaValidator, value: Any, root: str) -> list[ErrorDetails]:
    try:
        validator.validate_python(value)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
        return [{**error, "loc": (root, *error["loc"])} for error in errors]
    return []


def visible_path(error: ErrorDetails) -> list[str | int]:
    """An error's location without the tags of our own unions. An unknown key stays, whatever it looks like."""
    steps = list(error["loc"])
    unknown_key = []
    if error["type"] == "extra_forbidden":
        unknown_key.append(steps.pop())
    visible = [step for step in steps if not str(step).startswith(HIDDEN_TAG)]
    return visible + unknown_key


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
    kind = fields_of(owner)[name].type
    schema = _schema(kind, limits_of(owner, name))
    if f"{owner}.{name}" in departures.NULLABLE:
        return cs.nullable_schema(schema)
    return schema


@cache
def _object(name: str) -> Schema:
    fields = {}
    for key, field in fields_of(name).items():
        fields[key] = cs.typed_dict_field(_field(name, key), required=field.required)
    if name == "SystemMessage":  # any block has a shape there, and the `roles` rules say which belong
        content = _field("UserMessage", "content")
        fields["content"] = cs.typed_dict_field(content, required=False)

    if name in departures.OPEN:
        return cs.typed_dict_schema(fields, extra_behavior="ignore", strict=True)
    return cs.typed_dict_schema(fields, extra_behavior="forbid", strict=True)


def _reference(name: str) -> Schema:
    if name in _COMMON:
        return _object(name)

    def validate(value: Any) -> Any:
        return object_validator(name).validate_python(value)

    return cs.no_info_plain_validator_function(validate)


def _schema(kind: Any, limits: dict[str, Any]) -> Schema:
    options = alternatives(kind)
    if "any" in options:
        return cs.any_schema()

    schema = _chosen_by(type, _by_json_type(kind, limits))
    if "null" in options:
        return cs.nullable_schema(schema)
    return schema


def _by_json_type(kind: Any, limits: dict[str, Any]) -> dict[type, Schema]:
    """A value of any other JSON type is held against the first of these."""
    options = alternatives(kind)
    schemas: dict[type, Schema] = {}
    objects = []
    for option in options:
        if isinstance(option, str):
            if option[0].isupper():
                objects.append(option)
        elif "list" in option:
            items = _schema(option["list"], {})
            schemas[list] = cs.list_schema(items, strict=True, **limits)
        elif option["map"] == "any":
            schemas[dict] = cs.dict_schema(strict=True)
        else:
            values = _schema(option["map"], {})
            schemas[dict] = cs.dict_schema(values_schema=values, strict=True)

    if objects:
        schemas[dict] = _one_of_the_objects(objects)
    strings = literals(kind)
    if strings:
        schemas[str] = cs.literal_schema(strings)
    for name, (json_type, make) in _SCALARS.items():
        if name in options:
            schemas[json_type] = make(strict=True, **limits)
    return schemas


def _chosen_by(key: Callable[[Any], Any], choices: dict[Any, Schema]) -> Schema:
    """A union that leaves no trace in a path. Its first choice is the default."""
    if len(choices) == 1:
        return next(iter(choices.values()))

    tags = {}
    by_hidden_tag = {}
    for index, (choice, schema) in enumerate(choices.items()):
        tags[choice] = f"{HIDDEN_TAG}{index}"
        by_hidden_tag[tags[choice]] = schema
    default = f"{HIDDEN_TAG}0"

    def tag_of(value: Any) -> str:
        return tags.get(key(value), default)

    return cs.tagged_union_schema(by_hidden_tag, tag_of)


def _one_of_the_objects(names: list[str]) -> Schema:
    if "UserMessage" in names:  # an assistant's has the same shape
        messages = {False: _object("UserMessage"), True: _reference("SystemMessage")}
        return _chosen_by(_is_system_message, messages)
    if len(names) == 1 and names[0] not in departures.TAGGED:
        return _reference(names[0])

    choices = {tag: _reference(name) for tag, name in by_tag(names).items()}
    discriminator = _tool_tag if "Tool" in names else "type"
    union: Schema = cs.tagged_union_schema(choices, discriminator, from_attributes=False)
    for alias, tag in departures.TAG_ALIASES.items():
        if tag in choices:
            union = _with_alias(union, alias, tag, choices[tag])
    return union


def _is_system_message(message: Any) -> bool:
    return as_dict(message).get("role") == "system"


def _with_alias(union: Schema, alias: str, tag: str, schema: Schema) -> Schema:
    def has_alias(value: Any) -> bool:
        return as_dict(value).get("type") == alias

    def rename(value: Json) -> Json:
        return {**value, "type": tag}

    renamed = cs.no_info_before_validator_function(rename, schema)
    return _chosen_by(has_alias, {False: union, True: renamed})


def _tool_tag(tool: Any) -> str:
    tag = as_dict(tool).get("type")
    if tag is None:
        return "custom"
    return str(tag)
