"""A double laid over the user's own mock, so that a test which vcrpy, respx or a `MockTransport` answers can be shaken.

The double answers every request for a message. Those that the test expects are also sent to the mock, whose answer is
dropped, so its counts of calls still hold. The guard is on meanwhile, so whatever the mock lets through stays here.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from functools import wraps
from typing import Any

from ...api.http import MESSAGES
from ...double.double import Double
from . import claims, targets
from .guard import guarding
from .patching import Method, Patches
from .transport import Transport, outgoing

_doubles: list[Double] = []
_telling = ContextVar("telling", default=False)  # a transport may pass a request on through a client of its own


@contextmanager
def overlaying(double: Double) -> Iterator[None]:
    with guarding(lambda finding: None), _patches.in_force():
        _doubles.append(double)
        try:
            yield
        finally:
            _doubles.remove(double)


def _stand_in(client: Any, request: Any) -> Any:
    """The client with the double as its transport. None if the request is left to the mock."""
    path = request.url.path
    if not _doubles or _telling.get() or request.method != "POST":
        return None
    if not path.endswith(MESSAGES) and targets.by_path(path) is None:
        return None
    target = claims.find(outgoing(request), watching=True)
    if target is None:
        return None
    transport = Transport(_doubles[-1].handle, target.base_path)
    stand_in = copy(client)
    stand_in._transport_for_url = lambda url: transport
    return stand_in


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
        stand_in = _stand_in(client, request)
        if stand_in is None:
            return original(client, request)
        double = _doubles[-1]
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
        stand_in = _stand_in(client, request)
        if stand_in is None:
            return await original(client, request)
        double = _doubles[-1]
        counted = len(double.requests())
        response = await original(stand_in, request)
        if len(double.requests()) > counted:
            with _telling_the_mock():
                await (await original(client, request)).aread()
        return response

    return _send_single_request


_ROWS = [("Client", "_send_single_request", _sending), ("AsyncClient", "_send_single_request", _sending_async)]
_patches = Patches({"httpx._client": _ROWS, "httpx2._client": _ROWS})
