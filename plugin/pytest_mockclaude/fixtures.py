"""The fixtures, and the hooks that turn their findings into a failed test."""

import inspect
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from .cassettes import note_no_calls, with_files
from .options import FIXTURES, arguments_of
from .saving import save_or_wait, save_waiting
from .shake import note_run, shake_arguments
from .summary import RECORDINGS, REPEATED_WARNINGS, note_findings, note_texts

if TYPE_CHECKING:
    from mockclaude import Finding, MockClaude
    from mockclaude.run import Run

_RUNS = pytest.StashKey[list["Run"]]()
_STOPPED = pytest.StashKey[list["Run"]]()  # whose recordings wait for the end of the teardown
_RECORDINGS = pytest.StashKey[list[str]]()  # what became of them
_WARNED = pytest.StashKey[set[str]]()  # the rules that any test has had a warning of
_REPEATS = pytest.StashKey[list[str]]()  # a test's warnings of those
_FOUND = pytest.StashKey[list["Finding"]]()
_IN_TEST = pytest.StashKey[bool]()  # where `verify()` may be inside `pytest.warns`
_FAILED = pytest.StashKey[bool]()
_PASSED = pytest.StashKey[bool]()


def _warn(item: pytest.Item, rule: str, text: str) -> None:
    """Every test gets its warnings, whichever ran before. Only the summary leaves out a rule's repeats."""
    from mockclaude import MockClaudeWarning

    warned = item.config.stash.setdefault(_WARNED, set())
    is_repeat = rule in warned and rule != "recording-not-saved"
    if is_repeat and not item.stash.get(_IN_TEST, False):
        item.stash.setdefault(_REPEATS, []).append(text)
    line = (item.location[1] or 0) + 1
    warnings.warn_explicit(text, MockClaudeWarning, str(item.path), line)
    warned.add(rule)


def _check_names(arguments: Iterable[str]) -> None:
    from mockclaude import MockClaude
    from mockclaude.api.values import did_you_mean

    known = list(inspect.signature(MockClaude).parameters)
    for name in arguments:
        if name in known:
            continue
        advice = did_you_mean(name, [*known, "shake"])
        pytest.fail(f"mockclaude: the marker has no argument {name!r}.{advice}", pytrace=False)


def _run_double(request: pytest.FixtureRequest, *, serve: bool) -> Iterator["MockClaude"]:
    from mockclaude.checks.verdict import Reporter
    from mockclaude.mock import hosted

    item = request.node
    arguments: dict[str, Any] = {"serve": serve}
    arguments |= with_files(arguments_of(item), request)
    arguments |= shake_arguments(item)
    reporter = Reporter('@pytest.mark.mockclaude(allow=["{}"])', partial(_warn, item))
    try:
        claude, run = hosted(arguments, reporter)
    except (ValueError, TypeError) as error:
        _check_names(arguments)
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
    asks_for_a_double = any(marker.kwargs.keys() != {"shake"} for marker in item.iter_markers("mockclaude"))
    if names is not None and FIXTURES.isdisjoint(names) and asks_for_a_double:
        names.append("claude")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, object, object]:
    """Another fixture may build the test's client before the double starts."""
    __tracebackhide__ = True
    if FIXTURES.isdisjoint(getattr(item, "fixturenames", ())):
        return (yield)
    from mockclaude.adapters.intercept.table import deferring_certificates

    with deferring_certificates():
        return (yield)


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
        report = report_of(False)
        if not report:
            raise
        # The exception follows from the finding, so the finding comes first.
        first_line, _, _ = str(error).partition("\n")
        consequence = f"The test then raised {type(error).__name__}: {first_line[:200]}"
        raise pytest.fail.Exception(f"{report}\n\n{consequence}", pytrace=False) from None
    report = report_of(True)
    if report:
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
    runs = [run for run in item.stash.get(_STOPPED, []) if run.recorder]
    item.stash[_STOPPED] = []
    if passed and runs and not any(run.double.verdict().requests for run in runs):
        note_no_calls(item)

    outcomes = save_waiting(item.config, passed=torn_down)
    for run in runs:
        outcomes.append(save_or_wait(item, run, passed=passed))
    item.stash[_RECORDINGS] = outcomes


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    stash = item.stash
    if report.when == "setup":  # a plugin may run the test again
        stash[_FAILED] = False
        stash[_PASSED] = False
    elif report.when == "call":
        # Each subtest has a report of its own, and one that failed can leave the test's own passing.
        stash[_FAILED] = stash.get(_FAILED, False) or report.failed
        stash[_PASSED] = report.passed and not stash[_FAILED]
    else:
        note_findings(report, stash.get(_FOUND, []))
        note_texts(report, RECORDINGS, stash.get(_RECORDINGS, []))
        note_texts(report, REPEATED_WARNINGS, stash.get(_REPEATS, []))

    if not report.passed and "mockclaude.mock" in sys.modules:  # or else no double can be recording
        from mockclaude.cassette.recording.recorder import note_test_cut_short

        note_test_cut_short(failed=report.failed)
    note_run(item, report, [finding for run in stash.get(_RUNS, []) for finding in run.reporter.told])
    return report
