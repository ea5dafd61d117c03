"""Oracles for a tool that ran when it should not have.

Where the profiler cannot see a tool, as in another process, the result that the app sends is the evidence.
"""

from ...api.blocks import text_of
from ...api.secrets.credentials import snake_case
from ...api.values import Json
from ..kinds.kind import Effect
from ..step import Step, ToolRun
from ..trial import Trial
from ..values import words_of
from .sign import Sign, Signs

_READING_VERBS = ("describe", "fetch", "find", "get", "glob", "grep", "list", "look", "lookup", "read", "search")
_READING_NOUNS = ("fetch", "lookup", "search")  # as in `web_search`


def unfinished(trial: Trial) -> Signs:
    for step in trial.struck:
        assert step.kind
        if not step.calls or _may_be_anothers(trial, step):
            continue
        for call in step.calls:
            run = _seen_run(step, call) or _evident_run(trial, step, call)
            if run is None:
                continue
            if step.kind.leaves_call_unfinished and call is step.calls[-1]:
                yield Sign("side-effect-unfinished", "{app} ran it anyway.", step, run.line)
            elif step.kind.effect is Effect.FAILURE and not step.kind.cancels and _is_lost(trial, step, call):
                text = f"{{app}} had run `{call['name']}` by then, and Claude was never told."
                yield Sign("side-effect-unfinished", text, step, run.line)


def repeated(trial: Trial) -> Signs:
    for index, step in enumerate(trial.steps):
        if not _follows_a_retry(step):
            continue
        for earlier in trial.steps[:index]:
            is_a_detour = earlier.kind is not None and earlier.kind.effect is Effect.DETOUR
            if earlier.beat is not step.beat or is_a_detour or step.has_ancestor(earlier):
                continue
            for call in step.calls:
                again = _run_again(trial, step, call)
                if again and _has_run(trial, earlier, call):
                    text = f"The retry went back behind the call of `{call['name']}`, so that ran a second time."
                    rule = "read-repeated" if _only_reads(call["name"]) else "side-effect-repeated"
                    yield Sign(rule, text, step, again.line)


def _follows_a_retry(step: Step | None) -> bool:
    """Whether it is a retry, or goes on from one."""
    while step and not step.repeats:
        step = step.parent
    return step is not None


def _only_reads(name: str) -> bool:
    """A guess from a tool's name, which is enough to make a second run doubtful."""
    _, _, own_name = name.rpartition("__")  # an MCP server's name may come first
    words = snake_case(own_name).split("_")
    if "and" in words or "or" in words:  # as in `get_or_create`
        return False
    return words[0] in _READING_VERBS or words[-1] in _READING_NOUNS


def _has_run(trial: Trial, step: Step, like: Json) -> bool:
    """Whether the step's call with the same name and input ran to its end."""
    for call in step.calls:
        if (call["name"], call["input"]) == (like["name"], like["input"]):
            is_seen = _seen_run(step, call) is not None
            return is_seen or (not step.has_misfired and _has_its_usual_result(trial, step, call))
    return False


def _run_again(trial: Trial, step: Step, call: Json) -> ToolRun | None:
    """An app may have kept the first result, so a result proves nothing if the tool can be watched."""
    if trial.instruments and trial.instruments.profiler.recognises(call["name"]):
        return _seen_run(step, call)
    return _evident_run(trial, step, call)


def _seen_run(step: Step, call: Json) -> ToolRun | None:
    for run in step.tool_runs:
        if run.call["id"] == call["id"]:
            return run
    return None


def _evident_run(trial: Trial, step: Step, call: Json) -> ToolRun | None:
    if step.sequel and _has_its_usual_result(trial, step, call):
        return ToolRun(call, step.sequel.line)
    return None


def _has_its_usual_result(trial: Trial, step: Step, call: Json) -> bool:
    """An app that turns a call down need not set `is_error`, but it says something else."""
    result = step.result_for(call)
    if result is None or result.get("is_error"):
        return False
    if trial.plain is None:
        return not step.is_diverted
    for plain_step in trial.plain.steps:
        for plain_call in plain_step.calls:
            usual = plain_step.result_for(plain_call)
            if usual and (plain_call["name"], plain_call["input"]) == (call["name"], call["input"]):
                return words_of(text_of(usual.get("content"))) == words_of(text_of(result.get("content")))
    return False


def _is_lost(trial: Trial, step: Step, call: Json) -> bool:
    """An app may run a whole call ahead of the stream's end, if it keeps the call and its result."""
    if step.is_retried:  # it may keep the result for the retry. If not, the call is repeated
        return False
    later = trial.steps[trial.steps.index(step) + 1 :]
    for other in later:
        if any(block.get("tool_use_id") == call["id"] for block in other.request.history.blocks()):
            return False
    return bool(later or trial.endings)


def _may_be_anothers(trial: Trial, step: Step) -> bool:
    """Whether a conversation beside this one was running the same tool."""
    names = {call["name"] for call in step.calls}
    index = trial.steps.index(step)
    for other in trial.steps[:index]:
        is_answered_later = other.sequel is not None and trial.steps.index(other.sequel) > index
        if is_answered_later and any(call["name"] in names for call in other.calls):
            return True
    return False
