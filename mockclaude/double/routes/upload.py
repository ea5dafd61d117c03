"""Reading the multipart body of an upload to the Files API."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ...api.exceptions import InvalidValue
from ...api.http import HttpRequest

_FORBIDDEN_IN_A_NAME = re.compile(r'[<>:"|?*\x00-\x1f]')
_LIFETIMES = range(3600, 7_776_001)
_LONGEST_NAME = 255
_MOST_PARTS = 100


class Upload(NamedTuple):
    """A file as a client sent it."""

    content: bytes
    filename: str  # empty if none was sent, as is the type
    mime_type: str
    lifetime: int | None  # in seconds


@dataclass
class _Part:
    headers: dict[bytes, bytes] = field(default_factory=dict)
    pieces: list[bytes] = field(default_factory=list)
    path: bytes = b""  # the filename as it was sent

    @property
    def content(self) -> bytes:
        return b"".join(self.pieces)


def read_upload(sent: HttpRequest) -> Upload:
    """Raises ValueError."""
    from python_multipart.multipart import parse_options_header

    kind, options = parse_options_header(sent.headers.get("content-type", ""))
    if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise InvalidValue("content-type: an upload is multipart/form-data, with a boundary")
    parts = {}
    for part in _split(sent.body, options[b"boundary"]):
        _, disposition = parse_options_header(part.headers.get(b"content-disposition", b""))
        part.path = disposition.get(b"filename", b"")
        parts[disposition.get(b"name")] = part
    if b"file" not in parts:
        raise InvalidValue("file: Field required")

    file = parts[b"file"]
    filename = _filename(file.path)
    mime_type = file.headers.get(b"content-type", b"").decode(errors="replace").strip()
    lifetime = None
    if b"expires_in_seconds" in parts:
        lifetime = _lifetime(parts[b"expires_in_seconds"].content)
    return Upload(file.content, filename, mime_type[:_LONGEST_NAME], lifetime)


def _filename(path: bytes) -> str:
    filename = re.split(r"[/\\]", path.decode(errors="replace"))[-1]
    if len(filename) > _LONGEST_NAME or _FORBIDDEN_IN_A_NAME.search(filename):
        raise InvalidValue('file: a filename has at most 255 characters, with no control character and none of <>:"|?*')
    return filename


def _lifetime(text: bytes) -> int:
    if not (text.isdigit() and len(text) < 20 and int(text) in _LIFETIMES):
        raise InvalidValue(f"expires_in_seconds: must be a whole number from {_LIFETIMES[0]} to {_LIFETIMES[-1]}")
    return int(text)


def _split(body: bytes, boundary: bytes) -> list[_Part]:
    from python_multipart import MultipartParser

    collector = _PartCollector()
    try:
        parser = MultipartParser(
            boundary,
            {
                "on_part_begin": collector.begin_part,
                "on_header_field": collector.add_to_header_name,
                "on_header_value": collector.add_to_header_value,
                "on_header_end": collector.end_header,
                "on_part_data": collector.add_data,
                "on_end": collector.end,
            },
        )
        parser.write(body)
    except ValueError as error:
        raise InvalidValue(f"The multipart body cannot be read: {error}") from None
    if not collector.has_ended:
        raise InvalidValue("The multipart body ends before its closing boundary")
    return collector.parts


class _PartCollector:
    """Gathers what the multipart parser finds."""

    def __init__(self) -> None:
        self.parts: list[_Part] = []
        self.has_ended = False
        self._header_name = bytearray()
        self._header_value = bytearray()

    def begin_part(self) -> None:
        self.parts.append(_Part())
        if len(self.parts) > _MOST_PARTS:
            raise InvalidValue(f"it has over {_MOST_PARTS} parts")

    def add_to_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header_name += data[start:end]

    def add_to_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def end_header(self) -> None:
        name = bytes(self._header_name).lower()
        self.parts[-1].headers[name] = bytes(self._header_value)
        self._header_name.clear()
        self._header_value.clear()

    def add_data(self, data: bytes, start: int, end: int) -> None:
        self.parts[-1].pieces.append(data[start:end])

    def end(self) -> None:
        self.has_ended = True
