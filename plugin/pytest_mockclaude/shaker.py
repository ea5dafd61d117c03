"""Which tests are explored, and what the end of a run says of them. `exploring.py` explores one.

The summary is made from attributes of the tests' reports, which xdist carries over.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from .options import ALL, marker_arguments
from .shake import FAULTS, reliability

if TYPE_CHECKING:
    from mockclaude.explore.situation import Situation

    from .exploring import Explorer

COVERAGE = "mockclaude_coverage"  # of a report: its advice, its runs, and what was and was not tried
NOT_SHAKEN = "mockclaude_not_shaken"  # why


class Shaker:
    """For `--mockclaude-shake`, `--mockclaude-situation`, and the marker's `situation`."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._situation = _situation_of(config)
        self._is_asked_for = config.getoption("mockclaude_shake") == ALL or self._situation is not None
        self._explorer: Explorer | None = None
        self._reports: list[pytest.TestReport] = []
        self._has_run_a_test = False
        if config.getoption("mockclaude_save") and not self._is_asked_for:
            raise pytest.UsageError("--mockclaude-save needs --mockclaude-shake=all or --mockclaude-situation")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not isinstance(item, pytest.Function) or self._config.getoption("setuponly", False):
            return None
        arguments = {}
        if not any(marker.args for marker in item.iter_markers("mockclaude")):  # the fixture tells of that mistake
            arguments = marker_arguments(item)
        is_pinned = arguments.get("situation") is not None
        if not is_pinned and not (self._is_asked_for and arguments.get("shake", True)):
            return None

        if self._explorer is None:
            from .exploring import Explorer

            self._explorer = Explorer(self._config, self._situation)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self._explorer.run(item, nextitem, arguments.get("situation")):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_run_a_test = True
        if any(hasattr(report, name) for name in (FAULTS, COVERAGE, NOT_SHAKEN)):
            self._reports.append(report)

    @property
    def _has_shaken_nothing(self) -> bool:
        is_a_worker = hasattr(self._config, "workerinput")
        return self._is_asked_for and self._has_run_a_test and not is_a_worker and not self._noted(COVERAGE)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._has_shaken_nothing and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        lines = [*self._faults(), *self._coverage(), *self._not_shaken(), *reliability(terminalreporter, self._config)]
        if self._has_shaken_nothing:
            lines.append("Nothing was shaken, so this run fails. Shake needs a passing test that talks to Claude.")
        if lines:
            terminalreporter.section("mockclaude shake")
            terminalreporter.line("\n".join(lines))

    def _noted(self, attribute: str) -> list[tuple[str, Any]]:
        """By test, in an order that does not depend on xdist."""
        reports = sorted(self._reports, key=lambda report: (report.location[0], report.location[1] or 0))
        return [(report.nodeid, getattr(report, attribute)) for report in reports if hasattr(report, attribute)]

    def _faults(self) -> Iterator[str]:
        by_cause = defaultdict(list)
        for _, faults in self._noted(FAULTS):
            for cause, headline, command in faults:
                by_cause[cause].append((headline, command))
        for number, [(headline, command), *others] in enumerate(by_cause.values(), 1):
            more = f" (and {len(others)} more)" if others else ""
            yield f"{number}. {headline}\n   {command}{more}"

    def _coverage(self) -> Iterator[str]:
        noted = [coverage for _, coverage in self._noted(COVERAGE)]
        if not noted:
            return
        from mockclaude.explore.report import advice_text, coverage_text, plural

        advice = defaultdict(list)  # by rule
        reasons = defaultdict(list)  # by kind
        tried = []
        for test, coverage in self._noted(COVERAGE):
            tried += coverage["tried"]
            for rule, headline in coverage["advice"].items():
                advice[rule].append(f"{headline}\n  In {test}")
            for name, reason in coverage["not_tried"].items():
                reasons[name].append(reason)
        if advice:
            yield advice_text([first + _and_more(len(others)) for first, *others in advice.values()])
        situations = plural(sum(coverage["situations"] for coverage in noted), "situation")
        runs = plural(sum(coverage["runs"] for coverage in noted), "run")
        yield f"Shook {plural(len(noted), 'test')} in {situations}, with {runs}."
        not_tried = {name: ", or ".join(dict.fromkeys(why)) for name, why in reasons.items() if name not in tried}
        yield coverage_text(tried, not_tried)

    def _not_shaken(self) -> Iterator[str]:
        noted = self._noted(NOT_SHAKEN)
        for reason, count in Counter(reason for _, reason in noted).items():
            first = next(test for test, why in noted if why == reason)
            yield f"Not shaken, since {reason}: {first}{_and_more(count - 1)}"


def _situation_of(config: pytest.Config) -> "Situation | None":
    text = config.getoption("mockclaude_situation")
    if text is None:
        return None
    from mockclaude.explore.situation import read_situation

    try:
        return read_situation(text, config.invocation_params.dir)
    except ValueError as error:
        raise pytest.UsageError(f"--mockclaude-situation: {error}") from None


def _and_more(count: int) -> str:
    if not count:
        return ""
    return f" and {count} more"
