"""A request's tool list, shared between the requests that repeat it."""

from typing import Any

from ..api.size import Size, size_of_schema, total
from ..api.token_weights import built_in_size
from ..common.interning import Interned
from ..common.values import Json, as_dict, as_list, as_str, digest, dumps, fingerprint


def is_custom(tool: Json) -> bool:
    return tool.get("type") in (None, "custom")


def definition(tool: Json) -> Json:
    """What the model is told about a tool."""
    kept = {key: value for key, value in tool.items() if value is not None and key != "cache_control"}
    if is_custom(tool):
        kept.pop("type", None)
    if kept.get("defer_loading") is False:
        del kept["defer_loading"]
    return kept


def _size(tool: Json) -> Size:
    if tool.get("defer_loading"):
        return Size()
    if not is_custom(tool):
        return built_in_size(as_str(tool.get("type")))
    shown = {"name": tool.get("name"), "description": tool.get("description") or ""}
    return size_of_schema(shown | {key: tool[key] for key in ("input_schema", "input_examples") if tool.get(key)})


class Tools:
    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.items = [as_dict(tool) for tool in as_list(raw)]
        self.by_name = {as_str(tool.get("name")): tool for tool in self.items if "name" in tool}
        self.digests = [fingerprint(definition(tool)) for tool in self.items]
        self.digest = digest(*self.digests)
        self.length = sum(len(dumps(definition(tool))) for tool in self.items if not tool.get("defer_loading"))
        self.sizes = [_size(tool) for tool in self.items]
        self.size = total(self.sizes)
        self.built_in = [as_str(tool.get("type")) for tool in self.items if not is_custom(tool)]
        self.deferred = {as_str(tool.get("name")) for tool in self.items if tool.get("defer_loading")}
        self.marked = any(tool.get("cache_control") is not None for tool in self.items)


_interned = Interned(lambda raw, key: Tools(raw))
NO_TOOLS = Tools(None)


def intern_tools(raw: Any) -> Tools:
    return NO_TOOLS if raw is None else _interned(raw)
