"""The guard: where no double is active, whatever would really reach Claude is refused and reported."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from ...checks.findings import Finding
from . import claims, table


@contextmanager
def guarding(report: Callable[[Finding], None]) -> Iterator[claims.Guard]:
    """`report` is called in this process, from any thread. What a mock or a cassette answers goes on."""
    guard = claims.Guard(report, _server)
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
