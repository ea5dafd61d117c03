"""What versions 1 and 2 of the cassette format did differently."""

import re
from typing import Any

from ...api.values import Json, as_dict, map_strings

_REMOVED = "$removed"
_OLD_PLACEHOLDER = re.compile(r"\[scrubbed\]|(?i:%5Bscrubbed%5D)")
_ANY_TEXT = "[scrubbed:text]"


def patched(base: Any, patch: Any) -> Any:
    """What an entry that is `like` another stands for."""
    if not isinstance(base, dict) or not isinstance(patch, dict):
        return patch
    merged = dict(base)
    for key, value in patch.items():
        if key in base and value == _REMOVED:
            del merged[key]
        else:
            merged[key] = patched(base.get(key), value)
    return merged


def with_new_placeholders(entry: Json) -> Json:
    """In an old request `[scrubbed]` matched any text. It is now plain text, and `[scrubbed:text]` has that meaning.

    This changes an entry as it is stored, so a message is still one object however many exchanges refer to it.
    """
    if not isinstance(entry.get("request"), dict):
        return entry
    request = dict(entry["request"])
    for key in ("path", "messages"):
        if key in request:
            request[key] = map_strings(request[key], _renewed)
    if "body" in request:
        request["body"] = _renewed_body(request["body"])
    return {**entry, "request": request}


def _renewed_body(body: Any) -> Any:
    renewed = map_strings(body, _renewed)
    # Matching ignores `metadata`, and a new recording has a plain `[scrubbed]` there too.
    for old, new in zip(_parameters_in(body), _parameters_in(renewed), strict=True):
        if "metadata" in old:
            new["metadata"] = old["metadata"]
    return renewed


def _parameters_in(body: Any) -> list[Json]:
    """The body itself, and each request of a batch."""
    found = [as_dict(body)]
    requests = as_dict(body).get("requests")
    if isinstance(requests, list):
        for request in requests:
            params = as_dict(request).get("params")
            found.append(as_dict(params))
    return found


def _renewed(text: str) -> str:
    return _OLD_PLACEHOLDER.sub(_ANY_TEXT, text)
