"""The double as a transport for httpx and httpx2, sync and async.

It never raises for a finding: the SDK would retry, then hide it in a connection error that agents swallow.
"""

import math
import sys
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Self

from ...api.http import Drop, Forward, Handler, HttpRequest, Pause, Response
from .caller import locate_caller

if TYPE_CHECKING:
    from ..relay import Relay

_A_DAY = 86_400


def library_of(request: Any) -> Any:
    """httpx or httpx2. Each accepts only its own responses, and its callers catch only its own exceptions."""
    return sys.modules[type(request).__module__.partition(".")[0]]


@lru_cache(maxsize=512)  # most headers are the same on every request
def _decoded(header: tuple[bytes, bytes]) -> tuple[str, str]:
    return header[0].decode("latin-1").lower(), header[1].decode("latin-1")


@lru_cache(maxsize=512)
def encoded(header: tuple[str, str]) -> tuple[bytes, bytes]:
    return header[0].encode("latin-1"), header[1].encode("latin-1", "replace")


def headers_of(raw: Sequence[tuple[bytes, bytes]]) -> dict[str, str]:
    headers = dict(map(_decoded, raw))
    if len(headers) < len(raw):  # a repeated header is a list
        repeated: dict[str, list[str]] = {}
        for name, value in map(_decoded, raw):
            repeated.setdefault(name, []).append(value)
        headers = {name: ",".join(values) for name, values in repeated.items()}
    return headers


def to_core(request: Any, base_path: str = "") -> HttpRequest:
    url = request.url
    path: str = url.path.removeprefix(base_path)
    query = url.query.decode("ascii", "replace")
    headers, base_url = headers_of(request.headers.raw), f"{url.scheme}://{url.netloc.decode()}{base_path}"
    raw_path = url.raw_path.partition(b"?")[0].decode("ascii", "replace").removeprefix(base_path)
    return HttpRequest(request.method, path, query, headers, request.content, locate_caller, False, base_url, raw_path)


class Transport:
    def __init__(self, handle: Handler, base_path: str = "") -> None:
        self._handle, self._base_path = handle, base_path

    def handle_request(self, request: Any) -> Any:
        request.read()
        outcome = self._handle(to_core(request, self._base_path))
        if isinstance(outcome, Forward):
            from .. import relay  # it imports httpx, which only recording needs

            return _to_library(request, relay.send(outcome))
        for step in outcome.before:
            _act(request, step)
        return _to_library(request, outcome)

    async def handle_async_request(self, request: Any) -> Any:
        await request.aread()
        outcome = self._handle(to_core(request, self._base_path))
        if isinstance(outcome, Forward):
            from .. import relay

            return _to_library(request, await relay.in_thread(relay.send, outcome))
        for step in outcome.before:
            await _act_async(request, step)
        return _to_library(request, outcome)

    def close(self) -> None:
        """There are no connections to close."""

    async def aclose(self) -> None:
        """There are no connections to close."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


def _plan(request: Any, step: Pause | Drop) -> tuple[float, Exception | None]:
    """How long a socket would keep the client waiting, and what it would then raise."""
    library = library_of(request)
    if isinstance(step, Drop):
        return 0, library.RemoteProtocolError(
            "peer closed connection without sending a complete response", request=request
        )
    timeout = request.extensions.get("timeout", {}).get("read")
    limit = math.inf if timeout is None else timeout
    if step.seconds < limit:
        return step.seconds, None
    return min(limit, _A_DAY), library.ReadTimeout("The read operation timed out", request=request)


def _act(request: Any, step: Pause | Drop) -> None:
    seconds, error = _plan(request, step)
    time.sleep(seconds)
    if error:
        raise error


async def _act_async(request: Any, step: Pause | Drop) -> None:
    import anyio  # works under asyncio and trio

    seconds, error = _plan(request, step)
    await anyio.sleep(seconds)
    if error:
        raise error


def chunks_of(source: "Response | Relay") -> Iterator[bytes | Pause | Drop]:
    if not isinstance(source, Response):
        yield from iter(source.read, None)
        return
    yield from source.chunks[:-1]
    if source.on_last_chunk:
        source.on_last_chunk()
    yield from source.chunks[-1:]


class _Body:
    def __init__(self, request: Any, source: "Response | Relay") -> None:
        self._request, self._source = request, source

    def __iter__(self) -> Iterator[bytes]:
        for chunk in chunks_of(self._source):
            if isinstance(chunk, bytes):
                yield chunk
            else:
                _act(self._request, chunk)

    def __aiter__(self) -> AsyncIterator[bytes]:
        # Not a generator: trio reports one that a client abandons.
        self._pending = chunks_of(self._source)
        return self

    async def __anext__(self) -> bytes:
        while True:
            if isinstance(self._source, Response):
                chunk = next(self._pending, None)
            else:
                from .. import relay

                chunk = await relay.in_thread(self._source.read)
            if chunk is None:
                raise StopAsyncIteration
            if isinstance(chunk, bytes):
                return chunk
            await _act_async(self._request, chunk)

    def close(self) -> None:
        if not isinstance(self._source, Response):
            self._source.close()

    async def aclose(self) -> None:
        self.close()


@cache
def _body_class(library: Any) -> type:
    return type("Body", (_Body, library.SyncByteStream, library.AsyncByteStream), {})


def _to_library(request: Any, source: "Response | Relay") -> Any:
    library = library_of(request)
    headers = list(map(encoded, source.headers))
    if isinstance(source, Response) and source.on_last_chunk is None and (whole := source.whole) is not None:
        return library.Response(source.status, headers=headers, content=whole)
    return library.Response(source.status, headers=headers, stream=_body_class(library)(request, source))
