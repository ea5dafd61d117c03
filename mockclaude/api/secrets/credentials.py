"""Credentials that are told by their place: a header, a query, a URL or a field of a body.

The `is_*` functions judge a name, the `in_*` functions read the credentials out of a place, and the `safe_*` functions
give it back without them. With `every`, each value counts whatever its name.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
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
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")
_URL = re.compile(r"([^/?#]*//)?(?:([^/?#]*)@)?([^?#]*)(?:\?([^#]*))?(?:#(.*))?", re.DOTALL)


class Credential(NamedTuple):
    """A value that stood where a credential goes."""

    text: str
    certain: bool  # a cookie or a user's name, say, may be an ordinary word


def snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name[-64:]).lower()


@lru_cache(maxsize=1024)
def is_secret_field(name: str) -> bool:
    if is_cursor(name):
        return False
    return bool(_SECRET_FIELD.search(snake_case(name)))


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
    if is_cursor(name):
        return False
    if is_secret_field(name):
        return True
    return bool(_SECRET_PARAMETER.search(snake_case(name)))


@lru_cache(maxsize=1024)
def is_url_field(name: str) -> bool:
    return bool(_URL_FIELD.search(snake_case(name)))


@lru_cache(maxsize=1024)
def is_secret_header(name: str) -> bool:
    if is_cursor(name) or _ONLY_INFORMS.search(name):
        return False
    return bool(SECRET_HEADER.search(name))


@lru_cache(maxsize=256)
def in_header(name: str, value: str) -> tuple[Credential, ...]:
    if name == "set-cookie":  # its path, domain and expiry follow
        value = value.partition(";")[0]
    if "cookie" in name:
        return tuple(_in_pairs(value.split(";"), every=True))

    scheme, _, rest = value.strip().partition(" ")
    if scheme.isalpha() and not rest and len(scheme) < 12:  # a stand-in, such as "invalid"
        return ()

    text = rest.strip() or scheme
    found = [Credential(text, is_secret_parameter(name))]
    if scheme.lower() == "basic":
        with suppress(ValueError):
            found += _in_userinfo(b64decode(rest).decode())
    elif "," in value:  # a signature's parameters, or a header sent twice
        pairs = rest if "=" in rest else value
        found += _in_pairs(pairs.split(","), every=True)
    return tuple(found)


def in_secret_field(value: str) -> Iterator[Credential]:
    if " " in value:  # such as "Bearer ..."
        yield from in_header("authorization", value)
    yield Credential(value, certain=True)


def in_metadata(metadata: object) -> Iterator[Credential]:
    if not isinstance(metadata, dict):
        return
    user_id = metadata.get("user_id")
    if isinstance(user_id, str):
        yield Credential(user_id, certain=False)


def in_query(query: str, *, every: bool = False) -> Iterator[Credential]:
    return _in_pairs(query.split("&"), every=every)


def _in_pairs(pairs: list[str], *, every: bool) -> Iterator[Credential]:
    for pair in pairs:
        name, _, value = pair.strip().partition("=")
        certain = is_secret_parameter(unquote(name))
        if not (certain or every):
            continue
        if not certain and not value.strip("="):  # no name at all, or base64 with its padding
            value = pair
        value = value.strip(' "')
        for form in {value, unquote(value), unquote_plus(value)}:
            yield Credential(form, certain)


def _in_userinfo(userinfo: str) -> Iterator[Credential]:
    user, _, password = map(unquote, userinfo.partition(":"))
    login = f"{user}:{password}"
    yield Credential(user, certain=not password)  # alone, it is a token
    if password:
        yield Credential(password, certain=True)
        yield Credential(login, certain=False)

    as_http_sends_it = b64encode(to_bytes(login)).decode()
    yield Credential(as_http_sends_it, certain=True)


def _url_parts(url: str) -> tuple[str, ...]:
    """The scheme, userinfo, host with path, query and fragment. Unlike `urlsplit`, it takes any text."""
    match = _URL.fullmatch(url)
    assert match
    return match.groups("")


def in_url(url: str, *, every: bool = False) -> Iterator[Credential]:
    """`every` is for an MCP server, which may give its key any name, or put it in the path."""
    _, userinfo, place, query, fragment = _url_parts(url)
    if every:
        for segment in _KEY_IN_PATH.findall(place):
            yield Credential(segment, certain=False)
    if userinfo:
        yield from _in_userinfo(userinfo)
    yield from in_query(f"{query}&{fragment}", every=every)


@lru_cache(maxsize=1024)
def is_mcp(name: str) -> bool:
    return name.startswith("mcp_server")


def _plain_placeholder(secret: str) -> str:
    return PLACEHOLDER


def safe_query(query: str, *, every: bool = False, hide: Callable[[str], str] = _plain_placeholder) -> str:
    pairs = []
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        if value.strip("="):
            if every or is_secret_parameter(unquote(name)):
                pair = f"{name}={hide(value)}"
        elif every and pair:
            pair = hide(pair)
        pairs.append(pair)
    return "&".join(pairs)


def safe_url(url: str, *, every: bool = False, hide: Callable[[str], str] = _plain_placeholder) -> str:
    scheme, userinfo, place, query, fragment = _url_parts(url)
    if every:
        place = _KEY_IN_PATH.sub(lambda key: hide(key[0]), place)

    safe = scheme
    if userinfo:
        safe += hide(userinfo) + "@"
    safe += place
    if query:
        safe += "?" + safe_query(query, every=every, hide=hide)
    if fragment:
        safe += "#" + safe_query(fragment, every=every, hide=hide)
    return safe
