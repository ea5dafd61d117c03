"""What the end of a run says."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pytest

from .shake import summarise_shake

if TYPE_CHECKING:
    from mockclaude import Finding


def note_findings(report: pytest.TestReport, findings: Iterable["Finding"]) -> None:
    """xdist carries the attribute to the summary."""
    report.__dict__.setdefault("mockclaude_rules", []).extend(f"{each.rule} ({each.verdict})" for each in findings)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    summarise_shake(terminalreporter, config)
    reports = [report for listed in terminalreporter.stats.values() for report in listed]
    if recordings := [text for report in reports for text in getattr(report, "mockclaude_recordings", ()) if text]:
        terminalreporter.section("mockclaude recordings")
        terminalreporter.line("\n".join(recordings))
    by_test = [(report.nodeid, rules) for report in reports if (rules := getattr(report, "mockclaude_rules", None))]
    if by_test:
        terminalreporter.section("mockclaude findings")
    for rule, count in Counter(rule for _, rules in by_test for rule in rules).most_common():
        tests = sorted(test for test, rules in by_test if rule in rules)
        where = tests[0] if len(tests) == 1 else f"{len(tests)} tests, such as {tests[0]}"
        terminalreporter.line(f"{count:6}  {rule} in {where}")
