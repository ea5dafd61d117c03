"""The doubles that are intercepting, and which of them a request is for.

A request goes to the innermost double that its own task or thread entered. A plain thread inherits no context, so it
gets the newest double, provided that the active ones are nested and not side by side.
"""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Lock, RLock, Thread, current_thread, main_thread
from typing import Any

from ...api.http import Handler
from ...checks.rule import hit
from ...double.double import Double
from . import environment

_entered: ContextVar[tuple["Claim", ...]] = ContextVar("claims", default=())


def _current_task() -> Any:
    with suppress(KeyError, RuntimeError):  # asyncio is not imported, or not running
        return sys.modules["asyncio"].current_task()
    return None


@dataclass(eq=False)
class Claim:
    double: Double
    handle: Handler
    wrap: Callable[[Handler, str, str], Any]  # makes the transport, given a platform and a base path
    url: str | None  # of its server
    platforms: Collection[str]
    lend_server: Callable[[], str | None] | None = None  # gives a URL for a subprocess, where it has no server
    outer: tuple["Claim", ...] = field(default_factory=_entered.get)
    thread: Thread = field(default_factory=current_thread)
    task: Any = field(default_factory=_current_task)

    @property
    def is_handed_over(self) -> bool:
        """Whatever entered it has ended, as a set-up coroutine does, so it is meant for those that remain."""
        return not self.thread.is_alive() or bool(self.task and self.task.done())

    @property
    def recording(self) -> bool:
        return self.double.is_recording


active: list[Claim] = []
own_servers: set[str] = set()
_users_base_urls: set[tuple[str, str]] = set()  # variables and values, from before the environment was changed
_changed: dict[str, tuple[str | None, str | None]] = {}  # the clouds' variables: the user's value, and ours
_building = RLock()
_undoing: list[environment.Changes] = []
_lock, _patches = Lock(), ExitStack()


def _beside(claim: Claim) -> list[Claim]:
    return [other for other in active if other is not claim and other not in claim.outer and claim not in other.outer]


def current() -> Claim | None:
    for claim in reversed(_entered.get()):
        if claim in active:
            for inner in reversed(active):
                if claim in inner.outer and inner.is_handed_over:
                    return inner
            return claim
    for claim in active[-1:]:
        objection = hit("double-ambiguous", count=len(active))
        return replace(claim, handle=partial(claim.double.handle, objection=objection)) if _beside(claim) else claim
    return None


def base_urls(claim: Claim | None, configured: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Our own servers answer for themselves, but the environment may name that of a double in another task."""
    users = [(name, url) for name, url in (*_users_base_urls, *configured) if not _is_own(url)]
    users.sort(key=lambda pair: (pair[0] not in environment.BASE_URL_VARIABLES, -len(pair[1])))
    return users + [("ANTHROPIC_BASE_URL", other.url) for other in (_beside(claim) if claim else ()) if other.url]


def _is_own(url: str) -> bool:
    return "/".join(url.split("/")[:3]) in own_servers


@contextmanager
def users_environment() -> Iterator[None]:
    """The clouds' variables as the user had them. Ours are for other processes, since this one is intercepted."""
    with _building:
        users = {name: theirs for name, (theirs, ours) in _changed.items() if os.environ.get(name) == ours}
        previous = environment.swap(users)
        try:
            yield
        finally:
            environment.apply(previous)


@contextmanager
def intercepting(claim: Claim, patch_clients: Callable[[ExitStack], None]) -> Iterator[None]:
    with _lock, _building:
        if not active:
            patch_clients(_patches)
        _users_base_urls.update((x, url) for x in environment.PLATFORM_OF_VARIABLE if (url := os.environ.get(x)))
        active.append(claim)
        _point_environment_at([claim])
    # A new thread has no context, but what the main one entered outside any task surrounds it all the same.
    around = [x for x in active if x is not claim and x.thread is main_thread() and not x.task]
    in_a_thread = claim.thread is not main_thread()
    claim.outer = tuple(x for x in active if x in claim.outer or (in_a_thread and x in around))
    _entered.set((*claim.outer, claim))
    try:
        yield
    finally:
        with _lock, _building:  # doubles can end in any order, so the environment is rebuilt from those left
            active.remove(claim)
            while _undoing:
                environment.apply(_undoing.pop())
            _changed.clear()
            _point_environment_at(active)
            if not active:
                _patches.close()
                _users_base_urls.clear()


def _point_environment_at(claims: list[Claim]) -> None:
    for claim in claims:
        url = claim.url or environment.NOWHERE
        changes = environment.changes_for(url, recording=claim.recording, platforms=claim.platforms)
        previous = environment.swap(changes)
        _undoing.append(previous)
        for name in changes.keys() & environment.CLOUD_VARIABLES:
            _changed[name] = _changed[name][0] if name in _changed else previous[name], changes[name]
