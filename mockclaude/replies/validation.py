"""Validating a value against a schema from a request, which must not reach the network or stall the server.

Patterns run on pydantic's engine, which takes linear time. What cannot be judged, such as a remote `$ref` or a pattern
that looks ahead, is taken to hold.

A suite scripts the same few inputs for the same few tools, so each schema's validator and each result are kept.
"""

import json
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

from ..api.values import Json, as_dict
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
    """Of one validation."""

    has_key_patterns: bool
    steps: int = 0
    guessed: bool = False  # some keyword could not be judged, and was taken to hold


_progress: ContextVar[_Progress] = ContextVar("progress")


def violation(value: Any, schema: Json) -> str | None:
    """Where and how the value breaks the schema; None if it is not known to."""
    # As text, 1, 1.0 and true are three keys, and a later change to either argument cannot reach the cache.
    try:
        validator = _validator_for(json.dumps(schema))
        value_text = json.dumps(value)
    except Exception:  # too deep, or a malformed schema, which the rules on requests report
        return None
    return _judge(validator, value_text)


class _KeptValidator:
    """The validator of one schema."""

    def __init__(self, schema_text: str) -> None:
        self._has_key_patterns = '"patternProperties"' in schema_text
        # An empty registry fetches nothing.
        self._validator = _BoundedValidator(json.loads(schema_text), registry=Registry())

    def certain_errors(self, value_text: str) -> list[ValidationError]:
        progress = _Progress(self._has_key_patterns)
        _progress.set(progress)
        errors: list[ValidationError] = []
        try:
            for error in self._validator.iter_errors(json.loads(value_text)):
                errors.append(error)
        except Exception:  # out of steps, or a malformed schema
            progress.guessed = True
        if progress.guessed:
            return [error for error in errors if _NEGATING.isdisjoint(error.schema_path)]
        return errors


@lru_cache(maxsize=256)
def _validator_for(schema_text: str) -> _KeptValidator:
    return _KeptValidator(schema_text)


@lru_cache(maxsize=1024)
def _judge(validator: _KeptValidator, value_text: str) -> str | None:
    errors = validator.certain_errors(value_text)
    if not errors:
        return None
    best = best_match(errors)
    message: str = best.message.replace(repr(best.instance), excerpt(best.instance), 1)
    message = message[:_LONGEST_MESSAGE]
    place = ".".join(map(str, best.absolute_path))
    if place:
        return f"at {place}, {message}"
    return message


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> SchemaValidator | None:
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        return None


def _matches(pattern: str, text: str) -> bool:
    compiled = _compiled(pattern)
    if compiled is None:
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
    unmatched = {}
    for key, item in as_dict(value).items():
        if not any(_matches(pattern, key) for pattern in patterns):
            unmatched[key] = item
    without_patterns = {"properties": schema.get("properties", {})}
    return _STANDARD["additionalProperties"](validator, wanted, unmatched, without_patterns)


def _unevaluated_properties(validator: Any, wanted: Any, value: Any, schema: Json) -> Any:
    if _progress.get().has_key_patterns:  # jsonschema would run them on Python's engine
        raise NotImplementedError
    return _STANDARD["unevaluatedProperties"](validator, wanted, value, schema)


def _multiple_of(validator: Any, step: float, value: Any, schema: Json) -> Errors:
    # As decimals, since in floating point 19.99 is no multiple of 0.01.
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _bounded(name: str, keyword: Keyword) -> Keyword:
    """The keyword, counted against the limit on steps, and taken to hold where it cannot be judged."""

    def check(validator: Any, wanted: Any, value: Any, schema: Json) -> Errors:
        progress = _progress.get()
        progress.steps += 1
        if progress.steps > _MOST_STEPS:
            raise _OutOfSteps
        # OpenAPI's spellings, which schemas made from an API's description hold.
        if value is None and schema.get("nullable") is True:
            return
        if name.startswith("exclusive") and type(wanted) is bool:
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
_BoundedValidator = _extend(
    Draft202012Validator,
    {name: _bounded(name, keyword) for name, keyword in _KEYWORDS.items()},
)
# jsonschema's own goes back to a standard validator wherever it meets `$schema`.
_BoundedValidator.evolve = attrs.evolve
