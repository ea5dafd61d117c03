"""The fixtures, and the hooks that turn their findings into a failed test."""

import sys
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from difflib import get_close_matches
from functools import partial
from typing import TYPE_CHECKING

import pytest

from .cassettes import note_no_calls, with_files
from .options import FIXTURES, arguments_of
from .saving import save_or_wait, save_waiting
from .shake import note_run, shake_arguments
from .summary import note_findings

if TYPE_CHECKING:
    from mockclaude import Finding, MockClaude
    from mockclaude.run import Run

_RUNS = pytest.StashKey[list["Run"]]()
_STOPPED = pytest.StashKey[list["Run"]]()  # whose recordings wait for the end of the teardown
_RECORDINGS = pytest.StashKey[list[str]]()  # what became of them
_WARNED = pytest.StashKey[set[str]]()
_FOUND = pytest.StashKey[list["Finding"]]()
_IN_TEST = pytest.StashKey[bool]()  # where `verify()` may be inside `pytest.warns`
_FAILED = pytest.StashKey[bool]()
_PASSED = pytest.StashKey[bool]()


def _warn(item: pytest.Item, rule: str, text: str) -> None:
    """Only a rule's first warning is shown, and the summary counts the rest. A filter can still make each an error."""
    from mockclaude import MockClaudeWarning

    shown = item.config.stash.setdefault(_WARNED, set())
    is_repeat = rule in shown and rule != "recording-not-saved" and not item.stash.get(_IN_TEST, False)
    with warnings.catch_warnings(record=True) if is_repeat else nullcontext():
        warnings.warn_explicit(text, MockClaudeWarning, str(item.path), (item.location[1] or 0) + 1)
    shown.add(rule)


def _run_double(request: pytest.FixtureRequest, *, serve: bool) -> Iterator["MockClaude"]:
    from mockclaude import MockClaude
    from mockclaude.checks.verdict import Reporter
    from mockclaude.mock import hosted

    item = request.node
    arguments = {"serve": serve, **with_files(arguments_of(item), request), **shake_arguments(item)}
    known = {"check", *(MockClaude.__init__.__kwdefaults__ or ())}
    for name in arguments.keys() - known:
        close = "".join(f" Did you mean {other!r}?" for other in get_close_matches(name, [*known, "shake"], n=1))
        pytest.fail(f"mockclaude: the marker has no argument {name!r}.{close}", pytrace=False)
    reporter = Reporter('@pytest.mark.mockclaude(allow=["{}"])', partial(_warn, item))
    try:
        claude, run = hosted(arguments, reporter)
    except (ValueError, TypeError) as error:
        raise pytest.fail.Exception(f"mockclaude: {error}", pytrace=False) from None
    item.stash.setdefault(_RUNS, []).append(run)
    run.start()
    yield claude
    item.stash[_RUNS].remove(run)
    item.stash.setdefault(_STOPPED, []).append(run)
    # Whatever is left came from the teardown of other fixtures.
    report = run.stop(passed=item.stash.get(_PASSED, False))
    item.stash[_FOUND] = reporter.told
    if report:
        pytest.fail(report, pytrace=False)


@pytest.fixture
def claude(request: pytest.FixtureRequest) -> Iterator["MockClaude"]:
    """A double for the Messages API that intercepts every client in this process."""
    if "claude_server" in request.fixturenames:  # one test has one double
        yield request.getfixturevalue("claude_server")
    else:
        yield from _run_double(request, serve=False)


@pytest.fixture
def claude_server(request: pytest.FixtureRequest) -> Iterator["MockClaude"]:
    """The same double, also on a loopback port (`.url`), for subprocesses and native code."""
    yield from _run_double(request, serve=True)


def pytest_itemcollected(item: pytest.Item) -> None:
    """A marked test that forgot the fixture must not reach the live API."""
    names = getattr(item, "fixturenames", None)
    if names is not None and FIXTURES.isdisjoint(names) and item.get_closest_marker("mockclaude"):
        names.append("claude")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """Fails in the test's own phase, so that it is FAILED and not passed with an error."""
    __tracebackhide__ = True
    item.stash[_IN_TEST] = True
    return (yield from judging(partial(_report, item)))


def judging(report_of: Callable[[bool], str]) -> Generator[None, object, object]:
    """The body of a hook wrapper that fails the test if there is a report. `report_of` is told whether it passed."""
    __tracebackhide__ = True
    try:
        result = yield
    except (Exception, pytest.fail.Exception) as error:
        if report := report_of(False):
            # The exception follows from the finding, so the finding comes first.
            consequence = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
            raise pytest.fail.Exception(f"{report}\n\nThe test then raised {consequence}", pytrace=False) from None
        raise
    if report := report_of(True):
        pytest.fail(report, pytrace=False)
    return result


def _report(item: pytest.Item, passed: bool) -> str:
    item.stash[_IN_TEST] = False
    return "".join(run.report(passed=passed) for run in item.stash.get(_RUNS, ()))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, object, object]:
    """Saves recordings last of all, since any other fixture's teardown may yet fail the test."""
    __tracebackhide__ = True
    try:
        result = yield
    except BaseException:
        _save_recordings(item, torn_down=False)
        raise
    _save_recordings(item, torn_down=True)
    return result


def _save_recordings(item: pytest.Item, *, torn_down: bool) -> None:
    passed = torn_down and item.stash.get(_PASSED, False)
    runs, item.stash[_STOPPED] = item.stash.get(_STOPPED, []), []
    runs = [run for run in runs if run.recorder]
    if passed and runs and not any(run.double.verdict().requests for run in runs):
        note_no_calls(item)
    item.stash[_RECORDINGS] = save_waiting(item.config, passed=torn_down)
    item.stash[_RECORDINGS] += [save_or_wait(item, run, passed=passed) for run in runs]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call":
        # Each subtest has a report of its own, and one that failed can leave the test's own passing.
        item.stash[_FAILED] = item.stash.get(_FAILED, False) or report.failed
        item.stash[_PASSED] = report.passed and not item.stash[_FAILED]
    elif report.when == "setup":  # a plugin may run the test again
        item.stash[_FAILED] = item.stash[_PASSED] = False
    else:
        if _FOUND in item.stash:
            note_findings(report, item.stash[_FOUND])
        if recordings := item.stash.get(_RECORDINGS, None):
            report.__dict__["mockclaude_recordings"] = recordings  # xdist carries it to the summary
    if not report.passed and (recorder := sys.modules.get("mockclaude.cassette.recorder")):
        recorder.note_test_cut_short(failed=report.failed)
    note_run(item, report)
    return report
