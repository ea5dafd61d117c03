"""Loopback servers for doubles in this process. One is started once, and lent to test after test."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ...double.double import Double
from ..intercept import claims
from .asgi import App
from .listener import Listener, Server

_idle: list[Server] = []
if hasattr(os, "register_at_fork"):  # a child has none of the threads that serve them
    os.register_at_fork(after_in_child=_idle.clear)


def _active_double(session: str) -> Double | None:
    """A client that was cached during an earlier test still has this server's URL."""
    return next((claim.double for claim in claims.active[-1:]), None)


@contextmanager
def serving(double: Double) -> Iterator[str]:
    server = _idle.pop() if _idle else Server(App(_active_double), Listener())
    server.app.double_for = lambda session: double
    claims.own_servers.add(server.url)
    try:
        yield server.url
    finally:
        server.app.double_for = _active_double
        _idle.append(server)
