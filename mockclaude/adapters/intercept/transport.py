"""The double as a transport for httpx and httpx2, sync and async.

It never raises for a finding: the SDK would retry, then hide it in a connection error that agents swallow.
"""

import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import cache, partial
from typing import Any, Self

from ...api.http import Forward, Handler, HttpRequest, Response
from ...checks.user_code import locate_caller
from ..playback import Playback, Socket
from . import back_off, claims
from .connections import Leaving, turning_back
from .environment import FAKE_KEY
from .patching import Method
from .targets import Outgoing

_USERS_OWN = ("MockTransport", "ASGITransport", "WSGITransport")


class Transport:
    """Hands each request to `handle`, without the `base_path` at the start of its path."""

    def __init__(self, handle: Handler, base_path: str = "") -> None:
        self._handle = handle
        self._base_path = base_path

    def handle_request(self, request: Any) -> Any:
        request.read()
        outcome = self._handle(to_core(request, self._base_path))
        whole = _in_one_piece(request, outcome)
        if whole is not None:
            return whole
        back_off.acted_out[request] = self._handle
        return _streamed(request, Playback.start(outcome, _socket(request)))

    async def handle_async_request(self, request: Any) -> Any:
        await request.aread()
        outcome = self._handle(to_core(request, self._base_path))
        whole = _in_one_piece(request, outcome)
        if whole is not None:
            return whole
        back_off.acted_out[request] = self._handle
        return _streamed(request, await Playback.start_async(outcome, _socket(request)))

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


# Putting it in the way of every client


class _Switch:
    """Stands before a client's transport for one request, and sends that to it or to us."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def handle_request(self, request: Any) -> Any:
        decision = claims.decide(outgoing(request))
        if decision is None:
            return self._transport.handle_request(request)
        if _mocks_go_first(decision):
            try:
                with turning_back(request.url.host):
                    return self._transport.handle_request(request)
            except Leaving:
                pass
        return _transport_for(decision).handle_request(request)

    async def handle_async_request(self, request: Any) -> Any:
        decision = claims.decide(outgoing(request))
        if decision is None:
            return await self._transport.handle_async_request(request)
        if _mocks_go_first(decision):
            try:
                with turning_back(request.url.host):
                    return await self._transport.handle_async_request(request)
            except Leaving:
                pass
        return await _transport_for(decision).handle_async_request(request)


def _mocks_go_first(decision: claims.Decision) -> bool:
    """A host that only the code names may be that of a mock, or of the app under test."""
    if decision.claim is None:
        return True
    return decision.target.is_gateway and decision.claim.router is None


def _transport_for(decision: claims.Decision) -> Any:
    claim, target = decision.claim, decision.target
    if claim and claim.router is not None and target.platform == "anthropic":
        from .respx import ThroughRouter

        return ThroughRouter(claim.router, target.base_path)
    return Transport(decision.handle, target.base_path)


def switching(original: Method) -> Method:
    def _transport_for_url(client: Any, url: Any) -> Any:
        transport = original(client, url)
        if isinstance(transport, _left_alone(library_of(url))):
            return transport
        return _Switch(transport)

    return _transport_for_url


@cache
def _left_alone(library: Any) -> tuple[type, ...]:
    users_own = [getattr(library, name) for name in _USERS_OWN]
    return (Transport, _Switch, *users_own)


def with_fake_key(original: Method) -> Method:
    """A client that was built at import time, with no key around, would refuse to send anything."""

    def _validate_headers(client: Any, headers: Any, *arguments: Any, **options: Any) -> None:
        try:
            original(client, headers, *arguments, **options)
        except TypeError:
            if not claims.has_a_double():
                raise
            headers["X-Api-Key"] = FAKE_KEY
            original(client, headers, *arguments, **options)

    return _validate_headers


# Requests


def library_of(value: Any) -> Any:
    """httpx or httpx2. Each accepts only its own responses, and its callers catch only its own exceptions."""
    return sys.modules[type(value).__module__.partition(".")[0]]


def outgoing(request: Any) -> Outgoing:
    return Outgoing(request.url, request.headers, getattr(request, "_content", None))


def headers_of(raw: Sequence[tuple[bytes, bytes]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in raw:
        name = raw_name.decode("latin-1").lower()
        value = raw_value.decode("latin-1")
        if name in headers:  # a repeated header is a list
            value = f"{headers[name]},{value}"
        headers[name] = value
    return headers


def to_core(request: Any, base_path: str = "") -> HttpRequest:
    url = request.url
    raw_path = url.raw_path.partition(b"?")[0].decode("ascii", "replace")
    return HttpRequest(
        method=request.method,
        path=url.path.removeprefix(base_path),
        query=url.query.decode("ascii", "replace"),
        headers=headers_of(request.headers.raw),
        body=request.content,
        locate=locate_caller,
        base_url=f"{url.scheme}://{url.netloc.decode()}{base_path}",
        raw_path=raw_path.removeprefix(base_path),
    )


# Responses


def encoded(header: tuple[str, str]) -> tuple[bytes, bytes]:
    name, value = header
    return name.encode("latin-1"), value.encode("latin-1", "replace")


def _in_one_piece(request: Any, outcome: Response | Forward) -> Any:
    """None if there is anything to act out."""
    if isinstance(outcome, Forward) or outcome.on_progress:
        return None
    content = outcome.whole
    if content is None:
        return None
    headers = list(map(encoded, outcome.headers))
    return library_of(request).Response(outcome.status, headers=headers, content=content)


def _socket(request: Any) -> Socket:
    library = library_of(request)
    lost = "peer closed connection without sending a complete response"
    return Socket(
        timeout=request.extensions.get("timeout", {}).get("read"),
        timed_out=partial(library.ReadTimeout, "The read operation timed out", request=request),
        dropped=partial(library.RemoteProtocolError, lost, request=request),
    )


def _streamed(request: Any, playback: Playback) -> Any:
    library = library_of(request)
    headers = list(map(encoded, playback.headers))
    return library.Response(playback.status, headers=headers, stream=_body_class(library)(playback))


class _Body:
    def __init__(self, playback: Playback) -> None:
        self._playback = playback

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._playback.read, b"")

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self  # not a generator: trio reports one that a client abandons

    async def __anext__(self) -> bytes:
        chunk = await self._playback.read_async()
        if not chunk:
            raise StopAsyncIteration
        return chunk

    def close(self) -> None:
        self._playback.close()

    async def aclose(self) -> None:
        self.close()


@cache
def _body_class(library: Any) -> type:
    return type("Body", (_Body, library.SyncByteStream, library.AsyncByteStream), {})
