"""Loopback servers for doubles in this process. One is started once, and lent to test after test."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ...api.http import HttpRequest, Response
from ...checks.rule import Hit
from ...double.double import Double
from ...double.settings import Settings
from ..intercept import claims
from .asgi import App
from .listener import Listener, Server

_idle: list[Server] = []
if hasattr(os, "register_at_fork"):  # a child has none of the threads that serve them
    os.register_at_fork(after_in_child=_idle.clear)


class _Refusing(Double):
    """What a server has in the place of a double, under the guard."""

    def __init__(self, guard: claims.Guard) -> None:
        super().__init__(Settings())
        self._guard = guard

    def handle(self, http: HttpRequest, objection: Hit | None = None) -> Response:
        return claims.refusal(self._guard.block("Claude", "another process, or a client with an earlier test's URL"))


def _whoever_intercepts(session: str) -> Double | None:
    """A client or a child process from an earlier test still has this server's URL."""
    for claim in reversed(claims.active):
        return claim.double
    for guard in reversed(claims.guards):
        if guard.parents_url is None:  # a parent process has no say in this one's servers
            return _Refusing(guard)
    return None


def unlent_server() -> Server:
    """A new server, which belongs to no double."""
    server = Server(App(_whoever_intercepts), Listener())
    claims.own_servers.add(server.url)
    return server


@contextmanager
def serving(double: Double) -> Iterator[str]:
    """Lends a server to this double, and gives its URL."""
    server = _idle.pop() if _idle else unlent_server()
    server.app.double_for = lambda session: double
    try:
        yield server.url
    finally:
        server.app.double_for = _whoever_intercepts
        _idle.append(server)
