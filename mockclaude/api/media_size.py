"""What images and PDFs amount to for a model: patches of 28 pixels, pages, and the text on them."""

import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from .media import pdf_pages

_PATCH = 28
_PAGE = re.compile(rb"/Type\s{0,9}/Page\b")
_STREAM = re.compile(rb"(?<!end)stream\r?\n")
_SHOWS_TEXT = re.compile(rb"[)>\]]\s?T[Jj]\s")
_STRING = re.compile(rb"\(([^()\n]{0,500})\)|<([0-9A-Fa-f]{2,1000})>")
_MOST_STREAMS = 5_000
_MOST_STREAM_BYTES = 256 * 1024
_MOST_INFLATED_BYTES = 32 * 1024 * 1024
_MOST_CHARACTERS_ON_A_PAGE = 6_000


class Resolution(NamedTuple):
    long_edge: int
    patches: int


STANDARD = Resolution(1568, 1568)
HIGH = Resolution(2576, 4784)


def image_tokens(width: int, height: int, limit: Resolution) -> int:
    """One token for each patch, once the image is scaled down to the largest size within both limits."""
    short, long = sorted((width, height))

    def patches(edge: int) -> int:
        return -(-edge // _PATCH) * -(-max(1, round(short * edge / long)) // _PATCH)

    return patches(bisect_right(range(1, min(long, limit.long_edge) + 1), limit.patches, key=patches))


class PdfSize(NamedTuple):
    pages: int
    characters: int


def measure_pdf(data: bytes) -> PdfSize:
    """The text is a rough look at the streams: extracting it would cost more than all the rest of a request."""
    pages = (data and pdf_pages(data)) or len(_PAGE.findall(data)) or 1  # a file that does not open still counts
    characters = 0
    for stream in _streams(data):
        if _SHOWS_TEXT.search(stream):
            # A glyph written in hexadecimal usually takes four digits.
            characters += sum(len(plain) + len(digits) // 4 for plain, digits in _STRING.findall(stream))
    return PdfSize(pages, min(characters, pages * _MOST_CHARACTERS_ON_A_PAGE))


def _streams(data: bytes) -> Iterator[bytes]:
    left, end = _MOST_INFLATED_BYTES, 0
    for _ in range(_MOST_STREAMS):
        opening = _STREAM.search(data, end)
        if not opening or left <= 0 or (end := data.find(b"endstream", opening.end())) < 0:
            return
        stream = data[opening.end() : min(end, opening.end() + _MOST_STREAM_BYTES)]
        try:
            stream = zlib.decompressobj().decompress(stream, _MOST_STREAM_BYTES)
        except zlib.error:
            stream = stream if stream.isascii() else b""
        left -= len(stream)
        yield stream
