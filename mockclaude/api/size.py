"""The size of content, in units that the token estimate scales for each family of models."""

import math
import re
import string
from collections.abc import Iterable
from operator import add, sub
from typing import NamedTuple

from ..common.values import Json, as_dict, as_str, dumps, to_bytes
from . import media
from .blocks import CALLS, THINKING, blocks_of, token_of

_LETTERS_AND_SPACE = (string.ascii_letters + string.whitespace).encode()
_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")
_TOKENS_PER_PAGE = 1600
_MAX_IMAGE_TOKENS = 1568
SIGNATURE_OVERHEAD = 300  # characters in the signature of no reasoning at all
SIGNATURE_PER_UNIT = 5


class Size(NamedTuple):
    text: float = 0
    thinking: float = 0
    calls: int = 0
    media: int = 0  # already in tokens
    messages: int = 0

    def plus(self, other: "Size") -> "Size":
        return Size(*map(add, self, other))

    def minus(self, other: "Size") -> "Size":
        return Size(*map(sub, self, other))


def text_units(text: str) -> float:
    """About one unit to a token. Words, symbols and non-ASCII bytes say more than length alone."""
    data = to_bytes(text)
    symbols = len(data.translate(None, _LETTERS_AND_SPACE))
    words = data.split()
    letters = sum(map(len, words)) - symbols
    return 0.55 * len(words) + 0.11 * letters + 0.6 * symbols - 0.3 * (len(data) - len(text))


def size_of(blocks: Iterable[Json], messages: int = 0) -> Size:
    text = thinking = 0.0
    calls = media_tokens = 0
    pending = list(blocks)
    for block in pending:
        kind, source = block["type"], as_dict(block.get("source"))
        if kind == "text":
            text += text_units(as_str(block.get("text")))
        elif kind in THINKING:
            # The signature holds the reasoning; the visible text is not read.
            thinking += max(0, len(token_of(block)) - SIGNATURE_OVERHEAD) / SIGNATURE_PER_UNIT
        elif kind in CALLS:
            calls += 1
            text += text_units(dumps(block.get("input")))
        elif kind in ("tool_result", "search_result", "compaction"):
            pending += blocks_of(block.get("content"))
        elif kind == "image":
            media_tokens += _image_tokens(block)
        elif kind == "document" and source.get("type") in ("text", "content"):
            pending += blocks_of(source.get("data") or source.get("content"))
        elif kind == "document":
            media_tokens += _TOKENS_PER_PAGE * max(1, len(_PDF_PAGE.findall(media.inline_data(block) or b"")))
        else:
            text += len(dumps(block.get("content"))) / 8  # mostly encrypted server results
    return Size(text, thinking, calls, media_tokens, messages)


def _image_tokens(block: Json) -> int:
    image = media.identify(media.inline_data(block) or b"")
    if image is None or not image.width:
        return _MAX_IMAGE_TOKENS // 2
    return min(math.ceil(image.width / 28) * math.ceil(image.height / 28), _MAX_IMAGE_TOKENS)
