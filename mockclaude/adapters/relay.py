"""Relaying a request to the real API, or whatever stands for it. It blocks: async callers use a thread."""

import os
import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

import anyio.to_thread
import httpx

from ..api.http import Drop, Forward, HttpRequest, Response, UpstreamResponse
from ..api.values import as_str
from ..platforms import eventstream
from .intercept import claims

T = TypeVar("T")

_PER_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "upgrade", "expect", "proxy-authorization"}
_NOT_SENT = _PER_HOP | {"host", "content-length", "accept-encoding", "x-mockclaude-session", "x-forwarded-prefix"}
_NOT_RETURNED = _PER_HOP | {"content-length", "content-encoding"}
_STREAMS = ("text/event-stream", eventstream.CONTENT_TYPE)
_SIGNED_HEADERS = re.compile(r"AWS4-.*SignedHeaders=([^, ]+)")


@cache
def _client() -> httpx.Client:
    return httpx.Client(timeout=httpx.Timeout(600, connect=10), limits=httpx.Limits(max_connections=None))


if hasattr(os, "register_at_fork"):  # a child must not share its parent's connections
    os.register_at_fork(after_in_child=_client.cache_clear)


class Relay:
    """A stream from the upstream, passed on as it arrives."""

    def __init__(self, forward: Forward, response: httpx.Response) -> None:
        self.status = response.status_code
        pairs = ((name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response.headers.raw)
        self.headers = [(name, value) for name, value in pairs if name not in _NOT_RETURNED]
        self._forward, self._response = forward, response
        self._chunks = response.iter_bytes()
        self._body = bytearray()
        self._reported = False
        self._has_frames = response.headers.get("content-type", "").startswith(eventstream.CONTENT_TYPE)
        self._frame_start = 0

    def read(self) -> bytes | Drop | None:
        """The next chunk; None at the end."""
        try:
            chunk = next(self._chunks, None)
        except (httpx.HTTPError, httpx.StreamError):
            self._report(dropped=True)
            return Drop()
        self._body += chunk or b""
        # The client may send its next request as soon as it sees the last event, ahead of the stream's end.
        if chunk is None or self._has_last_event():
            self._report(dropped=False)
        return chunk

    def _has_last_event(self) -> bool:
        body = self._body
        if not self._has_frames:
            return b"event: message_stop" in body[-100:] and body.endswith(b"\n\n")
        while True:
            start = self._frame_start
            length = int.from_bytes(body[start : start + 4])  # each frame starts with it
            if not length or start + length >= len(body):
                break
            self._frame_start += length
        for frame in eventstream.decode(bytes(body[start:])):
            if frame.name == "metadata":
                return True
            with suppress(ValueError):
                event = b64decode(as_str(frame.payload.get("bytes")))
                return b'"message_stop"' in event[:30]
        return False

    def close(self) -> None:
        self._response.close()
        self._report(dropped=True, abandoned=True)

    def _report(self, *, dropped: bool, abandoned: bool = False) -> None:
        if not self._reported:
            self._reported = True
            seen = UpstreamResponse(self.status, dict(self.headers), bytes(self._body), dropped, abandoned)
            self._forward.finished(seen)


def _headers_to_send(request: HttpRequest) -> list[tuple[bytes, bytes]]:
    """A signature made for the cloud's own host still holds if nothing that it covers is changed."""
    signed = _SIGNED_HEADERS.match(request.headers.get("authorization", "")) if request.base_url else None
    left_out = _NOT_SENT - set(signed[1].split(";") if signed else ())
    return [(name.encode(), value.encode("latin-1")) for name, value in request.headers.items() if name not in left_out]


def _url_for(forward: Forward) -> httpx.URL:
    """Only the path is taken from the request, so that it can never choose the host."""
    request = forward.request
    base = httpx.URL(forward.upstream)
    path = request.raw_path or quote(request.path)
    if not request.base_url and path.startswith("/mantle/anthropic/"):  # only our own server has this prefix
        path = path.removeprefix("/mantle")
    target = f"{base.path.rstrip('/')}/{path.lstrip('/')}"
    if request.query:
        target += f"?{request.query}"
    return base.copy_with(raw_path=quote(target, safe="/?&=%+:,@;!$'()*").encode())


def _open(forward: Forward) -> httpx.Response:
    request = forward.request
    headers = _headers_to_send(request)
    outgoing = _client().build_request(request.method, _url_for(forward), headers=headers, content=request.body)
    token = claims.relaying.set(True)
    try:
        return _client().send(outgoing, stream=True)
    finally:
        claims.relaying.reset(token)


def send(forward: Forward, *, whole: bool = False) -> Response | Relay:
    """A stream is passed on as it arrives, unless it is wanted `whole`."""
    base = httpx.URL(forward.upstream)
    try:
        response = _open(forward)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        origin = f"{base.scheme}://{base.netloc.decode()}"
        return forward.unreachable(f"the upstream {origin} could not be reached: {type(error).__name__}: {error}")
    relay = Relay(forward, response)
    is_stream = response.headers.get("content-type", "").startswith(_STREAMS)
    if is_stream and not whole:
        return relay
    return _read_whole(relay, forward)


def _read_whole(relay: Relay, forward: Forward) -> Response:
    chunks: list[bytes] = []
    with closing(relay):
        for chunk in iter(relay.read, None):
            if isinstance(chunk, Drop):
                return Response(relay.status, relay.headers, [*chunks, chunk])
            chunks.append(chunk)
    if forward.rewrite:
        chunks = [forward.rewrite(b"".join(chunks))]
    return Response(relay.status, relay.headers, chunks or [b""])


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    # A limiter of its own for each call, since any number of streams may be waiting at once.
    return await anyio.to_thread.run_sync(
        function, *arguments, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
    )
