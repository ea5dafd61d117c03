"""The shape of a request body: generated from the SDK's types, and corrected by `departures`."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from pydantic_core import ErrorDetails, ValidationError

from ..values import Json
from .departures import MOST_MESSAGES, ORDER, SAMPLING
from .description import fields_of, items_by_tag
from .validators import HIDDEN_TAG, field_validator, fields_validator, object_validator

__all__ = [
    "BLOCKS",
    "HIDDEN_TAG",
    "MOST_MESSAGES",
    "NOT_FOR_COUNTING",
    "SAMPLING",
    "block_errors",
    "field_errors",
    "is_well_formed",
    "request_fields",
    "visible_path",
]

BLOCKS = items_by_tag("UserMessage", "content")
NOT_FOR_COUNTING = frozenset(fields_of("Request").keys() - fields_of("CountRequest").keys())


@cache
def request_fields(counting: bool) -> dict[str, bool]:
    """Whether each field is required, in the order in which the API checks them."""
    fields = fields_of("Request")
    names = [name for name in (*ORDER.split(), *fields) if not (counting and name in NOT_FOR_COUNTING)]
    return {name: fields[name].required for name in names}


def is_well_formed(body: Json, counting: bool) -> bool:
    """Whether no field is missing, unknown or of the wrong shape. One call, where asking about each takes many."""
    validate = _validator_for(tuple(body), counting)
    return validate is not None and validate(body)


@lru_cache(maxsize=64)
def _validator_for(names: tuple[str, ...], counting: bool) -> Callable[[Json], bool] | None:
    known = request_fields(counting)
    if any(name not in known for name in names) or any(known[name] and name not in names for name in known):
        return None
    return fields_validator("Request", names).isinstance_python


def field_errors(name: str, value: Any) -> list[ErrorDetails]:
    return _errors(field_validator("Request", name).validate_python, value, name)


def block_errors(block: Json) -> list[ErrorDetails]:
    kind = block["type"]
    return _errors(object_validator(BLOCKS[kind]).validate_python, block, kind) if kind in BLOCKS else []


def _errors(validate: Callable[[Any], object], value: Any, root: str) -> list[ErrorDetails]:
    try:
        validate(value)
    except ValidationError as failure:
        return [{**error, "loc": (root, *error["loc"])} for error in failure.errors(include_url=False)]
    return []


def visible_path(error: ErrorDetails) -> list[str | int]:
    """An error's location without the tags of our own unions. An unknown key stays, whatever it looks like."""
    location = error["loc"]
    unknown_key = location[-1:] if error["type"] == "extra_forbidden" else ()
    steps = location[: len(location) - len(unknown_key)]
    return [*(step for step in steps if not str(step).startswith(HIDDEN_TAG)), *unknown_key]
