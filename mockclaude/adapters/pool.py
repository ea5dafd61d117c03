"""Loopback servers for doubles in this process. One is started once, and lent to test after test."""

from functools import partial

from ..core.engine import Engine
from . import intercept
from .asgi import App
from .server import Listener, Server

_idle: list[Server] = []


def _active_engine(session: str) -> Engine | None:
    """A client that was cached during an earlier test still has this server's URL."""
    return next((claim.engine for claim in intercept.claims[-1:]), None)


def _own_engine(engine: Engine, session: str) -> Engine:
    return engine


def borrow(engine: Engine) -> Server:
    server = _idle.pop() if _idle else Server(App(_active_engine), Listener())
    server.app.engine_for = partial(_own_engine, engine)
    intercept.own_servers.add(server.url)
    return server


def give_back(server: Server) -> None:
    server.app.engine_for = _active_engine
    _idle.append(server)
