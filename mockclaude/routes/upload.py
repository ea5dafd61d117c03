"""Reading the multipart body of an upload."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ..common.http import HttpRequest

_FORBIDDEN_IN_A_NAME = re.compile(r'[<>:"|?*\x00-\x1f]')
_LIFETIMES = range(3600, 7_776_001)
_MOST_PARTS = 100


class Upload(NamedTuple):
    content: bytes
    filename: str  # empty if none was sent, as is the type
    mime_type: str
    lifetime: int | None


@dataclass
class _Part:
    headers: dict[bytes, bytes] = field(default_factory=dict)
    pieces: list[bytes] = field(default_factory=list)


def read_upload(sent: HttpRequest) -> Upload:
    """Raises ValueError."""
    from python_multipart.multipart import parse_options_header

    kind, options = parse_options_header(sent.headers.get("content-type", ""))
    if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise ValueError("content-type: an upload is multipart/form-data, with a boundary")
    parts = {}
    for part in _split(sent.body, options[b"boundary"]):
        _, disposition = parse_options_header(part.headers.get(b"content-disposition", b""))
        parts[disposition.get(b"name")] = part, disposition.get(b"filename", b"")
    if b"file" not in parts:
        raise ValueError("file: Field required")
    file, path = parts[b"file"]
    filename = re.split(r"[/\\]", path.decode(errors="replace"))[-1]
    if len(filename) > 255 or _FORBIDDEN_IN_A_NAME.search(filename):
        raise ValueError('file: a filename has at most 255 characters, with no control character and none of <>:"|?*')
    lifetime = _lifetime(b"".join(parts[b"expires_in_seconds"][0].pieces)) if b"expires_in_seconds" in parts else None
    mime_type = file.headers.get(b"content-type", b"").decode(errors="replace").strip()
    return Upload(b"".join(file.pieces), filename, mime_type[:255], lifetime)


def _lifetime(text: bytes) -> int:
    if not (text.isdigit() and len(text) < 20 and int(text) in _LIFETIMES):
        raise ValueError(f"expires_in_seconds: must be a whole number from {_LIFETIMES[0]} to {_LIFETIMES[-1]}")
    return int(text)


def _split(body: bytes, boundary: bytes) -> list[_Part]:
    from python_multipart import MultipartParser

    parts: list[_Part] = []
    name, value, ended = bytearray(), bytearray(), []

    def begin_part() -> None:
        parts.append(_Part())
        if len(parts) > _MOST_PARTS:
            raise ValueError(f"it has over {_MOST_PARTS} parts")

    def end_header() -> None:
        parts[-1].headers[bytes(name).lower()] = bytes(value)
        name.clear()
        value.clear()

    try:
        MultipartParser(
            boundary,
            {
                "on_part_begin": begin_part,
                "on_header_field": lambda data, start, end: name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: value.extend(data[start:end]),
                "on_header_end": end_header,
                "on_part_data": lambda data, start, end: parts[-1].pieces.append(data[start:end]),
                "on_end": lambda: ended.append(True),
            },
        ).write(body)
    except ValueError as error:
        raise ValueError(f"The multipart body cannot be read: {error}") from None
    if not ended:
        raise ValueError("The multipart body ends before its closing boundary")
    return parts
