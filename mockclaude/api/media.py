"""What the bytes of an image or a PDF say about it: its format, whether it is sound, and how large it is to a model.

An image's format and size come from its header, which costs no import. Pillow and pypdf are loaded only to read a whole
file, and never for one that would be dear to unpack.
"""

import logging
import re
import struct
import zlib
from base64 import b64decode
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from io import BytesIO
from math import ceil
from threading import Lock
from typing import Any, Literal, NamedTuple

from cachetools import LRUCache, cached

from .values import Json, as_dict, as_str

_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MOST_PIXELS_DECODED = 16_000_000
_LONGEST_PLACEHOLDER = 32
_LONGEST_IMAGE_HEADER = 1024  # with a GIF's palette or a JPEG's tables
_LONGEST_PDF_STUB = 256
_START_OF_PIXELS = {"image/png": b"IDAT", "image/jpeg": b"\xff\xda", "image/gif": b",\0\0\0\0", "image/webp": b"VP8"}
_FEWEST_PIXEL_BYTES = 16
_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")
_WORDS = re.compile(rb"[ -~]+")
_PYPDF_LOG = Lock()

# For measuring.
_PATCH = 28  # pixels a side
_PAGE = re.compile(rb"/Type\s{0,9}/Page\b")
_STREAM = re.compile(rb"(?<!end)stream\r?\n")
_SHOWS_TEXT = re.compile(rb"[)>\]]\s?T[Jj]\s")
_STRING = re.compile(rb"\(([^()\n]{0,500})\)|<([0-9A-Fa-f]{2,1000})>")
_MOST_STREAMS = 5_000
_MOST_STREAM_BYTES = 256 * 1024
_MOST_INFLATED_BYTES = 32 * 1024 * 1024
_MOST_CHARACTERS_ON_A_PAGE = 6_000

# "doubtful" is what our reader fails on and a more forgiving one may not.
Condition = Literal["sound", "doubtful", "broken", "locked"]


class Image(NamedTuple):
    media_type: str
    width: int = 0  # 0 where the header does not say
    height: int = 0


class Pdf(NamedTuple):
    condition: Condition
    pages: int | None = None


def inline_data(block: Json) -> bytes | None:
    """The bytes of an image or document sent as base64; None if it is sent another way, or is not base64."""
    source = as_dict(block.get("source"))
    if source.get("type") != "base64":
        return None
    # Whether the API takes line breaks or missing padding is unknown, so both pass.
    text = "".join(as_str(source.get("data")).split()).rstrip("=")
    try:
        return b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return None


def identify(data: bytes) -> Image | None:
    """Words that a test typed after a file's signature are not taken for a size."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return Image("image/png", *_png_size(data))
    if data.startswith((b"GIF87a", b"GIF89a")):
        return Image("image/gif", *_gif_size(data))
    if data.startswith(b"\xff\xd8"):
        return Image("image/jpeg", *_jpeg_size(data))
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return Image("image/webp", *_webp_size(data))
    return None


def _unpack(layout: str, data: bytes, offset: int) -> tuple[int, ...]:
    """Empty if the data ends too soon."""
    if len(data) < offset + struct.calcsize(layout):
        return ()
    return struct.unpack_from(layout, data, offset)


def _png_size(data: bytes) -> tuple[int, ...]:
    if data[12:16] != b"IHDR":
        return ()
    return _unpack(">II", data, 16)


def _gif_size(data: bytes) -> tuple[int, ...]:
    if _WORDS.fullmatch(data[6:13]):
        return ()
    return _unpack("<HH", data, 6)


def _jpeg_size(data: bytes) -> tuple[int, ...]:
    offset = 2
    while segment := _unpack(">BBH", data, offset):
        opening, marker, length = segment
        if opening != 0xFF:
            break
        if marker in _JPEG_FRAME_MARKERS:
            return _unpack(">HH", data, offset + 5)[::-1]  # the height comes first
        offset += 2 + length
    return ()


def _webp_size(data: bytes) -> tuple[int, ...]:
    kind = data[12:16]
    if kind == b"VP8X" and len(data) >= 30:
        width = int.from_bytes(data[24:27], "little")
        height = int.from_bytes(data[27:30], "little")
        return width + 1, height + 1
    if kind == b"VP8L" and len(data) >= 25:
        bits = int.from_bytes(data[21:25], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if kind == b"VP8 ":
        return tuple(side & 0x3FFF for side in _unpack("<HH", data, 26))
    return ()


def _is_placeholder(data: bytes) -> bool:
    """A bare header is a test's stand-in for a file, and no fault of the program that sends it."""
    return len(data.rstrip(b"\0")) <= _LONGEST_PLACEHOLDER


def _is_only_a_header(data: bytes, media_type: str) -> bool:
    """Whether an image ends before its pixels, or just as they begin."""
    data = data.rstrip(b"\0")
    if len(data) > _LONGEST_IMAGE_HEADER:
        return False
    return _START_OF_PIXELS[media_type] not in data[:-_FEWEST_PIXEL_BYTES]


def _key(data: bytes) -> bytes:
    return sha256(data).digest()


@cached(LRUCache[bytes, Condition](1024), key=_key, lock=Lock())
def image_condition(data: bytes) -> Condition:
    header = identify(data)
    if header is None:
        return "broken"
    if _is_placeholder(data) or _is_only_a_header(data, header.media_type):
        return "sound"
    if header.width * header.height > _MOST_PIXELS_DECODED:
        return "sound"
    from PIL import Image as pillow
    from PIL import UnidentifiedImageError

    format = header.media_type.removeprefix("image/").upper()
    try:
        with pillow.open(BytesIO(data), formats=[format]) as image:
            if image.width * image.height <= _MOST_PIXELS_DECODED:
                image.load()
    except UnidentifiedImageError:
        return "broken"
    except Exception as error:  # a decoder fails in many ways, and some decoders show what they have of a JPEG
        if header.media_type == "image/png" and isinstance(error, OSError):
            return "broken"
        return "doubtful"
    return "sound"


def pdf_pages(data: bytes) -> int | None:
    """None if the file cannot be read."""
    return read_pdf(data).pages


@cached(LRUCache[bytes, Pdf](1024), key=_key, lock=Lock())
def read_pdf(data: bytes) -> Pdf:
    if b"%PDF" not in data[:1024]:
        return Pdf("broken")
    if _is_placeholder(data):
        return Pdf("sound")
    import pypdf

    try:
        with _quiet_pypdf():
            reader = pypdf.PdfReader(BytesIO(data))
            if reader.is_encrypted and not reader.decrypt(""):
                return Pdf("locked")
            # The declared count, since a small page tree can unfold into billions of pages.
            root: Any = reader.root_object
            return Pdf("sound", max(0, int(root["/Pages"]["/Count"])))
    except pypdf.errors.DependencyError:  # AES, with no library for it installed
        return Pdf("sound")
    except Exception:  # pypdf fails in many ways
        is_stub = len(data) <= _LONGEST_PDF_STUB  # typed into a test, and so no fault of the program
        if is_stub or b"/ObjStm" in data or _PDF_PAGE.search(data):
            return Pdf("doubtful")
        return Pdf("broken")


@contextmanager
def _quiet_pypdf() -> Iterator[None]:
    """What it says of a damaged file would turn up in the log of the program under test."""
    with _PYPDF_LOG:
        logger = logging.getLogger("pypdf")
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)


class Resolution(NamedTuple):
    """The most that a model takes of an image."""

    long_edge: int
    patches: int


STANDARD = Resolution(1568, 1568)
HIGH = Resolution(2576, 4784)


def image_tokens(width: int, height: int, limit: Resolution) -> int:
    """One token for each patch, once the image is scaled down to the largest size within both limits."""
    short, long = sorted((width, height))

    def patches(long_edge: int) -> int:
        short_edge = max(1, round(short * long_edge / long))
        return ceil(long_edge / _PATCH) * ceil(short_edge / _PATCH)

    edges = range(1, min(long, limit.long_edge) + 1)
    longest_that_fits = bisect_right(edges, limit.patches, key=patches)
    return patches(longest_that_fits)


class PdfSize(NamedTuple):
    pages: int
    characters: int


def measure_pdf(data: bytes) -> PdfSize:
    """The text is a rough look at the streams: extracting it would cost more than all the rest of a request."""
    pages = pdf_pages(data)
    if not pages:  # a file that does not open still counts
        pages = max(1, len(_PAGE.findall(data)))

    characters = 0
    for stream in _streams(data):
        if _SHOWS_TEXT.search(stream):
            for plain, digits in _STRING.findall(stream):
                # A glyph written in hexadecimal usually takes four digits.
                characters += len(plain) + len(digits) // 4
    return PdfSize(pages, min(characters, pages * _MOST_CHARACTERS_ON_A_PAGE))


def _streams(data: bytes) -> Iterator[bytes]:
    bytes_left = _MOST_INFLATED_BYTES
    end = 0
    for _ in range(_MOST_STREAMS):
        opening = _STREAM.search(data, end)
        if not opening or bytes_left <= 0:
            return
        start = opening.end()
        end = data.find(b"endstream", start)
        if end < 0:
            return
        stream = _inflated(data[start : min(end, start + _MOST_STREAM_BYTES)])
        bytes_left -= len(stream)
        yield stream


def _inflated(stream: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(stream, _MOST_STREAM_BYTES)
    except zlib.error:
        if stream.isascii():  # it was never packed
            return stream
        return b""
