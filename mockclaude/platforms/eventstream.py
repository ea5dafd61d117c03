"""AWS's event stream: length-prefixed frames, each with string headers and a JSON payload."""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from zlib import crc32

from ..api.values import Json, as_dict, dumps, read_json, to_bytes, to_text

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")  # the frame's length, its headers' length, and a checksum of the two
_CHECKSUM_SIZE = 4
_STRING = 7  # the type of a header


class Frame(NamedTuple):
    name: str  # of the event, or of the exception
    payload: Json
    is_exception: bool = False

    def encode(self) -> bytes:
        kind = "event"
        if self.is_exception:
            kind = "exception"
        headers = {
            f":{kind}-type": self.name,
            ":content-type": "application/json",
            ":message-type": kind,
        }
        head = _encode_headers(headers)
        payload = to_bytes(dumps(self.payload))
        length = _PRELUDE.size + len(head) + len(payload) + _CHECKSUM_SIZE
        prelude = _with_checksum(struct.pack(">II", length, len(head)))
        return _with_checksum(prelude + head + payload)


def _with_checksum(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(_CHECKSUM_SIZE)


def _encode_headers(headers: Mapping[str, str]) -> bytes:
    """Each is the length of its name, the name, its type, the length of its value, and the value."""
    data = b""
    for name, value in headers.items():
        raw_name = to_bytes(name)
        raw_value = to_bytes(value)
        data += bytes([len(raw_name)]) + raw_name
        data += struct.pack(">BH", _STRING, len(raw_value)) + raw_value
    return data


def decode(data: bytes) -> Iterator[Frame]:
    """The frames up to the first that is cut. Scrubbed recordings have wrong checksums, so none is checked."""
    offset = 0
    while offset + _PRELUDE.size <= len(data):
        length, head_length, _ = _PRELUDE.unpack_from(data, offset)
        head_start = offset + _PRELUDE.size
        payload_start = head_start + head_length
        end = offset + length
        payload_end = end - _CHECKSUM_SIZE
        if payload_end < payload_start or end > len(data):
            return

        headers = _decode_headers(data[head_start:payload_start])
        payload = as_dict(read_json(to_text(data[payload_start:payload_end])))
        exception = headers.get(":exception-type") or headers.get(":error-code")
        if exception:
            yield Frame(exception, payload, is_exception=True)
        else:
            yield Frame(headers.get(":event-type", ""), payload)
        offset = end


def _decode_headers(data: bytes) -> dict[str, str]:
    """Up to the first that is not a string."""
    headers = {}
    offset = 0
    while offset < len(data):
        name_start = offset + 1
        name_end = name_start + data[offset]
        if name_end >= len(data) or data[name_end] != _STRING:
            break
        value_start = name_end + 3
        value_end = value_start + int.from_bytes(data[name_end + 1 : value_start])
        name = to_text(data[name_start:name_end])
        headers[name] = to_text(data[value_start:value_end])
        offset = value_end
    return headers
