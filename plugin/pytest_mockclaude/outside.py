"""Tests that have no double: `--mockclaude-watch` checks their traffic, and `--mockclaude-guard` keeps it home."""

from collections.abc import Generator
from contextlib import ExitStack
from textwrap import indent
from typing import Any

import pytest

from mockclaude import Finding
from mockclaude.adapters.intercept import claims
from mockclaude.adapters.intercept.guard import guarding
from mockclaude.adapters.intercept.tap import tapping
from mockclaude.api.models import ModelTable
from mockclaude.checks.policy import make_policy
from mockclaude.checks.report import format_report, printable
from mockclaude.double.double import Double
from mockclaude.double.settings import Settings

from .fixtures import judging
from .options import configured_arguments
from .summary import note_findings

_MOST_TESTS_SHOWN = 20


class Outside:
    def __init__(self, config: pytest.Config, watch: str, guard: bool) -> None:
        if watch not in ("report", "fail", "off"):
            raise pytest.UsageError(f"mockclaude_watch must be report, fail or off; got {watch!r}")
        given = configured_arguments(config)
        try:
            policy = make_policy(given.get("check", "strict"), given.get("allow", ()), given.get("forbid", ()))
            self._double = Double(Settings(policy=policy, models=ModelTable(given["models"]), recorded=True))
        except ValueError as error:
            raise pytest.UsageError(f"mockclaude: {error}") from None
        self._watch, self._blocked = watch, list[Finding]()
        self._failed: list[Finding] = []  # what has failed this test already
        self._watched: list[tuple[str, int, str]] = []  # each test with its number of requests and its report
        # For the whole run, so that they lie beneath whatever a fixture of any scope patches.
        patches = ExitStack()
        config.add_cleanup(patches.close)
        if guard:
            patches.enter_context(guarding(self._blocked.append))
        if watch != "off":
            patches.enter_context(tapping(self._double, lambda: not claims.active))

    def _failure(self) -> str:
        watched = [x for x in self._double.verdict().failures if x not in self._failed] if self._watch == "fail" else []
        self._failed += watched
        blocked, self._blocked[:] = list(self._blocked), []
        return format_report([*blocked, *watched], "--mockclaude-allow={}".format)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A call at import time is its module's fault, and not that of the first test to run."""
        report = yield
        if self._blocked:
            report.outcome, report.longrepr = "failed", format_report(self._blocked)
            self._blocked.clear()
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from judging(lambda passed: self._failure()))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from judging(lambda passed: self._failure()))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "teardown" and (self._double.requests() or self._double.findings()):
            text = format_report(self._double.verdict().failures, "--mockclaude-allow={}".format)
            report.__dict__["mockclaude_watched"] = [
                len(self._double.requests()),
                text,
            ]  # xdist carries it to the summary
            note_findings(report, self._double.findings(mark_read=True))
            self._double.reset()
            self._failed = []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if watched := getattr(report, "mockclaude_watched", None):
            self._watched.append((report.nodeid, watched[0], watched[1]))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._watch == "off":
            return
        terminalreporter.section("mockclaude watch")
        faulty = sorted((test, text) for test, _, text in self._watched if text)
        for test, text in faulty[:_MOST_TESTS_SHOWN] if self._watch == "report" else ():
            terminalreporter.line(f"{printable(test)}\n{indent(text, '  ')}\n")
        for test, _ in faulty[_MOST_TESTS_SHOWN:] if self._watch == "report" else ():
            terminalreporter.line(printable(test))
        requests = sum(count for _, count, _ in self._watched)
        terminalreporter.line(
            f"requests watched: {requests}, in tests: {len(self._watched)}, with faults: {len(faulty)}"
        )
        if not requests:
            terminalreporter.line(
                "Nothing was checked by the watch. A test with a double is checked by that double, "
                "and one that replaces the SDK's own methods sends no request."
            )
