"""A double laid over the user's own mock, so that a test which vcrpy, respx or a `MockTransport` answers can be shaken.

The double answers every request for a message. Those that the test expects are also sent to the mock, whose answer is
dropped, so its counts of calls still hold. Whatever the mock lets through is stopped, even on its way to loopback,
where a proxy for the live API may listen. vcrpy records nothing meanwhile.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from functools import wraps
from typing import Any
from weakref import WeakSet

from ...api.http import MESSAGES
from ...double.double import Double
from . import claims, targets
from .guard import guarding
from .patching import Method, Patches
from .transport import Transport, outgoing

_overlays: list[Double | None] = []
_opened_meanwhile: WeakSet[Any] = WeakSet()  # vcrpy's cassettes
_telling = ContextVar("telling", default=False)  # a transport may pass a request on through a client of its own


@contextmanager
def overlaying(double: Double | None) -> Iterator[None]:
    """With no double, it only keeps requests from the live API and from vcrpy's cassettes."""
    with guarding(lambda finding: None), _patches.in_force():
        _overlays.append(double)
        try:
            yield
        finally:
            _overlays.remove(double)


def _stand_in(client: Any, request: Any) -> tuple[Any, Double] | None:
    """The client with the double as its transport, and the double. None if the request is left to the mock."""
    path = request.url.path
    double = _overlays[-1] if _overlays else None
    if double is None or _telling.get() or request.method != "POST":
        return None
    if not path.endswith(MESSAGES) and targets.by_path(path) is None:
        return None
    target = claims.find(outgoing(request), watching=True)
    if target is None:
        return None
    transport = Transport(double.handle, target.base_path)
    stand_in = copy(client)
    stand_in._transport_for_url = lambda url: transport
    return stand_in, double


@contextmanager
def _telling_the_mock() -> Iterator[None]:
    token = _telling.set(True)
    try:
        with suppress(Exception):  # it may have no answer for a history that has been varied
            yield
    finally:
        _telling.reset(token)


def _sending(original: Method) -> Method:
    @wraps(original)
    def _send_single_request(client: Any, request: Any) -> Any:
        found = _stand_in(client, request)
        if found is None:
            return original(client, request)
        stand_in, double = found
        counted = len(double.requests())
        response = original(stand_in, request)
        if len(double.requests()) > counted:
            with _telling_the_mock():
                original(client, request).read()
        return response

    return _send_single_request


def _sending_async(original: Method) -> Method:
    @wraps(original)
    async def _send_single_request(client: Any, request: Any) -> Any:
        found = _stand_in(client, request)
        if found is None:
            return await original(client, request)
        stand_in, double = found
        counted = len(double.requests())
        response = await original(stand_in, request)
        if len(double.requests()) > counted:
            with _telling_the_mock():
                await (await original(client, request)).aread()
        return response

    return _send_single_request


def _unless_telling(original: Method) -> Method:
    """For a step of httpcore's, sync or async, that would reach a server."""

    @wraps(original)
    def step(connection: Any, request: Any) -> Any:
        if _telling.get():
            raise ConnectionRefusedError("mockclaude: a test that is being shaken reaches no server")
        return original(connection, request)

    return step


def _appending(original: Method) -> Method:
    @wraps(original)
    def append(cassette: Any, request: Any, response: Any) -> None:
        if not _telling.get():
            original(cassette, request, response)

    return append


def _loading(original: Method) -> Method:
    @wraps(original)
    def _load(cassette: Any) -> None:
        if _overlays:
            _opened_meanwhile.add(cassette)
        original(cassette)

    return _load


def _saving(original: Method) -> Method:
    """A cassette that was opened earlier may hold a recording of the test's own run."""

    @wraps(original)
    def _save(cassette: Any, *options: Any, **named: Any) -> None:
        if not _overlays or cassette not in _opened_meanwhile:
            original(cassette, *options, **named)

    return _save


_HTTPX = [("Client", "_send_single_request", _sending), ("AsyncClient", "_send_single_request", _sending_async)]
_HTTPCORE = [
    ("HTTPConnection", "_connect", _unless_telling),
    ("AsyncHTTPConnection", "_connect", _unless_telling),
    # For a connection that is open already
    ("HTTP11Connection", "handle_request", _unless_telling),
    ("HTTP2Connection", "handle_request", _unless_telling),
    ("AsyncHTTP11Connection", "handle_async_request", _unless_telling),
    ("AsyncHTTP2Connection", "handle_async_request", _unless_telling),
]
_VCRPY = [("Cassette", "append", _appending), ("Cassette", "_load", _loading), ("Cassette", "_save", _saving)]
_patches = Patches(
    {
        "httpx._client": _HTTPX,
        "httpx2._client": _HTTPX,
        "httpcore": _HTTPCORE,
        "httpcore2": _HTTPCORE,
        "vcr.cassette": _VCRPY,
    }
)
