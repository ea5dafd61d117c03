"""AWS's event stream: length-prefixed frames, each with string headers and a JSON payload."""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from zlib import crc32

from ..api.values import Json, as_dict, dumps, read_json, to_bytes, to_text

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")  # the frame's length, its headers' length, and a checksum of the two
_STRING = 7


class Frame(NamedTuple):
    name: str  # of the event, or of the exception
    payload: Json
    is_exception: bool = False

    def encode(self) -> bytes:
        kind = "exception" if self.is_exception else "event"
        headers = {f":{kind}-type": self.name, ":content-type": "application/json", ":message-type": kind}
        head, payload = _headers(headers), to_bytes(dumps(self.payload))
        lengths = struct.pack(">II", _PRELUDE.size + len(head) + len(payload) + 4, len(head))
        frame = lengths + crc32(lengths).to_bytes(4) + head + payload
        return frame + crc32(frame).to_bytes(4)


def _headers(headers: Mapping[str, str]) -> bytes:
    pairs = ((to_bytes(name), to_bytes(value)) for name, value in headers.items())
    return b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", _STRING, len(value)) + value for name, value in pairs
    )


def decode(data: bytes) -> Iterator[Frame]:
    """The frames up to the first that is cut. Scrubbed recordings have wrong checksums, so none is checked."""
    offset = 0
    while offset + _PRELUDE.size <= len(data):
        length, head_length, _ = _PRELUDE.unpack_from(data, offset)
        if not _PRELUDE.size + head_length + 4 <= length <= len(data) - offset:
            return
        start = offset + _PRELUDE.size
        headers = dict(_read_headers(data[start : start + head_length]))
        payload = as_dict(read_json(to_text(data[start + head_length : offset + length - 4])))
        exception = headers.get(":exception-type") or headers.get(":error-code")
        yield Frame(exception or headers.get(":event-type", ""), payload, bool(exception))
        offset += length


def _read_headers(data: bytes) -> Iterator[tuple[str, str]]:
    offset = 0
    while offset < len(data) and (kind := offset + 1 + data[offset]) < len(data) and data[kind] == _STRING:
        end = kind + 3 + int.from_bytes(data[kind + 1 : kind + 3])
        yield to_text(data[offset + 1 : kind]), to_text(data[kind + 3 : end])
        offset = end
