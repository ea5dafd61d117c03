"""Stopping what would really reach Claude, while whatever a mock or a cassette answers goes on.

A request of httpx or botocore is judged by its URL, and stopped only if it gets as far as a connection. Other libraries
are stopped when they look up one of the API's hosts.
"""

import http.client
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from importlib import import_module
from typing import Any
from unittest.mock import patch

from ...api.http import Response, json_response
from ...api.results import envelope
from ...checks.findings import Finding, describe
from ...checks.rule import hit
from ...platforms import PLATFORMS
from ...platforms.bedrock import ERROR_TYPE
from . import claims, targets
from .boto_wire import to_aiobotocore, to_botocore
from .caller import locate_caller
from .hooks import libraries
from .patching import patch_modules

_bound_for: ContextVar[str | None] = ContextVar("host", default=None)
_HTTP = http.client.HTTPConnection  # vcrpy replaces the name


class _Blocked(Exception):
    pass


@contextmanager
def guarding(report: Callable[[Finding], None]) -> Iterator[None]:
    def block(host: str) -> str:
        report(finding := describe(hit("live-api-blocked", host=host), origin=locate_caller()))
        return f"mockclaude: {finding.message} [{finding.rule}]"

    def connection(original: Callable[..., Any]) -> Callable[..., Any]:
        def handle(*arguments: Any, **named: Any) -> Any:
            if host := _bound_for.get():
                raise _Blocked(block(host))
            return original(*arguments, **named)

        return wraps(original)(handle)

    def look_up(host: Any, *rest: Any, **named: Any) -> Any:
        if bound_for := _bound_for.get():
            raise _Blocked(block(bound_for))
        name = host.decode("ascii", "replace") if isinstance(host, bytes) else str(host)
        if not claims.active and any(platform.claims(name, "") for platform in PLATFORMS):
            raise socket.gaierror(socket.EAI_FAIL, block(name))
        return real_look_up(host, *rest, **named)

    real_look_up = socket.getaddrinfo
    with ExitStack() as patches:
        patches.enter_context(patch.object(socket, "getaddrinfo", look_up))
        # urllib3 may have a connection open already, so that it looks nothing up.
        patches.enter_context(patch.object(_HTTP, "putrequest", connection(_HTTP.putrequest)))
        patch_modules(
            patches,
            {
                "botocore.endpoint": [("Endpoint", "_send", _guarded_botocore)],
                "aiobotocore.endpoint": [("AioEndpoint", "_send", _guarded_aiobotocore)],
                "aiohttp.connector": [("BaseConnector", "connect", connection)],
            },
        )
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


def _judged(client: Any, url: Any) -> AbstractContextManager[None]:
    forbidden = not (claims.active or hasattr(client, "bypasses_mockclaude")) and targets.find(None, url)
    return _forbidding(url.host if forbidden else None)


def _judged_botocore(url: str) -> AbstractContextManager[None]:
    forbidden = not claims.active and targets.find_for_botocore(None, url)
    return _forbidding(targets.Url.parse(url).host if forbidden else None)


@contextmanager
def _forbidding(host: str | None) -> Iterator[None]:
    token = _bound_for.set(host)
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
            with _judged(client, request.url):
                return original(client, request, **options)
        except _Blocked as blocked:
            return _refusal(library, request, blocked)

    return wraps(original)(send)


def _guarded_async(library: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    async def send(client: Any, request: Any, **options: Any) -> Any:
        try:
            with _judged(client, request.url):
                return await original(client, request, **options)
        except _Blocked as blocked:
            return _refusal(library, request, blocked)

    return wraps(original)(send)


def _bedrock_refusal(error: Exception) -> Response:
    """botocore wraps what its connection raises. Any other error goes on."""
    blocked = getattr(error, "kwargs", {}).get("error")
    if not isinstance(blocked, _Blocked):
        raise error
    return json_response(400, {"message": str(blocked)}, [(ERROR_TYPE, "ValidationException")])


def _guarded_botocore(original: Callable[..., Any]) -> Callable[..., Any]:
    def _send(endpoint: Any, request: Any) -> Any:
        try:
            with _judged_botocore(request.url):
                return original(endpoint, request)
        except Exception as error:
            return to_botocore(request, _bedrock_refusal(error))

    return _send


def _guarded_aiobotocore(original: Callable[..., Any]) -> Callable[..., Any]:
    async def _send(endpoint: Any, request: Any) -> Any:
        try:
            with _judged_botocore(request.url):
                return await original(endpoint, request)
        except Exception as error:
            return await to_aiobotocore(request, _bedrock_refusal(error))

    return _send
