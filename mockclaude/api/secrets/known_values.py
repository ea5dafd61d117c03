"""Finding a value that is known to be secret, however it has been escaped."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .credentials import Credential
from .spans import Found
from .words import WORD_END, WORD_START, looks_random

_SHORTEST_SECRET = 12  # a test key such as "test" is an ordinary word too
_LONGEST_ESCAPED = 4096  # a longer value is found only as it was sent
_RANDOM = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[A-Za-z0-9]{16,}")
_NAMED_ESCAPES = {" ": "+", "\n": "\\n", "\t": "\\t", "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}


class Known(NamedTuple):
    """A secret value, and how to look for it."""

    text: str
    plain_part: str  # a text that lacks this lacks the secret
    whole_word: bool  # inside a longer word it would be chance
    unmistakable: bool = True  # safe to hide in a conversation

    @classmethod
    def of_credential(cls, credential: Credential) -> "Known":
        text, plain_part = credential.text, _plain_part(credential.text)
        is_long = len(text) >= _SHORTEST_SECRET
        unmistakable = is_long and (credential.certain or bool(_RANDOM.match(plain_part)))
        return cls(text, plain_part, whole_word=not is_long, unmistakable=unmistakable)

    @classmethod
    def of_variable(cls, text: str) -> "Known":
        return cls(text, _plain_part(text), whole_word=len(text) < _SHORTEST_SECRET or text.isalpha())

    @classmethod
    def of_conversation(cls, text: str) -> "Known":
        return cls(text, _plain_part(text), whole_word=not looks_random(text))


def by_value(text: str, known: Iterable[Known]) -> list[Found]:
    """Where the text holds any of these."""
    found = []
    for each in known:
        if each.plain_part in text:
            matches = _spellings(each.text, each.whole_word).finditer(text)
            found += [Found(*match.span(), "secret") for match in matches]
    return found


@lru_cache(maxsize=1024)
def _plain_part(secret: str) -> str:
    """The longest run that no escaping changes."""
    return max(re.split(r"[^A-Za-z0-9]+", secret), key=len)


@lru_cache(maxsize=1024)
def _spellings(secret: str, whole_word: bool) -> re.Pattern[str]:
    """The secret as it is, or escaped for JSON, a URL or HTML."""
    if len(secret) > _LONGEST_ESCAPED:
        return re.compile(re.escape(secret))
    characters = re.sub(r"\\+", r"\\", secret)  # any run of backslashes matches any other
    pattern = "".join(each if each.isascii() and each.isalnum() else _escapes(each) for each in characters)
    return re.compile(WORD_START + pattern + WORD_END if whole_word else pattern)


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
