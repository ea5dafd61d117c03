"""Converse's content items as content blocks, and the blocks of a reply as items."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any

from ...api.values import Json, as_dict, as_list, as_str, dumps, fingerprint, to_bytes
from . import citations
from .shape import CONTENT, RESULT, Malformed, kind_of, members

_TEXT_FORMATS = ("txt", "md", "csv", "html")
_REFERENCE = {"type": "type", "name": "name", "serverName": "server_name"}


def encode_redacted(data: object) -> str:
    """The Messages API's `data` is base64 already. Converse holds that text as a blob, and so encodes it again."""
    return b64encode(to_bytes(as_str(data))).decode()


def decode_blob(blob: str) -> str:
    return b64decode(blob + "==").decode("utf-8", "backslashreplace")


class ItemReader:
    """Reads well-formed items. `kept` gains what the blocks do not say, by its path in the request."""

    def __init__(self) -> None:
        self.kept: dict[str, Any] = {}

    def keep_rest(self, value: Json, path: str, *translated: str) -> None:
        for name, member in members(value).items():
            if name in translated:
                continue
            if path:
                self.kept[f"{path}.{name}"] = member
            else:
                self.kept[name] = member

    def blocks(self, items: list[Json], path: str, read: Callable[[Json, str], Json | None]) -> list[Json]:
        """A cachePoint becomes the `cache_control` of the block before it."""
        blocks: list[Json] = []
        last: Json | None = None
        for index, item in enumerate(items):
            point = item.get("cachePoint")
            if point is None:
                last = read(item, f"{path}.{index}")
                if last:
                    blocks.append(last)
                    continue
            elif last and "cache_control" not in last:
                last["cache_control"] = members({"type": "ephemeral", "ttl": point.get("ttl")})
                continue
            self.kept[f"{path}.{index}"] = item
        return blocks

    def block(self, item: Json, path: str, kinds: frozenset[str] = CONTENT) -> Json:
        kind = kind_of(item, kinds)
        if kind == "text":
            return {"type": "text", "text": item[kind]}
        if kind in _READERS:
            block = _READERS[kind](self, item[kind], f"{path}.{kind}")
            if block:
                return block
        return self._stand_in(item, path)

    def _stand_in(self, item: Json, path: str) -> Json:
        """Text that differs whenever the item does, so that the echo check and a cassette still tell items apart."""
        self.kept[path] = item
        present = members(item)
        kind = next(iter(present))
        return {"type": "text", "text": _label(kind, present)}

    def _json(self, value: Any, path: str) -> Json:
        self.kept[path.removesuffix(".json")] = {"json": value}
        return {"type": "text", "text": dumps(value)}

    def _guarded(self, guarded: Json, path: str) -> Json | None:
        self.kept[path.removesuffix(".guardContent")] = {"guardContent": guarded}
        if text := guarded.get("text"):
            return {"type": "text", "text": text["text"]}
        return self._image(guarded["image"], f"{path}.image")

    def _image(self, image: Json, path: str) -> Json | None:
        data = image["source"].get("bytes")
        if data is None:
            return None
        self.keep_rest(image, path, "format", "source")
        source = {"type": "base64", "media_type": f"image/{image['format']}", "data": data}
        return {"type": "image", "source": source}

    def _document(self, document: Json, path: str) -> Json:
        block = {
            "type": "document",
            "source": self._document_source(document, f"{path}.source"),
            "title": document["name"],
            "context": document.get("context"),
            "citations": document.get("citations"),
        }
        self.keep_rest(document, path, "name", "source", "context", "citations")
        return members(block)

    def _document_source(self, document: Json, path: str) -> Json:
        source = members(document["source"])
        format = document.get("format")
        if "bytes" in source and format == "pdf":
            return {"type": "base64", "media_type": "application/pdf", "data": source["bytes"]}
        if "content" in source:
            return {"type": "content", "content": _texts(source["content"])}

        text = source.get("text")
        if text is None:  # Bedrock extracts the text. We can do that only for formats that are text already.
            self.kept[path] = document["source"]
            if "bytes" in source and format in _TEXT_FORMATS:
                text = _decoded(source["bytes"], f"{path}.bytes")
            else:
                text = _label("document", source)
        return {"type": "text", "media_type": "text/plain", "data": text}

    def _search_result(self, result: Json, path: str) -> Json:
        fields = {name: result.get(name) for name in ("source", "title", "citations")}
        return members({"type": "search_result", **fields, "content": _texts(result["content"])})

    def _tool_use(self, call: Json, path: str) -> Json | None:
        if call.get("type") == "server_tool_use":
            return None
        self.keep_rest(call, path, "toolUseId", "name", "input")
        return {"type": "tool_use", "id": call["toolUseId"], "name": call["name"], "input": call["input"]}

    def _tool_result(self, result: Json, path: str) -> Json | None:
        if result["toolUseId"].startswith("srvtoolu_"):
            return None
        self.keep_rest(result, path, "toolUseId", "content", "status")
        content = []
        for index, item in enumerate(result["content"]):
            content.append(self.block(item, f"{path}.content.{index}", RESULT))
        block = {"type": "tool_result", "tool_use_id": result["toolUseId"], "content": content}
        if result.get("status") is not None:
            block["is_error"] = result["status"] == "error"
        return block

    def _reasoning(self, reasoning: Json, path: str) -> Json:
        if said := reasoning.get("reasoningText"):
            return members({"type": "thinking", "thinking": said["text"], "signature": said.get("signature")})
        blob = reasoning["redactedContent"]
        data = _decoded(blob, f"{path}.redactedContent")
        if encode_redacted(data) != blob:
            self.kept[f"{path}.redactedContent"] = blob
        return {"type": "redacted_thinking", "data": data}

    def _cited(self, cited: Json, path: str) -> Json:
        text = "".join(part["text"] for part in cited.get("content") or ())
        block = {"type": "text", "text": text, "citations": list(map(citations.from_converse, _cites(cited)))}
        if to_item(block) != {"citationsContent": cited}:  # its texts were in several parts, or it cites nothing
            self.kept[path.removesuffix(".citationsContent")] = {"citationsContent": cited}
        return block

    def _tool_change(self, change: Json, path: str) -> Json:
        tool = members({ours: change["tool"].get(theirs) for theirs, ours in _REFERENCE.items()})
        if "type" not in tool:
            self.kept[f"{path}.tool"] = change["tool"]
        reference = {"type": "tool_reference", **tool}
        if path.endswith("toolAddition"):
            return {"type": "tool_addition", "tool": reference}
        return {"type": "tool_removal", "tool": reference}


# A reader returns None for an item that the Messages API cannot spell.
_READERS: dict[str, Callable[[ItemReader, Any, str], Json | None]] = {
    "json": ItemReader._json,
    "guardContent": ItemReader._guarded,
    "image": ItemReader._image,
    "document": ItemReader._document,
    "searchResult": ItemReader._search_result,
    "toolUse": ItemReader._tool_use,
    "toolResult": ItemReader._tool_result,
    "reasoningContent": ItemReader._reasoning,
    "citationsContent": ItemReader._cited,
    "toolAddition": ItemReader._tool_change,
    "toolRemoval": ItemReader._tool_change,
}


def _cites(cited: Json) -> list[Json]:
    return [as_dict(citation) for citation in as_list(cited.get("citations"))]


def _texts(parts: list[Json]) -> list[Json]:
    return [{"type": "text", "text": part["text"]} for part in parts]


def _label(kind: str, value: Json) -> str:
    return f"[{kind} {fingerprint(value).hex()}]"


def _decoded(blob: str, path: str) -> str:
    try:
        return decode_blob(blob)
    except ValueError:
        raise Malformed(path, "Input should be base64") from None


def to_item(block: Json) -> Json | None:
    """None for a block that Converse does not show, such as a server tool's."""
    kind = block.get("type")
    if kind == "text":
        text = {"text": as_str(block.get("text"))}
        if not block.get("citations"):
            return text
        cited = [citations.to_converse(citation) for citation in _cites(block)]
        return {"citationsContent": {"citations": cited, "content": [text]}}
    if kind == "thinking":
        reasoning = {"signature": block.get("signature"), "text": as_str(block.get("thinking"))}
        return {"reasoningContent": {"reasoningText": members(reasoning)}}
    if kind == "redacted_thinking":
        return {"reasoningContent": {"redactedContent": encode_redacted(block.get("data"))}}
    if kind == "tool_use":
        call = {
            "input": block.get("input"),
            "name": as_str(block.get("name")),
            "toolUseId": as_str(block.get("id")),
            "type": "tool_use",
        }
        return {"toolUse": call}
    return None
