"""A double from its start to its verdict. `with MockClaude()` and the pytest plugin both drive one."""

from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from threading import RLock
from typing import TYPE_CHECKING, Any

from .adapters.intercept import claims, parent, stragglers
from .adapters.intercept.forks import ForkSafe
from .api.exceptions import WrongState
from .api.http import Handler
from .cassette.recording.recorder import Recorder
from .checks.findings import describe
from .checks.report import format_report
from .checks.rule import hit
from .checks.verdict import Reporter
from .double.double import Double

if TYPE_CHECKING:
    from .explore.hosting import Pinned


class _ServerOnDemand(ExitStack):
    """A loopback server for a double, which starts only if a child process needs it."""

    def __init__(self, double: Double) -> None:
        super().__init__()
        self._double = double
        self._lock = RLock()
        self._url: str | None = None

    def url(self) -> str:
        with self._lock:
            if self._url is None:
                from .adapters.server import pool  # it imports uvicorn

                self._url = self.enter_context(pool.serving(self._double))
            return self._url


class Run:
    """What a host does with a double: `start`, any number of `report`s, `stop`, and `save_recording`."""

    def __init__(
        self,
        double: Double,
        recorder: Recorder | None,
        reporter: Reporter,
        *,
        serve: bool,
        platforms: Collection[str],
        pinned: "Pinned | None" = None,
    ) -> None:
        self.double = double
        self.recorder = recorder
        self.reporter = reporter
        self.handle: Handler = ForkSafe(double.handle)
        self.url: str | None = None  # of its server, if it was asked to serve
        self._claim: claims.Claim | None = None
        self._pinned = pinned
        self._serve = serve
        self._platforms = platforms
        self._interception: ExitStack | None = None

    @property
    def is_intercepting(self) -> bool:
        return self._interception is not None

    @property
    def router(self) -> Any:
        """respx's, once the double is mounted on one."""
        if self._claim is None:
            return None
        return self._claim.router

    @router.setter
    def router(self, router: Any) -> None:
        if self._claim is not None:
            self._claim.router = router

    def start(self) -> None:
        from .adapters.intercept import table  # the commands do not need it

        if self.is_intercepting:
            raise WrongState("this double is already intercepting")
        with ExitStack() as stack:
            stack.enter_context(table.catching())
            stack.enter_context(table.deferring_certificates())
            if self._pinned:
                stack.enter_context(self._pinned.instrumented())
            server = stack.enter_context(_ServerOnDemand(self.double))
            if self._serve:
                self.url = server.url()
            span = stragglers.Span()
            invite = partial(parent.invite, server.url, span, self._platforms, recording=self.double.is_recording)
            self._claim = claims.Claim(self.double, self.handle, self._platforms, self.url, span, invite)
            stack.enter_context(claims.intercepting(self._claim))
            self._interception = stack.pop_all()

    def report(self, *, passed: bool = True, again: bool = False) -> str:
        """What fails the test. Unless `again`, it leaves out what was reported before.

        Of a test that has not `passed`, it also leaves out what was never used, which is only a consequence.
        """
        verdict = self.double.verdict()
        if not passed:
            verdict = verdict.where(lambda finding: finding.request is not None)
        if self._pinned:
            verdict += self._pinned.verdict(is_over=passed and not self.is_intercepting)
        return self.reporter.report(verdict, again=again)

    def stop(self, *, passed: bool) -> str:
        """Stops intercepting, and returns what is left to report."""
        self.end()
        return self.report(passed=passed)

    def end(self) -> None:
        """Only stops intercepting."""
        if self._interception is not None:
            self._interception.close()
        self._interception = None
        self.url = None
        self._claim = None

    def save_recording(self, *, passed: bool) -> str:
        """After a failure it returns what became of the recording, since a warning could take the failure's place."""
        problem = self.double.save_recording(passed=passed)
        if problem is None:
            return ""
        text = format_report([describe(hit("recording-not-saved", text=problem))])
        if not passed:
            return text
        self.reporter.warn("recording-not-saved", text)
        return ""
