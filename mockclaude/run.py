"""A double from its start to its verdict. `with MockClaude()` and the pytest plugin both drive one."""

import os
import warnings
from collections.abc import Callable, Collection
from contextlib import ExitStack
from threading import RLock
from typing import Any

from .adapters import claims
from .adapters.forks import ForkSafe
from .adapters.transport import Transport
from .checks.findings import Finding, describe
from .checks.report import MockClaudeWarning, format_by_rule, format_report
from .checks.rule import hit
from .common.http import Handler
from .engine.engine import Engine
from .platforms import NAMES

_MOST_REMEMBERED = 10_000


def _patch(patches: ExitStack) -> None:
    from .adapters.children import patch_subprocess
    from .adapters.intercept import patch_clients  # the commands need neither

    patch_clients(patches)
    patch_subprocess(patches)


class _ServerOnDemand(ExitStack):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engine, self._process, self._lock = engine, os.getpid(), RLock()
        self._url: str | None = None

    def url(self) -> str | None:
        if os.getpid() != self._process:  # a forked child would serve its own copy, whose findings nobody reads
            return None
        with self._lock:
            if self._url is None:
                from .adapters import pool  # it imports uvicorn

                self._url = self.enter_context(pool.serving(self._engine))
            return self._url


class Run:
    def __init__(self, engine: Engine, serve: bool, platforms: Collection[str] = NAMES) -> None:
        self._platforms = platforms
        self.engine, self.handle, self._serve = engine, ForkSafe(engine.handle), serve
        self.url: str | None = None
        self.router: Any = None
        self.active: ExitStack | None = None
        self.waiver = 'MockClaude(allow=["{}"])'.format  # how a report says to switch a rule off
        self.warn: Callable[[str, str], None] = lambda rule, text: warnings.warn(text, MockClaudeWarning, stacklevel=5)
        self.unsaved = ""  # after a failure: what became of the recording
        self.reported: list[Finding] = []

    def start(self) -> None:
        if self.active is not None:
            raise RuntimeError("this double is already intercepting")
        with ExitStack() as stack:
            if self._serve:
                from .adapters import pool  # it imports uvicorn

                self.url = stack.enter_context(pool.serving(self.engine))
            lend = None if self._serve else stack.enter_context(_ServerOnDemand(self.engine)).url
            claim = claims.Claim(self.engine, self.handle, self._transport, self.url, self._platforms, lend)
            stack.enter_context(claims.intercepting(claim, _patch))
            self.active = stack.pop_all()

    def _transport(self, handle: Handler, platform: str, base_path: str) -> Any:
        if self.router is None or platform != "anthropic":
            return Transport(handle, base_path)
        from .adapters.respx import ThroughRouter

        return ThroughRouter(self.router, base_path)

    def report(self, *, again: bool = False, with_unused: bool = True) -> str:
        """What fails the test. Unless `again`, leaves out what was reported before, which the test has dealt with."""
        failing, warned = self.engine.outcome()
        if not with_unused:
            failing, warned = ([each for each in found if each.request is not None] for found in (failing, warned))
        seen = self.reported
        self.reported = [*seen, *(each for each in (*failing, *warned) if each not in seen)][-_MOST_REMEMBERED:]
        report = format_report((each for each in failing if again or each not in seen), self.waiver)
        # Where warnings are errors, one must not take the place of the report.
        for rule, text in format_by_rule(each for each in warned if not report and each not in seen).items():
            self.warn(rule, text)
        return report

    def stop(self, *, passed: bool) -> str:
        """Stops intercepting, and returns what is left to report."""
        if self.active is not None:
            self.active.close()
        self.active = self.url = self.router = None
        return self.report(with_unused=passed)

    def finish(self, *, passed: bool) -> str:
        """Stops, saves a recording if all went well, and returns what is left to report."""
        report = self.stop(passed=passed)
        self.unsaved = self.save_recording(passed=passed and not report)
        return f"{report}\n\n{self.unsaved}".rstrip() if report else ""

    def save_recording(self, *, passed: bool) -> str:
        """After a failure it returns what became of the recording, since a warning could take the failure's place."""
        with self.engine.locked():
            problem = self.engine.recorder.finish(passed=passed) if self.engine.recorder else None
        text = format_report([describe(hit("recording-not-saved", text=problem))]) if problem else ""
        if text and passed:
            self.warn("recording-not-saved", text)
        return "" if passed else text
