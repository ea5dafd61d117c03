"""What the first bytes of an image say about it."""

import struct
from base64 import b64decode
from typing import NamedTuple

from ..common.values import Json, as_dict, as_str

_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class Image(NamedTuple):
    media_type: str
    width: int = 0  # 0 where the header does not say
    height: int = 0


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
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return Image("image/png", *_unpack(">II", data, 16))
    if data.startswith((b"GIF87a", b"GIF89a")):
        return Image("image/gif", *_unpack("<HH", data, 6))
    if data.startswith(b"\xff\xd8"):
        return Image("image/jpeg", *_jpeg_size(data))
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return Image("image/webp")
    return None


def _unpack(layout: str, data: bytes, offset: int) -> tuple[int, ...]:
    return struct.unpack_from(layout, data, offset) if len(data) >= offset + struct.calcsize(layout) else ()


def _jpeg_size(data: bytes) -> tuple[int, ...]:
    offset = 2
    while (segment := _unpack(">BBH", data, offset)) and segment[0] == 0xFF:
        if segment[1] in _JPEG_FRAME_MARKERS:
            return _unpack(">HH", data, offset + 5)[::-1]
        offset += 2 + segment[2]
    return ()
