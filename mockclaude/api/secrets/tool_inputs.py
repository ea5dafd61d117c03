"""The values in a tool's input that are named like a password or a key."""

import re
from collections.abc import Iterator
from typing import Any

from .credentials import is_cursor, is_password_field, is_secret_field, snake_case
from .words import UUID, is_template, looks_random

_SHORTEST = 4
_BARE_KEY = re.compile(r"(^|_)key$")
_PUBLIC_KEY = re.compile(r"(^|_)(public|pub|publishable|cache|sort|partition|primary|object|s3)_key$")
_AUTH = re.compile(r"(^|_)(auth|pass)$")
_SCHEME = re.compile(r"^(Bearer|Basic|Token) ", re.IGNORECASE)
_ID_OR_FILE = re.compile(r"(toolu|srvtoolu|mcptoolu|msg|msgbatch|req|file|container)_\w+|.*\.[a-z]{2,5}")


def secrets_in_input(value: Any, name: str = "") -> Iterator[str]:
    """`name` is that of the field that holds the value."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in_input(item, name if key == "value" else str(key))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in_input(item, name.removesuffix("s"))
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        text = _SCHEME.sub("", str(value).strip())
        if _is_secret(snake_case(name), text):
            yield text


def _is_secret(name: str, text: str) -> bool:
    if len(text) < _SHORTEST or is_cursor(name) or is_template(text):
        return False
    if is_password_field(name):
        return not f"_{name}".endswith(f"_{snake_case(text)}")
    if is_secret_field(name) or _AUTH.search(name):
        return looks_random(text) and not _ID_OR_FILE.fullmatch(text)
    if _BARE_KEY.search(name) and not _PUBLIC_KEY.search(name):  # more often a record's than a lock's
        return looks_random(text) and not _ID_OR_FILE.fullmatch(text) and not UUID.fullmatch(text)
    return False
