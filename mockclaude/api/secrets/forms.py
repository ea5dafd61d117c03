"""Recognising a secret that has not been seen before, by its form.

Four things give one away, and each has a part of this module:

    its looks    `looks_random` and `is_ordinary`, on which the others rest
    its format   `tokens`, such as a GitHub token, and `labelled_tokens`, such as what follows "Bearer"
    a URL        `secrets_in_urls`: a login, a signature or a key
    its name     `secrets_in_input`: a field of a tool's input, such as `password`

Every pattern takes linear time: it is bounded, or starts only where a word does and reads no further than its end.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import unquote

from .credentials import is_cursor, is_password_field, is_secret_field, snake_case

# A word also starts after an escape, such as %20, \n or a terminal's colour. Some scripts put no space before one.
WORD_START = (
    r"(?:(?<![A-Za-z0-9_-])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt])|(?<=\\u[0-9A-Fa-f]{4})"
    r"|(?<=\[[0-9]m)|(?<=[\[;][0-9]{2}m))"
)
WORD_END = r"(?![A-Za-z0-9_-])"
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

_FEWEST_RANDOM = 12  # characters
_ENOUGH_TO_JUDGE = 256
_RUN = re.compile(r"[A-Za-z0-9]+")
_LETTERS_OR_DIGITS = re.compile(r"[A-Za-z]+|[0-9]+")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_LONG_HEX = re.compile(r"[0-9a-f]{20,}|[0-9A-F]{20,}")
_LETTERS = re.compile(r"[^\W\d_]+(?:[ _.-][^\W\d_]+)*")
_TEMPLATE = re.compile(
    r"\$\{.*|\$\(.*|\$[A-Z_]+|\$[a-z_]+|\{.*\}|<.*>|\[[A-Za-z_ -]*\]|%s|%\(\w+\)s|%[A-Z_]+%"
    r"|[*xX.…•_-]+|(?i:your[a-z_-]*|redacted|true|false|null|none|undefined)"
)


def looks_random(text: str) -> bool:
    """Whether much of it is letters and digits in no order, as a machine makes them."""
    text = text[:_ENOUGH_TO_JUDGE]
    if " " in text:
        return False
    if UUID.fullmatch(text):
        return True
    jumbled = sum(len(run) for run in _RUN.findall(text) if _is_jumbled(run))
    return jumbled >= max(_FEWEST_RANDOM, len(text) // 3)


def _is_jumbled(run: str) -> bool:
    if run.isdigit():
        return False
    if len(_LETTERS_OR_DIGITS.findall(run)) >= 4 or _LONG_HEX.fullmatch(run):
        return True
    # The parts of a name in camel case are longer than this.
    return len(run) >= 6 and len(run) / len(_SYLLABLE.findall(run)) <= 2.5


def is_ordinary(text: str) -> bool:
    """Whether a conversation could hold it by chance, as it could "postgres", "test-key" or 8080."""
    if len(text) < 6 or is_template(text):
        return True
    if re.fullmatch(r"[0-9.,-]+", text):
        return len(text) < 8
    if looks_random(text) or not _LETTERS.fullmatch(text):
        return False

    has_plain_case = text.islower() or text.isupper() or text.istitle()
    if text.isalpha() and has_plain_case:  # one word
        return len(text) < 15
    return len(text) < 12


def is_template(text: str) -> bool:
    """Whether it only marks where a secret would go, as ${PASSWORD}, <token> and **** do."""
    return bool(_TEMPLATE.fullmatch(text))


# By format. Most formats come from detect-secrets, and the tables here add what it lacks or cuts short.
# It is slow to import, so text that is only shown makes do with the first letters of its formats.


Span = tuple[int, int]

# Of detect-secrets. The others guess from entropy or a label, report ids, or can take quadratic time.
_DETECTORS = {
    "aws": "AWSKeyDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "mailchimp": "MailchimpDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
}
_LIKE_THE_DETECTORS = (
    r"(?:A3T[A-Z0-9]|ABIA|ACCA|AKIA|ASIA)[0-9A-Z]{16}",
    r"[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27}",
    r"(?:gh[pousr]_|gl(?:pat|dt|ft|soat|rt|cbt|imt|ptt|agent|oas)-|GR1348941|pypi-AgE|sq0csp-|[rs]k_live_)[\w-]{20}",
    r"[0-9a-z]{32}-us[0-9]",
    r"SG\.[\w-]{22}\.[\w-]{43}",
    r"xox[abposr]-[0-9]+-\w",
)
_OUR_FORMATS = (
    r"sk-(?:proj|svcacct|admin|or-v1)-[\w-]{32}|sk-[A-Za-z0-9]{32}",  # OpenAI, and those who copy it
    r"github_pat_[A-Za-z0-9]{20}\w{20}",
    r"AIza[\w-]{35}|ya29\.[\w-]{30}[\w.-]*[\w-]|GOCSPX-[\w-]{28}",  # Google
    r"hf_[A-Za-z0-9]{30}",  # Hugging Face
    r"npm_[A-Za-z0-9]{36}",
    r"(?:gsk_|xai-|pplx-|r8_)[A-Za-z0-9]{36}",  # Groq, xAI, Perplexity, Replicate
    r"[rs]k_test_[A-Za-z0-9]{24}|whsec_[A-Za-z0-9]{32}",  # Stripe
    r"xapp-[0-9]-[A-Z0-9]+-[0-9]+-\w",  # Slack
    r"(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{60,}={0,2}",  # Bedrock
    r"eyJ[\w-]{8,}+={0,2}\.(?:[\w-]*+\.){2}[\w-]++\.[\w-]{16}",  # an encrypted JWT
    r"eyJ[\w-]{8,}+={0,2}\.e[\w-]{2,}+={0,2}\.[\w-]*",  # a signed JWT
)
# Anthropic's starts a word, unlike "task-ant-colony", or else goes on as "api03-" does.
_ANTHROPIC_KEY = re.compile(rf"sk-ant-(?:(?<=(?={WORD_START}).{{7}})|(?=[a-z]{{3,5}}[0-9]{{2}}-))[\w-]{{6,}}", re.ASCII)

_BASE64 = r"(?:[A-Za-z0-9+/=]|\\{1,3}/)"
_ASSIGNED = r"""(?:\\{0,3}["']|&quot;)? {0,8}[:=] {0,8}(?:\\{0,3}["']|&quot;)?"""
# Here it is the label that tells, and the group is the token. Each is tried only on a text that holds its key.
_LABELLED = {
    "bearer": r"(?i:bearer)(?: |%20)([\w.~+/-]{11,}[\w~+/-]={0,2})",
    "authorization": rf"(?i:authorization{_ASSIGNED}(?:basic|token)) ([\w+/-]{{12,}}={{0,2}})",
    "-api-key": rf"(?i:x-api-key|x-goog-api-key){_ASSIGNED}([\w+/-]{{16,}}={{0,2}})",
    "secret": rf"(?i:secret_?access_?key){_ASSIGNED}({_BASE64}{{40}})(?!{_BASE64})",  # AWS
    "key=": rf"(?:Account|SharedAccess)Key=({_BASE64}{{40,}})",  # Azure
    "_authtoken=": r"_authToken=([\w+/-]{20,}={0,2})",  # npm
    "hooks.slack.com": r"hooks\.slack\.com\\?/services\\?/T\w{1,20}\\?/B\w{1,20}\\?/(\w{20,})",
    ":aa": r":(?<=[0-9]{8}:)(AA[\w-]{33})(?![\w-])",  # Telegram
}

_BREAK = r"(?:\s|\\{1,4}[nr]|&#1[03];|%0[AD])"
_PRIVATE_KEY = (
    rf"-----BEGIN [A-Z0-9 ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----{_BREAK}*+"
    rf"(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{1,100}}+{_BREAK}++){{0,4}}"
)
# Only the last lines are short. Where the key was cut off, the words that follow are no part of it.
_KEY_BODY = (
    rf"{_BASE64}{{16,}}+(?:{_BREAK}++{_BASE64}{{16,}}+)*+(?:(?:{_BREAK}++{_BASE64}++){{1,2}}(?={_BREAK}*+-----END))?"
)

_LONG_WORD = re.compile(r"[\w.:-]{20,}", re.ASCII)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{12}|[0-9]{6}")
_WORD_START = re.compile(WORD_START)
_REST_OF_WORD = re.compile(r"[\w-]*", re.ASCII)
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]*")
_LOOK_AROUND = 48  # characters


def tokens(text: str, *, kept_list: bool) -> Iterator[Span]:
    """Those that their own form gives away. Without `kept_list`, detect-secrets is not imported."""
    for match in _ANTHROPIC_KEY.finditer(text):
        yield match.span()
    yield from _private_keys(text)

    formats: tuple[str, ...] = _OUR_FORMATS
    if not kept_list:
        formats += _LIKE_THE_DETECTORS

    done = 0
    for word in _LONG_WORD.finditer(text):
        if word.end() <= done:
            continue
        start = max(word.start(), done)
        end = _end_of_base64(text, word)
        for span in _whole_tokens(_at_word_start(formats), text, start, end):
            done = span[1]
            yield span
        if kept_list and (_LONG_RUN.search(word[0]) or looks_random(word[0])):
            for pattern in _kept_patterns():
                yield from _whole_tokens(pattern, text, start, word.end())


def labelled_tokens(text: str) -> Iterator[Span]:
    """Those that the words before them give away, as in `Authorization: Bearer ...`."""
    lower_case = text.lower()
    for label, pattern in _LABELLED.items():
        if label not in lower_case:
            continue
        for match in re.finditer(pattern, text, re.ASCII):
            if looks_random(match[1]):
                yield match.span(1)


@cache
def _at_word_start(formats: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(f"{WORD_START}(?:{'|'.join(formats)})", re.ASCII)


@cache
def _kept_patterns() -> list[re.Pattern[str]]:
    """Only the patterns are used: a detector itself may try a token on its service."""
    patterns = []
    for module, name in _DETECTORS.items():
        plugin = import_module(f"detect_secrets.plugins.{module}")
        patterns += getattr(plugin, name).denylist
    return patterns


def _end_of_base64(text: str, word: re.Match[str]) -> int:
    """A Bedrock key goes on past the + and / that end other words."""
    if "ABSK" in word[0] or "bedrock-api-key-" in word[0]:
        return _run_end(_BASE64_RUN, text, word.end(), limit=4096) + len("==")
    return word.end()


def _run_end(run: re.Pattern[str], text: str, start: int, limit: int) -> int:
    match = run.match(text, start, start + limit)
    assert match
    return match.end()


def _whole_tokens(pattern: re.Pattern[str], text: str, start: int, end: int) -> Iterator[Span]:
    """Tokens grow longer over the years, so each is taken to the end of its word."""
    while match := pattern.search(text, start, end):
        start = match.end()
        if _WORD_START.match(text, match.start()) and not _is_chance(match):
            start = _run_end(_REST_OF_WORD, text, start, limit=len(text))
            yield match.start(), start


def _is_chance(match: re.Match[str]) -> bool:
    token = match[0]
    if token.count(".") == 2 and token[0] in "MNO":  # Discord's format fits a dotted name too
        return not looks_random(token)

    if token.isalnum() and token.isupper():  # AWS's fits the start of a longer word, and a stretch of DNA
        following = match.string[match.end() : match.end() + 1]
        if following.isalnum() and following.isascii():
            return True
        if token.isalpha() and not token.startswith(("AKIA", "ASIA")):
            return True
    return _is_inside_base64(match)


def _is_inside_base64(match: re.Match[str]) -> bool:
    if not _BASE64_RUN.fullmatch(match[0]):
        return False

    text = match.string
    start, end = match.span()
    backwards = text[max(0, start - _LOOK_AROUND) : start][::-1]
    length_before = _run_end(_BASE64_RUN, backwards, 0, _LOOK_AROUND)
    around = backwards[:length_before]
    if text.startswith(("+", "/"), end):
        run_end = _run_end(_BASE64_RUN, text, end, _LOOK_AROUND)
        around += text[end:run_end]
    return len(around) >= 32 and looks_random(around)


def _private_keys(text: str) -> Iterator[Span]:
    if "PRIVATE KEY" in text:
        for match in re.finditer(f"{_PRIVATE_KEY}({_KEY_BODY})", text):
            yield match.span(1)


# In a URL, which may stand anywhere in a text, and be escaped for JSON or HTML.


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
    """Where a text has a secret that is part of a URL."""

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
            name = match[1]
            value = match[2].rstrip(".:!*")  # the sentence's own punctuation
            if not value or not _is_secret_in_query(name, unquote(value)):
                continue
            is_signature = _SIGNED.fullmatch(name) or name.lower() in _SIGNATURES
            start = match.start(2)
            yield InUrl(start, start + len(value), reusable=not is_signature)


def _is_secret_in_query(name: str, value: str) -> bool:
    if _is_sample(value) or is_cursor(name):
        return False
    if _SIGNED.fullmatch(name):
        return True
    if is_password_field(name):
        return len(value) >= 4
    if name.lower() in _SIGNATURES or is_secret_field(name):
        is_mixed = bool(re.search(r"[0-9]", value)) and not value.isdigit()
        return looks_random(value) or (is_mixed and len(value) >= 8)
    if _DOUBTFUL.search(name):
        return looks_random(value) and not UUID.fullmatch(value)
    return False


def _is_sample(value: str) -> bool:
    return len(value) < 2 or is_template(value) or bool(_SAMPLE.fullmatch(value))


# In a tool's input.


_SHORTEST_INPUT = 4
_BARE_KEY = re.compile(r"(^|_)key$")
_PUBLIC_KEY = re.compile(r"(^|_)(public|pub|publishable|cache|sort|partition|primary|object|s3)_key$")
_AUTH = re.compile(r"(^|_)(auth|pass)$")
_SCHEME = re.compile(r"^(Bearer|Basic|Token) ", re.IGNORECASE)
_ID_OR_FILE = re.compile(r"(toolu|srvtoolu|mcptoolu|msg|msgbatch|req|file|container)_\w+|.*\.[a-z]{2,5}")


def secrets_in_input(value: Any, name: str = "") -> Iterator[str]:
    """The values that are named like a password or a key. `name` is that of the field that holds this one."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key == "value":  # as in {"password": {"value": ...}}
                key = name
            yield from secrets_in_input(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in_input(item, name.removesuffix("s"))
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        text = _SCHEME.sub("", str(value).strip())
        if _is_secret_input(snake_case(name), text):
            yield text


def _is_secret_input(name: str, text: str) -> bool:
    if len(text) < _SHORTEST_INPUT or is_cursor(name) or is_template(text):
        return False
    if is_password_field(name):
        repeats_the_name = f"_{name}".endswith(f"_{snake_case(text)}")
        return not repeats_the_name

    if not looks_random(text) or _ID_OR_FILE.fullmatch(text):
        return False
    if is_secret_field(name) or _AUTH.search(name):
        return True
    if _BARE_KEY.search(name) and not _PUBLIC_KEY.search(name):  # more often a record's than a lock's
        return not UUID.fullmatch(text)
    return False
