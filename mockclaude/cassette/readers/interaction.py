"""An HTTP request and its response as another recorder stored them: reading their fields, and unpacking their bodies.

A body may be stored as it came off the wire, still compressed. Its header cannot be trusted: some recorders unpack the
body and keep the header, and others drop the header alone.
"""

import base64
import json
import mmap
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ...api.documents import MAX_FILE_BYTES
from ...api.exceptions import InvalidValue
from ...api.values import Json, as_dict, as_str, to_binary, to_text

_MAGIC = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd"}
_ZLIB_HEADERS = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
# httpx reads these only with packages that would change what the user's own clients send as Accept-Encoding.
_CRAMJAMS = {"br": "brotli", "zstd": "zstd"}
_STEP = 4096  # small, so that the limit is seen before memory runs out
_TOO_LARGE = f"its bodies unpack to over the limit of {MAX_FILE_BYTES >> 20} MB"
_MOST_LAYERS = 4
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_AWS_FRAME = re.compile(rb"\0.{12}:(event|message|content|exception)-type", re.DOTALL)  # binary, but not compressed
_STATUS = re.compile("[1-5][0-9][0-9]")
_SCRUBBED = re.compile(r"REDACTED|FILTERED|^<[^<>]*>$|^\*+$", re.IGNORECASE)


class Payload(NamedTuple):
    """The headers and the body of a request or a response."""

    headers: dict[str, str]  # with names in lower case
    read_body: Callable[[], bytes]  # called only for traffic that may be Claude's, so no other can spoil the file
    remedy: str = "Record it again without compression"  # for a body that cannot be unpacked


class Interaction(NamedTuple):
    """A request to any host, and its response."""

    method: str
    url: str
    request: Payload
    status: int | None  # None if no response came
    response: Payload
    place: str = ""  # in the file, where that is not "interaction" and its number


class Unreadable(InvalidValue):
    """A body that cannot be unpacked."""


# Fields that recorders store alike


def listed(document: Json, key: str) -> Iterator[tuple[int, Json]]:
    """The items under a key, each with its number."""
    if not isinstance(document.get(key), list):
        raise InvalidValue(f"{key} must be a list")
    return enumerate(map(as_dict, document[key]), 1)


def status_of(value: object) -> int | None:
    if isinstance(value, int | str) and _STATUS.fullmatch(str(value)):
        return int(value)
    return None


def whole(number: int, url: object, status: object) -> tuple[str, int]:
    """The URL and the status, for a recorder that stores no interaction without both."""
    text = _text_of(url) if isinstance(url, bytes) else as_str(url)
    code = status_of(status)
    if not text or code is None:
        raise InvalidValue(
            f"interaction {number}: it needs a request with a uri, and a response with a status; "
            "the file may be cut short"
        )
    return text, code


def headers_of(pairs: Iterable[tuple[object, object]]) -> dict[str, str]:
    """A name may come twice, or with a list of values. A value that was scrubbed says nothing, so it is dropped."""
    found: dict[str, list[str]] = {}
    for name, values in pairs:
        if not isinstance(values, list | tuple):
            values = [values]
        texts = [_text_of(value) for value in values if value is not None]
        if texts and not any(map(_SCRUBBED.search, texts)):
            found.setdefault(_text_of(name).lower(), []).extend(texts)
    return {name: ",".join(texts) for name, texts in found.items()}


def _text_of(value: object) -> str:
    if isinstance(value, bytes):
        return to_text(value)
    return str(value)


def bytes_of(body: object) -> bytes:
    """A project's own hook may have stored a JSON body parsed, to make it readable."""
    if isinstance(body, bytes):
        return body
    if isinstance(body, dict | list):
        return json.dumps(body, default=str).encode()
    return to_binary(as_str(body))


def from_base64(text: str | bytes) -> bytes:
    try:
        return base64.b64decode(text)
    except (ValueError, TypeError):
        raise Unreadable("its body is not valid base64") from None


# Unpacking


class Unpacker:
    """Unpacks the bodies of one file, and holds them all to one limit."""

    def __init__(self) -> None:
        self._room = MAX_FILE_BYTES

    def body_of(self, payload: Payload, *, is_text: bool) -> bytes:
        """`is_text` says that the body is known to be text once it is unpacked."""
        stored = payload.read_body()
        codings = _declared_codings(payload) or _evident_codings(stored, is_text)
        if len(codings) > _MOST_LAYERS:
            raise Unreadable(f"its body has over {_MOST_LAYERS} content encodings")

        body = stored
        for coding in reversed(codings):
            if _may_be_packed(body) and body.startswith(_MAGIC.get(coding, b"")):
                body = self._decode(body, coding, payload.remedy)
        if is_text and body is stored and _CONTROL.search(body):
            raise Unreadable(f"its body is not text, and may be compressed. {payload.remedy}")
        return body

    def _decode(self, body: bytes, coding: str, remedy: str) -> bytes:
        if coding in _CRAMJAMS:
            return self._decode_with_cramjam(body, coding, remedy)
        import httpx  # slow to import, and most cassettes need none of it

        steps = (body[start : start + _STEP] for start in range(0, len(body), _STEP))
        response = httpx.Response(200, headers={"content-encoding": coding}, content=steps)
        pieces = []
        try:
            for piece in response.iter_bytes():
                self._room -= len(piece)
                if self._room < 0:
                    raise InvalidValue(_TOO_LARGE)
                pieces.append(piece)
        except httpx.DecodingError:
            raise Unreadable(f"its body is not valid {coding}. {remedy}") from None

        unpacked = b"".join(pieces)
        if unpacked != body:
            return unpacked
        # httpx passes on what it has no decoder for.
        raise Unreadable(f"its body is compressed with {coding!r:.40}. {remedy}")

    def _decode_with_cramjam(self, body: bytes, coding: str, remedy: str) -> bytes:
        import cramjam

        with mmap.mmap(-1, self._room + 1) as buffer:  # it takes memory only as it is filled
            try:
                length = getattr(cramjam, _CRAMJAMS[coding]).decompress_into(body, buffer)
            except cramjam.DecompressionError as error:
                if "whole buffer" in str(error) and "write" in str(error):
                    raise InvalidValue(_TOO_LARGE) from None
                raise Unreadable(f"its body is not valid {coding}. {remedy}") from None
            self._room = max(0, self._room - length)
            return buffer[:length]


def _declared_codings(payload: Payload) -> list[str]:
    header = payload.headers.get("content-encoding", "").lower()
    names = [name.removeprefix("x-") for name in re.findall(r"[^\s,]+", header)]
    return [name for name in names if name != "identity"]


def _evident_codings(body: bytes, is_text: bool) -> list[str]:
    """For a body whose header was dropped. LangChain's cassettes are like that."""
    if body.startswith(_MAGIC["gzip"]):
        return ["gzip"]
    if is_text and body.startswith(_ZLIB_HEADERS):  # any other body may be a user's own file
        return ["deflate"]
    return []


def _may_be_packed(body: bytes) -> bool:
    if _AWS_FRAME.match(body):
        return False
    return bool(_CONTROL.search(body) or _NOT_UTF8.search(to_text(body)))
