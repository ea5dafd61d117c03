"""Oracles for a request that breaks a rule, a crash, a hang, and a session that no longer works."""

from ..director import MOST_ATTEMPTS
from ..endings import Nature
from ..step import Step
from ..trial import Trial
from .sign import Sign, Signs

_TOO_LONG = 2 * 3600  # seconds. The SDK's timeout is ten minutes


def broken_rules(trial: Trial) -> Signs:
    steps = {id(finding): step for step in trial.steps for finding in step.entry.record.findings}
    for double in trial.doubles:
        for finding in double.verdict().failures:
            if trial.struck and finding.rule == "expected-not-found":
                continue
            yield Sign(finding.rule, "", steps.get(id(finding), trial.last_step), finding.origin, finding)


def endings(trial: Trial) -> Signs:
    for ending in trial.endings:
        step, line = ending.step, ending.line
        if trial.has_left_its_script(step):
            continue
        if ending.nature is Nature.CRASH:
            yield Sign("crash", "{app} crashed with " + ending.text, step, line)
        elif ending.nature is Nature.STUCK:
            yield Sign(
                "hang", "{app} then made no headway, and was stopped.", step, line or (step.line if step else None)
            )
        elif ending.nature is Nature.WAITING:
            yield Sign("long-wait", "{app} was still waiting when the run was stopped.", step, line)
        elif ending.nature is Nature.TOOL_ERROR:
            text = "The tool's exception ended the turn. Sent as a result with is_error, it would let Claude go on."
            yield Sign("tool-error-escaped", text, step)


def endless_retries(trial: Trial) -> Signs:
    for step in trial.struck:
        if step.repeats and step.strikes == MOST_ATTEMPTS and step.is_retried:
            yield Sign("hang", f"{{app}} was still asking again after {MOST_ATTEMPTS} attempts.", step, step.line)


def endless_waits(trial: Trial) -> Signs:
    if trial.instruments is None:
        return
    wait = trial.instruments.clock.longest_wait
    for step in trial.struck:
        if not (step.kind and step.kind.may_take_hours):
            continue
        seconds = _until_the_next_request(trial, step)
        if seconds < _TOO_LONG:
            continue
        line = wait.line or step.line
        is_a_stall = step.entry.record.status == 200
        if is_a_stall:
            yield Sign("hang", "{app} waited for hours, with no timeout.", step, line)
        elif step.sequel and step.sequel.request.headers.get("x-stainless-retry-count", "0") != "0":
            yield Sign("long-wait", "The SDK slept for all of that time, and nothing in the app limits it.", step)
        else:
            yield Sign("hang", f"{{app}} slept for {seconds / 3600:.0f} hours.", step, line)


def _until_the_next_request(trial: Trial, step: Step) -> float:
    """Or until the app ended, or its turn did."""
    if step.sequel and step.sequel.user_turn == step.user_turn:
        return step.sequel.arrived_at - step.arrived_at
    assert trial.instruments
    return trial.instruments.clock.longest_wait.seconds


def silent_session(trial: Trial) -> Signs:
    """After a fault that passes, the user's later turns never reach Claude, though they did in the plain run."""
    if not (trial.is_chat and trial.plain and trial.struck):
        return
    if not all(step.kind and step.kind.passes for step in trial.struck):
        return
    last = trial.steps[-1]
    missed = {step.user_turn for step in trial.plain.steps if last.user_turn < step.user_turn <= trial.user_turn}
    if len(missed) < 2 or last.user_turn != trial.struck[-1].user_turn:
        return
    text = f"None of the user's next {len(missed)} messages reached Claude, even an hour later."
    ending = trial.endings[-1] if trial.endings else None
    if ending and len(trial.endings) > 1:
        text += f" The last raised {ending.text}"
    yield Sign("session-broken", text, last)
