"""Exploring one test, or running it in the situation that it is pinned to.

Theory of operation
-------------------
A test first runs as it always does, and that run is the one that is reported. If it passed and talked to Claude, it is
run again: plainly, which shows that it can be repeated, and then in each situation. Each double that it makes meanwhile
joins the trial. If a mock of the user's answered it, what that said becomes the script of a double laid over the mock.

Between runs only the test's own fixtures are torn down, unless a wider one carries the conversation over. A last plain
run tears down whatever the next test does not need.
"""

import inspect
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from shlex import quote
from typing import Any

import pytest

from mockclaude import MockClaudeError, MockClaudeWarning
from mockclaude.adapters.intercept import claims
from mockclaude.adapters.intercept.overlay import overlaying
from mockclaude.adapters.intercept.tap import tapping
from mockclaude.api.catalog.models import ModelTable
from mockclaude.checks.policy import make_policy
from mockclaude.double.directing import directing
from mockclaude.double.double import Double
from mockclaude.double.settings import Settings
from mockclaude.explore.director import Director
from mockclaude.explore.endings import Nature
from mockclaude.explore.hosting import running
from mockclaude.explore.mimic import Mimic
from mockclaude.explore.report import Cause, Hints, Report
from mockclaude.explore.search import Search, one_by_one
from mockclaude.explore.situation import Situation, read_situation
from mockclaude.explore.trial import Trial

from .options import FIXTURES, arguments_of
from .reruns import Rerun, Reruns
from .shake import FAULTS
from .shaker import COVERAGE, NOT_SHAKEN

_OTHER_RUNS = 3  # the first, the first plain one and the last
_WAIVER = '@pytest.mark.mockclaude(allow=["{}"])'


class _NotShaken(Exception):
    """The text says why."""


class Explorer:
    """Runs tests in place of pytest's own protocol, and returns their reports."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._reruns = Reruns(config)
        self._told: dict[str, str] = {}  # by cause: the test whose report has it in full

    def run(self, item: pytest.Function, nextitem: pytest.Item | None, marked: Any) -> list[pytest.TestReport]:
        test = _Test(item, nextitem, self._reruns)
        if marked is not None:
            return self._run_pinned(test, marked)

        first = test.run_as_usual()
        asked = None
        if text := self._config.getoption("mockclaude_situation"):
            asked = read_situation(text, self._config.invocation_params.dir)
        if not first.passed or not test.has_talked:
            return first.reports
        call = first.reports[1]
        try:
            report = test.explore(first, asked)
        except _NotShaken as reason:
            call.__dict__[NOT_SHAKEN] = str(reason)
        else:
            self._note(test, call, report)
        return first.reports

    def _note(self, test: "_Test", call: pytest.TestReport, report: Report) -> None:
        if folder := self._config.getoption("mockclaude_save"):
            for cause in report.faults:
                cause.save(self._config.invocation_params.dir / folder, test.item.nodeid.replace(".py::", "-"))
        call.__dict__[COVERAGE] = {
            "advice": {cause.key: f"{cause.headline} ({cause.situation})" for cause in report.advice},
            "tried": list({variation.kind.name: None for situation in report.tried for variation in situation}),
            "not_tried": report.not_tried,
            "situations": len(report.tried),
            "runs": report.runs + _OTHER_RUNS,
        }
        if report.faults:
            call.outcome = "failed"
            call.longrepr = "\n\n".join(self._account(test, cause) for cause in report.faults)
            call.__dict__[FAULTS] = [
                [cause.key, cause.headline, test.hints.repeat(cause.situation)] for cause in report.faults
            ]

    def _account(self, test: "_Test", cause: Cause) -> str:
        told_in = self._told.setdefault(cause.key, test.item.nodeid)
        if told_in == test.item.nodeid or cause.saved_as:
            return cause.to_text(test.hints)
        return f"{cause.headline}\n  The same cause as in {told_in}\n  To repeat: {test.hints.repeat(cause.situation)}"

    def _run_pinned(self, test: "_Test", marked: Any) -> list[pytest.TestReport]:
        try:
            situation = read_situation(marked, _folder_of(marked, test.item))
        except (ValueError, TypeError) as error:
            return test.fail(f"mockclaude: {error}")
        return test.run_pinned(situation)


def _folder_of(marked: Any, item: pytest.Item) -> Path:
    """A path is from the test's file, as a cassette's is, or else from where `--mockclaude-save` showed it."""
    for folder in (item.path.parent, item.config.rootpath):
        if (folder / marked).exists():
            return folder
    return item.path.parent


class _Test:
    """One test, and how to run the app through it."""

    def __init__(self, item: pytest.Function, nextitem: pytest.Item | None, reruns: Reruns) -> None:
        self.item = item
        self.has_talked = False
        _, _, name = item.nodeid.partition("::")
        path = os.path.relpath(item.path, item.config.invocation_params.dir)
        command = f"pytest {quote(f'{path}::{name}')} --mockclaude-situation="
        self.hints = Hints(lambda situation: command + quote(situation), _WAIVER.format)
        self._nextitem = nextitem
        self._reruns = reruns
        self._code = getattr(inspect.unwrap(item.function), "__code__", None)
        self._keeping: Any = item.parent
        self._usual = Trial()
        self._mimic: Mimic | None = None

    # Runs that are reported

    def run_as_usual(self) -> Rerun:
        onlooker = Double(self._settings())
        earlier = _requests_to_wider_doubles()
        with ExitStack() as stack:
            stack.enter_context(directing(partial(Director, self._usual, may_record=True)))
            if FIXTURES.isdisjoint(self.item.fixturenames):
                stack.enter_context(tapping(onlooker, lambda: not claims.active and not self._usual.doubles))
            rerun = self._reruns.run(self.item, Rerun(is_quiet=False), self._nextitem)

        if not self._usual.doubles and onlooker.requests():
            self._mimic = Mimic(onlooker)
        self.has_talked = bool(self._usual.steps or self._mimic) or _requests_to_wider_doubles() > earlier
        return rerun

    def run_pinned(self, situation: Situation) -> list[pytest.TestReport]:
        plain = Trial()
        passes_plainly = self._run(plain).passed
        trial = Trial(situation, plain)
        conclude = partial(self._conclude, trial, passes_plainly)
        return self._run(trial, Rerun(is_quiet=False, conclude=conclude), is_last=True).reports

    def _conclude(self, trial: Trial, passes_plainly: bool, error: BaseException | None) -> None:
        __tracebackhide__ = True
        assert trial.plain
        report = Search(trial.plain, iter, plain_counts=False).take_pinned(trial)
        if report.faults and (trial.fired or error is None):
            text = "\n\n".join(cause.to_text(self.hints) for cause in report.faults)
            raise pytest.fail.Exception(text, pytrace=False) from None
        if error is None:
            return
        has_recovered = all(step.is_retried or not (step.is_diverted or step.has_misfired) for step in trial.struck)
        has_crashed = any(ending.nature is Nature.CRASH for ending in trial.endings)
        if has_recovered or not passes_plainly or (has_crashed and not trial.has_left_its_script(trial.last_step)):
            raise error
        ending = trial.endings[-1].text if trial.endings else type(error).__name__
        text = f"In this situation the app gave up cleanly, so the test passes although it ended with {ending}"
        warnings.warn_explicit(text, MockClaudeWarning, str(self.item.path), (self.item.location[1] or 0) + 1)

    def fail(self, text: str) -> list[pytest.TestReport]:
        """Its fixtures are set up and torn down, since the next test relies on that."""

        def conclude(error: BaseException | None) -> None:
            raise pytest.fail.Exception(text, pytrace=False) from None

        return self._run(Trial(), Rerun(is_quiet=False, conclude=conclude), is_last=True).reports

    # Runs that are not

    def explore(self, first: Rerun, asked: Situation | None) -> Report:
        self._check_that_it_may_be_repeated(first)
        cancel_timer = getattr(self.item.ihook, "pytest_timeout_cancel_timer", None)
        if cancel_timer:  # pytest-timeout's limit is for one run, and each of these has a watchdog
            cancel_timer(item=self.item)

        try:
            plain = self._run_plainly()
            seed = self.item.config.getoption("mockclaude_seed") or 0
            search = Search(plain, one_by_one(self._run), seed=seed, plain_counts=False)
            report = search.explore() if asked is None else search.pin(asked)
        except _NotShaken:
            self._run(Trial(), is_last=True)
            raise
        if not self._run(Trial(), is_last=True).passed:
            raise _NotShaken("a situation left something behind that made the plain test fail")
        if not report.tried:
            reasons = [cause.finding.message.removesuffix(".") for cause in report.faults]
            raise _NotShaken(reasons[0] if asked and reasons else "no reply of its script can be varied")
        return report

    def _check_that_it_may_be_repeated(self, first: Rerun) -> None:
        if first.has_subtests:
            raise _NotShaken("it has subtests")
        if hasattr(self.item.function, "hypothesis"):
            raise _NotShaken("Hypothesis chooses its requests")
        if self._mimic and self.item.config.getoption("record_mode", None) in ("all", "rewrite"):
            raise _NotShaken("vcrpy would replace its recording on each run")

    def _run_plainly(self) -> Trial:
        try:
            return self._run_twice()
        except _NotShaken:  # a wider fixture may hold the conversation, the double, or what a tool has changed
            self._keeping = None
            self._run(Trial())  # only to tear them down
            return self._run_twice()

    def _run_twice(self) -> Trial:
        """The second run shows whether the first left anything behind."""
        trials = [Trial(), Trial()]
        for trial in trials:
            if not self._run(trial).passed:
                raise _NotShaken("it does not pass when it is run again")
            if not trial.steps:
                raise _NotShaken("its requests reach no double that it makes, and no mock under httpx")
        if _lengths(trials[0]) != _lengths(trials[1]):
            raise _NotShaken("its conversation is carried over from one run to the next")
        return trials[1]

    def _run(self, trial: Trial, rerun: Rerun | None = None, *, is_last: bool = False) -> Rerun:
        rerun = rerun or Rerun()
        with running(trial, self._code) as instruments, self._overlaid():

            def note(error: BaseException) -> None:
                if not isinstance(error, MockClaudeError):  # a finding, which the oracles see for themselves
                    ending = instruments.ending_of(error, trial.last_step)
                    trial.endings.append(ending._replace(compared=ending.compared or rerun.compared))

            rerun.around_the_call = instruments.guarded
            rerun.on_error = note
            return self._reruns.run(self.item, rerun, self._nextitem if is_last else self._keeping)

    @contextmanager
    def _overlaid(self) -> Iterator[None]:
        if self._mimic is None:
            yield
            return
        with overlaying(self._mimic.double(self._settings())):
            yield

    def _settings(self) -> Settings:
        """For traffic that something else answers."""
        arguments = arguments_of(self.item)
        try:
            policy = make_policy(
                arguments.get("check", "strict"), arguments.get("allow", ()), arguments.get("forbid", ())
            )
            return Settings(policy=policy, models=ModelTable(arguments["models"]), recorded=True)
        except (ValueError, TypeError):  # a test with the fixture is told of the mistake
            return Settings(recorded=True)


def _lengths(trial: Trial) -> Sequence[int]:
    return sorted(step.request.history.length for step in trial.steps)


def _requests_to_wider_doubles() -> int:
    """Those of a fixture that outlives a test."""
    return sum(len(claim.double.requests()) for claim in claims.active)
