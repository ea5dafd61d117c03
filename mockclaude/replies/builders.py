"""Block builders. Each returns an API-shaped dict; ids and signatures are filled in when the block is served."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..api.blocks import RAW_INPUT
from ..api.exceptions import InvalidType
from ..api.stream import parse_input
from ..api.values import Json, as_dict
from .model_json import as_json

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


def text(text: str, *, citations: list[Json] | None = None) -> Json:
    return to_block({**({"citations": citations} if citations else {}), "type": "text", "text": text})


def thinking(text: str = "") -> Json:
    """Signed reasoning. The request decides whether the text is shown."""
    return to_block({"type": "thinking", "thinking": text})


def redacted_thinking(data: str | None = None) -> Json:
    return to_block({"type": "redacted_thinking", **({"data": data} if data else {})})


def tool_use(
    name: str, input: "Mapping[str, Any] | BaseModel | None" = None, *, id: str | None = None, raw: str | None = None
) -> Json:
    """A call of the client's tool. `raw` is streamed in place of the input's JSON, and may be malformed or cut."""
    if raw is not None:
        if input is not None or not isinstance(raw, str):
            raise InvalidType("raw is a string that takes the place of input, so give one or the other")
        return {**tool_use(name, as_dict(parse_input(raw, {})), id=id), RAW_INPUT: raw}
    input = json.loads(as_json(input)) if _is_model(input) else input
    arguments = dict(input) if isinstance(input, Mapping) else {} if input is None else input
    return to_block({"type": "tool_use", **({"id": id} if id else {}), "name": name, "input": arguments})


def think(thought: str) -> Json:
    """A call of the `think` tool: an ordinary, unsigned tool call that needs a result."""
    return tool_use("think", {"thought": thought})


def _is_model(value: object) -> bool:
    return hasattr(type(value), "model_dump_json")  # asking pydantic would import it


def _is_from_sdk(value: object) -> bool:
    return _is_model(value) and any(kind.__module__.startswith("anthropic.types.") for kind in type(value).__mro__)


def is_sdk_message(value: object) -> bool:
    return _is_from_sdk(value) and getattr(value, "type", None) == "message"


def _from_model(model: Any) -> Json:
    """An SDK block as the API sent it, or any other model as structured output."""
    if not _is_from_sdk(model):
        return {"type": "text", "text": as_json(model)}
    sdk_only = getattr(model, "__api_exclude__", None)
    fields = model.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=sdk_only, warnings=False)
    return {key: value for key, value in fields.items() if value is not None or key not in ("citations", "caller")}


def to_block(block: object) -> Json:
    """A private, checked copy. Raises TypeError where the script is written, not later inside a request."""
    if isinstance(block, str):
        return {"type": "text", "text": str.__str__(block)}  # plain, also for a member of an enum
    if _is_model(block):
        block = _from_model(block)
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
    for field, kind in {**required, **{name: str for name in ("id", "signature", RAW_INPUT) if copy.get(name)}}.items():
        if not isinstance(copy.get(field), kind):
            wanted = "a string" if kind is str else "an object"
            raise InvalidType(f"the {field!r} of a {copy['type']} block must be {wanted}; got {copy.get(field)!r:.80}")
    return copy


def to_blocks(content: Any) -> list[Json]:
    if isinstance(content, list | tuple):
        return [block for item in content for block in to_blocks(item)]
    return to_blocks(content.content) if is_sdk_message(content) else [to_block(content)]
