"""Exploring one test, or running it in the situation that it is pinned to, and what its report then says.

An explored test first runs as it always does, and that run is the one that is reported. If it passed and talked to
Claude, it is run again in each situation, and a fault turns its report into a failure. For a pinned test, the run in
the situation is the one that is reported.
"""

import os
import shlex
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import pytest

from mockclaude import MockClaudeWarning
from mockclaude.explore.endings import Nature
from mockclaude.explore.report import Cause, Hints, Report
from mockclaude.explore.search import Search, one_by_one
from mockclaude.explore.situation import Situation, read_situation
from mockclaude.explore.trial import Trial

from .options import marker_arguments
from .repeating import NotShaken, RepeatedTest
from .reruns import Rerun, Reruns, asks_for
from .shake import FAULTS, command_for
from .shaker import COVERAGE, NOT_SHAKEN

_NEED_NO_DOUBLE = {"situation", "shake", "check", "allow", "forbid", "models"}  # of the marker's arguments


class Explorer:
    """Runs tests in place of pytest's own protocol, and returns their reports. `asked` is the option's situation."""

    def __init__(self, config: pytest.Config, asked: Situation | None) -> None:
        self._config = config
        self._asked = asked
        self._reruns = Reruns(config)
        self._talkers: list[RepeatedTest] = []  # of the module in hand
        self._told: dict[str, str] = {}  # by cause: the test whose report has it in full

    def run(self, item: pytest.Function, nextitem: pytest.Item | None, marked: Any) -> list[pytest.TestReport]:
        """`marked` is the marker's situation."""
        self._talkers = [test for test in self._talkers if test.item.path == item.path]
        test = RepeatedTest(item, nextitem, tuple(self._talkers), self._reruns)
        if marked is not None:
            self._talkers.append(test)
            return _run_pinned(test, marked).reports

        first = test.run_as_usual()
        if test.has_talked:
            self._talkers.append(test)
        if test.has_talked and first.passed:
            _, call, _ = first.reports
            try:
                self._note(test, call, self._explore(test, first))
            except NotShaken as reason:
                setattr(call, NOT_SHAKEN, str(reason))
        return first.reports

    def _explore(self, test: RepeatedTest, first: Rerun) -> Report:
        item = test.item
        if first.has_subtests:
            raise NotShaken("it has subtests")
        if hasattr(item.function, "hypothesis"):
            raise NotShaken("Hypothesis chooses its requests")
        test.check_that_it_spoils_no_recording()
        if cancel_timer := getattr(item.ihook, "pytest_timeout_cancel_timer", None):
            cancel_timer(item=item)  # pytest-timeout's limit is for one run, and each of these has a watchdog

        try:
            plain = test.run_plainly()
        except NotShaken:
            test.run_last(Trial(), Rerun())
            raise
        seed = self._config.getoption("mockclaude_seed") or 0
        search = Search(plain, one_by_one(test.run), seed=seed, plain_counts=False)
        report = search.explore() if self._asked is None else search.pin(self._asked)

        if not test.run_last(Trial(), Rerun()).passed:
            raise NotShaken("a situation left something behind that made the plain test fail")
        if report.tried:
            return report
        if self._asked and report.faults:
            raise NotShaken(report.faults[0].finding.message.removesuffix(".").replace(", since ", ", as ", 1))
        raise NotShaken("no reply of its script can be varied")

    def _note(self, test: RepeatedTest, call: pytest.TestReport, report: Report) -> None:
        """The summary is made from what this sets on the report."""
        kinds = [variation.kind.name for situation in report.tried for variation in situation]
        coverage = {
            "advice": {cause.rule: f"{cause.headline} ({cause.situation})" for cause in report.advice},
            "tried": list(dict.fromkeys(kinds)),
            "not_tried": report.not_tried,
            "situations": len(report.tried),
            "runs": test.runs,
        }
        setattr(call, COVERAGE, coverage)
        if not report.faults:
            return

        hints = _hints_for(test)
        for cause in report.faults:
            self._save(cause, test.item)
        call.outcome = "failed"
        call.longrepr = "\n\n".join(self._account(cause, test.item, hints) for cause in report.faults)
        setattr(call, FAULTS, [[cause.key, cause.headline, hints.repeat(cause.situation)] for cause in report.faults])

    def _save(self, cause: Cause, item: pytest.Item) -> None:
        folder = self._config.getoption("mockclaude_save")
        if not folder:
            return
        try:
            cause.save(self._config.invocation_params.dir / folder, item.nodeid.replace(".py::", "-"))
        except (OSError, ValueError) as error:  # the fault is still worth telling
            cause.saved_as = None
            _warn(item, f"The situation {cause.situation} could not be saved: {error}")
        if cause.saved_as:
            cause.saved_as = Path(folder, cause.saved_as.name)

    def _account(self, cause: Cause, item: pytest.Item, hints: Hints) -> str:
        told_in = self._told.setdefault(cause.key, item.nodeid)
        if told_in == item.nodeid or cause.saved_as:
            return cause.to_text(hints)
        return f"{cause.headline}\n  The same cause as in {told_in}\n  To repeat: {hints.repeat(cause.situation)}"


def _hints_for(test: RepeatedTest) -> Hints:
    command = command_for(test.item, test.item.nodeid)
    return Hints(lambda situation: f"{command} --mockclaude-situation={shlex.quote(situation)}", test.waiver.format)


def _warn(item: pytest.Item, text: str) -> None:
    line = (item.location[1] or 0) + 1
    warnings.warn_explicit(text, MockClaudeWarning, str(item.path), line)


# Pinned tests


def _run_pinned(test: RepeatedTest, marked: Any) -> Rerun:
    _take_back_the_markers_double(test.item)
    try:
        situation = read_situation(marked, _folder_of(marked, test.item))
    except (ValueError, TypeError) as error:
        # Its fixtures are still set up and torn down, since the next test relies on that.
        message = f"mockclaude: {error}"
        return test.run_last(Trial(), Rerun(is_quiet=False, conclude=lambda _: _fail(message)))

    try:
        test.check_that_it_spoils_no_recording()
    except NotShaken as reason:
        _warn(test.item, f"This test runs without its situation, since {reason}.")
        return test.run_as_usual()

    plain, passes_plainly = test.run_to_learn_its_places()
    trial = Trial(situation, plain)
    conclude = partial(_conclude, test, trial, passes_plainly)
    return test.run_last(trial, Rerun(is_quiet=False, conclude=conclude))


def _take_back_the_markers_double(item: pytest.Function) -> None:
    """It would answer in place of the test's own mock or double. A pinned test cannot go live without it."""
    if marker_arguments(item).keys() <= _NEED_NO_DOUBLE and not asks_for(item, "claude"):
        item.fixturenames = [name for name in item.fixturenames if name != "claude"]


def _folder_of(marked: Any, item: pytest.Item) -> Path:
    """A path is from the test's file, as a cassette's is, or else from where `--mockclaude-save` showed it."""
    for folder in (item.path.parent, item.config.rootpath, item.config.invocation_params.dir):
        if os.path.exists(folder / marked):
            return folder
    return item.path.parent


def _conclude(test: RepeatedTest, trial: Trial, passes_plainly: bool, error: BaseException | None) -> None:
    """Raises what the test is to fail with. `error` is what it raised itself."""
    __tracebackhide__ = True
    assert trial.plain
    report = Search(trial.plain, iter, plain_counts=False).take_pinned(trial)
    if report.faults and (trial.fired or error is None):
        hints = _hints_for(test)
        _fail("\n\n".join(cause.to_text(hints) for cause in report.faults))
    if error is None:
        return

    is_written_for_it = not passes_plainly or test.catches_errors
    if is_written_for_it or not _has_given_up_cleanly(trial):
        raise error
    ending = trial.endings[-1].text if trial.endings else type(error).__name__
    _warn(test.item, f"In this situation the app gave up cleanly, so the test passes although it ended with {ending}")


def _has_given_up_cleanly(trial: Trial) -> bool:
    setbacks = [step for step in trial.struck if step.is_diverted or step.has_misfired]
    if all(step.is_retried for step in setbacks):
        return False
    has_crashed = any(ending.nature is Nature.CRASH for ending in trial.endings)
    return not has_crashed or trial.has_left_its_script(trial.last_step)


def _fail(text: str) -> NoReturn:
    raise pytest.fail.Exception(text, pytrace=False) from None
