"""Keeping credentials out of everything that is shown or saved.

A double remembers the credentials that it has seen, and hides them by value. How eagerly depends on the text:

    hide_credentials   a conversation: only what cannot be an ordinary word
    hide_keys          our own words: short and doubtful values as well, and the user's patterns
    hide_quoted        someone else's error: also whatever is labelled as a credential, seen before or not
"""

import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import lru_cache
from threading import Lock, RLock

from . import credentials
from .credentials import PLACEHOLDER as PLACEHOLDER
from .credentials import Credential

_KEY = re.compile(r"sk-ant-[A-Za-z0-9_-]{6,}")
_SHORTEST_SECRET = 12  # a test key such as "test" is an ordinary word too
_MOST_REMEMBERED = 512
_LONGEST_ESCAPED = 4096  # a longer value is found only as it was sent
_RANDOM = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[A-Za-z0-9]{16,}")
_NAMED_ESCAPES = {" ": "+", "\n": "\\n", "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
_WORD_START = r"(?:(?<![\w-])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt])|(?<=\\u[0-9A-Fa-f]{4}))"

_USERINFO = re.compile(r"(:(?:\\{0,3}/){2})[^\s/?#\"<>]{1,512}@")
_LABEL = re.compile(r"(?<![\w-])([\w-]{1,64})(?:\\{0,3}[\"']|&quot;)?(?:: ?| ?= ?|%3D)\[?(?:\\{0,3}[\"']|&quot;)?")
_VALUE = re.compile(r"(?:(?:Bearer|Basic|Token) )?[^\s\"'\\&,;<>()\[\]{}]+")
_COOKIES = re.compile(r"[^\s\"'\\;=<]+=[^\s\"'\\;<]*(?:; ?[^\s\"'\\;=<]+=[^\s\"'\\;<]*)*")
_AFTER_SCHEME = re.compile(r"\b(Bearer|Basic) ([\w.~+/=-]{8,})")


class Secrets:
    """The credentials that one double has seen, so that a gateway's key of any form is hidden in a prompt too."""

    def __init__(self, patterns: Iterable[re.Pattern[str]] = ()) -> None:
        self.patterns = tuple(patterns)  # the user's own, from `scrub`
        self._seen: OrderedDict[Credential, None] = OrderedDict()  # the most recently used last
        self._known: list[_Known] | None = []
        self._lock = Lock()  # a server's sessions share one, and its log reads from another thread

    def note(self, headers: Mapping[str, str], query: str = "", body: object = None) -> None:
        found = list(credentials.in_body(body))
        for name in filter(credentials.is_secret_header, headers):
            found += credentials.in_header(name, headers[name])
        if query:
            found += credentials.in_query(query)
        self._remember(found)

    def note_url(self, url: str) -> None:
        self._remember(credentials.in_url(url))

    def _remember(self, found: Iterable[Credential]) -> None:
        with self._lock:
            for each in found:
                if each in self._seen:
                    self._seen.move_to_end(each)
                elif _can_be_told_apart(each.text):
                    self._seen[each], self._known = None, None
                    if len(self._seen) > _MOST_REMEMBERED:
                        self._seen.popitem(last=False)

    def hide(self, text: str, *, doubtful: bool) -> str:
        with self._lock:
            if self._known is None:  # the longest first, since one may hold another
                self._known = [_Known(each) for each in sorted(self._seen, key=lambda each: -len(each.text))]
            known = self._known
        for each in known:
            if (doubtful or each.unmistakable) and each.plain_part in text:
                too_long = len(each.text) > _LONGEST_ESCAPED
                text = (
                    text.replace(each.text, PLACEHOLDER) if too_long else _spellings(each.text).sub(PLACEHOLDER, text)
                )
        return text

    def in_force(self, lock: "RLock | None" = None) -> AbstractContextManager[None]:
        """Inside, this module's functions hide these as well, and the lock is held."""
        return _InForce(self, lock)


class _InForce:
    """Every request enters one, and a generator would take three times as long."""

    def __init__(self, secrets: Secrets, lock: "RLock | None") -> None:
        self._secrets, self._lock = secrets, lock

    def __enter__(self) -> None:
        if self._lock:
            self._lock.acquire()
        self._token = _in_force.set(self._secrets)

    def __exit__(self, *exception: object) -> None:
        if self._lock:
            self._lock.release()
        _in_force.reset(self._token)


_in_force: ContextVar[Secrets | None] = ContextVar("secrets", default=None)


def secrets_in_force() -> Secrets | None:
    return _in_force.get()


class _Known:
    def __init__(self, credential: Credential) -> None:
        self.text = text = credential.text
        self.plain_part = _plain_part(text)
        self.unmistakable = len(text) >= _SHORTEST_SECRET and (
            credential.certain or bool(_RANDOM.match(self.plain_part))
        )


@lru_cache(maxsize=_MOST_REMEMBERED)
def _plain_part(secret: str) -> str:
    """The longest run that no escaping changes."""
    return max(re.split(r"[^A-Za-z0-9]+", secret), key=len)


def _can_be_told_apart(text: str) -> bool:
    return len(text) >= (8 if text.isalpha() else 6) and text not in PLACEHOLDER


@lru_cache(maxsize=_MOST_REMEMBERED)
def _spellings(secret: str) -> re.Pattern[str]:
    """The secret as it is, or escaped for JSON, a URL or HTML. A short one only as a whole word."""
    characters = re.sub(r"\\+", r"\\", secret)  # any run of backslashes matches any other
    pattern = "".join(each if each.isascii() and each.isalnum() else _escapes(each) for each in characters)
    return re.compile(pattern if len(secret) >= _SHORTEST_SECRET else rf"{_WORD_START}{pattern}(?![\w-])")


def _escapes(character: str) -> str:
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    forms = [
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode("utf-8", "surrogatepass")),
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        f"&#0*{ord(character)};|&#x0*{ord(character):x};",
        *([re.escape(_NAMED_ESCAPES[character])] if character in _NAMED_ESCAPES else []),
        r"\\{1,64}(?!\\)" if character == "\\" else rf"\\{{0,3}}{re.escape(character)}",
    ]
    return f"(?i:{'|'.join(forms)})"


def hide_patterns(text: str, patterns: Iterable[re.Pattern[str]]) -> str:
    """Text passes through more than once, so what is hidden already is left as it is."""
    for pattern in patterns:
        hidden = {at for found in re.finditer(re.escape(PLACEHOLDER), text) for at in range(*found.span())}

        def replacement(match: re.Match[str], hidden: set[int] = hidden) -> str:
            return match[0] if hidden.issuperset(range(*match.span())) else PLACEHOLDER

        text = pattern.sub(replacement, text)
    return text


def hide_credentials(text: str, *, doubtful: bool = False) -> str:
    secrets = _in_force.get()
    return _KEY.sub(PLACEHOLDER, secrets.hide(text, doubtful=doubtful) if secrets else text)


def hide_keys(text: str, *, doubtful: bool = True) -> str:
    secrets = _in_force.get()
    return hide_patterns(hide_credentials(text, doubtful=doubtful), secrets.patterns if secrets else ())


def hide_in_conversation(text: str) -> str:
    return hide_keys(text, doubtful=False)


def hide_quoted(text: str) -> str:
    """Without the user's patterns."""
    text = _USERINFO.sub(rf"\1{PLACEHOLDER}@", hide_credentials(text, doubtful=True))
    text = _AFTER_SCHEME.sub(lambda match: match[0] if _is_prose(match[2]) else f"{match[1]} {PLACEHOLDER}", text)
    parts, done = [], 0
    for label in _LABEL.finditer(text):
        if label.start() >= done and credentials.is_secret_parameter(label[1]):
            value = (_COOKIES if "cookie" in label[1].lower() else _VALUE).match(text, label.end())
            if value and not _is_prose(value[0]):
                parts += [text[done : value.start()], PLACEHOLDER]
                done = value.end()
    return "".join(parts) + text[done:]


def _is_prose(value: str) -> bool:
    """As in "x-api-key: required" and "unknown key: max_tokens"."""
    return len(value) < 8 or bool(re.fullmatch(r"[A-Za-z][a-z_]{0,30}[.:]?", value))


def safe_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: PLACEHOLDER if credentials.SECRET_HEADER.search(name) else hide_in_conversation(hide_quoted(value))
        for name, value in headers.items()
    }
