"""What the hosts in this process share: making doubles join a trial, and watching the app."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from types import CodeType

from ..checks.verdict import Verdict
from ..double.directing import directing
from .director import Director
from .instruments import Instruments
from .oracles import first_fault_and_advice, judge, judge_pinned
from .situation import read_situation
from .trial import Trial


@contextmanager
def running(trial: Trial, test: CodeType | None = None) -> Iterator[Instruments]:
    """Each double that is made inside joins the trial. `test` is the code that drives the app, if that is a test."""
    with directing(partial(Director, trial)), instrumented(trial, test) as instruments:
        yield instruments


@contextmanager
def instrumented(trial: Trial, test: CodeType | None = None) -> Iterator[Instruments]:
    trial.instruments = Instruments(trial.plain.instruments if trial.plain else None, test)
    with trial.instruments.installed():
        yield trial.instruments


class Pinned:
    """One situation, for a `MockClaude` that was given it. There is no plain run to compare with."""

    def __init__(self, situation: str | PathLike[str]) -> None:
        self._trial = Trial(read_situation(situation))
        self.director = Director(self._trial)

    def instrumented(self) -> AbstractContextManager[Instruments]:
        return instrumented(self._trial)

    def verdict(self, *, is_over: bool) -> Verdict:
        """What the oracles add to the double's own. Until the run `is_over`, a variation may yet strike."""
        failures = []
        notices = []
        for each in first_fault_and_advice(judge_pinned(self._trial) if is_over else judge(self._trial)):
            if each.is_about_a_request:
                continue
            finding = replace(each.finding, message=f"{each.event} {each.finding.message}".lstrip(), origin=None)
            if each.fails:
                failures.append(finding)
            else:
                notices.append(finding)
        return Verdict(tuple(failures), tuple(notices))
