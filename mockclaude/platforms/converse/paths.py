"""A path in the Messages API's words, as the path of the same thing in the Converse request that was sent."""

from collections.abc import Callable

from ...api.values import Json, as_dict, as_list
from . import citations
from .request import ADDITIONAL, INFERENCE, SCHEMA_PATH, is_system_text, is_tool_spec
from .shape import CONTENT, RESULT, TOOLS, kind_of

Steps = list[str]

_SOURCE = {"source.data": "source.bytes", "source.media_type": "format", "source.type": "source"}
# An item's kind: {the start of a path in its block: that path in the item}. Other names are the same in both.
_FIELDS = {
    "text": {"text": "", "citations": ""},
    "json": {"text": ""},
    "guardContent": {"text": "text.text", "source": "image.source"},
    "image": _SOURCE,
    "document": {**_SOURCE, "title": "name"},
    "toolUse": {"id": "toolUseId"},
    "toolResult": {"tool_use_id": "toolUseId", "is_error": "status"},
    "reasoningContent": {
        "thinking": "reasoningText.text",
        "signature": "reasoningText.signature",
        "data": "redactedContent",
    },
    "citationsContent": {"text": "content.0.text"},
    "toolSpec": {"input_schema": "inputSchema.json"},
}
_TOP_LEVEL = {
    **{ours: f"inferenceConfig.{theirs}" for theirs, ours in INFERENCE.items()},
    "model": "modelId",
    "tool_choice.name": "toolConfig.toolChoice.tool.name",
    "tool_choice.type": "toolConfig.toolChoice",
    "tool_choice": "toolConfig.toolChoice",
    "output_config.format.schema": SCHEMA_PATH,
    "output_config.format": "outputConfig.textFormat",
    "output_config": "outputConfig",
}
# Some of the API's paths name a block's type, before its field.
_TAGS = ("text", "image", "document", "pdf", "thinking", "redacted_thinking", "tool_use", "tool_result", "custom")


def converse_path(path: str, request: Json) -> str:
    """`request` is well-formed. A path to something that it lacks is translated as far as can be told."""
    head, *rest = path.split(".")
    additional = as_dict(request.get(ADDITIONAL))
    if head == "messages" and len(rest) > 2 and rest[0].isdecimal() and rest[1] == "content":
        content = _at(request.get("messages"), rest[0]).get("content")
        return _join(head, *rest[:2], *_in_list(content, rest[2:], CONTENT, _is_content))
    if head == "system" and (request.get("system") or head not in additional):
        return _join(head, *_in_list(request.get("system"), rest, CONTENT, is_system_text))
    if head == "tools":
        tools = as_list(as_dict(request.get("toolConfig")).get("tools"))
        own = sum(map(is_tool_spec, tools))
        if head in additional and rest and rest[0].isdecimal() and int(rest[0]) >= own:
            return _join(ADDITIONAL, head, str(int(rest[0]) - own), *rest[1:])
        return _join("toolConfig", head, *_in_list(tools, rest, TOOLS, is_tool_spec))
    if head in additional and (head != "output_config" or not rest or rest[0] in as_dict(additional[head])):
        return _join(ADDITIONAL, path)
    return _join(ADDITIONAL, path) if head in ("thinking", "top_k") else _renamed(path, _TOP_LEVEL)


def _is_content(item: Json) -> bool:
    return item.get("cachePoint") is None


def _in_list(items: object, steps: Steps, kinds: frozenset[str], is_block: Callable[[Json], bool]) -> Steps:
    if not steps or not steps[0].isdecimal():
        return steps
    items, position, rest = as_list(items), int(steps[0]), steps[1:]
    indexes = [index for index, item in enumerate(items) if is_block(item)]
    if position >= len(indexes):
        return [str(position + len(items) - len(indexes)), *rest]
    index = indexes[position]
    if len(rest) > 1 and rest[0] in _TAGS:
        rest = rest[1:]
    if rest[:1] == ["cache_control"]:
        return [str(index + 1), "cachePoint", *rest[1:]]
    kind = kind_of(items[index], kinds)
    return [str(index), kind, *_in_item(kind, as_dict(items[index].get(kind)), rest)] if rest else [str(index)]


def _in_item(kind: str, value: Json, steps: Steps) -> Steps:
    if steps == ["type"]:
        return []
    if kind == "toolResult" and steps[0] == "content":
        return ["content", *_in_list(value["content"], steps[1:], RESULT, lambda item: True)]
    if kind == "citationsContent" and len(steps) > 2 and steps[0] == "citations":
        return [*steps[:2], citations.field_path(_at(value.get("citations"), steps[1]), steps[2])]
    if steps[:2] == ["source", "base64"]:
        steps = ["source", *steps[2:]]
    if kind == "document" and steps == ["source", "data"]:
        return ["source", kind_of(value["source"], frozenset({"bytes", "text", "s3Location"}))]
    return [_renamed(".".join(steps), _FIELDS.get(kind, {}))]


def _renamed(path: str, names: dict[str, str]) -> str:
    start = next((start for start in names if f"{path}.".startswith(f"{start}.")), None)
    return path if start is None else names[start] and names[start] + path.removeprefix(start)


def _at(values: object, index: str) -> Json:
    values = as_list(values)
    return as_dict(values[int(index)]) if index.isdecimal() and int(index) < len(values) else {}


def _join(*steps: str) -> str:
    return ".".join(filter(None, steps))
