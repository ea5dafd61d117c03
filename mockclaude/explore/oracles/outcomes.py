"""Oracles for what the app makes of its replies.

A failed assertion alone proves nothing: an app may rightly log a retry, or bill a reply that was cut. So each of these
needs evidence, in what the app returned or in the values that the assertion compared.
"""

from ...api.values import ABSENT
from ...checks.findings import excerpt
from ..endings import Ending, Nature
from ..kinds.kind import Effect
from ..step import Step
from ..trial import Trial
from ..values import strings_of, words_of
from .sign import Sign, Signs

_SHORTEST_EVIDENCE = 4  # characters


def abandoned_pause(trial: Trial) -> Signs:
    for step in trial.struck:
        is_paused = step.message.get("stop_reason") == "pause_turn"
        if is_paused and step.strikes == 1 and _is_returned_as_it_is(trial, step):
            yield Sign("pause-abandoned", "The app took that for the answer.", step, step.returned_at or step.line)


def part_taken_for_the_whole(trial: Trial) -> Signs:
    for step in trial.struck:
        if not (step.is_diverted and _part_of(step) and _is_returned_as_it_is(trial, step)):
            continue
        text = f"The app returned {excerpt(_part_of(step))}, as if that were the whole answer."
        line = step.returned_at or step.line
        if step.has_failed and step.kind and not step.kind.cancels:
            yield Sign("failed-reply-used", text, step, line)
        elif not step.has_failed:
            yield Sign("cut-reply-used", text, step, line)


def repeated_question(trial: Trial) -> Signs:
    for step in trial.struck:
        retry = step.sequel
        if retry is None or retry.repeats is not step or trial.is_asked_twice(step):
            continue
        history = retry.request.history
        is_twice = history.message.digest == history.parent.message.digest and history.message.role == "user"
        if is_twice and history.parent.digest == step.request.history.digest:
            yield Sign("outcome-wrong", "The retry from {app} holds the user's message twice.", retry, retry.line)


def wrong_outcome(trial: Trial) -> Signs:
    """Only where the app had every scripted reply in the end."""
    if not trial.struck or not all(map(_has_had_its_reply, trial.struck)) or trial.has_left_its_script(trial.last_step):
        return
    assertion = _failed_assertion(trial)
    is_tested = trial.instruments is not None and trial.instruments.cast.test is not None
    if is_tested and assertion is None:
        return

    for step in trial.steps:
        if step.is_diverted or step.calls:
            continue
        if text := _what_is_wrong(trial, step, assertion):
            yield Sign("outcome-wrong", text, step, step.returned_at or step.line)
            return
    if assertion is None:
        return
    if _differs_in_substance(trial, assertion):
        text = f"The message was the same, but the test's assertion failed: {assertion.text}"
        yield Sign("outcome-wrong", text, assertion.step, trial.steps[-1].line)
    elif not any(step.kind and step.kind.effect is Effect.ADDITION for step in trial.struck):
        text = f"The app had the whole answer in the end, but the test failed: {assertion.text}"
        yield Sign("assertion-failed", text, assertion.step, assertion.line)


def _what_is_wrong(trial: Trial, step: Step, assertion: Ending | None) -> str | None:
    """With the outcome of a step whose reply was whole."""
    shown = [step.outcome] if trial.instruments else []  # a command cannot take back what it has printed
    if assertion:
        shown += assertion.compared
    part = step.after.text if step.after else ""
    if len(part.strip()) >= _SHORTEST_EVIDENCE and any(
        part + step.text in "".join(strings_of(value)) for value in shown
    ):
        return f"The retry got the whole reply, but the outcome still holds {excerpt(part)} from the failed attempt."

    usual = step.beat and trial.counterpart(step, step.beat.offer)
    if not usual or step.outcome is ABSENT or usual.outcome is ABSENT:
        return None
    answer = words_of(usual.text)
    returned = "".join(strings_of(step.outcome))
    if answer <= words_of(usual.outcome) and not all(word in returned.casefold() for word in answer):
        return f"The whole answer arrived, but the outcome lacks some or all of it: {excerpt(returned or step.outcome)}"
    return None


def _differs_in_substance(trial: Trial, assertion: Ending) -> bool:
    """A test may count a stream's pieces, or list them. Their sum does not depend on the framing."""
    if not all(step.kind and step.kind.keeps_message for step in trial.struck) or len(assertion.compared) != 2:
        return False
    left, right = map(strings_of, assertion.compared)
    if not (left and right) or "".join(left) in "".join(right) or "".join(right) in "".join(left):
        return False
    scripted = words_of([step.blocks for step in trial.steps])
    return bool((words_of("".join(left)) ^ words_of("".join(right))) & scripted) and len(left) == len(right)


def _has_had_its_reply(step: Step) -> bool:
    assert step.kind
    if step.kind.effect is Effect.FAILURE:
        return step.is_retried and not step.kind.may_take_hours  # an app may drop an answer that comes so late
    return step.kind.effect in (Effect.FORM, Effect.ADDITION) and not step.kind.may_end_a_chat


def _part_of(step: Step) -> str:
    """The text that got through, if that is only the start of the scripted text."""
    if step.scene is None or len(step.text.strip()) < _SHORTEST_EVIDENCE:
        return ""
    whole = "".join(block["text"] for block in step.scene.blocks if block["type"] == "text")
    if whole.startswith(step.text) and whole.strip() != step.text.strip():
        return step.text
    return ""


def _is_returned_as_it_is(trial: Trial, step: Step) -> bool:
    """Whether the outcome is the reply's text and no more. Anything else may be the app's way of saying so."""
    if not isinstance(step.outcome, str) or step.outcome.strip() != step.text.strip():
        return False
    assertion = _failed_assertion(trial)
    if assertion and assertion.compared and step.text.strip():
        return any(step.text.strip().casefold() in text.casefold() for text in strings_of(list(assertion.compared)))
    return not any(ending.step is step and ending.nature is not Nature.ASSERTION for ending in trial.endings)


def _failed_assertion(trial: Trial) -> Ending | None:
    for ending in trial.endings:
        if ending.nature is Nature.ASSERTION:
            return ending
    return None
