"""A path in the Messages API's words, as the path of the same thing in the Converse request that was sent.

Names differ, and so do indexes: a cachePoint is an item of its own, where `cache_control` is a field of a block.
"""

from collections.abc import Callable

from ...api.values import Json, as_dict, as_list
from . import citations
from .request import ADDITIONAL, INFERENCE, SCHEMA_PATH, is_system_text, is_tool_spec, thinking_field
from .shape import CONTENT, RESULT, TOOLS, kind_of

Steps = list[str]

BLOCK_TYPES = {
    "thinking": "reasoningContent",
    "redacted_thinking": "reasoningContent.redactedContent",
    "tool_use": "toolUse",
    "tool_result": "toolResult",
    "search_result": "searchResult",
}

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
        message = _at(request.get("messages"), rest[0])
        inside = _in_list(message.get("content"), rest[2:], CONTENT, _is_content)
        return _join("messages", rest[0], "content", *inside)
    if head == "system" and (request.get("system") or "system" not in additional):
        inside = _in_list(request.get("system"), rest, CONTENT, is_system_text)
        return _join("system", *inside)
    if head == "tools":
        return _in_tools(rest, request)
    if head == "thinking":
        return _join(ADDITIONAL, thinking_field(additional), *rest)
    if _is_additional(head, rest, additional):
        return _join(ADDITIONAL, path)
    return _renamed(path, _TOP_LEVEL)


def _in_tools(steps: Steps, request: Json) -> str:
    """The tools of the additional fields come after those of `toolConfig`."""
    tools = as_list(as_dict(request.get("toolConfig")).get("tools"))
    if "tools" in as_dict(request.get(ADDITIONAL)) and steps and steps[0].isdecimal():
        index = int(steps[0]) - sum(map(is_tool_spec, tools))
        if index >= 0:
            return _join(ADDITIONAL, "tools", str(index), *steps[1:])
    return _join("toolConfig", "tools", *_in_list(tools, steps, TOOLS, is_tool_spec))


def _is_additional(field: str, steps: Steps, additional: Json) -> bool:
    if field == "top_k":  # Converse has no field of its own for it
        return True
    if field not in additional:
        return False
    if field == "output_config" and steps:  # it may be split between the two
        return steps[0] in as_dict(additional[field])
    return True


def _is_content(item: Json) -> bool:
    return item.get("cachePoint") is None


def _in_list(value: object, steps: Steps, kinds: frozenset[str], is_block: Callable[[Json], bool]) -> Steps:
    """`steps` start with the position of a block, and `value` is the list of items that it came from."""
    if not steps or not steps[0].isdecimal():
        return steps
    items = as_list(value)
    position = int(steps[0])
    rest = steps[1:]
    indexes = [index for index, item in enumerate(items) if is_block(item)]
    if position >= len(indexes):
        other_items = len(items) - len(indexes)
        return [str(position + other_items), *rest]

    index = indexes[position]
    if not rest:
        return [str(index)]
    if len(rest) > 1 and rest[0] in _TAGS:
        rest = rest[1:]
    if rest[0] == "cache_control":
        return [str(index + 1), "cachePoint", *rest[1:]]
    kind = kind_of(items[index], kinds)
    inside = _in_item(kind, as_dict(items[index].get(kind)), rest)
    return [str(index), kind, *inside]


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
    for ours, theirs in names.items():
        if path != ours and not path.startswith(f"{ours}."):
            continue
        if not theirs:  # the item is the value itself
            return ""
        return theirs + path.removeprefix(ours)
    return path


def _at(value: object, index: str) -> Json:
    items = as_list(value)
    if index.isdecimal() and int(index) < len(items):
        return as_dict(items[int(index)])
    return {}


def _join(*steps: str) -> str:
    return ".".join(filter(None, steps))
