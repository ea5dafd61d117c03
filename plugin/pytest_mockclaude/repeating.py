"""Running an app through one of its tests, once as usual and then in any number of trials.

Theory of operation
-------------------
Each double that the test makes during a trial joins it. If a mock of the user's answered the test, what that said
becomes the script of a double laid over the mock. No trial reaches the live API, or records.

Between runs only the test's own fixtures are torn down. A wider one may hold the double or the conversation, and then
it is renewed for each run too. The tests that follow may count on what such a fixture held, so at the end the module's
earlier tests are run once more.
"""

import dis
import inspect
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import pairwise

import pytest

from mockclaude import MockClaudeError
from mockclaude.adapters.intercept import claims
from mockclaude.adapters.intercept.overlay import overlaying
from mockclaude.adapters.intercept.tap import tapping
from mockclaude.api.catalog.models import ModelTable
from mockclaude.checks.policy import make_policy
from mockclaude.double.directing import directing
from mockclaude.double.double import Double
from mockclaude.double.settings import Settings
from mockclaude.explore.director import Director
from mockclaude.explore.hosting import running
from mockclaude.explore.mimic import Mimic
from mockclaude.explore.trial import Trial

from .options import FIXTURES, arguments_of
from .reruns import Keeping, Rerun, Reruns


class NotShaken(Exception):
    """The text says why."""


class RepeatedTest:
    """One test. `earlier` are those of its module that have talked to Claude."""

    def __init__(
        self, item: pytest.Function, nextitem: pytest.Item | None, earlier: Sequence["RepeatedTest"], reruns: Reruns
    ) -> None:
        self.item = item
        self.has_talked = False
        self.runs = 0
        self._nextitem = nextitem
        self._earlier = earlier
        self._reruns = reruns
        self._code = getattr(inspect.unwrap(item.function), "__code__", None)
        self._keeping: Keeping = item.parent  # between runs
        self._mimic: Mimic | None = None

    @property
    def waiver(self) -> str:
        """How its user switches off the rule `{}`. The marker would bring a double of its own."""
        if not FIXTURES.isdisjoint(self.item.fixturenames):
            return '@pytest.mark.mockclaude(allow=["{}"])'
        if self._mimic:
            return "--mockclaude-allow={}"
        return 'MockClaude(allow=["{}"])'

    @property
    def catches_errors(self) -> bool:
        """Whether it is ready for the app to give up, so that its assertions are about what is left then."""
        if self._code is None:
            return False
        has_a_handler = any(each.opname == "CHECK_EXC_MATCH" for each in dis.get_instructions(self._code))
        return has_a_handler or "suppress" in self._code.co_names

    def run_as_usual(self) -> Rerun:
        """As pytest would. This run may record, and it shows what answers the test."""
        trial = Trial()
        onlooker = Double(self._settings())
        wider = {claim.double: len(claim.double.requests()) for claim in claims.active}  # of wider fixtures
        with directing(partial(Director, trial, may_record=True)), self._shown_to(onlooker, trial):
            rerun = self._reruns.run(self.item, Rerun(is_quiet=False), self._nextitem)
        self.runs += 1

        self._learn_from(onlooker, trial)
        has_asked_a_wider_double = any(len(double.requests()) > count for double, count in wider.items())
        self.has_talked = bool(trial.steps or self._mimic or has_asked_a_wider_double)
        return rerun

    def run_to_learn_its_places(self) -> tuple[Trial, bool]:
        """The plain trial of a test that is never run as usual, and whether it passed."""
        trial = Trial()
        onlooker = Double(self._settings())
        with self._shown_to(onlooker, trial):
            rerun = self.run(trial)
        self._learn_from(onlooker, trial)

        for wider in (self.item.session, None):
            if claims.active:  # a double has outlived the test, and would join no later trial
                self._renew_all_but(wider)
        if self._mimic or self._renews_wider_fixtures:
            trial = Trial()
            rerun = self.run(trial)
        return trial, rerun.passed

    def check_that_it_spoils_no_recording(self) -> None:
        if any(claim.recording for claim in claims.active):
            raise NotShaken("a fixture that outlives it may record")
        if self.item.config.getoption("record_mode", None) == "rewrite" and self.item.get_closest_marker("vcr"):
            raise NotShaken("pytest-recording would delete its cassette on each run")

    def run_plainly(self) -> Trial:
        """Renews ever wider fixtures, until a run leaves nothing behind for the next."""
        for wider in (self.item.session, None):
            try:
                return self._run_twice()
            except NotShaken:
                self._renew_all_but(wider)
        return self._run_twice()

    def run(self, trial: Trial) -> Rerun:
        return self._run(trial, Rerun(), self._keeping)

    def run_before(self, item: pytest.Item) -> None:
        self._run(Trial(), Rerun(), item)

    def run_last(self, trial: Trial, rerun: Rerun) -> Rerun:
        """Leaves the fixtures as the next test expects them."""
        if not self._renews_wider_fixtures or self._nextitem is None:
            return self._run(trial, rerun, self._nextitem)

        if not rerun.is_quiet:  # no later test may be left with a double that is in this one's situation
            self._run(trial, rerun, self._keeping)
            self.run_last(Trial(), Rerun())
            return rerun
        if self._nextitem.path == self.item.path:
            for test, following in pairwise([*self._earlier, self]):
                test.run_before(following.item)
        return self._run(trial, rerun, self._nextitem)

    @property
    def _renews_wider_fixtures(self) -> bool:
        return self._keeping is not self.item.parent

    def _renew_all_but(self, keeping: Keeping) -> None:
        self._keeping = keeping
        self.run(Trial())  # only to tear the others down

    def _run_twice(self) -> Trial:
        first, second = Trial(), Trial()
        for trial in (first, second):
            if not self.run(trial).passed:
                raise NotShaken("it does not pass when it is run again")
            if not trial.steps:
                raise NotShaken("its requests reach no double that it makes, and no mock under httpx")
        if _history_lengths(first) != _history_lengths(second):
            raise NotShaken("its conversation is carried over from one run to the next")
        return second

    def _run(self, trial: Trial, rerun: Rerun, keeping: Keeping) -> Rerun:
        self.runs += 1
        with running(trial, self._code) as instruments:

            def note(error: BaseException) -> None:
                if isinstance(error, MockClaudeError):  # a finding, which the oracles see for themselves
                    return
                ending = instruments.ending_of(error, trial.last_step)
                trial.endings.append(ending._replace(compared=ending.compared or rerun.compared))

            rerun.around_the_call = instruments.guarded
            rerun.on_error = note
            stand_in = self._mimic.double(self._settings()) if self._mimic else None
            with overlaying(stand_in):
                self._reruns.run(self.item, rerun, keeping)
        return rerun

    # Traffic that a mock of the user's answers

    def _shown_to(self, onlooker: Double, trial: Trial) -> AbstractContextManager[None]:
        if not FIXTURES.isdisjoint(self.item.fixturenames):
            return nullcontext()
        return tapping(onlooker, lambda: not claims.active and not trial.doubles)

    def _learn_from(self, onlooker: Double, trial: Trial) -> None:
        if onlooker.requests() and not trial.doubles:
            self._mimic = Mimic(onlooker)

    def _settings(self) -> Settings:
        arguments = arguments_of(self.item)
        check = arguments.get("check", "strict")
        try:
            policy = make_policy(check, arguments.get("allow", ()), arguments.get("forbid", ()))
            return Settings(policy=policy, models=ModelTable(arguments["models"]), recorded=True)
        except (ValueError, TypeError):  # a test with the fixture is told of the mistake
            return Settings(recorded=True)


def _history_lengths(trial: Trial) -> list[int]:
    return sorted(step.request.history.length for step in trial.steps)
