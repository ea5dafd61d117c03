"""`--mockclaude-shake=K`: each scripted test K times, and the chance that k runs of one all pass."""

import os
import shlex
from collections import defaultdict
from math import comb
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import pytest

from .options import ALL, FIXTURES, marker_arguments, uses_cassette

if TYPE_CHECKING:
    from mockclaude import Finding

FAULTS = "mockclaude_faults"  # of a report: for each fault, its cause, its headline and the command that repeats it
_RUN = "_mockclaude_run"
_OPTIONS_TO_REPEAT = ("check", "allow", "forbid", "drift", "match", "shape", "seed")  # they bear on what is found


@pytest.fixture
def _mockclaude_run() -> None:
    """Exists to be parametrised with the number of the run."""


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    runs = metafunc.config.getoption("mockclaude_shake")
    if runs in (ALL, 0):
        return
    test = metafunc.definition
    has_a_double = FIXTURES.intersection(metafunc.fixturenames) or test.get_closest_marker("mockclaude")
    if has_a_double and _is_shaken(test):
        metafunc.fixturenames.append(_RUN)
        metafunc.parametrize(_RUN, range(runs), indirect=True, ids=_id_of)


def _id_of(run: int) -> str:
    return f"shake{run + 1}"


def _is_shaken(item: pytest.Item) -> bool:
    arguments = marker_arguments(item)
    if uses_cassette(arguments) or "shape" in arguments or "situation" in arguments:
        return False
    return bool(arguments.get("shake", True))


def _run_of(item: pytest.Item) -> int | None:
    callspec = getattr(item, "callspec", None)
    if callspec is None or _RUN not in callspec.params or not _is_shaken(item):
        return None
    return int(callspec.params[_RUN])


def shake_arguments(item: pytest.Item) -> dict[str, Any]:
    """For the double of this run."""
    run = _run_of(item)
    if run is None:
        return {}
    from mockclaude.replies.shapes import shake_run

    shape, seed = shake_run(run)
    if seed:
        return {"shape": shape, "seed": seed}
    return {"shape": shape}


def note_run(item: pytest.Item, report: pytest.TestReport, findings: list["Finding"]) -> None:
    """Marks the report with its test. xdist carries the attribute to the summary."""
    run = _run_of(item)
    if run is None:
        return
    id = _id_of(run)
    test = item.nodeid.removesuffix(f"[{id}]").replace(f"-{id}]", "]")
    report.__dict__["mockclaude_test"] = test
    if not report.failed:
        return

    arguments = shake_arguments(item)
    command = command_for(item, test, **arguments)
    cause, headline = _cause_of(report, findings)
    report.__dict__[FAULTS] = [[cause, f"With the shape {arguments['shape']}: {headline}", command]]
    text = f"This run had the shape {arguments['shape']}. To repeat it:\n  {command}"
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("mockclaude shake", text)  # type: ignore[union-attr]
    else:
        report.sections.append(("mockclaude shake", text))


def command_for(item: pytest.Item, nodeid: str, **overrides: object) -> str:
    """What runs this test again, from where pytest was started and with the same options."""
    config = item.config
    _, _, name = nodeid.partition("::")
    path = os.path.relpath(item.path, config.invocation_params.dir)
    words = ["pytest", f"{path}::{name}"]
    for option in _OPTIONS_TO_REPEAT:
        given = overrides.get(option, config.getoption(f"mockclaude_{option}"))
        values = given if isinstance(given, list) else [given]
        words += [f"--mockclaude-{option}={value}" for value in values if value is not None]
    return shlex.join(words)


def _cause_of(report: pytest.TestReport, findings: list["Finding"]) -> tuple[str, str]:
    """What tells this failure from others, and one line about it."""
    from mockclaude.checks.report import format_finding, printable

    for finding in findings:
        if finding.verdict != "notice":
            headline, _, _ = format_finding(finding).partition("\n")
            return f"{finding.rule} {finding.origin}", headline
    crash = getattr(report.longrepr, "reprcrash", None)
    place = f"{Path(crash.path).name}:{crash.lineno}" if crash else report.location[0]
    message, _, _ = str(crash.message if crash else report.longrepr).partition("\n")
    return place, printable(f"{place}: {message[:200]}")


def pass_hat_k(results: list[list[bool]], k: int) -> float | None:
    """C(c, k) / C(n, k) for c passes in n runs, averaged over the tests that ran at least k times."""
    chances = [comb(sum(runs), k) / comb(len(runs), k) for runs in results if len(runs) >= k]
    if not chances:
        return None
    return fmean(chances)


def reliability(terminalreporter: Any, config: pytest.Config) -> list[str]:
    """The summary's lines."""
    tests: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for outcome in ("passed", "failed", "error"):
        for report in terminalreporter.stats.get(outcome, ()):
            if test := getattr(report, "mockclaude_test", None):
                tests[test][report.nodeid] = outcome == "passed"
    if not tests:
        return []

    results = [list(runs.values()) for runs in tests.values()]
    always_passed = sum(all(runs) for runs in results)
    lines = [f"{always_passed} of {len(results)} tests passed every run"]
    for k in range(1, config.getoption("mockclaude_shake") + 1):
        chance = pass_hat_k(results, k)
        if chance is not None:
            lines.append(f"pass^{k} = {chance:.3f}")
    return lines
