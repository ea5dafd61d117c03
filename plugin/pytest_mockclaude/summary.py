"""What the end of a run says."""

from typing import Any

import pytest

from .shake import summarise_shake


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    summarise_shake(terminalreporter, config)
    reports = [report for listed in terminalreporter.stats.values() for report in listed]
    if unsaved := [text for report in reports if (text := getattr(report, "mockclaude_unsaved", None))]:
        terminalreporter.section("mockclaude recordings")
        terminalreporter.line("\n".join(unsaved))
