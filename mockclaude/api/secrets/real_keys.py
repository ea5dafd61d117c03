"""Keeping real credentials out of the values that a test is given, and leaving all else for it to assert on.

A credential is real if it authenticates the request, or if the process had it in a variable before any test ran.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from ..values import to_binary, to_text
from . import credentials, variables
from .known_values import Known, by_value
from .spans import replaced


def _is_fake(text: str) -> bool:
    """The double's own stand-ins say so. A process that it started has them in its variables."""
    return "mockclaudenotarealkey" in text.lower().replace("-", "")


# Read before any test can patch a variable.
AT_IMPORT = [Known.of_variable(text) for text, distinct in variables.secret_values() if distinct and not _is_fake(text)]


def hide_real_keys(value: Any, headers: Mapping[str, str]) -> Any:
    """A JSON value or a file's content, without the real credentials of a request that has these headers."""
    known = [*AT_IMPORT, *_in_headers(headers)]
    if not known:
        return value
    if isinstance(value, bytes):
        return to_binary(_hide(known, to_text(value)))
    return map_texts(value, partial(_hide, known))


def _in_headers(headers: Mapping[str, str]) -> Iterable[Known]:
    for name in filter(credentials.is_secret_header, headers):
        for credential in credentials.in_header(name, headers[name]):
            known = Known.of_credential(credential)
            if known.unmistakable and not _is_fake(known.text):
                yield known


def _hide(known: list[Known], text: str) -> str:
    return replaced(by_value(text, known), text)


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Changes every string, and the names of fields as well."""
    if isinstance(value, dict):
        return {map_texts(name, change): map_texts(item, change) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_texts(item, change) for item in value)
    if isinstance(value, str):
        return change(value)
    return value
