"""Keeping credentials out of everything that is shown or saved.

A secret is found by its value, where the double has met it before, or by its form: a token's format, or its place in
a URL. `Secrets.find` says where they are, for a cassette. The functions hide them, as eagerly as the text allows:

    hide_credentials   a conversation: only what cannot be an ordinary word
    hide_keys          our own words: short and doubtful values as well, and the user's patterns
    hide_quoted        someone else's error: also whatever is labelled as a credential, seen before or not
"""

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import lru_cache
from threading import Lock, RLock
from typing import Any
from urllib.parse import unquote

from . import credentials, token_formats, variables
from .credentials import PLACEHOLDER as PLACEHOLDER
from .credentials import Credential
from .known_values import Known, by_value
from .real_keys import AT_IMPORT
from .spans import ANY_PLACEHOLDER, merged, replaced
from .spans import Found as Found
from .tool_inputs import secrets_in_input
from .urls_in_text import secrets_in_urls
from .words import UUID, is_ordinary

_MOST_REMEMBERED = 512  # of those that requests carry, which may be new each time
_SHORTEST_FORM = len("/?pwd=1234")
_TOOL_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_OPAQUE_FIELDS = frozenset({"signature", "encrypted_content", "encrypted_index", "encrypted_stdout"})

_ORGANISATION = re.compile(rf"(\borg(?:ani[sz]ation)?(?:[ _-]?(?:id|uuid))?\W{{1,8}}){UUID.pattern}", re.IGNORECASE)
_USERINFO = re.compile(r"(:(?:\\{0,3}/){2})[^\s/?#\"<>]{1,512}@")
_LABEL = re.compile(r"(?<![\w-])([\w-]{1,64})(?:\\{0,3}[\"']|&quot;)?(?:: ?| ?= ?|%3D)\[?(?:\\{0,3}[\"']|&quot;)?")
_VALUE = re.compile(r"(?:(?:Bearer|Basic|Token) )?[^\s\"'\\&,;<>()\[\]{}]+")
_COOKIES = re.compile(r"[^\s\"'\\;=<]+=[^\s\"'\\;<]*(?:; ?[^\s\"'\\;=<]+=[^\s\"'\\;<]*)*")
_AFTER_SCHEME = re.compile(r"\b(Bearer|Basic) ([\w.~+/=-]{8,})")


class Secrets:
    """The secrets that one double has met, so that a gateway's key of any form is hidden in a prompt too."""

    def __init__(self, patterns: Iterable[re.Pattern[str]] = ()) -> None:
        self.patterns = tuple(patterns)  # the user's own, from `scrub`
        self.learned = 0  # while it stays the same, so does what `find` reports
        self._recent: OrderedDict[Credential, Known] = OrderedDict()  # the most recently used last
        self._lasting: dict[str, Known] = {}  # from the environment and from conversations
        self._plain_variables: dict[str, Known] = {}  # values such as "dummy"
        self._environment: tuple[variables.Value, ...] = ()
        self._lock = Lock()  # a server's sessions share one, and its log reads from another thread

    def note(self, headers: Mapping[str, str], query: str = "", body: object = None) -> None:
        """Learns the credentials that a request or a response carries outside its conversation."""
        found = list(credentials.in_body(body))
        for name in filter(credentials.is_secret_header, headers):
            found += credentials.in_header(name, headers[name])
        if credentials.ORGANISATION_HEADER in headers:
            found.append(Credential(headers[credentials.ORGANISATION_HEADER], True))
        if query:
            found += credentials.in_query(query)
        self._remember(found)

    def note_url(self, url: str) -> None:
        self._remember(credentials.in_url(url))

    def note_environment(self) -> None:
        """Learns the values of the variables that are named like secrets."""
        values = variables.secret_values()
        if values is self._environment:
            return
        for text, distinct in values:
            self._keep(Known.of_variable(text), self._lasting if distinct else self._plain_variables)
        self._environment = values

    def note_conversation(self, value: Any) -> None:
        """Learns from any JSON what only its place gives away, so that it is found where it stands alone too."""
        if isinstance(value, str):
            for text in _given_away(value):
                self._keep(Known.of_conversation(text), self._lasting)
        elif isinstance(value, list):
            for item in value:
                self.note_conversation(item)
        elif isinstance(value, dict):
            if value.get("type") in _TOOL_CALLS:
                for text in secrets_in_input(value.get("input")):
                    self._keep(Known.of_conversation(text), self._lasting)
            for name, item in value.items():
                if not _is_opaque(name, value):
                    self.note_conversation(item)

    def _remember(self, found: Iterable[Credential]) -> None:
        with self._lock:
            for each in found:
                if each in self._recent:
                    self._recent.move_to_end(each)
                elif _can_be_told_apart(each.text):
                    self._recent[each] = Known.of_credential(each)
                    self.learned += 1
                    if len(self._recent) > _MOST_REMEMBERED:
                        self._recent.popitem(last=False)

    def _keep(self, known: Known, among: dict[str, Known]) -> None:
        with self._lock:
            if known.text not in among and not ANY_PLACEHOLDER.search(known.text):
                among[known.text] = known
                self.learned += 1

    def find(self, text: str, *, any_length: bool = False) -> list[Found]:
        """The secrets in a text of a conversation: in order, apart from each other, and outside any placeholder.

        `any_length` adds the values of secret-named variables however short or plain, as whole words.
        """
        known: list[Known] = []
        if any_length:
            self.note_environment()
            with self._lock:
                known += self._plain_variables.values()
        known += self._known(doubtful=False)
        found = [*by_value(text, known), *_by_form(text, kept_list=True)]
        for pattern in self.patterns:
            found += [Found(*match.span(), "value") for match in pattern.finditer(text)]
        return merged(found, text)

    def hide(self, text: str, *, doubtful: bool) -> str:
        """Only the values that it has learned."""
        return replaced(by_value(text, self._known(doubtful=doubtful)), text)

    def _known(self, *, doubtful: bool) -> list[Known]:
        with self._lock:
            recent = [each for each in self._recent.values() if doubtful or each.unmistakable]
            return [*recent, *self._lasting.values()]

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


def _can_be_told_apart(text: str) -> bool:
    if text in PLACEHOLDER or ANY_PLACEHOLDER.fullmatch(text):
        return False
    return len(text) >= (8 if text.isalpha() else 6)


def _is_opaque(name: str, block: dict[str, Any]) -> bool:
    if name == "data":
        return block.get("type") in ("base64", "redacted_thinking")
    return name in _OPAQUE_FIELDS


def _given_away(text: str) -> Iterator[str]:
    """The secrets that a URL or a label around them shows to be such, without JSON's escapes."""
    values = [text[start:end] for start, end in token_formats.labelled_tokens(text)]
    values += [unquote(text[start:end]) for start, end, reusable in secrets_in_urls(text) if reusable]
    return (value.replace("\\", "") for value in values if not is_ordinary(value))


@lru_cache(maxsize=32)  # a notice shows the same text for request after request
def _by_form(text: str, *, kept_list: bool) -> list[Found]:
    if len(text) < _SHORTEST_FORM:
        return []
    tokens = [*token_formats.tokens(text, kept_list=kept_list), *token_formats.labelled_tokens(text)]
    found = [Found(*span, "token") for span in tokens]
    return found + [Found(start, end, "secret") for start, end, _ in secrets_in_urls(text)]


def hide_patterns(text: str, patterns: Iterable[re.Pattern[str]]) -> str:
    """Text passes through more than once, so what is hidden already is left as it is."""
    for pattern in patterns:
        hidden = {at for found in ANY_PLACEHOLDER.finditer(text) for at in range(*found.span())}

        def replacement(match: re.Match[str], hidden: set[int] = hidden) -> str:
            return match[0] if hidden.issuperset(range(*match.span())) else PLACEHOLDER

        text = pattern.sub(replacement, text)
    return text


def hide_credentials(text: str, *, doubtful: bool = False) -> str:
    secrets = _in_force.get()
    known = secrets._known(doubtful=doubtful) if secrets else []
    return replaced([*by_value(text, known + AT_IMPORT), *_by_form(text, kept_list=False)], text)


def hide_keys(text: str, *, doubtful: bool = True) -> str:
    secrets = _in_force.get()
    return hide_patterns(hide_credentials(text, doubtful=doubtful), secrets.patterns if secrets else ())


def hide_in_conversation(text: str) -> str:
    return hide_keys(text, doubtful=False)


def hide_quoted(text: str) -> str:
    """Without the user's patterns."""
    text = _USERINFO.sub(rf"\1{PLACEHOLDER}@", hide_credentials(text, doubtful=True))
    text = _ORGANISATION.sub(rf"\1{PLACEHOLDER}", text)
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
