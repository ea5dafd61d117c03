"""What may be a choice of the app's author. It fails nothing, unless its rule is forbidden."""

from itertools import pairwise

from ...api.values import as_int
from ..kinds.kind import MANY_ROUNDS
from ..trial import Trial
from .sign import Sign, Signs

_TURNS_TO_JUDGE_A_CACHE = 3


def retries(trial: Trial) -> Signs:
    for step in trial.struck:
        result = step.result
        if result is None or step.strikes > 1:
            continue
        if result.status == 529 and not step.is_retried:
            yield Sign("no-retry", "{app} did not try again. An overload usually passes in seconds.", step, step.line)

        retry = step.sequel
        wanted = float(result.headers.get("retry-after", 0))
        is_timed = trial.instruments is None or (step.scene and step.scene.has_clock)
        if retry and retry.repeats and is_timed and retry.request.model_name == step.request.model_name:
            waited = retry.arrived_at - step.arrived_at
            if waited < 0.9 * wanted and not (step.kind and step.kind.may_take_hours):
                yield Sign("retry-after-ignored", "{app} tried again before that time was up.", step, step.line)


def unbounded_loop(trial: Trial) -> Signs:
    for step in trial.struck:
        if step.strikes == MANY_ROUNDS and step.repeats is None and step.sequel:
            yield Sign("loop-unbounded", f"{{app}} was still going after {MANY_ROUNDS} rounds.", step, step.line)


def repeated_request(trial: Trial) -> Signs:
    if trial.situation:
        return
    for step, again in pairwise(trial.steps):
        is_same = (step.request.history, step.request.fields) == (again.request.history, again.request.fields)
        if is_same and not step.has_failed and step.user_turn == again.user_turn and step.line != again.line:
            text = f"{{app}} sent request {step.number} again, although it had a whole reply."
            yield Sign("request-repeated", text, again, again.line)


def unread_cache(trial: Trial) -> Signs:
    """An app that trims its history writes the cache more than once, but it also reads it."""
    usages = [step.entry.record.usage for step in trial.steps if not step.has_failed]
    if trial.situation or len(usages) < _TURNS_TO_JUDGE_A_CACHE or not trial.steps[-1].parent:
        return
    is_always_written = all(as_int(usage.get("cache_creation_input_tokens")) for usage in usages)
    if is_always_written and not any(as_int(usage.get("cache_read_input_tokens")) for usage in usages):
        text = "Every request writes the prompt cache, and none reads it. claude.assert_cache_hit() says why."
        yield Sign("cache-never-read", text, trial.last_step)
