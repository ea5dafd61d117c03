"""The guard: where no double is active, whatever would really reach Claude is refused and reported."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

from ...checks.findings import Finding
from ...platforms import NAMES
from . import claims, parent, table


@contextmanager
def guarding(report: Callable[[Finding], None]) -> Iterator[claims.Guard]:
    """`report` is called in this process, from any thread. What a mock or a cassette answers goes on."""
    guard = claims.Guard(report, partial(parent.invite, _server, None, NAMES, recording=False))
    with table.catching():
        claims.guards.append(guard)
        try:
            yield guard
        finally:
            claims.guards.remove(guard)


@cache
def _server() -> str:
    from ..server import pool  # it imports uvicorn

    return pool.unlent_server().url
