"""The blocks of a scripted reply: the public builders, and the conversion of whatever else a script may hold.

Each block is a dict in the API's form. Ids and signatures are filled in when it is served.
"""

import json
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..api.blocks import RAW_INPUT
from ..api.exceptions import InvalidType
from ..api.stream import parse_input
from ..api.values import Json, as_dict

if TYPE_CHECKING:
    from pydantic import BaseModel

THINK_TOOL: Json = {
    "name": "think",
    "description": (
        "A private scratchpad. Write down what you have learnt, which rules apply and what you will do next. "
        "It looks nothing up and changes nothing, and the user never sees it."
    ),
    "input_schema": {
        "type": "object",
        "properties": {"thought": {"type": "string", "description": "Your reasoning."}},
        "required": ["thought"],
    },
}

_STRICT_JSON = json.JSONEncoder(allow_nan=False)

# block type: the fields that a script must give, and their types
_REQUIRED: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "thinking": {"thinking": str},
    "tool_use": {"name": str, "input": dict},
    "server_tool_use": {"name": str, "input": dict},
    "mcp_tool_use": {"name": str, "input": dict},
}
_OPTIONAL_STRINGS = ("id", "signature", RAW_INPUT)


def text(text: str, *, citations: list[Json] | None = None) -> Json:
    """A text block. Where it has no citations, a plain string in a reply does the same.

    >>> claude.reply(text("It is 31°C."))

    Args:
        text: What Claude says.
        citations: Citations in the API's form. `cite` works one out from the conversation for you.
    """
    block: Json = {"type": "text", "text": text}
    if citations:
        block = {"citations": citations, **block}
    return to_block(block)


def thinking(text: str = "") -> Json:
    """A thinking block. It is signed when it is served, and left out if the request rules out thinking.

    >>> claude.reply(thinking("The user wants a greeting."), "Hello.")

    Args:
        text: The reasoning. The request's model and `display` decide whether the client sees it.
    """
    return to_block({"type": "thinking", "thinking": text})


def redacted_thinking(data: str | None = None) -> Json:
    """A block of reasoning that the API has encrypted. The client must send it back, as it must any thinking.

    >>> claude.reply(thinking("Let me see."), redacted_thinking(), "Hello.")

    Args:
        data: The opaque string to send. By default one is made and signed when the block is served.
    """
    block: Json = {"type": "redacted_thinking"}
    if data:
        block["data"] = data
    return to_block(block)


def tool_use(
    name: str,
    input: "Mapping[str, Any] | BaseModel | None" = None,
    *,
    id: str | None = None,
    raw: str | None = None,
) -> Json:
    """A call of one of the client's tools. A reply that has one stops with "tool_use".

    >>> claude.reply(tool_use("get_weather", {"location": "Paris"}))
    >>> claude.reply(tool_use("get_weather", raw='{"location": "Par'))

    Args:
        name: The tool, which the request should declare.
        input: Its arguments, as a dict or a pydantic model; none by default. You get a notice if they break the tool's
            `input_schema`.
        id: The call's id. By default one is made when the block is served, and is the same on every run.
        raw: In place of `input`, the text to stream as its JSON. It may be malformed or cut short.
    """
    if raw is not None:
        if input is not None or not isinstance(raw, str):
            raise InvalidType("raw is a string that takes the place of input, so give one or the other")
        readable = as_dict(parse_input(raw, {}))
        return {**tool_use(name, readable, id=id), RAW_INPUT: raw}
    block: Json = {"type": "tool_use"}
    if id:
        block["id"] = id
    block["name"] = name
    block["input"] = _arguments(input)
    return to_block(block)


def think(thought: str) -> Json:
    """A call of the `think` tool: an ordinary, unsigned tool call that needs a result. `THINK_TOOL` declares that tool.

    >>> claude.reply(think("The policy allows a refund within 30 days."))

    Args:
        thought: What Claude writes in its scratchpad.
    """
    return tool_use("think", {"thought": thought})


def _arguments(input: object) -> object:
    if _is_model(input):
        input = json.loads(_model_as_json(input))
    if input is None:
        return {}
    if isinstance(input, Mapping):
        return dict(input)
    return input  # `to_block` says what is wrong with anything else


def to_blocks(content: Any) -> list[Json]:
    """From one block, an SDK message, or lists of those to any depth."""
    if is_sdk_message(content):
        return to_blocks(content.content)
    if not isinstance(content, list | tuple):
        return [to_block(content)]
    blocks = []
    for item in content:
        blocks += to_blocks(item)
    return blocks


def to_block(block: object) -> Json:
    """A private, checked copy. Raises TypeError where the script is written, not later inside a request."""
    if isinstance(block, str):
        return {"type": "text", "text": str.__str__(block)}  # plain, also for a member of an enum
    if _is_model(block):
        block = _model_as_block(block)
    if not isinstance(block, Mapping) or not isinstance(block.get("type"), str):
        raise InvalidType(
            f"a block is a str, a builder's result, an SDK block, a pydantic model, or a dict with a 'type'; "
            f"got {block!r:.80}"
        )
    try:
        copy: Json = json.loads(_STRICT_JSON.encode(dict(block)))
    except (TypeError, ValueError) as error:
        raise InvalidType(f"a {block['type']} block must hold only JSON values: {error}") from None

    required = _REQUIRED.get(copy["type"], {})
    if "input" in required:
        copy.setdefault("input", {})
    for field, kind in required.items():
        _check_field(copy, field, kind)
    for field in _OPTIONAL_STRINGS:
        if copy.get(field):
            _check_field(copy, field, str)
    return copy


def _check_field(block: Json, field: str, kind: type) -> None:
    value = block.get(field)
    if not isinstance(value, kind):
        wanted = "a string" if kind is str else "an object"
        raise InvalidType(f"the {field!r} of a {block['type']} block must be {wanted}; got {value!r:.80}")


def is_sdk_message(value: object) -> bool:
    return _is_from_sdk(value) and getattr(value, "type", None) == "message"


def _is_model(value: object) -> bool:
    return hasattr(type(value), "model_dump_json")  # asking pydantic would import it


def _is_from_sdk(value: object) -> bool:
    if not _is_model(value):
        return False
    return any(kind.__module__.startswith("anthropic.types.") for kind in type(value).__mro__)


def _model_as_block(model: Any) -> Json:
    """An SDK block as the API sent it, or any other model as structured output."""
    if not _is_from_sdk(model):
        return {"type": "text", "text": _model_as_json(model)}
    block: Json = model.model_dump(
        mode="json",
        by_alias=True,
        exclude_unset=True,
        exclude=getattr(model, "__api_exclude__", None),
        warnings=False,
    )
    for key in ("citations", "caller"):
        if block.get(key) is None:
            block.pop(key, None)
    return block


def _model_as_json(model: Any) -> str:
    """In the form that the model validates: with its validation aliases, and without computed fields."""
    text = str(model.model_dump_json(by_alias=True, round_trip=True))
    dumped = json.loads(text)
    renamed = _with_validation_aliases(model, dumped)
    if renamed == dumped:
        return text
    return json.dumps(renamed, ensure_ascii=False, separators=(",", ":"))


def _with_validation_aliases(value: Any, dumped: Any) -> Any:
    """Pydantic writes only serialization aliases. Where a serializer has changed the shape, its form stands."""
    if getattr(type(value), "__pydantic_root_model__", False):
        return _with_validation_aliases(value.root, dumped)
    if isinstance(dumped, dict):
        if hasattr(type(value), "__pydantic_fields__"):
            return _renamed_fields(value, dumped)
        if isinstance(value, dict) and len(value) == len(dumped):
            items = map(_with_validation_aliases, value.values(), dumped.values())
            return dict(zip(dumped, items, strict=True))
    is_collection = isinstance(value, list | tuple | set | frozenset | deque)
    if isinstance(dumped, list) and is_collection and len(value) == len(dumped):
        return list(map(_with_validation_aliases, value, dumped))
    return dumped


def _renamed_fields(model: Any, dumped: Json) -> Json:
    kind = type(model)
    config = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
    fields = kind.__pydantic_fields__
    names = {field.serialization_alias or name: name for name, field in fields.items()}
    renamed: Json = {}
    for key, item in dumped.items():
        if key not in names:  # an extra field
            renamed[key] = item
            continue
        name = names[key]
        alias = None
        if config.get("validate_by_alias", True):
            alias = fields[name].validation_alias
        item = _with_validation_aliases(getattr(model, name), item)
        _put(renamed, _path_of(alias or name), item)
    return renamed


def _path_of(alias: Any) -> list[Any]:
    """Of several choices, the first plain name, since the model's schema shows that one."""
    choices = getattr(alias, "choices", [alias])
    paths: list[list[Any]] = [getattr(choice, "path", [choice]) for choice in choices]
    for path in paths:
        if len(path) == 1:
            return path
    return paths[0]


def _put(within: Any, path: list[Any], item: object) -> Any:
    """Sets the item at a path of keys and indexes, making whatever lists and dicts lead to it."""
    if not path:
        return item
    step, *rest = path
    if isinstance(step, int):
        if not isinstance(within, list):
            within = []
        length = max(step + 1, -step)
        within += [None] * (length - len(within))
    else:
        if not isinstance(within, dict):
            within = {}
        within.setdefault(step, None)
    within[step] = _put(within[step], rest, item)
    return within
