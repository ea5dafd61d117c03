"""How exactly a client sends back each shape of reply."""

from typing import Literal, NamedTuple

from ..checks.findings import Finding
from .trial import Trial


class Score(NamedTuple):
    """How a client did with one shape."""

    shape: str
    result: Literal["exact", "altered", "rejected", "not tested"]
    reason: str | None = None  # why it was not tested
    finding: Finding | None = None


def score(shape: str, trial: Trial, *, has_tools: bool) -> Score:
    """Only a request that sends the reply back counts as a test."""
    findings = [finding for double in trial.doubles for finding in double.verdict().failures]
    for severity in ("rejected", "altered"):
        for finding in findings:
            if finding.verdict == severity:
                return Score(shape, severity, finding=finding)

    shaped = trial.struck if trial.situation else trial.steps
    if any(step.parent in shaped for step in trial.steps):
        return Score(shape, "exact")
    if not trial.steps:
        return Score(shape, "not tested", "the client sent no request")
    if not shaped:
        return Score(shape, "not tested", next(iter(trial.obstacles.values()), "no reply could have it"))
    if has_tools or shape == "pause-turn":
        return Score(shape, "not tested", "the client never sent the reply back")
    return Score(shape, "not tested", "no follow-up came; pass --tool NAME to start a tool loop")
