"""What the end of a run says. All of it comes from attributes of the tests' reports, which xdist carries over."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from mockclaude import Finding

RECORDINGS = "mockclaude_recordings"
REPEATED_WARNINGS = "mockclaude_repeated_warnings"
_RULES = "mockclaude_rules"


def note_texts(report: pytest.TestReport, attribute: str, texts: Iterable[str]) -> None:
    for text in texts:
        if text:
            report.__dict__.setdefault(attribute, []).append(text)


def note_findings(report: pytest.TestReport, findings: Iterable["Finding"]) -> None:
    note_texts(report, _RULES, [f"{each.rule} ({each.verdict})" for each in findings])


def _noted(terminalreporter: Any, attribute: str) -> dict[str, list[str]]:
    """By test."""
    texts = defaultdict(list)
    for reports in terminalreporter.stats.values():
        for report in reports:
            for text in getattr(report, attribute, ()):
                texts[report.nodeid].append(text)
    return dict(texts)


def hide_repeated_warnings(config: pytest.Config) -> None:
    """Only a rule's first warning is shown. The list of findings counts the rest."""
    terminalreporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    if terminalreporter is None or "warnings" not in terminalreporter.stats:
        return
    repeats = _noted(terminalreporter, REPEATED_WARNINGS)
    shown = []
    for warning in terminalreporter.stats["warnings"]:
        if not any(text in warning.message for text in repeats.get(warning.nodeid, ())):
            shown.append(warning)
    terminalreporter.stats["warnings"] = shown
    if not shown:
        del terminalreporter.stats["warnings"]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    _summarise_recordings(terminalreporter)
    _summarise_findings(terminalreporter)


def _summarise_recordings(terminalreporter: Any) -> None:
    by_test = _noted(terminalreporter, RECORDINGS)
    if by_test:
        terminalreporter.section("mockclaude recordings")
    for outcomes in by_test.values():
        terminalreporter.line("\n".join(outcomes))


def _summarise_findings(terminalreporter: Any) -> None:
    by_test = _noted(terminalreporter, _RULES)
    if by_test:
        terminalreporter.section("mockclaude findings")
    counts: Counter[str] = Counter()
    for rules in by_test.values():
        counts.update(rules)

    for rule, count in counts.most_common():
        tests = sorted(test for test, rules in by_test.items() if rule in rules)
        where = tests[0]
        if len(tests) > 1:
            where = f"{len(tests)} tests, such as {tests[0]}"
        terminalreporter.line(f"{count:6}  {rule} in {where}")
