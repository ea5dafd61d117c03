"""A Converse request as a Messages request."""

from typing import Any, NamedTuple

from pydantic_core import from_json

from ...api.values import Json, as_dict, as_int, as_list, as_str, to_bytes
from .items import ItemReader
from .shape import SYSTEM, TOOLS, Malformed, kind_of, members

ADDITIONAL = "additionalModelRequestFields"
INFERENCE = {
    "maxTokens": "max_tokens",
    "temperature": "temperature",
    "topP": "top_p",
    "stopSequences": "stop_sequences",
}
SCHEMA_PATH = "outputConfig.textFormat.structure.jsonSchema.schema"
TRANSLATED = ("messages", "system", "inferenceConfig", "toolConfig", "outputConfig", ADDITIONAL)
_SET_BY_BEDROCK = ("model", "messages", "stream", "anthropic_version", "anthropic_beta")
_ANY_MODEL_CAN_WRITE = 4096


class Translation(NamedTuple):
    """A Converse request in the Messages API's words."""

    body: Json  # without `model` and `stream`, which the URL gives
    betas: list[str]
    kept: dict[str, Any]  # what the body does not say, by its path in the Converse request


def to_messages(request: Json) -> Translation:
    """Of a request that has passed `broken_constraints`. Raises Malformed for a blob or schema that cannot be read."""
    request = members(request)
    reader = _RequestReader()
    reader.keep_rest(request, "", *TRANSLATED)

    body: Json = {"messages": []}
    for index, message in enumerate(request.get("messages", ())):
        body["messages"].append(reader.message(index, message))
    if system := reader.blocks(request.get("system", []), "system", reader.system):
        body["system"] = system
    inference = members(request.get("inferenceConfig", {}))
    for theirs, ours in INFERENCE.items():
        if theirs in inference:
            body[ours] = inference[theirs]
    body |= reader.tool_config(request.get("toolConfig", {}))
    body |= reader.output_config(request.get("outputConfig", {}))

    additional = request.get(ADDITIONAL, {})
    for name, value in additional.items():
        ours = "thinking" if name == thinking_field(additional) else name
        if name in _SET_BY_BEDROCK or not _add(body, ours, value):
            reader.kept[f"{ADDITIONAL}.{name}"] = value
    return Translation(body, _betas(additional.get("anthropic_beta")), reader.kept)


def thinking_field(additional: Json) -> str:
    """Which of the additional fields acts as `thinking`. Bedrock has a second name for it."""
    if "thinking" not in additional and isinstance(additional.get("reasoning_config"), dict):
        return "reasoning_config"
    return "thinking"


def _betas(value: object) -> list[str]:
    if isinstance(value, str):
        return [value]
    return [as_str(name) for name in as_list(value)]


def _add(body: Json, name: str, value: Any) -> bool:
    """Whether an additional field went into the body. Where Converse's own field says the same, that one stands."""
    own = body.get(name)
    if own is None:
        body[name] = value
    elif name == "tools" and isinstance(value, list):  # Anthropic's built-in tools have no toolSpec
        body[name] = [*own, *value]
    elif name == "output_config" and isinstance(value, dict) and own.keys().isdisjoint(value):
        body[name] = own | value
    else:
        return False
    return True


def default_max_tokens(body: Json, model_limit: int | None) -> int:
    """Converse needs no `maxTokens`, and then allows all that the model can write."""
    if model_limit:
        return model_limit
    budget = as_int(as_dict(body.get("thinking")).get("budget_tokens")) or 0
    return _ANY_MODEL_CAN_WRITE + max(0, budget)


class _RequestReader(ItemReader):
    def message(self, index: int, message: Json) -> Json:
        content = self.blocks(message["content"], f"messages.{index}.content", self.block)
        return {"role": message["role"], "content": content}

    def system(self, item: Json, path: str) -> Json | None:
        if not is_system_text(item):
            return None
        return self.block(item, path, SYSTEM)

    def tool(self, item: Json, path: str) -> Json | None:
        if not is_tool_spec(item):
            return None
        spec = item["toolSpec"]
        self.keep_rest(spec, f"{path}.toolSpec", "name", "description", "inputSchema", "strict")
        fields = {name: spec.get(name) for name in ("name", "description", "strict")}
        return members({**fields, "input_schema": spec["inputSchema"]["json"]})

    def tool_config(self, config: Json) -> Json:
        fields: Json = {}
        if tools := self.blocks(config.get("tools", []), "toolConfig.tools", self.tool):
            fields["tools"] = tools
        if choice := config.get("toolChoice"):
            kind = kind_of(choice, frozenset({"auto", "any", "tool"}))
            fields["tool_choice"] = {"type": kind}
            if kind == "tool":
                fields["tool_choice"]["name"] = choice["tool"]["name"]
        return fields

    def output_config(self, config: Json) -> Json:
        fields = members({"effort": config.get("effort")})
        if text_format := config.get("textFormat"):
            definition = text_format["structure"]["jsonSchema"]
            try:
                schema = from_json(to_bytes(definition["schema"]), allow_inf_nan=False)
            except ValueError as error:
                raise Malformed(SCHEMA_PATH, f"Input should be JSON: {error}") from None
            self.keep_rest(definition, SCHEMA_PATH.removesuffix(".schema"), "schema")
            fields["format"] = {"type": text_format["type"], "schema": schema}
        if not fields:
            return {}
        return {"output_config": fields}


def is_system_text(item: Json) -> bool:
    kind = kind_of(item, SYSTEM)
    if kind == "guardContent":
        return item[kind].get("text") is not None
    return kind == "text"


def is_tool_spec(item: Json) -> bool:
    return kind_of(item, TOOLS) == "toolSpec"
