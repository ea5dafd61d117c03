"""Keeping credentials out of everything that is shown or saved.

A secret is found by its value, where the double has met it before, or by its form: a token's format, or its place in
a URL. `Secrets.find` says where they are, for a cassette. The functions hide them, as eagerly as the text allows:

    hide_credentials   a conversation: only what cannot be an ordinary word
    hide_keys          our own words: short and doubtful values as well, and the user's patterns
    hide_quoted        someone else's error: also whatever is labelled as a credential, seen before or not

Inside `Secrets.in_force`, they hide what that one double has met. Anywhere else, they cannot tell whose text it is, so
they hide what every living `Secrets` has met. Forgetting `in_force` can thus hide too much, and never too little.
"""

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from threading import Lock, RLock
from typing import Any
from urllib.parse import unquote
from weakref import ref

from . import credentials, forms
from .credentials import PLACEHOLDER as PLACEHOLDER
from .credentials import Credential
from .known_values import (
    ANY_PLACEHOLDER,
    AT_IMPORT,
    Known,
    Value,
    by_value,
    known_credential,
    merged,
    replaced,
    secret_values,
)
from .known_values import Found as Found

_MOST_REMEMBERED = 512  # of those that requests carry, which may be new each time
_SHORTEST_FORM = len("/?pwd=1234")
_TOOL_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_OPAQUE_FIELDS = frozenset({"signature", "encrypted_content", "encrypted_index", "encrypted_stdout"})

_ORGANISATION = re.compile(
    rf"(\borg(?:ani[sz]ation)?(?:[ _-]?(?:id|uuid))?\W{{1,8}}){forms.UUID.pattern}", re.IGNORECASE
)
_USERINFO = re.compile(r"(:(?:\\{0,3}/){2})[^\s/?#\"<>]{1,512}@")
_LABEL = re.compile(r"(?<![\w-])([\w-]{1,64})(?:\\{0,3}[\"']|&quot;)?(?:: ?| ?= ?|%3D)\[?(?:\\{0,3}[\"']|&quot;)?")
_VALUE = re.compile(r"(?:(?:Bearer|Basic|Token) )?[^\s\"'\\&,;<>()\[\]{}]+")
_WORD_OF_PROSE = re.compile(r"[A-Za-z][a-z_]{0,30}[.:]?")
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
        self._environment: tuple[Value, ...] = ()
        self._lock = Lock()  # a server's sessions share one, and its log reads from another thread
        _living[ref(self, _living.pop)] = None

    def note(self, headers: Mapping[str, str], query: str = "", body: object = None) -> None:
        """Learns the credentials that a request or a response carries outside its conversation."""
        found = list(_credentials_in_body(body))
        for name in filter(credentials.is_secret_header, headers):
            found += credentials.in_header(name, headers[name])
        organisation = headers.get(credentials.ORGANISATION_HEADER)
        if organisation is not None:
            found.append(Credential(organisation, certain=True))
        if query:
            found += credentials.in_query(query)
        self._remember(found)

    def note_url(self, url: str) -> None:
        self._remember(credentials.in_url(url))

    def note_environment(self) -> None:
        """Learns the values of the variables that are named like secrets."""
        values = secret_values()
        if values is self._environment:
            return

        for value in values:
            known = Known.of_variable(value.text)
            if value.distinct:
                self._keep(known, self._lasting)
            else:
                self._keep(known, self._plain_variables)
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
                for text in forms.secrets_in_input(value.get("input")):
                    self._keep(Known.of_conversation(text), self._lasting)
            for name, item in value.items():
                if not _is_opaque(name, value):
                    self.note_conversation(item)

    def _remember(self, found: Iterable[Credential]) -> None:
        with self._lock:
            for credential in found:
                if credential in self._recent:
                    self._recent.move_to_end(credential)
                elif _can_be_told_apart(credential.text):
                    self._recent[credential] = known_credential(credential)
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
        known += self.known(doubtful=False)

        found = by_value(text, known)
        found += _by_form(text, kept_list=True)
        for pattern in self.patterns:
            for match in pattern.finditer(text):
                found.append(Found(*match.span(), "value"))
        return merged(found, text)

    def hide(self, text: str, *, doubtful: bool) -> str:
        """Hides only the values that it has learned."""
        found = by_value(text, self.known(doubtful=doubtful))
        return replaced(found, text)

    def known(self, *, doubtful: bool) -> list[Known]:
        """The values that it has learned. A doubtful one may also be an ordinary word."""
        with self._lock:
            known = list(self._recent.values())
            if not doubtful:
                known = [each for each in known if each.unmistakable]
            known += self._lasting.values()
        return known

    @contextmanager
    def in_force(self, lock: "RLock | None" = None) -> Iterator[None]:
        """Inside, the `hide_*` functions go by these secrets alone, and the lock is held."""
        with lock or nullcontext():
            token = _in_force.set(self)
            try:
                yield
            finally:
                _in_force.reset(token)


_in_force: ContextVar[Secrets | None] = ContextVar("secrets", default=None)
# The oldest first. Unlike a WeakSet, it can be copied while another thread adds to it.
_living: dict[ref[Secrets], None] = {}


def secrets_in_force() -> Secrets | None:
    return _in_force.get()


def _secrets_to_hide() -> list[Secrets]:
    in_force = _in_force.get()
    if in_force is not None:
        return [in_force]

    living = []
    for reference in _living.copy():
        secrets = reference()
        if secrets is not None:
            living.append(secrets)
    return living


def _credentials_in_body(value: Any, in_mcp: bool = False) -> Iterator[Credential]:
    """Those outside the conversation, such as an MCP server's token."""
    if isinstance(value, list):
        for item in value:
            yield from _credentials_in_body(item, in_mcp)
    if not isinstance(value, dict):
        return

    for name, item in value.items():
        if isinstance(item, str):
            if credentials.is_secret_field(name):
                yield from credentials.in_secret_field(item)
            elif credentials.is_url_field(name):
                every = in_mcp or credentials.is_mcp(name)
                yield from credentials.in_url(item, every=every)
        elif name not in credentials.CONVERSATION and isinstance(item, dict | list):
            if name == "metadata":
                yield from credentials.in_metadata(item)
            inside_mcp = in_mcp or credentials.is_mcp(name)
            yield from _credentials_in_body(item, inside_mcp)


def _can_be_told_apart(text: str) -> bool:
    if text in PLACEHOLDER or ANY_PLACEHOLDER.fullmatch(text):
        return False
    if text.isalpha():
        return len(text) >= 8
    return len(text) >= 6


def _is_opaque(name: str, block: dict[str, Any]) -> bool:
    if name == "data":
        return block.get("type") in ("base64", "redacted_thinking")
    return name in _OPAQUE_FIELDS


def _given_away(text: str) -> Iterator[str]:
    """The secrets that a URL or a label around them shows to be such, without JSON's escapes."""
    values = []
    for start, end in forms.labelled_tokens(text):
        values.append(text[start:end])
    for start, end, reusable in forms.secrets_in_urls(text):
        if reusable:
            values.append(unquote(text[start:end]))

    for value in values:
        if not forms.is_ordinary(value):
            yield value.replace("\\", "")


@lru_cache(maxsize=32)  # a notice shows the same text for request after request
def _by_form(text: str, *, kept_list: bool) -> list[Found]:
    if len(text) < _SHORTEST_FORM:
        return []

    found = []
    for start, end in forms.tokens(text, kept_list=kept_list):
        found.append(Found(start, end, "token"))
    for start, end in forms.labelled_tokens(text):
        found.append(Found(start, end, "token"))
    for start, end, _ in forms.secrets_in_urls(text):
        found.append(Found(start, end, "secret"))
    return found


def hide_patterns(text: str, patterns: Iterable[re.Pattern[str]]) -> str:
    for pattern in patterns:
        text = _hide_pattern(text, pattern)
    return text


def _hide_pattern(text: str, pattern: re.Pattern[str]) -> str:
    """Text passes through more than once, so what is hidden already is left as it is."""
    hidden: set[int] = set()
    for placeholder in ANY_PLACEHOLDER.finditer(text):
        hidden.update(range(*placeholder.span()))

    def replacement(match: re.Match[str]) -> str:
        if hidden.issuperset(range(*match.span())):
            return match[0]
        return PLACEHOLDER

    return pattern.sub(replacement, text)


def hide_credentials(text: str, *, doubtful: bool = False) -> str:
    known = set(AT_IMPORT)
    for secrets in _secrets_to_hide():
        known.update(secrets.known(doubtful=doubtful))

    found = by_value(text, known)
    found += _by_form(text, kept_list=False)
    return replaced(found, text)


def hide_keys(text: str, *, doubtful: bool = True) -> str:
    text = hide_credentials(text, doubtful=doubtful)
    patterns: list[re.Pattern[str]] = []
    for secrets in _secrets_to_hide():
        patterns += secrets.patterns
    return hide_patterns(text, dict.fromkeys(patterns))


def hide_in_conversation(text: str) -> str:
    return hide_keys(text, doubtful=False)


def hide_quoted(text: str) -> str:
    """Leaves out the user's patterns."""
    text = hide_credentials(text, doubtful=True)
    text = _USERINFO.sub(rf"\1{PLACEHOLDER}@", text)
    text = _ORGANISATION.sub(rf"\1{PLACEHOLDER}", text)
    text = _AFTER_SCHEME.sub(_hide_after_scheme, text)
    return _hide_labelled(text)


def _hide_after_scheme(match: re.Match[str]) -> str:
    scheme, value = match.groups()
    if _is_prose(value):
        return match[0]
    return f"{scheme} {PLACEHOLDER}"


def _hide_labelled(text: str) -> str:
    """Hides the value in `api_key=...`, `"token": "..."` and the like."""
    parts = []
    done = 0
    for label in _LABEL.finditer(text):
        name = label[1]
        if label.start() < done or not credentials.is_secret_parameter(name):
            continue
        pattern = _COOKIES if "cookie" in name.lower() else _VALUE
        value = pattern.match(text, label.end())
        if value and not _is_prose(value[0]):
            parts += [text[done : value.start()], PLACEHOLDER]
            done = value.end()
    return "".join(parts) + text[done:]


def _is_prose(value: str) -> bool:
    """As in "x-api-key: required" and "unknown key: max_tokens"."""
    return len(value) < 8 or bool(_WORD_OF_PROSE.fullmatch(value))


def safe_headers(headers: Mapping[str, str]) -> dict[str, str]:
    safe = {}
    for name, value in headers.items():
        if credentials.SECRET_HEADER.search(name):
            safe[name] = PLACEHOLDER
        else:
            safe[name] = hide_in_conversation(hide_quoted(value))
    return safe
