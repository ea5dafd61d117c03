"""Validating a value against a schema from a request, which must not reach the network or stall the server.

Patterns run on pydantic's engine, which takes linear time. What cannot be judged, such as a remote `$ref` or a pattern
that looks ahead, is taken to hold.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import attrs
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry

from ..api.values import Json, as_dict, dumps
from ..checks.findings import excerpt

_MOST_STEPS = 50_000
_LONGEST_MESSAGE = 200
# Under these, taking one keyword to hold can make another fail.
_NEGATING = frozenset(
    {"not", "oneOf", "anyOf", "then", "else", "contains", "unevaluatedProperties", "unevaluatedItems"}
)

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Json], Any]
_STANDARD: dict[str, Keyword] = dict(Draft202012Validator.VALIDATORS)


class _OutOfSteps(Exception):
    pass


@dataclass
class _Progress:
    has_key_patterns: bool
    steps: int = 0
    guessed: bool = False


_progress: ContextVar[_Progress] = ContextVar("progress")


def violation(value: Any, schema: Json) -> str | None:
    """Where and how the value breaks the schema; None if it is not known to."""
    progress = _Progress('"patternProperties"' in dumps(schema))
    _progress.set(progress)
    errors: list[ValidationError] = []
    try:
        for error in _Validator(schema, registry=Registry()).iter_errors(value):  # an empty registry fetches nothing
            errors.append(error)
    except Exception:  # out of steps, or a malformed schema, which the rules on requests report
        progress.guessed = True
    certain = [error for error in errors if not progress.guessed or _NEGATING.isdisjoint(error.schema_path)]
    if not certain:
        return None
    best = best_match(certain)
    place = ".".join(map(str, best.absolute_path))
    message: str = best.message.replace(repr(best.instance), excerpt(best.instance), 1)
    return (f"at {place}, " if place else "") + message[:_LONGEST_MESSAGE]


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> SchemaValidator | None:
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        return None


def _matches(pattern: str, text: str) -> bool:
    if (compiled := _compiled(pattern)) is None:
        raise NotImplementedError(pattern)
    text.encode()  # raises on a lone surrogate, which the engine would take for a mismatch
    return compiled.isinstance_python(text)


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Json, value: Any, schema: Json) -> Errors:
    for pattern, inner in patterns.items():
        for key, item in as_dict(value).items():
            if _matches(pattern, key):
                yield from validator.descend(item, inner, path=key, schema_path=pattern)


def _additional_properties(validator: Any, wanted: Any, value: Any, schema: Json) -> Any:
    patterns = schema.get("patternProperties", ())
    rest = {key: item for key, item in as_dict(value).items() if not any(_matches(each, key) for each in patterns)}
    return _STANDARD["additionalProperties"](validator, wanted, rest, {"properties": schema.get("properties", {})})


def _unevaluated_properties(validator: Any, wanted: Any, value: Any, schema: Json) -> Any:
    if _progress.get().has_key_patterns:  # jsonschema would run them on Python's engine
        raise NotImplementedError
    return _STANDARD["unevaluatedProperties"](validator, wanted, value, schema)


def _multiple_of(validator: Any, step: float, value: Any, schema: Json) -> Errors:
    # As decimals, since in floating point 19.99 is no multiple of 0.01.
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _bounded(name: str, keyword: Keyword) -> Keyword:
    def check(validator: Any, wanted: Any, value: Any, schema: Json) -> Errors:
        progress = _progress.get()
        progress.steps += 1
        if progress.steps > _MOST_STEPS:
            raise _OutOfSteps
        # OpenAPI's spellings, which schemas made from an API's description hold.
        if (value is None and schema.get("nullable") is True) or (
            name.startswith("exclusive") and type(wanted) is bool
        ):
            return
        try:
            yield from keyword(validator, wanted, value, schema) or ()
        except (_OutOfSteps, RecursionError):
            raise
        except Exception:  # the keyword is malformed, or cannot be judged here
            progress.guessed = True

    return check


_KEYWORDS: dict[str, Keyword] = _STANDARD | {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
    "multipleOf": _multiple_of,
}
_extend: Any = validators.extend
_Validator = _extend(Draft202012Validator, {name: _bounded(name, each) for name, each in _KEYWORDS.items()})
_Validator.evolve = attrs.evolve  # jsonschema's own goes back to a standard validator wherever it meets `$schema`
