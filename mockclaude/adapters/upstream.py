"""Relaying a request to the real API, or whatever stands for it. It blocks: async callers use a thread."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

import anyio.to_thread
import httpx

from ..common.http import Drop, Forward, Response, UpstreamResponse

T = TypeVar("T")

_PER_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "upgrade", "expect", "proxy-authorization"}
_NOT_SENT = _PER_HOP | {"host", "content-length", "accept-encoding", "x-mockclaude-session"}
_NOT_RETURNED = _PER_HOP | {"content-length", "content-encoding"}


class _Client(httpx.Client):
    bypasses_mockclaude = True


@cache
def _client() -> httpx.Client:
    return _Client(timeout=httpx.Timeout(600, connect=10), limits=httpx.Limits(max_connections=None))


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

    def read(self) -> bytes | Drop | None:
        """The next chunk; None at the end."""
        try:
            chunk = next(self._chunks, None)
        except (httpx.HTTPError, httpx.StreamError):
            self._report(dropped=True)
            return Drop()
        self._body += chunk or b""
        # The client may send its next request as soon as it sees the last event, ahead of the stream's end.
        if chunk is None or (b"event: message_stop" in self._body[-100:] and self._body.endswith(b"\n\n")):
            self._report(dropped=False)
        return chunk

    def close(self) -> None:
        self._response.close()
        self._report(dropped=True)

    def _report(self, *, dropped: bool) -> None:
        if not self._reported:
            self._reported = True
            self._forward.finished(UpstreamResponse(self.status, dict(self.headers), bytes(self._body), dropped))


def send(forward: Forward, *, whole: bool = False) -> Response | Relay:
    """A stream is passed on as it arrives, unless it is wanted `whole`."""
    request = forward.request
    base = httpx.URL(forward.upstream)
    # Only the path is taken from the request, so that it can never choose the host.
    target = f"{base.path.rstrip('/')}/{quote(request.path.lstrip('/'))}" + (
        f"?{request.query}" if request.query else ""
    )
    headers = [
        (name.encode(), value.encode("latin-1")) for name, value in request.headers.items() if name not in _NOT_SENT
    ]
    try:
        url = base.copy_with(raw_path=quote(target, safe="/?&=%+:,@").encode())
        response = _client().send(
            _client().build_request(request.method, url, headers=headers, content=request.body), stream=True
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        origin = f"{base.scheme}://{base.netloc.decode()}"
        return forward.unreachable(f"the upstream {origin} could not be reached: {type(error).__name__}: {error}")
    relay = Relay(forward, response)
    if response.headers.get("content-type", "").startswith("text/event-stream") and not whole:
        return relay
    chunks: list[bytes | Drop] = []
    while not (chunks and isinstance(chunks[-1], Drop)) and (chunk := relay.read()) is not None:
        chunks.append(chunk)
    relay.close()
    return Response(relay.status, relay.headers, chunks or [b""])


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    # A limiter of its own for each call, since any number of streams may be waiting at once.
    return await anyio.to_thread.run_sync(
        function, *arguments, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
    )
