"""`--mockclaude-shake=K`: each scripted test K times, and the chance that k runs of one all pass."""

from collections import defaultdict
from math import comb
from shlex import quote
from statistics import fmean
from typing import Any

import pytest

from .options import FIXTURES, marker_arguments, uses_cassette

_RUN = "_mockclaude_run"


@pytest.fixture
def _mockclaude_run() -> None:
    """Exists to be parametrised with the number of the run."""


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    runs = metafunc.config.getoption("mockclaude_shake")
    if runs < 1 or (
        FIXTURES.isdisjoint(metafunc.fixturenames) and not metafunc.definition.get_closest_marker("mockclaude")
    ):
        return
    if _is_shaken(metafunc.definition):
        metafunc.fixturenames.append(_RUN)
        metafunc.parametrize(_RUN, range(runs), indirect=True, ids=lambda run: f"shake{run + 1}")


def _is_shaken(item: pytest.Item) -> bool:
    arguments = marker_arguments(item)
    return arguments.get("shake", True) and not uses_cassette(arguments) and "shape" not in arguments


def _run_of(item: pytest.Item) -> int | None:
    run: int | None = getattr(getattr(item, "callspec", None), "params", {}).get(_RUN)
    return run if run is not None and _is_shaken(item) else None


def shake_arguments(item: pytest.Item) -> dict[str, Any]:
    if (run := _run_of(item)) is None:
        return {}
    from mockclaude.replies.shapes import shake_run

    shape, seed = shake_run(run)
    return {"shape": shape, **({"seed": seed} if seed else {})}


def note_run(item: pytest.Item, report: pytest.TestReport) -> None:
    """Marks the report with its test. xdist carries the attribute to the summary."""
    if (run := _run_of(item)) is None:
        return
    suffix = f"shake{run + 1}]"
    test = item.nodeid.removesuffix(f"[{suffix}").replace(f"-{suffix}", "]")
    report.__dict__["mockclaude_test"] = test
    if report.failed:
        arguments = shake_arguments(item)
        options = " ".join(f"--mockclaude-{name}={value}" for name, value in arguments.items())
        text = f"This run had the shape {arguments['shape']}. To repeat it:\n  pytest {quote(test)} {options}"
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("mockclaude shake", text)  # type: ignore[union-attr]
        else:
            report.sections.append(("mockclaude shake", text))


def pass_hat_k(results: list[list[bool]], k: int) -> float | None:
    """C(c, k) / C(n, k) for c passes in n runs, averaged over the tests that ran at least k times."""
    chances = [comb(sum(runs), k) / comb(len(runs), k) for runs in results if len(runs) >= k]
    return fmean(chances) if chances else None


def summarise_shake(terminalreporter: Any, config: pytest.Config) -> None:
    tests: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for outcome in ("passed", "failed", "error"):
        for report in terminalreporter.stats.get(outcome, ()):
            if test := getattr(report, "mockclaude_test", None):
                tests[test][report.nodeid] = outcome == "passed"
    if not tests:
        return
    results = [list(runs.values()) for runs in tests.values()]
    runs = config.getoption("mockclaude_shake")
    terminalreporter.section("mockclaude shake")
    terminalreporter.line(f"{sum(map(all, results))} of {len(results)} tests passed every run")
    for k in range(1, runs + 1):
        if (chance := pass_hat_k(results, k)) is not None:
            terminalreporter.line(f"pass^{k} = {chance:.3f}")
