"""Choosing the situations to try, and finding the smallest that shows each cause."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from random import Random

from ..checks.findings import describe
from ..checks.rule import hit
from .endings import Nature
from .kinds import KINDS
from .kinds.kind import CannotHappen, Effect, Kind, NoSuchBlock, require
from .oracles import Judged, first_fault_and_advice, judge, judge_pinned
from .report import Cause, Report
from .situation import Place, Situation, Variation
from .step import Step
from .trial import Trial

RunAll = Callable[[Sequence[Trial]], Iterable[Trial]]  # runs the app in each trial, and yields them in their order

_USUAL_KINDS = tuple(kind for kind in KINDS.values() if not kind.on_request)
_USUAL_RUNS = 200
_RUNS_FOR_A_REQUEST = 50
_MOST_PAIRS = 20
_RUNS_KEPT_TO_CONFIRM = 15  # and for the host's own
_MOST_STOPPED = 3  # each costs seconds


def one_by_one(run: Callable[[Trial], object]) -> RunAll:
    def run_all(trials: Sequence[Trial]) -> Iterator[Trial]:
        for trial in trials:
            run(trial)
            yield trial

    return run_all


class Search:
    """Explores an app, starting from its `plain` trial, which has been run.

    Unless `plain_counts`, what the plain run finds is taken to be meant. A test that passes may provoke a finding.
    """

    def __init__(
        self, plain: Trial, run_all: RunAll, *, runs: int | None = None, seed: int = 0, plain_counts: bool = True
    ) -> None:
        self.report = Report(runs=1)
        self._plain = plain
        self._run_all = run_all
        self._random = Random(seed)
        self._steps = [step for step in plain.steps if step.scene and step.user_turn <= plain.turns_to_vary]
        self._most_runs = runs or max(_USUAL_RUNS, _RUNS_FOR_A_REQUEST * len(self._steps))
        self._is_limit_the_users = runs is not None
        self._causes: dict[str, Cause] = {}
        self._stopped = 0

        judged = judge(plain)
        self._in_the_plain_run = {each.cause for each in judged}
        for each in first_fault_and_advice(judged):
            if plain_counts or not each.fails or each.finding.verdict == "notice":
                self._add(each, plain)

    def explore(self, kinds: Iterable[Kind] = _USUAL_KINDS, *, pairs: bool = True) -> Report:
        """Each variation alone, and then pairs. Every kind has its first place before any has its second."""
        by_kind = [self._variations_of(kind) for kind in sorted(kinds, key=_is_long_winded)]
        singles = [(variation,) for row in zip_longest(*by_kind) for variation in row if variation]
        harmless = self._try_each(singles)
        if pairs and self._stopped < _MOST_STOPPED:
            self._try_each(self._pairs([variation for (variation,) in harmless]))
        if not self.report.tried and not self.report.faults:
            self._fail_for_nothing_tried()
        return self.report

    def pin(self, situation: Situation) -> Report:
        """Only this situation."""
        for trial in self._run_all([Trial(situation, self._plain)] if situation else []):
            self.take_pinned(trial)
        if not self._plain.steps and not self.report.faults:
            self._fail_for_nothing_tried()
        return self.report

    def take_pinned(self, trial: Trial) -> Report:
        """For a trial that the host has run itself."""
        self.report.runs += 1
        if trial.fired:
            self.report.tried.append(trial.situation)
        news = [each for each in judge_pinned(trial) if each.cause not in self._in_the_plain_run]
        for each in first_fault_and_advice(news):
            self._add(each, trial)
        return self.report

    def _fail_for_nothing_tried(self) -> None:
        reason = "no reply could be varied"
        if not self._plain.steps:
            reason = "the app asked Claude for no message"
        if self._plain.endings:
            reason += f". It ended with {self._plain.endings[-1].text}"
        self.give_up(reason)

    def give_up(self, reason: str) -> None:
        """Checking nothing is not passing."""
        found = hit("nothing-shaken", reason=reason)
        if not self._plain.policy.waives(found):
            self._add(Judged(describe(found), True, False, ""), self._plain)

    def _try_each(self, situations: Sequence[Situation]) -> list[Situation]:
        """Returns those that came about, and showed no fault."""
        spare = min(_RUNS_KEPT_TO_CONFIRM, self._most_runs // 10)
        room = max(0, self._most_runs - spare - self.report.runs)
        left_out = list(situations[room:])
        reason = f"the limit of {self._most_runs} runs was reached"

        harmless = []
        suspects = []
        trials = [Trial(situation, self._plain) for situation in situations[:room]]
        for done, trial in enumerate(self._run_all(trials), 1):
            faults = self._take_in(trial)
            suspects += [(fault, trial) for fault in faults]
            if not faults and trial.fired == set(trial.situation):
                harmless.append(trial.situation)
            if self._stopped >= _MOST_STOPPED:
                left_out = list(situations[done:])
                reason = f"{_MOST_STOPPED} runs had to be stopped"
                break

        for fault, trial in suspects:
            self._confirm(fault, trial)
        for situation in left_out:
            if len(situation) == 1:
                [variation] = situation
                is_tried_elsewhere = any(tried[0].kind is variation.kind for tried in self.report.tried)
                self.report.not_tried.setdefault(str(variation) if is_tried_elsewhere else variation.kind.name, reason)
        return harmless

    # What to try

    def _variations_of(self, kind: Kind) -> list[Variation]:
        places = []
        obstacles = []
        for step in self._steps:
            try:
                self._check(kind, step)
                places.append(self._place_of(step))
            except CannotHappen as obstacle:
                obstacles.append(obstacle)
        if not places:
            obstacles.sort(key=lambda obstacle: isinstance(obstacle, NoSuchBlock))
            nothing = "no reply can be varied" if self._plain.steps else "the client sent no request"
            self.report.not_tried[kind.name] = str(next(iter(obstacles), nothing))
        elif kind.everywhere:
            return [Variation(kind)]
        if kind.once:
            places = places[:1]
        return [Variation(kind, place) for place in places]

    def _check(self, kind: Kind, step: Step) -> None:
        assert step.scene
        kind.vary(step.scene)
        if kind.needs_a_tool_run:
            instruments = self._plain.instruments
            require(instruments, "the tools run in another process")
            is_seen = instruments and any(instruments.profiler.recognises(call["name"]) for call in step.calls)
            require(is_seen, "the tool's function was not recognised")

    def _place_of(self, step: Step) -> Place:
        conversations = {each.place.conversation for each in self._plain.steps}
        if len(conversations) == 1:
            return step.place._replace(conversation="")
        return step.place

    def _pairs(self, harmless: list[Variation]) -> list[Situation]:
        """A second variation at another place, or on the retry that the first brings about."""
        brief = [each for each in harmless if not (each.kind.retries or each.kind.rounds > 1 or each.kind.turns)]
        pairs: dict[frozenset[Variation], Situation] = {}
        for _ in range(_MOST_PAIRS if len(brief) > 1 else 0):
            first, second = self._random.sample(brief, 2)
            if first.place and first.place == second.place:
                if first.kind.effect is not Effect.FAILURE:
                    continue
                second = second._replace(place=first.place._replace(attempt=first.place.attempt + 1))
            elif first.place == second.place:
                continue
            pairs.setdefault(frozenset((first, second)), (first, second))
        return list(pairs.values())

    # What came of it

    def _take_in(self, trial: Trial) -> list[Judged]:
        """Notes the advice, and returns the first fault, if there is one."""
        report = self.report
        report.runs += 1
        if any(ending.nature in (Nature.STUCK, Nature.WAITING) for ending in trial.endings):
            self._stopped += 1
        if trial.fired:
            report.tried.append(trial.situation)
        elif len(trial.situation) == 1:
            [variation] = trial.situation
            report.not_tried.setdefault(str(variation), trial.obstacles.get(variation, "its request did not come"))

        faults = []
        for each in first_fault_and_advice(self._news_of(trial)):
            if each.fails:
                faults.append(each)
            else:
                self._add(each, trial)
        return faults

    def _news_of(self, trial: Trial) -> list[Judged]:
        if not trial.struck:
            return []
        return [each for each in judge(trial) if each.cause not in self._in_the_plain_run]

    def _confirm(self, fault: Judged, trial: Trial) -> None:
        """A new cause counts only if it shows again, so the command that repeats it works."""
        has_no_run_left = self._is_limit_the_users and self.report.runs >= self._most_runs
        if fault.cause in self._causes or has_no_run_left:
            self._add(fault, trial)
            return
        smaller = [(variation,) for variation in trial.situation if variation in trial.fired]
        candidates = [trial.situation]
        if len(smaller) == 1 and len(trial.situation) > 1:  # otherwise each has been tried alone
            candidates = [*smaller, trial.situation]
        for situation in candidates:
            [again] = self._run_all([Trial(situation, self._plain)])
            self.report.runs += 1
            for each in self._news_of(again):
                if each.cause == fault.cause:
                    self._add(each, again)
                    return
        self.report.unconfirmed.append(trial.situation)

    def _add(self, judged: Judged, trial: Trial) -> None:
        if known := self._causes.get(judged.cause):
            if len(trial.situation) == 1:
                known.also.append(trial.situation)
            return
        cause = self._causes[judged.cause] = Cause.of(judged, trial)
        if judged.fails:
            self.report.faults.append(cause)
        else:
            self.report.advice.append(cause)


def _is_long_winded(kind: Kind) -> bool:
    """A cause that such a kind shows is easier to see in any other."""
    return kind.rounds > 1 and not kind.is_ordinary
