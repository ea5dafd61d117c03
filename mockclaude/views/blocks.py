"""Content blocks as HTML."""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Any

from ..api.blocks import CALLS, THINKING, blocks_of, is_server_result
from ..api.secrets.credentials import safe_url
from ..api.secrets.hiding import hide_credentials
from ..api.values import Json, as_dict, as_list, as_str
from .conversations import show_block
from .markup import brief, code, count, listed, note, pairs, passage, text

# An SVG is a document that can hold anything, so it is shown as its source.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\r\n]+")
_DEEPEST_TABLE = 3
_CALL_STYLES = {"tool_use": ("call", "tool call"), "server_tool_use": ("server", "server tool call")}


def message(role: str, blocks: list[Json]) -> str:
    if not blocks:
        return ""
    body = "".join(map(_block, blocks))
    return f'<div class="message"><div class="role">{brief(role)}</div><div>{body}</div></div>'


def _block(block: Json) -> str:
    kind = block["type"]
    if kind in THINKING:
        return _thinking(block)
    if is_server_result(block):
        return _server_result(block)
    if kind in CALLS:
        return _call(block)
    if kind == "text":
        return _text(block)
    if kind == "tool_result":
        return _result(block)
    if kind in ("image", "document"):
        return _media(block)
    return _other(block)


def _frame(block: Json, style: str, label: str, aside: str, body: str) -> str:
    """`body` is HTML. `aside` follows the label in smaller type."""
    if block.get("cache_control"):
        aside = listed([aside, "cache marker"])
    head = ""
    if label or aside:
        head = f'<div class="label">{brief(label)} <span>{brief(aside)}</span></div>'
    return f'<div class="block {style}">{head}{body}</div>'


def _text(block: Json) -> str:
    body = note("(empty text)")
    if block.get("text"):
        body = passage(as_str(block["text"]))
    citations = [_citation(as_dict(each)) for each in as_list(block.get("citations"))]
    if citations:
        body += f'<ul class="citations">{"".join(citations)}</ul>'
    return _frame(block, "text", "", "", body)


def _citation(citation: Json) -> str:
    facts = [as_str(citation.get(key)) for key in ("title", "document_title", "url", "source")]
    for key, value in citation.items():
        if type(value) is int:  # a page, a character or a block
            facts.append(f"{key.replace('_', ' ')} {value}")
    quote = text(as_str(citation.get("cited_text")))
    return f"<li><b>cites</b> {text(listed(facts))} <q>{quote}</q></li>"


def _thinking(block: Json) -> str:
    shown = show_block(block)
    body = ""
    if shown.text:
        body = passage(shown.text)
    return _frame(block, shown.kind, shown.label, shown.note, body)


def _call(block: Json) -> str:
    name = as_str(block.get("name"))
    arguments = as_dict(block.get("input"))
    if block["type"] == "tool_use" and name == "think" and as_str(arguments.get("thought")):
        return _thinking(block)

    rows = []
    for key, value in arguments.items():
        if value == "":
            value = '""'
        rows.append((key, code(value)))
    body = pairs(rows) or code(block.get("input"))
    style, label = _CALL_STYLES.get(block["type"], ("server", "MCP tool call"))
    aside = listed([as_str(block.get("server_name")), as_str(block.get("id"))])
    return _frame(block, style, f"{label}: {name}", aside, body)


def _result(block: Json) -> str:
    parts = []
    for part in blocks_of(block.get("content")):
        if part["type"] == "text":
            parts.append(code(as_str(part.get("text"))))
        else:
            parts.append(_block(part))
    body = "".join(parts) or note("(empty)")
    call_id = as_str(block.get("tool_use_id"))
    if block.get("is_error"):
        return _frame(block, "result failed", "tool error", call_id, body)
    return _frame(block, "result", "tool result", call_id, body)


def _server_result(block: Json) -> str:
    content = block.get("content")
    tool = block["type"].removesuffix("_tool_result").replace("_", " ")
    call_id = as_str(block.get("tool_use_id"))
    content_type = as_str(as_dict(content).get("type"))
    if block.get("is_error") or content_type.endswith("_error"):
        return _frame(block, "server failed", f"{tool} error", call_id, fields(content))
    return _frame(block, "server", f"{tool} result", call_id, fields(content))


def _media(block: Json) -> str:
    source = as_dict(block.get("source"))
    media_type = as_str(source.get("media_type"))
    data = as_str(source.get("data"))
    aside = [as_str(block.get("title")), media_type]
    if source.get("type") == "base64":
        size = len(data.rstrip("=")) * 3 // 4
        aside.append(count(size, "byte"))
        body = _picture(media_type, data)
    elif source.get("type") == "url":
        url = safe_url(as_str(source.get("url")))
        body = code(url) + note("Not loaded: this page fetches nothing.")
    elif data:
        body = passage(data)
    else:
        body = fields(source)
    return _frame(block, "media", block["type"], listed(aside), body)


def _picture(media_type: str, data: str) -> str:
    if media_type in _PICTURES and _BASE64.fullmatch(data) and hide_credentials(data) == data:
        return f'<img alt="An image that cannot be decoded or seen" src="data:{media_type};base64,{data}">'
    if media_type.startswith(("image/svg", "text/")):
        with suppress(ValueError):
            return code(b64decode(data).decode("utf-8", "replace"))
    return ""


def _other(block: Json) -> str:
    label = block["type"].replace("_", " ") or "no type"
    rest = {key: value for key, value in block.items() if key not in ("type", "cache_control")}
    body = ""
    if rest:
        body = fields(rest)
    return _frame(block, "other", label, "", body)


def fields(value: Any, depth: int = 0) -> str:
    """Any JSON as nested tables, without its nulls and with what is encrypted only measured."""
    if not value or not isinstance(value, dict | list) or depth > _DEEPEST_TABLE:
        return code(value)
    if isinstance(value, list):
        return "".join(f'<div class="item">{fields(item, depth + 1)}</div>' for item in value)
    if value.get("type") in ("text", "image", "document") and ("text" in value or "source" in value):
        return _block(value)

    rows = []
    for key, item in value.items():
        if item is None:
            continue
        if key.startswith("encrypted_"):
            size = count(len(as_str(item)), "character")
            rows.append((key, note(size)))
        else:
            rows.append((key, fields(item, depth + 1)))
    return pairs(rows)
