"""Judging a trial. An oracle reads it and yields signs. Each sign has a rule in `checks/rules/exploring.py`."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

from ...checks.findings import Finding, describe
from ...checks.rule import hit
from ..trial import Trial
from . import advice, failures, outcomes, side_effects
from .sign import Sign

ORACLES = (
    failures.broken_rules,
    side_effects.unfinished,
    side_effects.repeated,
    failures.endless_retries,
    failures.endless_waits,
    failures.endings,
    failures.silent_session,
    outcomes.abandoned_pause,
    outcomes.part_taken_for_the_whole,
    outcomes.repeated_question,
    outcomes.wrong_outcome,
    advice.retries,
    advice.unbounded_loop,
    advice.repeated_request,
    advice.unread_cache,
)


class Judged(NamedTuple):
    """A sign in words."""

    finding: Finding
    fails: bool
    is_about_a_request: bool  # and not from one of the explorer's own rules
    event: str  # what the situation had done by then, in sentences

    @property
    def cause(self) -> str:
        return cause_of(self.finding)


def cause_of(finding: Finding) -> str:
    """Two findings of one cause are mended by one change. One line sends every request, so the part edited counts."""
    parts = sorted({change.path.partition(".")[0] for change in finding.changes} - {"messages"})
    return " ".join([finding.rule, finding.origin or "", *parts])


def judge(trial: Trial) -> list[Judged]:
    """What the user has not waived, the earliest first."""
    signs = [sign for oracle in ORACLES for sign in oracle(trial)]
    signs.sort(key=lambda sign: trial.steps.index(sign.step) if sign.step else -1)
    with ExitStack() as stack:
        if trial.doubles:
            stack.enter_context(trial.doubles[0].settings.secrets.in_force())
        judged = [_in_words(sign, trial) for sign in signs]
    return [each for each in judged if each]


def judge_pinned(trial: Trial) -> list[Judged]:
    """As `judge`, but a variation that never struck is a fault: the test would pass without testing anything."""
    judged = judge(trial)
    if not any(each.fails for each in judged):
        judged += [Judged(finding, True, False, "") for finding in _not_reached(trial)]
    return judged


def _not_reached(trial: Trial) -> Iterator[Finding]:
    for variation in trial.situation:
        reason = trial.obstacles.get(variation, "no request came at that place")
        if variation in trial.fired:
            struck = [step for step in trial.struck if step.kind is variation.kind]
            if not variation.kind.needs_a_tool_run or any(step.has_misfired for step in struck):
                continue
            reason = "the tool's function was not recognised"
        elif trial.fired and variation not in trial.obstacles:  # the app is free to give up after another variation
            continue
        found = hit("situation-not-reached", text=f"{variation} never came about, since {reason}.")
        if not trial.policy.waives(found):
            yield describe(found)


def first_fault_and_advice(judged: list[Judged]) -> list[Judged]:
    """What follows a fault is likely to be its consequence."""
    kept = []
    for each in judged:
        kept.append(each)
        if each.fails:
            break
    return kept


def _in_words(sign: Sign, trial: Trial) -> Judged | None:
    policy = trial.policy
    event = _event(trial, sign)
    if sign.finding and not trial.is_doubtful:
        return Judged(sign.finding, True, True, event)

    app, _, _ = (sign.line or "The app").partition(", in ")
    found = hit(sign.rule, text=sign.text.replace("{app}", app, 1))
    if trial.is_doubtful and (sign.finding or policy.refuses(found)):
        text = f"Nothing in the app handles Ctrl-C. If a caller catches it and goes on, that leads to {sign.rule}."
        found = hit("interrupt-not-handled", text=text)
    if policy.waives(found):
        return None
    finding = describe(found, origin=sign.line)
    return Judged(finding, policy.fails(finding), False, event)


def _event(trial: Trial, sign: Sign) -> str:
    """For each variation, the last place that it struck before the sign. For one that lasts, the first."""
    end = trial.steps.index(sign.step) if sign.step else len(trial.steps)
    if sign.finding and sign.step in trial.struck[1:]:
        end -= 1
    by_kind = {}
    for step in trial.struck:
        if step.first_struck is step and trial.steps.index(step) <= end:
            by_kind[step.kind] = f"{step.event()}."
    return " ".join(by_kind.values())
