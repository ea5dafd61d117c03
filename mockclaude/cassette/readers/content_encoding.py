"""Bodies that another recorder stored as they came off the wire, still compressed.

Its header cannot be trusted: some recorders unpack the body and keep the header, and others drop the header alone.
"""

import re

from ...api.exceptions import InvalidValue
from ...api.limits import MAX_FILE_BYTES
from ...api.values import to_text

_MAGIC = {"gzip": (b"\x1f\x8b",), "zstd": (b"\x28\xb5\x2f\xfd",)}
_ZLIB_HEADERS = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_EXTRAS = {"br": "brotli", "zstd": "zstd"}  # of httpx
_MOST_LAYERS = 4
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_RECORD_AGAIN = "Record it again with decode_compressed_response=True"


class Unreadable(InvalidValue):
    """A body that cannot be unpacked."""


class Unpacker:
    """Holds all the bodies of one file to one limit."""

    def __init__(self) -> None:
        self._room = MAX_FILE_BYTES

    def unpack(self, body: bytes, content_encoding: str, *, is_text: bool) -> bytes:
        """`is_text` says that the body is known to be text once it is unpacked."""
        declared = [name.removeprefix("x-") for name in re.findall(r"[^\s,]+", content_encoding.lower())]
        codings = [name for name in declared if name != "identity"] or _guess(body, is_text)
        if len(codings) > _MOST_LAYERS:
            raise Unreadable(f"its body has over {_MOST_LAYERS} content encodings")
        stored = body
        for coding in reversed(codings):
            is_binary = _CONTROL.search(body) or _NOT_UTF8.search(to_text(body))
            if is_binary and body.startswith(_MAGIC.get(coding, b"")):
                body = self._decode(body, coding)
        if is_text and body is stored and _CONTROL.search(body):
            raise Unreadable(f"its body is not text, and may be compressed. {_RECORD_AGAIN}")
        return body

    def _decode(self, body: bytes, coding: str) -> bytes:
        import httpx  # slow to import, and most cassettes need none of it

        # Small steps, so that the limit is seen before memory runs out. These two expand far more than deflate.
        step = 64 if coding in _EXTRAS else 4096
        steps = (body[start : start + step] for start in range(0, len(body), step))
        pieces = []
        try:
            for piece in httpx.Response(200, headers={"content-encoding": coding}, content=steps).iter_bytes():
                self._room -= len(piece)
                if self._room < 0:
                    raise InvalidValue(f"its bodies unpack to over the limit of {MAX_FILE_BYTES >> 20} MB")
                pieces.append(piece)
        except httpx.DecodingError:
            raise Unreadable(f"its body is not valid {coding}. {_RECORD_AGAIN}") from None
        unpacked = b"".join(pieces)
        if unpacked == body:  # httpx passes on what it has no decoder for
            remedy = f"Install httpx[{_EXTRAS[coding]}] to read it" if coding in _EXTRAS else _RECORD_AGAIN
            raise Unreadable(f"its body is compressed with {coding!r:.40}. {remedy}")
        return unpacked


def _guess(body: bytes, is_text: bool) -> list[str]:
    """Where the body may be a user's own file, only gzip is likely enough to be the transport's."""
    known = {**_MAGIC, "deflate": _ZLIB_HEADERS} if is_text else {"gzip": _MAGIC["gzip"]}
    return [coding for coding, starts in known.items() if body.startswith(starts)]
