"""Content blocks, and all that follows from a block alone.

That is its kind, its `canonical` form, in which two equal blocks look the same, and its `Size`.
"""

import json
import string
from collections.abc import Iterable, Sequence
from operator import add, sub
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from . import media
from .media import HIGH, STANDARD, image_tokens, measure_pdf
from .values import Json, as_dict, as_list, as_str, digest, dumps, normalise, stable_bytes, to_bytes

THINKING = frozenset({"thinking", "redacted_thinking"})
SERVER_CALLS = frozenset({"server_tool_use", "mcp_tool_use"})
CALLS = SERVER_CALLS | {"tool_use"}
DIRECT = {"type": "direct"}
RAW_INPUT = "raw_input"  # of a scripted call: the text of its deltas, in place of its input's JSON

_INPUT_ENCODER = json.JSONEncoder(ensure_ascii=False)
_DATA_FIELDS = frozenset({"input", "input_schema"})  # the user's own JSON, where a null means something

SIGNATURE_OVERHEAD = 300  # characters in the signature of no reasoning at all
SIGNATURE_PER_UNIT = 5
_CHARACTERS_PER_UNIT = 4
_LETTERS_AND_SPACE = (string.ascii_letters + string.whitespace).encode()


def blocks_of(content: object) -> list[Json]:
    """Content as a list of blocks that each have a string `type`, whatever was sent."""
    if content == "":
        return []
    if isinstance(content, str):
        return [{"type": "text", "text": content}]

    blocks = []
    for block in as_list(content):
        if not (isinstance(block, dict) and isinstance(block.get("type"), str)):
            block = {**as_dict(block), "type": ""}
        blocks.append(block)
    return blocks


def text_of(content: object) -> str:
    texts = []
    for block in blocks_of(content):
        if block["type"] == "text":
            texts.append(as_str(block.get("text")))
    return "\n".join(texts)


def streamed_text(block: Json) -> str:
    """The text that a block's deltas add up to."""
    kind = block["type"]
    if kind not in CALLS:
        return as_str(block.get(kind))
    if RAW_INPUT in block:
        return as_str(block[RAW_INPUT])
    if not block.get("input"):
        return ""
    return _INPUT_ENCODER.encode(block["input"])


def token_field(block: Json) -> str:
    if block["type"] == "thinking":
        return "signature"
    return "data"


def token_of(block: Json) -> str:
    """The opaque string that carries a thinking block's reasoning."""
    return as_str(block.get(token_field(block)))


def anchor_of(block: Json) -> str:
    """What identifies a block whatever else in it changes: its signature or its tool id."""
    kind = block["type"]
    if kind in THINKING:
        return token_of(block)
    if kind == "compaction":
        return as_str(block.get("signature"))
    if kind in CALLS:
        return as_str(block.get("id"))
    return ""


def is_server_result(block: Json) -> bool:
    return bool(block["type"].endswith("_tool_result"))


def is_blank_text(block: Json) -> bool:
    return block["type"] == "text" and not as_str(block.get("text")).strip()


def after_last(kind: str, blocks: Sequence[Json]) -> int:
    """The index just past the last block of this type, or 0."""
    end = len(blocks)
    while end and blocks[end - 1]["type"] != kind:
        end -= 1
    return end


def canonical(block: Json) -> Json:
    """A copy of the block without what a faithful client may add, drop or respell."""
    result: Json = _without_noise(block)
    if result.get("citations") == []:
        del result["citations"]
    if result.get("caller") == DIRECT:
        del result["caller"]

    kind = block["type"]
    if kind == "fallback":
        result.pop("trigger", None)
    elif kind in ("tool_result", "mcp_tool_result"):
        if result.get("is_error") is False:
            del result["is_error"]
        content = blocks_of(result.pop("content", None))
        result["content"] = [canonical(inner) for inner in content]
    return result


def block_digest(block: Json) -> bytes:
    if len(block) == 2 and block["type"] == "text" and type(block.get("text")) is str:  # most blocks are
        return digest(stable_bytes({"text": block["text"], "type": "text"}))
    return digest(stable_bytes(canonical(block)))


def _without_noise(value: Any) -> Any:
    """With its keys sorted, and without nulls or cache markers."""
    if isinstance(value, list):
        return [_without_noise(item) for item in value]
    if not isinstance(value, dict):
        return normalise(value)

    result = {}
    for key, item in sorted(value.items()):
        if item is None or key == "cache_control":
            continue
        if type(item) is str:
            result[key] = item
        elif key in _DATA_FIELDS:
            result[key] = normalise(item)
        else:
            result[key] = _without_noise(item)
    return result


class Size(NamedTuple):
    """The size of content, as counts of the things that cost tokens. `token_weights` says what each costs.

    Every count adds up, so a history's size is the sum of its messages'.
    """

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
        tokens = self.words + self.long_runs + self.numbers
        tokens += self.symbols + self.newlines + self.other_characters
        tokens += self.letters / 10
        tokens += (self.capitals + self.digits) / 3
        return tokens + self.unread


def text_units(text: str) -> float:
    """The measure of a reply's text. A signature's length and the cut at `max_tokens` follow from it."""
    data = to_bytes(text)
    symbols = len(data.translate(None, _LETTERS_AND_SPACE))
    words = data.split()
    letters = sum(map(len, words)) - symbols
    extra_bytes = len(data) - len(text)
    return 0.55 * len(words) + 0.11 * letters + 0.6 * symbols - 0.3 * extra_bytes


def _class_of(byte: int) -> str:
    """The class of a character, by its first byte in UTF-8."""
    if 0xCE <= byte <= 0xDF:  # Greek, Cyrillic, Hebrew and Arabic cost about as capitals do
        return "A"
    if byte > 0x7F:
        return "*"

    character = chr(byte)
    if character.islower():
        return "a"
    if character.isupper():
        return "A"
    if character.isdigit():
        return "0"
    if character == "\n":
        return "n"
    if character in " \t\r":
        return " "
    return "."


_CLASSES = "".join(map(_class_of, range(256))).encode()
_CONTINUATIONS = bytes(range(0x80, 0xC0))
_STARTS_OF_NUMBERS = (b" 0", b".0", b"a0", b"A0", b"n0", b"*0")
_ONLY_LETTERS = bytes.maketrans(b"A0n*.", b"a    ")


def _count(text: str) -> tuple[int, int, int, int, int, int, int, int, int, int]:
    """The fields of `Size` up to `other_characters`. Each character becomes its class, so that C does the counting."""
    classes = to_bytes(" " + text).translate(_CLASSES, _CONTINUATIONS)
    letters = classes.translate(_ONLY_LETTERS)
    digits = classes.count(b"0")
    numbers = 0
    if digits:
        numbers = sum(map(classes.count, _STARTS_OF_NUMBERS))
    return (
        letters.count(b" a"),  # words
        letters.count(b"a"),
        letters.count(b"a" * 16),  # long runs
        classes.count(b"A"),
        numbers,
        digits,
        classes.count(b"."),  # symbols
        0,  # those of a schema
        classes.count(b"n"),
        classes.count(b"*"),
    )


def size_of_schema(value: object) -> Size:
    """A tool's definition or an output format. The model reads it as JSON, whose punctuation has its own cost."""
    size = Size(*_count(dumps(value)))
    return size._replace(symbols=0, schema_symbols=size.symbols)


def size_of(blocks: Iterable[Json], messages: int = 0) -> Size:
    texts: list[str] = []  # counted in one go at the end
    others: list[Size] = []
    thinking = 0.0
    calls = 0
    arguments = 0

    pending = list(blocks)  # grows by the blocks that are inside others
    for block in pending:
        kind = block["type"]
        if kind == "text":
            texts.append(as_str(block.get("text")))
        elif kind in THINKING:
            # The signature holds the reasoning; the visible text is not read.
            reasoning = max(0, len(token_of(block)) - SIGNATURE_OVERHEAD)
            thinking += reasoning / SIGNATURE_PER_UNIT
        elif kind in CALLS:
            given = as_dict(block.get("input"))
            calls += 1
            arguments += len(given)
            texts.append(as_str(block.get("name")))
            texts += given.keys()
            for value in given.values():
                if not isinstance(value, str):
                    value = dumps(value)
                texts.append(value)
        elif kind in ("tool_result", "mcp_tool_result", "compaction"):
            pending += blocks_of(block.get("content"))
        elif kind == "image":
            others.append(_image(block))
        elif kind in ("document", "search_result"):
            cited = as_dict(block.get("citations")).get("enabled") is True
            others.append(Size(documents=1, cited=cited))
            for key in ("title", "context", "source"):
                texts.append(as_str(block.get(key)))
            source = as_dict(block.get("source"))
            if kind == "search_result" or source.get("type") in ("text", "content"):
                content = source.get("data") or source.get("content") or block.get("content")
                pending += blocks_of(content)
            else:
                others.append(_pdf(block))
        elif kind == "web_fetch_tool_result":
            document = as_dict(block.get("content")).get("content")
            pending += blocks_of([document])
        elif kind == "tool_addition":
            others.append(size_of_schema(block.get("tool")))
        else:  # a server tool's result, mostly encrypted
            characters = len(dumps(block.get("content")))
            others.append(Size(unread=characters / _CHARACTERS_PER_UNIT))

    size = Size(*_count(" ".join(texts)), messages, calls, arguments, thinking)
    if others:
        return total([size, *others])
    return size


def total(sizes: Iterable[Size]) -> Size:
    return Size(*map(sum, zip(*sizes, strict=True)))


def _image(block: Json) -> Size:
    image = media.identify(media.inline_data(block) or b"")
    if image is None or not (image.width and image.height):
        return Size(unseen_images=1)
    return Size(
        images=1,
        earlier_tokens=image_tokens(image.width, image.height, STANDARD),
        newer_tokens=image_tokens(image.width, image.height, HIGH),
    )


def _content_of(block: Json) -> bytes:
    return digest(to_bytes(dumps(block.get("source"))))


@cached(LRUCache(256), key=_content_of, lock=Lock())  # the prompt cache asks again on every request
def _pdf(block: Json) -> Size:
    """Each page is shown as an image and as text. A PDF that the request does not hold counts as one page."""
    pages, characters = measure_pdf(media.inline_data(block) or b"")
    pictures = pages * STANDARD.patches
    return Size(unread=characters / _CHARACTERS_PER_UNIT, earlier_tokens=pictures, newer_tokens=pictures)
