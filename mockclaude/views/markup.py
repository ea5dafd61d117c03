"""The pieces of every page. All of a user's text passes through `text`, which hides secrets and escapes it."""

import json
from collections.abc import Iterable
from html import escape
from typing import Any

from ..api.secrets.hiding import hide_in_conversation
from ..api.values import map_strings
from ..checks.report import printable

_LONG_CHARACTERS = 1500
_LONG_LINES = 16
_LAID_OUT = 20_000  # a browser lays out the rest only once it is asked for
_LONGEST_SECRET = 8192


def text(value: str) -> str:
    return escape(printable(hide_in_conversation(value)))


def brief(value: str, length: int = 160) -> str:
    """Hidden before it is cut, since half a secret is not recognised."""
    hidden = hide_in_conversation(value[: length + _LONGEST_SECRET])
    if len(hidden) <= length:
        return text(hidden)
    return text(hidden[:length]) + "\u2026"


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def listed(parts: Iterable[str], separator: str = ", ") -> str:
    """Those that are not empty, joined."""
    return separator.join(part for part in parts if part)


def pretty(value: Any) -> str:
    """Strings are hidden first, since a user's pattern would not match their escaped form."""
    return json.dumps(map_strings(value, hide_in_conversation), indent=2, ensure_ascii=False, default=repr)


def passage(value: str, style: str = "") -> str:
    """Text of any length. A long one scrolls, and opens out with no script."""
    value = hide_in_conversation(value)
    if len(value) <= _LONG_CHARACTERS and value.count("\n") < _LONG_LINES:
        return f'<pre class="{style}">\n{text(value)}</pre>'  # HTML drops one newline here, so it must be ours
    body = text(value[:_LAID_OUT])
    if len(value) > _LAID_OUT:
        body += f'<span class="rest">{text(value[_LAID_OUT:])}</span>'
    size = count(len(value), "character")
    return (
        f'<div class="long"><pre class="{style}" tabindex="0">\n{body}</pre>'
        f'<label><input type="checkbox"> Show all {size}</label></div>'
    )


def code(value: Any) -> str:
    if not isinstance(value, str):
        value = pretty(value)
    return passage(value, "code")


def pairs(rows: Iterable[tuple[str, str]]) -> str:
    """Names, each with HTML. A row with none is left out."""
    items = [f"<dt>{text(name)}</dt><dd>{html}</dd>" for name, html in rows if html]
    if not items:
        return ""
    return f"<dl>{''.join(items)}</dl>"


def note(words: str) -> str:
    return f'<p class="note">{text(words)}</p>'


def badge(kind: str, words: str = "") -> str:
    return f'<span class="badge {kind}">{text(words or kind)}</span>'
