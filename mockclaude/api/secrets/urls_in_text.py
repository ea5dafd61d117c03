"""The logins, signatures and keys of URLs that stand anywhere in a text, also escaped for JSON or HTML."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from .credentials import is_cursor, is_password_field, is_secret_field
from .words import UUID, is_template, looks_random

_SLASHES = r":(?<=[A-Za-z0-9]:)(?:\\{0,3}/){2}"
# A password may hold an @, so the login runs to the last one before the path.
_LOGIN = re.compile(rf"""{_SLASHES}([^\s/?#"<>\\`|]{{1,4096}})@(?=[\w\[$%{{/])""")
_END_OF_URL = re.compile(r"""[\w.-](?::[0-9]+)?(?:',|[,;)]\S*[:=]|&quot;)|^[\w.-]+:[0-9]+[,;)']""")
_QUERY = re.compile(r"""[?#](?<=[^\s?#][?#])(?:[^\s"'<>`\\]|\\{1,3}(?:/|u0026|u003[dD]))++""")
_PARAMETER = re.compile(
    r"(?:[?#]|&(?:amp;){0,3}|&#0?38;|&#x26;|\\u0026)([\w.-]{1,64})(?:=|\\{1,3}u003[dD])"
    r"((?:[\w.~%+/=:@!*$-]|\\{1,3}(?:/|u003[dD]))++)",
    re.ASCII,
)
_SIGNED = re.compile(r"x-(amz|goog|oss)-(signature|credential|security-token)|awsaccesskeyid", re.IGNORECASE)
_SIGNATURES = frozenset({"sig", "signature", "hmac"})
_DOUBTFUL = re.compile(r"(^|[_.-])(key|auth|pass|sid|session)$|^code$", re.IGNORECASE)
# What documentation writes where a secret would go.
_SAMPLE = re.compile(r"(my|the|db)?[_-]?(pass(word|wd)?|pwd?|secret|(access|api|auth)?[_-]?(token|key))", re.IGNORECASE)


class InUrl(NamedTuple):
    start: int
    end: int
    reusable: bool  # a password or a key works elsewhere too, and a signature does not


def secrets_in_urls(text: str) -> Iterator[InUrl]:
    if "@" in text:
        yield from _logins(text)
    if "?" in text or "#" in text:
        yield from _parameters(text)


def _logins(text: str) -> Iterator[InUrl]:
    for match in _LOGIN.finditer(text):
        if _END_OF_URL.search(match[1][:256]):  # the @ belongs to an address that follows the URL
            continue
        user, _, password = match[1].partition(":")
        start, end = match.span(1)
        if looks_random(user) and password in ("", "x-oauth-basic", "x", "X", "api_token"):
            yield InUrl(start, start + len(user), reusable=True)
        elif password and not _is_sample(password):
            yield InUrl(end - len(password), end, reusable=True)


def _parameters(text: str) -> Iterator[InUrl]:
    for query in _QUERY.finditer(text):
        for match in _PARAMETER.finditer(text, *query.span()):
            name, value = match[1], match[2].rstrip(".:!*")  # the sentence's own punctuation
            if value and _is_secret(name, unquote(value)):
                is_signature = bool(_SIGNED.fullmatch(name)) or name.lower() in _SIGNATURES
                yield InUrl(match.start(2), match.start(2) + len(value), reusable=not is_signature)


def _is_secret(name: str, value: str) -> bool:
    if _is_sample(value) or is_cursor(name):
        return False
    if _SIGNED.fullmatch(name):
        return True
    if is_password_field(name):
        return len(value) >= 4
    if name.lower() in _SIGNATURES or is_secret_field(name):
        return looks_random(value) or (len(value) >= 8 and bool(re.search(r"[0-9]", value)) and not value.isdigit())
    return bool(_DOUBTFUL.search(name)) and looks_random(value) and not UUID.fullmatch(value)


def _is_sample(value: str) -> bool:
    return len(value) < 2 or is_template(value) or bool(_SAMPLE.fullmatch(value))
