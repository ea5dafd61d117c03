"""Finding a value that is known to be secret, however it has been escaped.

A `Known` is such a value. `by_value` says where a text holds any, as a list of `Found`, and `replaced` hides them.
The values come from a request's credentials, from a conversation, or from the environment, which is read here too.
"""

import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from ..values import map_strings, to_binary, to_text
from . import credentials
from .credentials import PLACEHOLDER, Credential
from .forms import WORD_END, WORD_START, is_ordinary, looks_random, secrets_in_urls

ANY_PLACEHOLDER = re.compile(r"\[scrubbed(?::[\w-]+)*\]")
_PRECEDENCE = ("secret", "token", "value")


class Found(NamedTuple):
    """One secret in a text. Its `kind` says how it was told:

    secret   a value from the environment, a header, a field, a URL or a tool input
    token    by its format alone
    value    by one of the user's own patterns
    """

    start: int
    end: int
    kind: Literal["token", "secret", "value"]


def merged(found: list[Found], text: str) -> list[Found]:
    """In order, with those that overlap made one, and with the text's placeholders left out."""
    if not found:
        return []

    placeholders = [match.span() for match in ANY_PLACEHOLDER.finditer(text)]
    parts: list[Found] = []
    for whole in found:
        parts += _outside(placeholders, whole)

    result: list[Found] = []
    for part in sorted(parts):
        if result and part.start < result[-1].end:
            last = result.pop()
            end = max(last.end, part.end)
            kind = min(last.kind, part.kind, key=_PRECEDENCE.index)
            part = Found(last.start, end, kind)
        result.append(part)
    return result


def _outside(placeholders: list[tuple[int, int]], found: Found) -> Iterator[Found]:
    start = found.start
    index = bisect_right(placeholders, start, key=lambda span: span[1])
    while index < len(placeholders) and placeholders[index][0] < found.end:
        opens, closes = placeholders[index]
        if start < opens:
            yield Found(start, opens, found.kind)
        start = closes
        index += 1
    if start < found.end:
        yield Found(start, found.end, found.kind)


def replaced(found: list[Found], text: str) -> str:
    """The text with the plain placeholder for each."""
    if not found:
        return text

    parts = []
    done = 0
    for start, end, _ in merged(found, text):
        parts += [text[done:start], PLACEHOLDER]
        done = end
    return "".join(parts) + text[done:]


# Values, and their spellings.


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
    def of_variable(cls, text: str) -> "Known":
        whole_word = len(text) < _SHORTEST_SECRET or text.isalpha()
        return cls(text, _plain_part(text), whole_word)

    @classmethod
    def of_conversation(cls, text: str) -> "Known":
        whole_word = not looks_random(text)
        return cls(text, _plain_part(text), whole_word)


@lru_cache(maxsize=256)  # test after test sends the same key
def known_credential(credential: Credential) -> Known:
    text = credential.text
    plain_part = _plain_part(text)
    if len(text) < _SHORTEST_SECRET:
        return Known(text, plain_part, whole_word=True, unmistakable=False)

    unmistakable = credential.certain or bool(_RANDOM.match(plain_part))
    return Known(text, plain_part, whole_word=False, unmistakable=unmistakable)


def by_value(text: str, known: Iterable[Known]) -> list[Found]:
    """Where the text holds any of these."""
    found = []
    for each in known:
        if each.plain_part in text:
            pattern = _spellings(each.text, each.whole_word)
            for match in pattern.finditer(text):
                found.append(Found(*match.span(), "secret"))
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
    pattern = "".join(map(_escapes, characters))
    if whole_word:
        pattern = WORD_START + pattern + WORD_END
    return re.compile(pattern)


def _escapes(character: str) -> str:
    """A pattern for each way of writing one character."""
    if character.isascii() and character.isalnum():
        return character

    utf8 = character.encode("utf-8", "surrogatepass")
    utf16 = character.encode("utf-16-be", "surrogatepass")
    code = ord(character)
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in utf8)
    in_json = "".join(rf"\\{{1,4}}u{unit}" for unit in utf16.hex(" ", 2).split())
    in_html = f"&#0*{code};|&#x0*{code:x};"

    forms = [in_url, in_json, in_html]
    if character in _NAMED_ESCAPES:
        forms.append(re.escape(_NAMED_ESCAPES[character]))
    if character == "\\":
        forms.append(r"\\{1,64}(?!\\)")
    else:
        forms.append(r"\\{0,3}" + re.escape(character))
    return f"(?i:{'|'.join(forms)})"


# The environment's secrets, told by the names of the variables and then by their values.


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
    """A secret that a variable holds."""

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
    values: list[Value] = []
    for name, text in variables.items():
        values += _in_variable(name.upper(), text.strip())
    return tuple(values)


@lru_cache(maxsize=1024)
def _in_variable(name: str, text: str) -> tuple[Value, ...]:
    values = []
    for password in _passwords_within(text):
        values.append(Value(password, not is_ordinary(password)))
    if not text or _NOT_SECRET.search(name) or _is_location(text):
        return tuple(values)

    if _SECRET.search(name):
        values.append(Value(text, not is_ordinary(text)))
    elif _KEY.search(name):
        has_digit = any(map(str.isdigit, text))
        distinct = looks_random(text) or (has_digit and len(text) >= 8)
        values.append(Value(text, distinct))
    elif _PERHAPS_SECRET.search(name):
        for part in text.split(","):
            if looks_random(part):
                values.append(Value(part, distinct=True))
    return tuple(values)


def _passwords_within(text: str) -> Iterator[str]:
    for start, end, _ in secrets_in_urls(text):
        yield unquote(text[start:end])
    yield from _IN_CONNECTION_STRING.findall(text)


def _is_location(text: str) -> bool:
    if _URL.match(text) or _FILE_NAME.fullmatch(text):
        return True
    if not _PATH.match(text):
        return False
    return not looks_random(text) or os.path.exists(text)  # base64 may start with /


# Real credentials: those that authenticate a request, or that the process had in a variable before any test ran.
# They are kept out of the values that a test is given. All else is left for it to assert on.


def _is_fake(text: str) -> bool:
    """The double's own stand-ins say so. A process that it started has them in its variables."""
    return "mockclaudenotarealkey" in text.lower().replace("-", "")


def _real_variables() -> list[Known]:
    real = []
    for value in secret_values():
        if value.distinct and not _is_fake(value.text):
            real.append(Known.of_variable(value.text))
    return real


# Read before any test can patch a variable.
AT_IMPORT = _real_variables()


def hide_real_keys(value: Any, headers: Mapping[str, str]) -> Any:
    """A JSON value or a file's content, without the real credentials of a request that has these headers."""
    known = [*AT_IMPORT, *_in_headers(headers)]
    if not known:
        return value

    def hide(text: str) -> str:
        return replaced(by_value(text, known), text)

    if isinstance(value, bytes):
        return to_binary(hide(to_text(value)))
    return map_strings(value, hide, keys=True)


def _in_headers(headers: Mapping[str, str]) -> Iterable[Known]:
    for name in filter(credentials.is_secret_header, headers):
        for credential in credentials.in_header(name, headers[name]):
            known = known_credential(credential)
            if known.unmistakable and not _is_fake(known.text):
                yield known
