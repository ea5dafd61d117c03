"""HTTP without I/O: what adapters hand to a double, and what they get back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from hashlib import sha256
from typing import NamedTuple

from .values import dumps, to_bytes

API_URL = "https://api.anthropic.com"
MESSAGES = "/v1/messages"
COUNT_TOKENS = "/v1/messages/count_tokens"
BATCHES = "/v1/messages/batches"
MAX_BODY_BYTES = 128 * 1024 * 1024
_LARGER_BODIES = {BATCHES: 256 * 1024 * 1024, "/v1/files": 501 * 1024 * 1024}  # a file of 500 MB, and its wrapping


@lru_cache(maxsize=16)
def max_body_bytes(path: str) -> int:
    for route, limit in _LARGER_BODIES.items():
        if path.endswith(route):
            return limit
    return MAX_BODY_BYTES


class HttpRequest(NamedTuple):
    """A request as an adapter received it."""

    method: str
    path: str
    query: str
    headers: Mapping[str, str]  # lower-case names
    body: bytes
    locate: Callable[[], str | None] | None = None  # names the code that sent it
    too_large: bool = False  # the body is over the limit, and was not read
    base_url: str = ""  # where the client sent it, up to `path`; empty if it came to our own server
    raw_path: str = ""  # `path` as it was encoded, which a signature covers

    @property
    def host(self) -> str:
        return self.base_url.partition("://")[2].partition("/")[0]

    def located(self) -> "HttpRequest":
        """For use where the code that sent it is no longer on the stack."""
        if self.locate is None:
            return self
        origin = self.locate()
        if not origin:
            return self._replace(locate=None)
        return self._replace(locate=partial(str, origin))


class Pause(NamedTuple):
    """Nothing is sent for a while."""

    seconds: float


class Drop(NamedTuple):
    """The connection is lost."""


Chunk = bytes | Pause | Drop


class Progress(NamedTuple):
    """How far a response has got."""

    delivered: float = 0.0  # the share of its bytes
    ended: bool = False  # the last of them has gone out
    closed: bool = False  # the client left before the end
    buffered: bool = False  # they went into a socket, so the client may have stopped reading anywhere


@dataclass(slots=True)
class Response:
    """A response for an adapter to play. Its delays and faults are data, among the chunks."""

    status: int
    headers: list[tuple[str, str]]
    chunks: Sequence[Chunk]
    before: Sequence[Pause | Drop] = ()  # what happens ahead of the status line
    on_progress: Callable[[Progress], None] | None = None  # None where nothing can come between it and the client

    @property
    def whole(self) -> bytes | None:
        """The body, where it can be sent in one piece."""
        if len(self.chunks) == 1 and isinstance(self.chunks[0], bytes) and not self.before:
            return self.chunks[0]
        return None


def json_response(status: int, body: object, headers: Sequence[tuple[str, str]] = ()) -> Response:
    all_headers = [("content-type", "application/json"), *headers]
    return Response(status, all_headers, [to_bytes(dumps(body))])


class UpstreamResponse(NamedTuple):
    """What an adapter saw of the upstream's answer."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    dropped: bool = False
    abandoned: bool = False  # it was the client that closed the connection


class Forward(NamedTuple):
    """Relay `request` to `upstream`, then call exactly one of the two functions."""

    upstream: str
    request: HttpRequest
    finished: Callable[[UpstreamResponse], None]
    unreachable: Callable[[str], Response]
    rewrite: Callable[[bytes], bytes] | None = None  # for the client's copy of a body that is not a stream


Handler = Callable[[HttpRequest], Response | Forward]


def body_digest(body: bytes) -> str | None:
    """What tells apart bodies that are not kept. A multipart body's random boundary is left out."""
    if not body:
        return None
    if body.startswith(b"--"):
        boundary = body.partition(b"\r\n")[0]
        body = body.replace(boundary, b"")
    return sha256(body).hexdigest()[:32]
