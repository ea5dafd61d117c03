"""Where credentials are found: in headers, queries, URLs and the fields of a body."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus

from ..values import to_bytes

PLACEHOLDER = "[scrubbed]"
ANY_TEXT = "[scrubbed:text]"  # in a recorded request, it matches whatever is there on replay
ORGANISATION_HEADER = "anthropic-organization-id"
# Under these a field's name is the user's own choice, so `token` proves nothing.
CONVERSATION = frozenset(
    {"messages", "system", "tools", "content", "content_block", "delta", "input", "input_schema", "schema"}
)
SECRET_HEADER = re.compile(r"key|token|auth|cookie|secret|passw|credential|signature|jwt|assertion|bearer")

_SECRET_FIELD = re.compile(
    r"(token|secret|secret_value|password|passwd|passphrase|credentials?|authorization|cookie|jwt|assertion"
    r"|(api|access|private|secret|signing|subscription|license|master|virtual)_?key)$|^(auth|pwd|code_verifier)$"
)
_PASSWORD_FIELD = re.compile(
    r"(password|passwd|passphrase|passcode|secret|secret_value|(^|_)pwd"
    r"|(api|access|private|secret|signing|subscription|license|master|encryption)_?key"
    r"|(api|access|auth|refresh|bearer|session|security|private|bot|(^|_)id)_?token)$"
)
_SECRET_PARAMETER = re.compile(r"(^|_)(key|auth|sig|signature|pass|session|sid)$|^code$")
_GRANTS_NOTHING = re.compile(
    r"(^|_)(page|next|prev|previous|continuation|cursor|pagination|sync|idempotency|websocket|credit)_?(token|key)$"
)
_ONLY_INFORMS = re.compile(r"rate-?limit|token-count|-authenticate$")  # headers of a response
_URL_FIELD = re.compile(r"(^|_)(url|uri|endpoint)$")
_KEY_IN_PATH = re.compile(r"(?<=/)(?=[\w=-]*[0-9])(?=[\w=-]*[A-Za-z0-9]{12})[\w=-]{20,}(?![^/])")
_URL = re.compile(r"([^/?#]*//)?(?:([^/?#]*)@)?([^?#]*)(?:\?([^#]*))?(?:#(.*))?", re.DOTALL)


class Credential(NamedTuple):
    text: str
    certain: bool  # a cookie or a user's name, say, may be an ordinary word


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name[-64:]).lower()


@lru_cache(maxsize=1024)
def is_secret_field(name: str) -> bool:
    name = snake_case(name)
    return bool(_SECRET_FIELD.search(name)) and not _GRANTS_NOTHING.search(name)


@lru_cache(maxsize=1024)
def is_password_field(name: str) -> bool:
    """Whether the name alone proves a secret, whoever chose it. A bare `token` or `key` does not."""
    return bool(_PASSWORD_FIELD.search(snake_case(name)))


@lru_cache(maxsize=1024)
def is_cursor(name: str) -> bool:
    """Whether it is called a token or a key, but grants nothing."""
    return bool(_GRANTS_NOTHING.search(snake_case(name)))


@lru_cache(maxsize=1024)
def is_secret_parameter(name: str) -> bool:
    """Of a query, a cookie or a header, where a bare `key` is a credential too."""
    words = snake_case(name)
    return is_secret_field(name) or bool(_SECRET_PARAMETER.search(words) and not _GRANTS_NOTHING.search(words))


@lru_cache(maxsize=1024)
def is_url_field(name: str) -> bool:
    return bool(_URL_FIELD.search(snake_case(name)))


@lru_cache(maxsize=1024)
def is_secret_header(name: str) -> bool:
    return bool(SECRET_HEADER.search(name)) and not is_cursor(name) and not _ONLY_INFORMS.search(name)


@lru_cache(maxsize=256)
def in_header(name: str, value: str) -> tuple[Credential, ...]:
    if name == "set-cookie":  # its path, domain and expiry follow
        value = value.partition(";")[0]
    if "cookie" in name:
        return tuple(_in_pairs(value.split(";"), every=True))
    scheme, _, rest = value.strip().partition(" ")
    if scheme.isalpha() and not rest and len(scheme) < 12:  # a stand-in, such as "invalid"
        return ()
    found = [Credential(rest.strip() or scheme, is_secret_parameter(name))]
    if scheme.lower() == "basic":
        with suppress(ValueError):
            found += _in_userinfo(b64decode(rest).decode())
    elif "," in value:  # a signature's parameters, or a header sent twice
        found += _in_pairs((rest if "=" in rest else value).split(","), every=True)
    return tuple(found)


def in_query(query: str, *, every: bool = False) -> Iterator[Credential]:
    return _in_pairs(query.split("&"), every=every)


def _in_pairs(pairs: list[str], *, every: bool) -> Iterator[Credential]:
    for pair in pairs:
        name, _, value = pair.strip().partition("=")
        certain = is_secret_parameter(unquote(name))
        if certain or every:
            value = (value if value.strip("=") or certain else pair).strip(' "')
            yield from (Credential(form, certain) for form in {value, unquote(value), unquote_plus(value)})


def _in_userinfo(userinfo: str) -> Iterator[Credential]:
    user, _, password = map(unquote, userinfo.partition(":"))
    yield Credential(user, not password)  # alone, it is a token
    yield Credential(password, True)
    yield Credential(f"{user}:{password}" if password else "", False)
    yield Credential(b64encode(to_bytes(f"{user}:{password}")).decode(), True)  # as HTTP sends it


def _url_parts(url: str) -> tuple[str, ...]:
    """The scheme, userinfo, host with path, query and fragment. Unlike `urlsplit`, it takes any text."""
    match = _URL.fullmatch(url)
    assert match
    return match.groups("")


def in_url(url: str, *, every: bool = False) -> Iterator[Credential]:
    """`every` is for an MCP server, which may give its key any name, or put it in the path."""
    _, userinfo, place, query, fragment = _url_parts(url)
    if every:
        yield from (Credential(segment, False) for segment in _KEY_IN_PATH.findall(place))
    if userinfo:
        yield from _in_userinfo(userinfo)
    yield from in_query(f"{query}&{fragment}", every=every)


def in_body(value: Any, in_mcp: bool = False) -> Iterator[Credential]:
    if isinstance(value, list):
        for item in value:
            yield from in_body(item, in_mcp)
    elif isinstance(value, dict):
        for name, item in value.items():
            if isinstance(item, str):
                if is_secret_field(name):
                    yield from in_header("authorization", item) if " " in item else ()
                    yield Credential(item, True)
                elif is_url_field(name):
                    yield from in_url(item, every=in_mcp or is_mcp(name))
            elif name not in CONVERSATION and isinstance(item, dict | list):
                if name == "metadata" and isinstance(item, dict) and isinstance(item.get("user_id"), str):
                    yield Credential(item["user_id"], False)
                yield from in_body(item, in_mcp or is_mcp(name))


def is_mcp(name: str) -> bool:
    return name.startswith("mcp_server")


def _plain_placeholder(secret: str) -> str:
    return PLACEHOLDER


def safe_query(query: str, *, every: bool = False, hide: Callable[[str], str] = _plain_placeholder) -> str:
    def safe(pair: str) -> str:
        name, _, value = pair.partition("=")
        if value.strip("="):
            return f"{name}={hide(value)}" if every or is_secret_parameter(unquote(name)) else pair
        return hide(pair) if every and pair else pair

    return "&".join(map(safe, query.split("&")))


def safe_url(url: str, *, every: bool = False, hide: Callable[[str], str] = _plain_placeholder) -> str:
    scheme, userinfo, place, query, fragment = _url_parts(url)
    if every:
        place = _KEY_IN_PATH.sub(lambda key: hide(key[0]), place)
    safe = f"{scheme}{hide(userinfo)}@{place}" if userinfo else scheme + place
    for mark, part in (("?", query), ("#", fragment)):
        if part:
            safe += mark + safe_query(part, every=every, hide=hide)
    return safe
