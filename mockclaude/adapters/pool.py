"""Loopback servers for doubles in this process. One is started once, and lent to test after test."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ..engine.engine import Engine
from . import claims
from .asgi import App
from .server import Listener, Server

_idle: list[Server] = []
if hasattr(os, "register_at_fork"):  # a child has none of the threads that serve them
    os.register_at_fork(after_in_child=_idle.clear)


def _active_engine(session: str) -> Engine | None:
    """A client that was cached during an earlier test still has this server's URL."""
    return next((claim.engine for claim in claims.active[-1:]), None)


@contextmanager
def serving(engine: Engine) -> Iterator[str]:
    server = _idle.pop() if _idle else Server(App(_active_engine), Listener())
    server.app.engine_for = lambda session: engine
    claims.own_servers.add(server.url)
    try:
        yield server.url
    finally:
        server.app.engine_for = _active_engine
        _idle.append(server)
