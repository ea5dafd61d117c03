"""Telling a secret from ordinary text by its looks, and where a word starts and ends."""

import re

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
    is_one_word = text.isalpha() and (text.islower() or text.isupper() or text.istitle())
    return len(text) < (15 if is_one_word else 12)


def is_template(text: str) -> bool:
    """Whether it only marks where a secret would go, as ${PASSWORD}, <token> and **** do."""
    return bool(_TEMPLATE.fullmatch(text))
