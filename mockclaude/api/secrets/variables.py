"""The environment variables that hold secrets, told by their names and then by their values."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from .urls_in_text import secrets_in_urls
from .words import is_ordinary, looks_random

_SECRET = re.compile(
    r"(TOKEN|PASSWORD|PASSWD|PASSPHRASE|APIKEY|CREDENTIALS?|(^|_)PASS|_PWD|_PAT"
    r"|(API|ACCESS|PRIVATE|SIGNING|ENCRYPTION|LICENSE|MASTER|AUTH)_KEY)(_?[0-9]+)?$|SECRET(?!AR)"
)
# A key may be a dictionary's, and TOKEN_LIMIT is a setting, so here the value has to look the part.
_KEY = re.compile(r"_KEY(_?[0-9]+)?$")
_PERHAPS_SECRET = re.compile(r"(^|_)(TOKENS?|PASSWORDS?|KEYS?|AUTH)(_|$)")
_NOT_SECRET = re.compile(
    r"_(FILE|PATH|DIR|SOCK|NAME|ARN|REGION|TYPE|HEADER|PREFIX|VERSION|BACKEND|PROVIDER|ENDPOINT|HOST|ENABLED|TTL)$"
    r"|(?<!SECRET)(?<!ACCESS_KEY)_ID$|(^|_)(PUBLIC|PUB|PUBLISHABLE|SITE)_(\w+_)?KEY|^GPG_KEYS?$"
    r"|(^|_)(CACHE|SORT|PARTITION|ROUTING|PROJECT|IDEMPOTENCY|OBJECT|S3|HOST)_KEY$|(^|_)(EOS|BOS|PAD|UNK)_TOKEN$"
)
_PATH = re.compile(r"(~|\.{1,2})?/|[A-Za-z]:[\\/]")
_FILE_NAME = re.compile(r"[\w./-]+\.(json|pem|key|txt|ya?ml|p12|env)")
_URL = re.compile(r"[a-z][a-z0-9+.-]*://")
_IN_CONNECTION_STRING = re.compile(r"(?:^|[; ])(?:password|pwd)=([^; ]+)", re.IGNORECASE)


class Value(NamedTuple):
    text: str
    distinct: bool  # no conversation would hold it by chance, so it is safe to hide in one


_last_read: tuple[dict[Any, Any], tuple[Value, ...]] = ({}, ())


def secret_values() -> tuple[Value, ...]:
    """Of the environment as it is now. While that stays the same, so does the tuple."""
    global _last_read
    raw = getattr(os.environ, "_data", os.environ)  # decoding every variable takes fifty times as long
    if raw != _last_read[0]:
        _last_read = dict(raw), _in_variables(os.environ.copy())
    return _last_read[1]


def _in_variables(variables: Mapping[str, str]) -> tuple[Value, ...]:
    return tuple(value for name, text in variables.items() for value in _in_variable(name, text))


@lru_cache(maxsize=1024)
def _in_variable(name: str, text: str) -> tuple[Value, ...]:
    name, text = name.upper(), text.strip()
    values = [Value(password, not is_ordinary(password)) for password in _passwords_within(text)]
    if not text or _NOT_SECRET.search(name) or _is_location(text):
        return tuple(values)
    if _SECRET.search(name):
        values.append(Value(text, not is_ordinary(text)))
    elif _KEY.search(name):
        has_digit = any(map(str.isdigit, text))
        values.append(Value(text, looks_random(text) or (has_digit and len(text) >= 8)))
    elif _PERHAPS_SECRET.search(name):
        values += [Value(each, True) for each in text.split(",") if looks_random(each)]
    return tuple(values)


def _passwords_within(text: str) -> Iterator[str]:
    for start, end, _ in secrets_in_urls(text):
        yield unquote(text[start:end])
    yield from _IN_CONNECTION_STRING.findall(text)


def _is_location(text: str) -> bool:
    if _URL.match(text) or _FILE_NAME.fullmatch(text):
        return True
    return bool(_PATH.match(text)) and (not looks_random(text) or os.path.exists(text))  # base64 may start with /
