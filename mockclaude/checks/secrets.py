"""Keeping API keys out of everything that is shown or saved."""

import re
from collections.abc import Mapping

PLACEHOLDER = "[scrubbed]"
_KEY = re.compile(r"sk-ant-[A-Za-z0-9_-]{6,}")
_SECRET_HEADER = re.compile(r"key|token|auth|cookie|secret|password|credential|signature")
_SHORTEST_SECRET = 12  # a test key such as "test" is an ordinary word too
_MOST_REMEMBERED = 256

_seen: dict[str, None] = {}


def note_keys(headers: Mapping[str, str]) -> None:
    """Remembers a request's credentials, so that a gateway's key of any form is hidden when pasted into a prompt."""
    for value in (headers.get("x-api-key"), headers.get("authorization"), headers.get("api-key")):
        secret = value.rpartition(" ")[2] if value else ""
        if len(secret) >= _SHORTEST_SECRET and secret not in _seen:
            _seen[secret] = None
            if len(_seen) > _MOST_REMEMBERED:
                _seen.pop(next(iter(_seen)), None)


def hide_keys(text: str) -> str:
    text = _KEY.sub(PLACEHOLDER, text)
    for secret in tuple(_seen):
        text = text.replace(secret, PLACEHOLDER)
    return text


def safe_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: PLACEHOLDER if _SECRET_HEADER.search(name) else hide_keys(value) for name, value in headers.items()}
