"""Content blocks as HTML."""

import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..api.blocks import CALLS, THINKING, blocks_of, is_server_result
from ..api.secrets.credentials import safe_url
from ..api.secrets.hiding import hide_credentials
from ..api.values import Json, as_dict, as_list, as_str
from .conversations import show_block
from .markup import brief, code, count, note, pairs, passage, text

# An SVG is a document that can hold anything, so it is shown as its source.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\r\n]+")
_DEEPEST_TABLE = 3


def message(role: str, blocks: list[Json]) -> str:
    if not blocks:
        return ""
    return f'<div class="message"><div class="role">{brief(role)}</div><div>{"".join(map(_block, blocks))}</div></div>'


def _block(block: Json) -> str:
    kind = block["type"]
    family = "server_result" if is_server_result(block) else "call" if kind in CALLS else kind
    return _RENDERERS.get("thinking" if kind in THINKING else family, _other)(block)


def _frame(block: Json, style: str, label: str, aside: str, body: str) -> str:
    aside = ", ".join(filter(None, [aside, "cache marker" if block.get("cache_control") else ""]))
    head = f'<div class="label">{brief(label)} <span>{brief(aside)}</span></div>' if label or aside else ""
    return f'<div class="block {style}">{head}{body}</div>'


def _text(block: Json) -> str:
    citations = "".join(map(_citation, map(as_dict, as_list(block.get("citations")))))
    body = passage(as_str(block.get("text"))) if block.get("text") else note("(empty text)")
    return _frame(block, "text", "", "", body + f'<ul class="citations">{citations}</ul>' * bool(citations))


def _citation(citation: Json) -> str:
    names = [as_str(citation.get(key)) for key in ("title", "document_title", "url", "source")]
    place = [f"{key.replace('_', ' ')} {value}" for key, value in citation.items() if type(value) is int]
    quote = text(as_str(citation.get("cited_text")))
    return f"<li><b>cites</b> {text(', '.join(filter(None, names + place)))} <q>{quote}</q></li>"


def _thinking(block: Json) -> str:
    shown = show_block(block)
    return _frame(block, shown.kind, shown.label, shown.note, shown.text and passage(shown.text))


def _call(block: Json) -> str:
    name, given = as_str(block.get("name")), block.get("input")
    if block["type"] == "tool_use" and name == "think" and as_str(as_dict(given).get("thought")):
        return _thinking(block)
    label = {"tool_use": "tool call", "server_tool_use": "server tool call"}.get(block["type"], "MCP tool call")
    body = pairs((key, code('""' if value == "" else value)) for key, value in as_dict(given).items()) or code(given)
    aside = ", ".join(filter(None, map(as_str, (block.get("server_name"), block.get("id")))))
    return _frame(block, "call" if block["type"] == "tool_use" else "server", f"{label}: {name}", aside, body)


def _result(block: Json) -> str:
    parts = blocks_of(block.get("content"))
    body = "".join(code(as_str(part.get("text"))) if part["type"] == "text" else _block(part) for part in parts)
    style, label = ("result failed", "tool error") if block.get("is_error") else ("result", "tool result")
    return _frame(block, style, label, as_str(block.get("tool_use_id")), body or note("(empty)"))


def _server_result(block: Json) -> str:
    content = block.get("content")
    failed = bool(block.get("is_error")) or as_str(as_dict(content).get("type")).endswith("_error")
    label = f"{block['type'].removesuffix('_tool_result').replace('_', ' ')} {'error' if failed else 'result'}"
    return _frame(block, "server" + " failed" * failed, label, as_str(block.get("tool_use_id")), fields(content))


def _media(block: Json) -> str:
    source = as_dict(block.get("source"))
    media_type, data = as_str(source.get("media_type")), as_str(source.get("data"))
    aside = [as_str(block.get("title")), media_type]
    if source.get("type") == "base64":
        aside.append(count(len(data.rstrip("=")) * 3 // 4, "byte"))
        body = _picture(media_type, data)
    elif source.get("type") == "url":
        body = code(safe_url(as_str(source.get("url")))) + note("Not loaded: this page fetches nothing.")
    else:
        body = passage(data) if data else fields(source)
    return _frame(block, "media", block["type"], ", ".join(filter(None, aside)), body)


def _picture(media_type: str, data: str) -> str:
    if media_type in _PICTURES and _BASE64.fullmatch(data) and hide_credentials(data) == data:
        return f'<img alt="An image that cannot be decoded or seen" src="data:{media_type};base64,{data}">'
    if media_type.startswith(("image/svg", "text/")):
        with suppress(ValueError):
            return code(b64decode(data).decode("utf-8", "replace"))
    return ""


def _other(block: Json) -> str:
    rest = {key: value for key, value in block.items() if key not in ("type", "cache_control")}
    return _frame(block, "other", block["type"].replace("_", " ") or "no type", "", fields(rest) if rest else "")


def fields(value: Any, depth: int = 0) -> str:
    """Any JSON as nested tables, without its nulls and with what is encrypted only measured."""
    if not value or not isinstance(value, dict | list) or depth > _DEEPEST_TABLE:
        return code(value)
    if isinstance(value, list):
        return "".join(f'<div class="item">{fields(item, depth + 1)}</div>' for item in value)
    if value.get("type") in ("text", "image", "document") and ("text" in value or "source" in value):
        return _block(value)
    return pairs(
        (key, note(count(len(as_str(item)), "character")) if key.startswith("encrypted_") else fields(item, depth + 1))
        for key, item in value.items()
        if item is not None
    )


_RENDERERS: dict[str, Callable[[Json], str]] = {
    "text": _text,
    "thinking": _thinking,
    "call": _call,
    "tool_result": _result,
    "server_result": _server_result,
    "image": _media,
    "document": _media,
}
