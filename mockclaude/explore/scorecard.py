"""How exactly a client sends back each shape of reply."""

from collections import Counter
from collections.abc import Sequence
from textwrap import indent
from typing import Literal, NamedTuple

from ..api.values import Json
from ..checks.findings import Finding
from ..checks.report import printable
from ..replies.fitting import why_no_thinking
from ..replies.shapes import BY_NAME
from .trial import Trial


class Score(NamedTuple):
    """How a client did with one shape."""

    shape: str
    result: Literal["exact", "altered", "rejected", "not tested"]
    reason: str | None = None  # why it was not tested
    finding: Finding | None = None
    exit_status: int = 0  # of the command
    said: str = ""  # the last lines of its output

    @property
    def output(self) -> str | None:
        """What the command said, if it failed and no finding explains that."""
        if self.exit_status and not self.finding:
            return self.said
        return None

    @property
    def line(self) -> str:
        details = []
        if self.finding:
            details.append(f"[{self.finding.rule}]")
        if self.reason:
            details.append(self.reason)
        if self.exit_status and not self.finding:
            details.append(f"the command exited with {self.exit_status}")
        return f"{self.shape:<24}{self.result:<12}{'; '.join(details)}".rstrip()

    def to_json(self) -> Json:
        return {
            "shape": self.shape,
            "result": self.result,
            "reason": self.reason,
            "finding": self.finding and self.finding.to_json(),
            "exit_status": self.exit_status,
            "output": self.output,
        }


def score(shape: str, trial: Trial, *, has_tools: bool) -> Score:
    """Only a request that sends the reply back counts as a test."""
    findings = [finding for double in trial.doubles for finding in double.verdict().failures]
    for severity in ("rejected", "altered"):
        for finding in findings:
            if finding.verdict == severity:
                return Score(shape, severity, finding=finding)

    shaped = trial.struck if trial.situation else trial.steps
    obstacles = [why_no_thinking(step.request) for step in shaped]
    if obstacles and all(obstacles) and not BY_NAME[shape].on_server:  # it is thinking that is hard to send back
        return Score(shape, "not tested", obstacles[0])
    if any(step.parent in shaped for step in trial.steps):
        return Score(shape, "exact")
    if not trial.steps:
        return Score(shape, "not tested", "the client sent no request")
    if not shaped:
        return Score(shape, "not tested", next(iter(trial.obstacles.values()), "no reply could have it"))
    if has_tools or shape == "pause-turn":
        return Score(shape, "not tested", "the client never sent the reply back")
    return Score(shape, "not tested", "no follow-up came; pass --tool NAME to start a tool loop")


def scorecard_text(scores: Sequence[Score], *, with_findings: bool) -> str:
    """A line for each shape, and the counts. The command's output is shown once."""
    first_with_output = next((each for each in scores if each.output), None)
    lines = []
    for each in scores:
        lines.append(each.line)
        if each.finding and with_findings:
            lines.append(indent(each.finding.message, "    "))
        if each is first_with_output:
            lines.append(indent(each.said, "    "))
    counts = Counter(each.result for each in scores)
    lines += ["", ", ".join(f"{count} {result}" for result, count in counts.items())]
    return printable("\n".join(lines))


def scorecard_json(scores: Sequence[Score]) -> Json:
    return {"shapes": [each.to_json() for each in scores], "summary": Counter(each.result for each in scores)}
