"""Requests that must not leave: from a test with no double, under `--mockclaude-guard`, and from one that has ended."""

import sys
from collections.abc import Generator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from .fixtures import judging

if TYPE_CHECKING:
    from mockclaude import Finding

_SECONDS_FOR_STRAGGLERS = 2
_LATE = "mockclaude_late"


class Guard:
    """Fails each test that would have reached Claude."""

    def __init__(self, config: pytest.Config) -> None:
        from mockclaude.adapters.intercept.guard import guarding

        self._blocked: list[Finding] = []
        # For the whole run, so that it lies beneath whatever a fixture of any scope patches.
        patches = ExitStack()
        config.add_cleanup(patches.close)
        self._guard = patches.enter_context(guarding(self._blocked.append))
        self._guard.covers_children = False  # xdist's workers have guards of their own

    def _report(self, passed: bool = True) -> str:
        from mockclaude.checks.report import format_report

        blocked = list(self._blocked)
        del self._blocked[: len(blocked)]
        return format_report(blocked)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A call at import time is its module's fault, and not that of the first test to run."""
        self._guard.covers_children = True
        report = yield
        if self._blocked:
            report.outcome = "failed"
            report.longrepr = self._report()
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        from mockclaude.adapters.intercept.stragglers import Span

        span = self._guard.span = Span(item.nodeid)
        try:
            return (yield)
        finally:
            self._guard.span = None
            span.end()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from judging(self._report))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from judging(self._report))


class LateRequests:
    """Fails the run if a thread or a task called Claude after its test had ended, and so had its result."""

    def __init__(self) -> None:
        self._reports: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        output = getattr(node, "workeroutput", {})  # a worker of xdist that crashed has none
        self._reports += output.get(_LATE, [])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        stragglers = sys.modules.get("mockclaude.adapters.intercept.stragglers")
        if stragglers:
            from mockclaude.checks.report import format_each

            self._reports += format_each(stragglers.take_late(_SECONDS_FOR_STRAGGLERS))
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput[_LATE] = self._reports
        if self._reports and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._reports:
            terminalreporter.section("mockclaude: requests after their tests", red=True)
            terminalreporter.line("\n\n".join(self._reports))
