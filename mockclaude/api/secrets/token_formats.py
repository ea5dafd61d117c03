"""Tokens that can be recognised without having been seen before.

Most formats come from detect-secrets, which keeps a list of them. The tables here add what it lacks or cuts short.
It is slow to import, so text that is only shown makes do with the first letters of its formats.

Every pattern takes linear time: it is bounded, or starts only where a word does and reads no further than its end.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from .words import WORD_START, looks_random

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
    yield from (match.span() for match in _ANTHROPIC_KEY.finditer(text))
    yield from _private_keys(text)
    formats = _OUR_FORMATS if kept_list else _OUR_FORMATS + _LIKE_THE_DETECTORS
    done = 0
    for word in _LONG_WORD.finditer(text):
        if word.end() <= done:
            continue
        start = max(word.start(), done)
        for span in _whole_tokens(_at_word_start(formats), text, start, _end_of_base64(text, word)):
            done = span[1]
            yield span
        if kept_list and (_LONG_RUN.search(word[0]) or looks_random(word[0])):
            for pattern in _kept_patterns():
                yield from _whole_tokens(pattern, text, start, word.end())


def labelled_tokens(text: str) -> Iterator[Span]:
    """Those that the words before them give away, as in `Authorization: Bearer ...`."""
    lower_case = text.lower()
    for label, pattern in _LABELLED.items():
        if label in lower_case:
            matches = re.finditer(pattern, text, re.ASCII)
            yield from (match.span(1) for match in matches if looks_random(match[1]))


@cache
def _at_word_start(formats: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(f"{WORD_START}(?:{'|'.join(formats)})", re.ASCII)


@cache
def _kept_patterns() -> list[re.Pattern[str]]:
    """Only the patterns are used: a detector itself may try a token on its service."""
    patterns = []
    for module, name in _DETECTORS.items():
        patterns += getattr(import_module(f"detect_secrets.plugins.{module}"), name).denylist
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
    token, text = match[0], match.string
    if token.count(".") == 2 and token[0] in "MNO":  # Discord's format fits a dotted name too
        return not looks_random(token)
    if token.isalnum() and token.isupper():  # AWS's fits the start of a longer word, and a stretch of DNA
        if text[match.end() : match.end() + 1].isalnum() and text[match.end()].isascii():
            return True
        if token.isalpha() and not token.startswith(("AKIA", "ASIA")):
            return True
    return _is_inside_base64(match)


def _is_inside_base64(match: re.Match[str]) -> bool:
    if not _BASE64_RUN.fullmatch(match[0]):
        return False
    text, (start, end) = match.string, match.span()
    before = text[max(0, start - _LOOK_AROUND) : start][::-1]
    around = before[: _run_end(_BASE64_RUN, before, 0, _LOOK_AROUND)]
    if text[end : end + 1] in ("+", "/"):
        around += text[end : _run_end(_BASE64_RUN, text, end, _LOOK_AROUND)]
    return len(around) >= 32 and looks_random(around)


def _private_keys(text: str) -> Iterator[Span]:
    if "PRIVATE KEY" in text:
        yield from (match.span(1) for match in re.finditer(f"{_PRIVATE_KEY}({_KEY_BODY})", text))
