"""Keeping API keys out of everything that is shown or saved."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

PLACEHOLDER = "[scrubbed]"
_KEY = re.compile(r"sk-ant-[A-Za-z0-9_-]{6,}")
_SECRET_HEADER = re.compile(r"key|token|auth|cookie|secret|password|credential|signature")
_SHORTEST_SECRET = 12  # a test key such as "test" is an ordinary word too
_MOST_REMEMBERED = 256


_in_force: ContextVar[Iterable[str]] = ContextVar("secrets", default=())


class Secrets:
    """The credentials that one double has seen, so that a gateway's key of any form is hidden in a prompt too."""

    def __init__(self, patterns: Iterable[re.Pattern[str]] = ()) -> None:
        self.patterns = tuple(patterns)  # the user's own, from `scrub`
        self._seen: deque[str] = deque(maxlen=_MOST_REMEMBERED)

    def note(self, headers: Mapping[str, str]) -> None:
        for name in ("x-api-key", "authorization", "api-key"):
            secret = headers.get(name, "").rpartition(" ")[2]
            if len(secret) >= _SHORTEST_SECRET and secret not in self._seen:
                self._seen.append(secret)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Inside, `hide_keys` hides these as well."""
        token = _in_force.set(self._seen)
        try:
            yield
        finally:
            _in_force.reset(token)


def hide_keys(text: str) -> str:
    text = _KEY.sub(PLACEHOLDER, text)
    for secret in tuple(_in_force.get()):
        text = text.replace(secret, PLACEHOLDER)
    return text


def safe_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: PLACEHOLDER if _SECRET_HEADER.search(name) else hide_keys(value) for name, value in headers.items()}
