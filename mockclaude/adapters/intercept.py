"""Catching requests for the API from any httpx or httpx2 client in the process, however and whenever it was built."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from ..platforms import PLATFORMS
from . import claims
from .environment import BASE_URL_VARIABLES, FAKE_KEY, NOWHERE
from .transport import Transport

_LIBRARIES = ("httpx", "httpx2")
_USERS_OWN = ("MockTransport", "ASGITransport", "WSGITransport")
_DEFAULT_PORTS = {"http": 80, "https": 443}


@lru_cache(maxsize=64)
def _parse(base_url: str) -> tuple[str | None, int | None, str]:
    try:
        url = urlsplit(base_url.strip())
        return (
            url.hostname,
            url.port or _DEFAULT_PORTS.get(url.scheme),
            url.path.rstrip("/").removesuffix("/v1/messages").removesuffix("/v1"),
        )
    except ValueError:
        return None, None, ""


def base_path(claim: claims.Claim | None, url: Any) -> str | None:
    """The part of the URL's path that belongs to its base URL; None if the request is not for the API."""
    if f"https://{url.host}" == NOWHERE or any(platform.claims(url.host, url.path) for platform in PLATFORMS):
        return ""
    for base_url in claims.base_urls(claim, map(os.environ.get, BASE_URL_VARIABLES)):
        host, port, path = _parse(base_url)
        if (url.host, url.port or _DEFAULT_PORTS.get(url.scheme)) == (host, port) and url.path.startswith(f"{path}/"):
            return path
    return None


def _hook(library: Any, original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    users_own = (Transport, *(getattr(library, name) for name in _USERS_OWN))

    def _transport_for_url(client: Any, url: Any) -> Any:
        transport = original(client, url)
        if isinstance(transport, users_own) or hasattr(client, "bypasses_mockclaude"):
            return transport
        claim = claims.current()
        if claim and (path := base_path(claim, url)) is not None:
            return claim.transport(path)
        return transport

    return _transport_for_url


def _with_fake_key(original: Callable[..., None]) -> Callable[..., None]:
    """A client that was built at import time, with no key around, would refuse to send anything."""

    def _validate_headers(client: Any, headers: Any, *rest: Any, **named: Any) -> None:
        try:
            original(client, headers, *rest, **named)
        except TypeError:
            headers["X-Api-Key"] = FAKE_KEY
            original(client, headers, *rest, **named)

    return _validate_headers


@cache
def libraries() -> list[Any]:
    found = [import_module(name) for name in _LIBRARIES if find_spec(name)]
    for library in found:
        if not all(hasattr(client, "_transport_for_url") for client in (library.Client, library.AsyncClient)):
            raise RuntimeError(
                f"mockclaude cannot intercept {library.__name__} {library.__version__}, which has no "
                "_transport_for_url, so requests would reach the live API. Upgrade mockclaude."
            )
    return found


def patch_clients(patches: ExitStack) -> None:
    for library in libraries():
        for client in (library.Client, library.AsyncClient):
            patches.enter_context(patch.object(client, "_transport_for_url", _hook(library, client._transport_for_url)))
    for name in ("Anthropic", "AsyncAnthropic"):
        client = getattr(sys.modules.get("anthropic"), name, None)
        if isinstance(client, type) and (validate := getattr(client, "_validate_headers", None)):
            patches.enter_context(patch.object(client, "_validate_headers", _with_fake_key(validate)))
