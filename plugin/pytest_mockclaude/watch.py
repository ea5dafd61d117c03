"""`--mockclaude-watch`: checking the traffic of tests that have no double.

`traffic` says who answers for each request. Here are the hooks that follow who is running, and the run's own verdict.
"""

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Any
from weakref import WeakKeyDictionary

import pytest

from mockclaude import Finding
from mockclaude.adapters.intercept import claims
from mockclaude.adapters.intercept.callers import is_a_worker
from mockclaude.adapters.intercept.tap import tapping
from mockclaude.api.catalog.models import ModelTable
from mockclaude.api.http import HttpRequest
from mockclaude.checks.policy import make_policy
from mockclaude.checks.report import format_report, printable
from mockclaude.checks.user_code import OUR_THREADS
from mockclaude.checks.verdict import Reporter, Verdict
from mockclaude.double.observing import Reading
from mockclaude.double.settings import Settings

from .fixtures import judging
from .options import configured_arguments
from .suite import asks_for_every_test, suite_of
from .summary import note_findings
from .traffic import LiveFixtures, Traffic, fixtures_used_by, is_defined_beside, is_importing_only

_MOST_TESTS_SHOWN = 20
_WAIVER = "--mockclaude-allow={}"
_ADVICE = "A test that replaces the SDK's own methods sends no request."


class _Switchboard:
    """Hands each request to the traffic of whoever is running."""

    def __init__(self, owner: Callable[[], Traffic]) -> None:
        self._owner = owner

    def observe(self, http: HttpRequest, reading: Reading) -> None:
        self._owner().observe(http, reading)

    def add_findings(self, findings: Sequence[Finding]) -> None:
        self._owner().add_findings(findings)


class _Test:
    """The test that is running, from its set-up to its teardown."""

    def __init__(self, item: pytest.Item, settings: Settings, bases: Callable[[list[str]], list[Traffic]]) -> None:
        self.item = item
        self.has_started = False  # one that is skipped uses nothing
        self.request: pytest.FixtureRequest | None = None
        self.reported: list[Finding] = []
        self.earlier_threads = set(threading.enumerate())
        self.traffic = Traffic(settings, self.bases)
        self._find_bases = bases
        self._bases: dict[Traffic, None] = {}  # kept, since the teardown ends some of those fixtures

    def bases(self) -> list[Traffic]:
        if self.has_started:
            names = getattr(self.request or self.item, "fixturenames", ())
            self._bases.update(dict.fromkeys(self._find_bases(list(names))))
        return list(self._bases)


class Watch:
    """The plugin. With `fails`, what it finds fails tests and the run. Otherwise it is only listed."""

    def __init__(self, config: pytest.Config, *, fails: bool) -> None:
        self._config = config
        self._fails = fails
        self._settings = _settings_of(config)

        # Who answers for a request.
        self._imports = Traffic(self._settings)
        self._files: dict[Path, Traffic] = {}
        self._fixtures = LiveFixtures()
        self._collecting: Path | None = None
        self._test: _Test | None = None
        self._busy_fixtures: list[tuple[object, Traffic]] = []  # being set up or torn down, the innermost last
        self._strays = Traffic(self._settings)  # sent between tests
        self._late_threads: WeakKeyDictionary[threading.Thread, Traffic] = WeakKeyDictionary()
        self._late: list[Traffic] = []  # kept, since those threads end

        # The run so far.
        self._run = Verdict()  # its counts are of all requests, and its findings are those that no test answers for
        self._reports: dict[str, str] = {}  # for each test with watched traffic: its faults
        self._has_run_a_test = False
        self._left_tests_out = False
        self._doubles_had_traffic = False
        self._reports_at_start = Reporter.reports_on_traffic

        # For the whole run, so that it lies beneath whatever a fixture of any scope patches.
        patches = ExitStack()
        config.add_cleanup(patches.close)
        switchboard = _Switchboard(self._owner)
        patches.enter_context(tapping(switchboard, lambda: not claims.active))

    def _owner(self) -> Traffic:
        late = self._late_threads.get(threading.current_thread())
        if late and not is_a_worker():
            return late
        for _, traffic in self._busy_fixtures[-1:]:  # a slice, since another thread may empty the list
            return traffic
        if test := self._test:
            return test.traffic
        path = self._collecting
        if path is None:
            return self._strays
        if path.is_file() and is_importing_only(path):
            return self._file(path)
        return self._imports

    def _file(self, path: Path) -> Traffic:
        if path not in self._files:
            self._files[path] = Traffic(self._settings, lambda: [self._imports])
        return self._files[path]

    def _count(self, traffic: Traffic) -> None:
        self._run += traffic.verdict().counts()

    # Imports

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, object, object]:
        outer = self._collecting
        self._collecting = collector.path
        try:
            return (yield)
        finally:
            self._collecting = outer

    # Fixtures of a wider scope

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: pytest.FixtureRequest) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if request.scope == "function" or self._test is None:
            self._fixtures.add(fixturedef, None)
            return (yield)

        item = self._test.item
        names = fixtures_used_by(fixturedef)
        imports = self._imports
        if request.scope in ("module", "class") or is_defined_beside(fixturedef, item):
            imports = self._file(item.path)

        def bases() -> list[Traffic]:
            return [imports, *self._fixtures.traffic_of(names, item)]

        traffic = Traffic(self._settings, bases)
        self._busy_fixtures.append((fixturedef, traffic))
        try:
            return (yield)
        finally:
            self._busy_fixtures.pop()
            traffic.settle_bases()
            self._fixtures.add(fixturedef, traffic)
            # Finalizers run in reverse, so this comes just ahead of the fixture's own.
            fixturedef.addfinalizer(partial(self._start_teardown, fixturedef, traffic))

    def _start_teardown(self, fixturedef: object, set_up: Traffic) -> None:
        self._count(set_up)
        self._busy_fixtures.append((fixturedef, Traffic(self._settings, lambda: [set_up])))

    def pytest_fixture_post_finalizer(self, fixturedef: object) -> None:
        self._fixtures.remove(fixturedef)
        if self._busy_fixtures and self._busy_fixtures[-1][0] is fixturedef:
            _, teardown = self._busy_fixtures.pop()
            self._run += teardown.verdict()

    # Tests

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._test = _Test(item, self._settings, partial(self._bases_of_test, item))
        return (yield)

    def _bases_of_test(self, item: pytest.Item, fixtures: list[str]) -> list[Traffic]:
        return [self._file(item.path), *self._fixtures.traffic_of(fixtures, item)]

    @pytest.fixture(autouse=True)
    def _mockclaude_watch(self, request: pytest.FixtureRequest) -> None:
        """Only the request knows of the fixtures that a test gets from `getfixturevalue`."""
        if self._test:
            self._test.request = request
            self._test.has_started = True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if self._test:
            self._test.has_started = True
        return (yield from judging(self._new_failures))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from judging(self._new_failures))

    def _new_failures(self, passed: bool) -> str:
        test = self._test
        if test is None or not self._fails:
            return ""
        new = [finding for finding in self._verdict_of(test).failures if finding not in test.reported]
        test.reported += new
        return format_report(new, _WAIVER.format)

    def _verdict_of(self, test: _Test) -> Verdict:
        """On its own requests, and on those of its file and its fixtures."""
        verdict = Verdict()
        for traffic in (*test.traffic.ancestors(), test.traffic):
            if traffic is not self._imports:
                verdict += traffic.verdict()
        return verdict

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = self._test
        if test is None:
            return report
        if report.when != "teardown":
            test.has_started |= report.failed  # a finding may be why a fixture failed
            test.bases()  # while its fixtures are still set up
            return report

        self._note_late_threads(test)
        self._test = None
        self._count(test.traffic)
        verdict = self._verdict_of(test)
        findings = verdict.failures + verdict.notices
        if verdict.requests or findings:
            # xdist carries the attribute to the summary.
            report.__dict__["mockclaude_watched"] = format_report(verdict.failures, _WAIVER.format)
            note_findings(report, findings)
        return report

    def _note_late_threads(self, test: _Test) -> None:
        """What they send from now on is no other test's fault."""
        for thread in set(threading.enumerate()) - test.earlier_threads:
            if thread.name == OUR_THREADS:  # it speaks for a forked child, such as a pool's
                continue
            test.traffic.settle_bases()
            traffic = Traffic(self._settings, lambda: [test.traffic])
            self._late_threads[thread] = traffic
            self._late.append(traffic)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_run_a_test = True
        faults = getattr(report, "mockclaude_watched", None)
        if faults is not None:
            self._reports[report.nodeid] = faults

    # The run

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._left_tests_out = len(session.items) < len(suite_of(self._config).tests)

    @pytest.hookimpl(trylast=True)  # after the last teardown
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for traffic in self._files.values():
            self._count(traffic)
        for traffic in (self._imports, self._strays, *self._late):
            self._run += traffic.verdict()
        self._doubles_had_traffic |= Reporter.reports_on_traffic > self._reports_at_start

        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["mockclaude_watch"] = self._for_the_controller()
        elif self._fails and self._has_run_a_test and session.exitstatus == pytest.ExitCode.OK:
            if self._should_have_had_traffic():
                self._run = self._run.needing_traffic(self._settings.policy, _ADVICE)
            session.exitstatus = pytest.ExitCode(self._run.exit_status)

    def _should_have_had_traffic(self) -> bool:
        if self._run.requests or self._doubles_had_traffic or self._left_tests_out:
            return False
        return asks_for_every_test(self._config)

    def _for_the_controller(self) -> dict[str, Any]:
        return {
            "failures": [{**each.to_json(), "origin": each.origin} for each in self._run.failures],
            "requests": self._run.requests,
            "echoes": self._run.echoes,
            "doubles_had_traffic": self._doubles_had_traffic,
            "left_tests_out": self._left_tests_out,
        }

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """One of xdist's workers has ended."""
        share = getattr(node, "workeroutput", {}).get("mockclaude_watch")
        if share is None:
            return
        failures = [Finding(**fields) for fields in share["failures"]]
        new = tuple(each for each in failures if each not in self._run.failures)  # every worker imports everything
        self._run += Verdict(new, requests=share["requests"], echoes=share["echoes"])
        self._doubles_had_traffic |= share["doubles_had_traffic"]
        self._left_tests_out |= share["left_tests_out"]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        line = terminalreporter.line
        terminalreporter.section("mockclaude watch")
        faulty = sorted(test for test, faults in self._reports.items() if faults)
        if not self._fails:  # or else pytest has shown them
            for test in faulty[:_MOST_TESTS_SHOWN]:
                line(f"{printable(test)}\n{indent(self._reports[test], '  ')}\n")
            for test in faulty[_MOST_TESTS_SHOWN:]:
                line(printable(test))
        if self._run.failures:
            faults = format_report(self._run.failures, _WAIVER.format)
            line(f"The run as a whole:\n{indent(faults, '  ')}\n", red=self._fails)

        line(
            f"requests watched: {self._run.requests}, in tests: {len(self._reports)}, with faults: {len(faulty)}, "
            f"echoes compared: {self._run.echoes}"
        )
        if not self._run.requests and self._doubles_had_traffic:
            line("Every request went to a double, and was checked there.")
        elif not self._run.requests:
            line("Nothing was checked by the watch. A test that replaces the SDK's own methods sends no request.")


def _settings_of(config: pytest.Config) -> Settings:
    given = configured_arguments(config)
    try:
        policy = make_policy(given.get("check", "strict"), given.get("allow", ()), given.get("forbid", ()))
        return Settings(policy=policy, models=ModelTable(given["models"]), recorded=True)
    except ValueError as error:
        raise pytest.UsageError(f"mockclaude: {error}") from None
