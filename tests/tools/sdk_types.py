"""Rewrites the request schema from the installed SDK's parameter types: `python -m tests.tools.sdk_types`.

`mockclaude/api/schema/description.py` explains the notation.
"""

import json
import os
import re
import types
import typing
from collections import abc
from pathlib import Path

import typing_extensions

GENERATED = Path(__file__).parents[2] / "mockclaude" / "api" / "schema" / "sdk_types.json"

SENT_AS_HEADERS = {"betas", "user_profile_id", "workspace_id"}
PLAIN = {str: "str", int: "int", float: "float", bool: "bool", object: "any", type(None): "null"}
WRAPPERS = (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired)


def alternatives(annotation, objects):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in WRAPPERS:
        return alternatives(arguments[0], objects)
    if origin is typing.Literal:
        return [f"'{value}'" for value in arguments]
    if origin in (typing.Union, types.UnionType):
        return [each for argument in arguments for each in alternatives(argument, objects)]
    if origin in (list, abc.Iterable, abc.Sequence) or getattr(origin, "__name__", "") == "SequenceNotStr":
        return [{"list": describe(arguments[0], objects)}]
    if origin in (dict, abc.Mapping):
        return [{"map": describe(arguments[1], objects)}]
    if typing_extensions.is_typeddict(annotation):
        name = re.sub(r"^Beta|Params?$", "", annotation.__name__)
        if name not in objects:
            objects[name] = {}  # it may refer to itself
            objects[name] = fields_of(annotation, objects)
        return [name]
    if hasattr(annotation, "model_fields") or (origin or annotation) in (typing.IO, os.PathLike):
        return []  # the SDK turns these into one of the other alternatives
    return [PLAIN[annotation]]


def describe(annotation, objects):
    found = []
    for each in alternatives(annotation, objects):
        if each not in found:
            found.append(each)
    if "str" in found:  # the names of models are only suggestions
        found = [each for each in found if not str(each).startswith("'")]
    return found[0] if len(found) == 1 else found


def fields_of(typed_dict, objects):
    hints = typing_extensions.get_type_hints(typed_dict, include_extras=True)
    return {
        name if typing.get_origin(hint) is typing_extensions.Required else f"{name}?": describe(hint, objects)
        for name, hint in hints.items()
        if name not in SENT_AS_HEADERS
    }


def from_the_sdk():
    from anthropic.types.beta.message_count_tokens_params import MessageCountTokensParams
    from anthropic.types.beta.message_create_params import MessageCreateParamsBase

    objects = {}
    for name, params in (("Request", MessageCreateParamsBase), ("CountRequest", MessageCountTokensParams)):
        objects[name] = fields_of(params, objects)
    return objects


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in sorted(from_the_sdk().items())]
    GENERATED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
