"""Catching requests for the API from any httpx or httpx2 client in the process, however and whenever it was built."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ...api.exceptions import WrongState
from . import boto, boto_credentials, claims, cloud_sdk, targets
from .environment import FAKE_KEY
from .patching import Patch, patch_modules
from .transport import Transport

_LIBRARIES = ("httpx", "httpx2")
_CLIENTS = ("Client", "AsyncClient")
_USERS_OWN = ("MockTransport", "ASGITransport", "WSGITransport")


def _hook(library: Any, original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    users_own = (Transport, *(getattr(library, name) for name in _USERS_OWN))

    def _transport_for_url(client: Any, url: Any) -> Any:
        transport = original(client, url)
        if isinstance(transport, users_own) or hasattr(client, "bypasses_mockclaude"):
            return transport
        claim = claims.current()
        if claim and (target := targets.find(claim, url)):
            return claim.wrap(claim.handle, *target)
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


_SDK = [(name, "_validate_headers", _with_fake_key) for name in ("Anthropic", "AsyncAnthropic")]
_OPTIONAL = {"anthropic": [*_SDK, *cloud_sdk.PATCHES], **boto.PATCHES, **boto_credentials.PATCHES}


def client_module(library: Any) -> str:
    """Where its clients are defined. A test may have put a factory in the place of `httpx.Client`."""
    return f"{library.__name__}._client"


@cache
def libraries() -> list[Any]:
    found = [import_module(name) for name in _LIBRARIES if find_spec(name)]
    for library in found:
        module = sys.modules.get(client_module(library))
        if not all(hasattr(getattr(module, name, None), "_transport_for_url") for name in _CLIENTS):
            raise WrongState(
                f"mockclaude cannot intercept {library.__name__} {library.__version__}, which has no "
                "_transport_for_url, so requests would reach the live API. Upgrade mockclaude."
            )
    return found


@cache
def _hooks(library: Any) -> list[Patch]:
    return [(name, "_transport_for_url", partial(_hook, library)) for name in _CLIENTS]


def patch_clients(patches: ExitStack) -> None:
    patch_modules(patches, {client_module(library): _hooks(library) for library in libraries()} | _OPTIONAL)
