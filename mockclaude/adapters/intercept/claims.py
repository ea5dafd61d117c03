"""Who is intercepting, and what becomes of each request.

A request goes to the innermost double that its own task or thread entered. A plain thread inherits no context, so it
gets the newest double, provided that the active ones are nested and not side by side.
"""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from threading import RLock, current_thread, main_thread
from typing import Any, NamedTuple

from ...api.http import Forward, Handler, HttpRequest, Response, json_response
from ...api.results import envelope
from ...checks.findings import Finding, as_our_error, describe
from ...checks.rule import Hit, hit
from ...checks.user_code import locate_caller
from ...double.double import Double
from ...platforms import NAMES
from ...platforms.bedrock import ERROR_TYPE
from . import environment, forks, stragglers, targets
from .callers import is_a_worker
from .forks import ForkSafe
from .messages import Invitation
from .targets import Outgoing, Target


class Claim:
    """A double's hold on the requests for Claude, from the thread or task that makes it.

    `url` is that of the double's server. `invite` is for a child process, and starts a server if need be.
    """

    def __init__(
        self,
        double: Double,
        handle: Handler,
        platforms: Collection[str],
        url: str | None,
        span: stragglers.Span,
        invite: Callable[[], Invitation],
    ) -> None:
        self.handle = handle
        self.double = double
        self.platforms = platforms
        self.url = url
        self.recording = double.is_recording
        self.invite: Callable[[], Invitation] = ForkSafe(invite)
        self.add_findings = ForkSafe(double.add_findings)
        self.router: Any = None  # respx's, once the double is mounted on one
        self.span = span
        self.process = os.getpid()
        self.handle_childs = ForkSafe(partial(_handle_childs, double, self.span))
        self.outer = _entered.get()
        self.thread = current_thread()
        self.task = stragglers.current_task()

    @property
    def is_handed_over(self) -> bool:
        """Whatever entered it has ended, as a set-up coroutine does, so it is meant for those that remain."""
        if self.task and self.task.done():
            return True
        return not self.thread.is_alive()


class Guard:
    """Refuses the requests for Claude that no double is there to answer."""

    # Only for the guard that stands for the parent of a spawned child.
    parents_url: str | None = None
    parents_claim: Claim | None = None

    def __init__(self, report: Callable[[Finding], None], invite: Callable[[], Invitation]) -> None:
        self.report = ForkSafe(report, also_in_child=True)
        self.invite: Callable[[], Invitation] = ForkSafe(invite)
        self.process = os.getpid()
        self.hand_to_a_double = ForkSafe(_hand_to_a_double)
        self.covers_children = True
        self.span: stragglers.Span | None = None  # the test that is running

    def decide(self, request: Outgoing) -> "Decision | None":
        refused = _refused(request, self.block)
        if refused is None or self.process == os.getpid():
            return refused
        # A pool that was forked ahead of a test's double still works for that test.
        sender = _sender_of(request, refused.target)
        return Decision(lambda http: self.hand_to_a_double(http, sender) or refused.handle(http), refused.target)

    def stop_look_up(self, host: str, target: Target) -> Finding | None:
        return self.block(host, locate_caller())

    def block(self, host: str, origin: str | None) -> Finding:
        finding = describe(hit("live-api-blocked", host=host), origin=origin)
        self.report(finding)
        return finding


class Decision(NamedTuple):
    """What answers a request in the place of the network."""

    handle: Handler
    target: Target
    claim: Claim | None = None  # None if it is refused, or is for the parent process


class Sender(NamedTuple):
    """What a child tells its parent about a request. Only the parent knows which test is running by now."""

    host: str
    origin: str | None
    is_gateway: bool
    is_a_worker: bool


active: list[Claim] = []
guards: list[Guard] = []
own_servers: set[str] = set()
relaying = ContextVar("relaying", default=False)  # what is sent now is meant to leave
_entered: ContextVar[tuple[Claim, ...]] = ContextVar("claims", default=())


# What becomes of a request


def decide(request: Outgoing) -> Decision | None:
    """None if the request is to be left alone."""
    if relaying.get():
        return None
    ended = _ended_span()
    if ended:
        return _refused(request, partial(stragglers.report_late, ended))
    claim = _innermost()
    if claim:
        return _answered(request, claim)
    if guards:
        return guards[-1].decide(request)
    return None


def find(request: Outgoing, claim: Claim | None = None, *, watching: bool = False) -> Target | None:
    """The one test of whether a request is for Claude, on a platform that `claim` wants.

    A loopback server that is not a configured base URL is the user's own, and only a watch looks at its traffic.
    """
    url = request.url
    wanted = claim.platforms if claim else NAMES
    target = targets.at_home(url.host, url.path)
    if target is None and not watching:
        target = targets.under_base_url(request, base_urls(claim), wanted.__contains__)
    if target is None and watching:
        target = targets.by_content(request)
    elif target is None and not targets.is_loopback(url.host):
        target = targets.by_content(request) or targets.in_another_format(request)
    if target is None:
        return None
    if target.platform in wanted or url.host == environment.NOWHERE_HOST:
        return target
    return None


def _answered(request: Outgoing, claim: Claim) -> Decision | None:
    target = find(request, claim)
    if target is None:
        return None
    if claim.process != os.getpid():
        sender = _sender_of(request, target)
        return Decision(lambda http: claim.handle_childs(http, sender), target, claim)
    objection = None
    if len(active) > 1 and _beside(claim) and not any(entered in active for entered in _entered.get()):
        objection = hit("double-ambiguous", count=len(active))
    if objection or target.is_gateway:
        return Decision(lambda http: handle_with_care(claim.double, http, objection, target.is_gateway), target, claim)
    return Decision(claim.handle, target, claim)


def handle_with_care(double: Double, http: HttpRequest, objection: Hit | None, is_gateway: bool) -> Response | Forward:
    outcome = double.handle(http, objection)
    if is_gateway and isinstance(outcome, Forward) and not double.settings.upstream:
        return outcome._replace(upstream=http.base_url)  # the client's credentials are meant for its gateway
    return outcome


def _sender_of(request: Outgoing, target: Target) -> Sender:
    return Sender(request.url.host, locate_caller(), target.is_gateway, is_a_worker(forks.forked_at))


def _handle_childs(double: Double, span: stragglers.Span, http: HttpRequest, sender: Sender) -> Response | Forward:
    """In the parent, for a child that was forked under this double."""
    if not span.has_ended:
        return handle_with_care(double, http, None, sender.is_gateway)
    outcome = _hand_to_a_double(http, sender)
    if outcome is None:
        return refusal(stragglers.report_late(span, sender.host, sender.origin))
    return outcome


def _hand_to_a_double(http: HttpRequest, sender: Sender) -> Response | Forward | None:
    """In the parent. A worker's request goes to the newest double, as a plain thread's does."""
    if sender.is_a_worker:
        for claim in reversed(active):
            return handle_with_care(claim.double, http, None, sender.is_gateway)
    return None


def _refused(request: Outgoing, report: Callable[[str, str | None], Finding]) -> Decision | None:
    url = request.url
    target = find(request)
    if target is None and f"{url.scheme}://{url.host}:{url.port}" in own_servers and _ended_span():
        target = Target("anthropic", "")  # that server may be another test's by now
    if target is None:
        return None
    origin = locate_caller()
    return Decision(lambda http: refusal(report(url.host, origin)), target)


def refusal(finding: Finding) -> Response:
    """An error that the clients of every platform can read, and that none retries."""
    message = as_our_error(finding)
    body = {**envelope(400, message, None), "message": message}
    return json_response(400, body, [("x-should-retry", "false"), (ERROR_TYPE, "ValidationException")])


def stop_look_up(host: str) -> Finding | None:
    """The last resort, for a library that no patch knows: it is stopped as it looks up a host that is all Claude's."""
    target = targets.at_home(host, "")
    if target is None or relaying.get():
        return None
    ended = _ended_span()
    if ended:
        return stragglers.report_late(ended, host, locate_caller())
    claim = _innermost()
    if claim is None:
        if not guards:
            return None
        return guards[-1].stop_look_up(host, target)
    if target.platform not in claim.platforms:
        return None
    finding = describe(hit("client-not-intercepted", host=host), origin=locate_caller())
    claim.add_findings([finding])
    return finding


# Whose a request is


def current() -> Claim | None:
    """The double that would answer a request from here."""
    if _ended_span():
        return None
    claim = _innermost()
    if claim is None and guards:
        return guards[-1].parents_claim
    return claim


def has_a_double() -> bool:
    """In this process, or in the parent that spawned it."""
    return bool(active or current())


def is_replayed(platform: str) -> bool:
    """Whether a request for this platform, from here, is answered with no upstream, and so needs no credentials."""
    claim = current()
    return bool(claim and platform in claim.platforms and not claim.recording)


def current_span() -> stragglers.Span | None:
    """The test, or the `with` block, that work which is started from here belongs to."""
    ended = _ended_span()
    if ended:
        return ended
    claim = _innermost()
    if claim:
        return claim.span
    if guards:
        return guards[-1].span
    return None


def _ended_span() -> stragglers.Span | None:
    if not stragglers.outlived:
        return None
    span = stragglers.ended_span()
    if span is None:
        return None
    for claim in tuple(active):
        if claim.thread is current_thread() and claim.task is stragglers.current_task():
            return None  # it has entered a double of its own
    return span


def _innermost() -> Claim | None:
    for claim in reversed(_entered.get()):
        if claim not in active:
            continue
        for inner in reversed(active):
            if claim in inner.outer and inner.is_handed_over:
                return inner
        return claim
    for claim in reversed(active):
        return claim
    return None


def _beside(claim: Claim) -> list[Claim]:
    """The active doubles that are neither inside this one nor around it."""
    others = [other for other in active if other is not claim]
    return [other for other in others if other not in claim.outer and claim not in other.outer]


# Entering and leaving, and the environment

_lock = RLock()
_users_base_urls: set[tuple[str, str]] = set()  # variables and values, from before the environment was changed
_changed: dict[str, tuple[str | None, str | None]] = {}  # the clouds' variables: the user's value, and ours
_undoing: list[environment.Changes] = []


@contextmanager
def intercepting(claim: Claim) -> Iterator[None]:
    with _lock:
        _users_base_urls.update(_configured())
        claim.outer = tuple(other for other in active if _surrounds(other, claim))
        active.append(claim)
        _point_environment_at(claim)
    _entered.set((*claim.outer, claim))
    try:
        yield
    finally:
        with _lock:  # doubles can end in any order, so the environment is rebuilt from those left
            claim.span.end()
            active.remove(claim)
            while _undoing:
                environment.apply(_undoing.pop())
            _changed.clear()
            for other in active:
                _point_environment_at(other)
            if not active:
                _users_base_urls.clear()


def _surrounds(other: Claim, claim: Claim) -> bool:
    """A new thread has no context, but what the main one entered outside any task surrounds it all the same."""
    if other in claim.outer:
        return True
    return claim.thread is not main_thread() and other.thread is main_thread() and not other.task


def _point_environment_at(claim: Claim) -> None:
    url = claim.url or environment.NOWHERE
    changes = environment.changes_for(url, recording=claim.recording, platforms=claim.platforms)
    previous = environment.swap(changes)
    _undoing.append(previous)
    for name in changes.keys() & environment.CLOUD_VARIABLES:
        users_value, _ = _changed.get(name, (previous[name], None))
        _changed[name] = (users_value, changes[name])


def _configured() -> list[tuple[str, str]]:
    return [(name, os.environ[name]) for name in environment.PLATFORM_OF_VARIABLE if os.environ.get(name)]


def base_urls(claim: Claim | None) -> list[tuple[str, str]]:
    """The variables that name a base URL, with their values, the most particular first."""
    found = [(name, url) for name, url in (*_users_base_urls, *_configured()) if not is_own_server(url)]
    if guards and not active and (parents_url := guards[-1].parents_url):  # that server answers for itself too
        found = [(name, url) for name, url in found if not f"{url}/".startswith(f"{parents_url}/")]
    found.sort(key=lambda pair: (pair[0] not in environment.BASE_URL_VARIABLES, -len(pair[1])))
    if claim:  # our servers answer for themselves, but the environment may name that of a double in another task
        found += [("ANTHROPIC_BASE_URL", other.url) for other in _beside(claim) if other.url]
    return found


def is_own_server(url: str) -> bool:
    origin = "/".join(url.split("/")[:3])
    return origin in own_servers


@contextmanager
def users_environment() -> Iterator[None]:
    """The clouds' variables as the user had them. Ours are for other processes, since this one is intercepted."""
    with _lock:
        users = {name: theirs for name, (theirs, ours) in _changed.items() if os.environ.get(name) == ours}
        previous = environment.swap(users)
        try:
            yield
        finally:
            environment.apply(previous)
