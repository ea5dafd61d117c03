"""The doubles that are intercepting, and which of them a request is for.

A request goes to the innermost double that its own task or thread entered. A plain thread inherits no context, so it
gets the newest double, provided that the active ones are nested and not side by side.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Lock
from typing import Any

from ..checks.rule import hit
from ..common.http import Handler
from ..engine.engine import Engine
from . import environment

_entered: ContextVar[tuple["Claim", ...]] = ContextVar("claims", default=())


@dataclass(eq=False)
class Claim:
    engine: Engine
    handle: Handler
    wrap: Callable[[Handler, str], Any]  # makes the transport, given a base path
    url: str | None  # of its server
    outer: tuple["Claim", ...] = field(default_factory=_entered.get)

    def transport(self, base_path: str) -> Any:
        return self.wrap(self.handle, base_path)


active: list[Claim] = []
own_servers: set[str] = set()
_users_base_urls: set[str | None] = set()  # from before the environment was changed
_lock, _patches, _environment = Lock(), ExitStack(), ExitStack()


def _beside(claim: Claim) -> list[Claim]:
    return [other for other in active if other is not claim and other not in claim.outer and claim not in other.outer]


def current() -> Claim | None:
    for claim in reversed(_entered.get()):
        if claim in active:
            return claim
    for claim in active[-1:]:
        objection = hit("double-ambiguous", count=len(active))
        return replace(claim, handle=partial(claim.engine.handle, objection=objection)) if _beside(claim) else claim
    return None


def base_urls(claim: Claim | None, configured: Iterable[str | None]) -> list[str]:
    """Our own servers answer for themselves, but the environment may name that of a double in another task."""
    users = [url for url in (*_users_base_urls, *configured) if url and url not in own_servers]
    return users + [other.url for other in (_beside(claim) if claim else ()) if other.url]


@contextmanager
def intercepting(claim: Claim, patch_clients: Callable[[ExitStack], None]) -> Iterator[None]:
    with _lock:
        if not active:
            patch_clients(_patches)
        _users_base_urls.update(map(os.environ.get, environment.BASE_URL_VARIABLES))
        active.append(claim)
        _point_environment_at([claim])
    claim.outer = tuple(outer for outer in claim.outer if outer in active)
    _entered.set((*claim.outer, claim))
    try:
        yield
    finally:
        with _lock:  # doubles can end in any order, so the environment is rebuilt from those that are left
            active.remove(claim)
            _environment.close()
            _point_environment_at(active)
            if not active:
                _patches.close()
                _users_base_urls.clear()


def _point_environment_at(claims: list[Claim]) -> None:
    for claim in claims:
        changes = environment.changes_for(claim.url or environment.NOWHERE, recording=bool(claim.engine.recorder))
        _environment.callback(environment.apply, environment.apply(changes))
