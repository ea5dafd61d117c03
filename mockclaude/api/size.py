"""The size of content, as counts of the things that cost tokens. `token_weights` says what each costs."""

import string
from collections.abc import Iterable
from operator import add, sub
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from . import media
from .blocks import CALLS, THINKING, blocks_of, token_of
from .media_size import HIGH, STANDARD, image_tokens, measure_pdf
from .values import Json, as_dict, as_str, digest, dumps, to_bytes

SIGNATURE_OVERHEAD = 300  # characters in the signature of no reasoning at all
SIGNATURE_PER_UNIT = 5
_CHARACTERS_PER_UNIT = 4
_LETTERS_AND_SPACE = (string.ascii_letters + string.whitespace).encode()


class Size(NamedTuple):
    """Every count adds up, so a history's size is the sum of its messages'."""

    words: float = 0  # runs of letters
    letters: float = 0
    long_runs: float = 0  # of 16 letters, which are seldom a word
    capitals: float = 0
    numbers: float = 0  # runs of digits
    digits: float = 0
    symbols: float = 0
    schema_symbols: float = 0
    newlines: float = 0
    other_characters: float = 0  # accented letters, ideographs, emoji
    messages: float = 0
    calls: float = 0
    arguments: float = 0
    thinking: float = 0  # in the units of `text_units`
    images: float = 0
    unseen_images: float = 0  # of unknown size, as behind a URL
    documents: float = 0
    unread: float = 0  # in those units too: text known only by its length, in a PDF or an encrypted result
    earlier_tokens: float = 0  # already in tokens, for the models before Opus 4.7
    newer_tokens: float = 0  # the same things, for the later ones
    cited: float = 0  # sources with citations enabled

    def plus(self, other: "Size") -> "Size":
        return Size._make(map(add, self, other))

    def minus(self, other: "Size") -> "Size":
        return Size._make(map(sub, self, other))

    @property
    def text(self) -> float:
        """Roughly the tokens of its text, whatever the model."""
        runs = self.words + self.long_runs + self.numbers + self.symbols + self.newlines + self.other_characters
        return runs + self.letters / 10 + (self.capitals + self.digits) / 3 + self.unread


def text_units(text: str) -> float:
    """The measure of a reply's text. Signatures and the cut at `max_tokens` follow from it, so it must not change."""
    data = to_bytes(text)
    symbols = len(data.translate(None, _LETTERS_AND_SPACE))
    words = data.split()
    letters = sum(map(len, words)) - symbols
    return 0.55 * len(words) + 0.11 * letters + 0.6 * symbols - 0.3 * (len(data) - len(text))


def _class_of(byte: int) -> str:
    """The class of a character, by its first byte in UTF-8."""
    if byte > 0x7F:
        return "A" if 0xCE <= byte <= 0xDF else "*"  # Greek, Cyrillic, Hebrew and Arabic cost about as capitals do
    classes = {string.ascii_lowercase: "a", string.ascii_uppercase: "A", string.digits: "0", "\n": "n", " \t\r": " "}
    return next((name for members, name in classes.items() if chr(byte) in members), ".")


_CLASSES = "".join(map(_class_of, range(256))).encode()
_CONTINUATIONS = bytes(range(0x80, 0xC0))
_ONLY_LETTERS = bytes.maketrans(b"A0n*.", b"a    ")


def _count(text: str) -> tuple[int, int, int, int, int, int, int, int, int, int]:
    """The fields of `Size` up to `other_characters`."""
    classes = to_bytes(" " + text).translate(_CLASSES, _CONTINUATIONS)
    letters, count = classes.translate(_ONLY_LETTERS), classes.count
    digits = count(b"0")
    numbers = digits and count(b" 0") + count(b".0") + count(b"a0") + count(b"A0") + count(b"n0") + count(b"*0")
    of_letters = letters.count(b" a"), letters.count(b"a"), letters.count(b"a" * 16)
    return *of_letters, count(b"A"), numbers, digits, count(b"."), 0, count(b"n"), count(b"*")


def size_of_schema(value: object) -> Size:
    """A tool's definition or an output format. The model reads it as JSON, whose punctuation has its own cost."""
    size = Size(*_count(dumps(value)))
    return size._replace(symbols=0, schema_symbols=size.symbols)


def size_of(blocks: Iterable[Json], messages: int = 0) -> Size:
    texts: list[str] = []
    others: list[Size] = []
    thinking = 0.0
    calls = arguments = 0
    pending = list(blocks)
    for block in pending:
        kind = block["type"]
        if kind == "text":
            texts.append(as_str(block.get("text")))
        elif kind in THINKING:
            # The signature holds the reasoning; the visible text is not read.
            thinking += max(0, len(token_of(block)) - SIGNATURE_OVERHEAD) / SIGNATURE_PER_UNIT
        elif kind in CALLS:
            given = as_dict(block.get("input"))
            calls, arguments = calls + 1, arguments + len(given)
            texts += [as_str(block.get("name")), *given]
            texts += [value if isinstance(value, str) else dumps(value) for value in given.values()]
        elif kind in ("tool_result", "mcp_tool_result", "compaction"):
            pending += blocks_of(block.get("content"))
        elif kind == "image":
            others.append(_image(block))
        elif kind in ("document", "search_result"):
            others.append(Size(documents=1, cited=as_dict(block.get("citations")).get("enabled") is True))
            texts += [as_str(block.get(key)) for key in ("title", "context", "source")]
            source = as_dict(block.get("source"))
            if kind == "search_result" or source.get("type") in ("text", "content"):
                pending += blocks_of(source.get("data") or source.get("content") or block.get("content"))
            else:
                others.append(_pdf(block))
        elif kind == "web_fetch_tool_result":
            pending += blocks_of([as_dict(block.get("content")).get("content")])
        elif kind == "tool_addition":
            others.append(size_of_schema(block.get("tool")))
        else:  # a server tool's result, mostly encrypted
            others.append(Size(unread=len(dumps(block.get("content"))) / _CHARACTERS_PER_UNIT))
    size = Size(*_count(" ".join(texts)), messages, calls, arguments, thinking)
    return total([size, *others]) if others else size


def total(sizes: Iterable[Size]) -> Size:
    return Size(*map(sum, zip(*sizes, strict=True)))


def _image(block: Json) -> Size:
    image = media.identify(media.inline_data(block) or b"")
    if image is None or not (image.width and image.height):
        return Size(unseen_images=1)
    earlier, newer = (image_tokens(image.width, image.height, limit) for limit in (STANDARD, HIGH))
    return Size(images=1, earlier_tokens=earlier, newer_tokens=newer)


def _content_of(block: Json) -> bytes:
    return digest(to_bytes(dumps(block.get("source"))))


@cached(LRUCache(256), key=_content_of, lock=Lock())  # the prompt cache asks again on every request
def _pdf(block: Json) -> Size:
    """Each page is shown as an image and as text. A PDF that the request does not hold counts as one page."""
    pages, characters = measure_pdf(media.inline_data(block) or b"")
    pictures = pages * STANDARD.patches
    return Size(unread=characters / _CHARACTERS_PER_UNIT, earlier_tokens=pictures, newer_tokens=pictures)
