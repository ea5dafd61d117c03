"""Stopping what would really reach Claude, while whatever a mock or a cassette answers goes on.

An httpx request is judged by its URL, and stopped only if it gets as far as a connection. Other libraries are stopped
when they look up one of the API's hosts.
"""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from importlib import import_module
from typing import Any
from unittest.mock import patch

from ..api.errors import envelope
from ..checks.findings import Finding, describe
from ..checks.rule import hit
from ..platforms import PLATFORMS
from . import claims, targets
from .caller import locate_caller
from .intercept import libraries

_bound_for: ContextVar[str | None] = ContextVar("host", default=None)


class _Blocked(Exception):
    pass


@contextmanager
def guarding(report: Callable[[Finding], None]) -> Iterator[None]:
    def block(host: str) -> str:
        report(finding := describe(hit("live-api-blocked", host=host), origin=locate_caller()))
        return f"mockclaude: {finding.message} [{finding.rule}]"

    def connection(original: Callable[..., Any]) -> Callable[..., Any]:
        def handle(*arguments: Any) -> Any:
            if host := _bound_for.get():
                raise _Blocked(block(host))
            return original(*arguments)

        return wraps(original)(handle)

    def look_up(host: Any, *rest: Any, **named: Any) -> Any:
        name = host.decode("ascii", "replace") if isinstance(host, bytes) else str(host)
        if not claims.active and any(platform.claims(name, "") for platform in PLATFORMS):
            raise socket.gaierror(socket.EAI_FAIL, block(name))
        return real_look_up(host, *rest, **named)

    real_look_up = socket.getaddrinfo
    with ExitStack() as patches:
        patches.enter_context(patch.object(socket, "getaddrinfo", look_up))
        for library in libraries():
            core = import_module(library.__name__.replace("httpx", "httpcore"))
            wrappers: list[tuple[type, str, Callable[..., Any]]] = [
                (core.HTTPConnection, "handle_request", connection),
                (core.AsyncHTTPConnection, "handle_async_request", connection),
                (library.Client, "send", partial(_guarded, library)),
                (library.AsyncClient, "send", partial(_guarded_async, library)),
            ]
            for owner, name, replacement in wrappers:
                patches.enter_context(patch.object(owner, name, replacement(getattr(owner, name))))
        yield


@contextmanager
def _judged(client: Any, request: Any) -> Iterator[None]:
    forbidden = not (claims.active or hasattr(client, "bypasses_mockclaude")) and targets.find(None, request.url)
    token = _bound_for.set(request.url.host if forbidden else None)
    try:
        yield
    finally:
        _bound_for.reset(token)


def _refusal(library: Any, request: Any, blocked: _Blocked) -> Any:
    """An answer and not an exception, which the SDK would retry."""
    body = envelope(400, str(blocked), None)
    return library.Response(400, headers={"x-should-retry": "false"}, json=body, request=request)


def _guarded(library: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    def send(client: Any, request: Any, **options: Any) -> Any:
        try:
            with _judged(client, request):
                return original(client, request, **options)
        except _Blocked as blocked:
            return _refusal(library, request, blocked)

    return wraps(original)(send)


def _guarded_async(library: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    async def send(client: Any, request: Any, **options: Any) -> Any:
        try:
            with _judged(client, request):
                return await original(client, request, **options)
        except _Blocked as blocked:
            return _refusal(library, request, blocked)

    return wraps(original)(send)
