"""What an exploration found, and its words."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import fill, indent

from ..api import documents
from ..api.exceptions import InvalidValue
from ..api.values import Json
from ..checks.findings import Finding
from ..checks.journal import Record
from ..checks.report import format_finding, printable
from .oracles import Judged, cause_of
from .situation import Situation, save_situation, to_text
from .trial import Trial

_MOST_ALSO = 6
_WIDTH = 118


@dataclass(frozen=True)
class Hints:
    """How a host's user repeats a situation, and waives a rule."""

    repeat: Callable[[str], str]
    waive: Callable[[str], str]


@dataclass
class Cause:
    """One distinct fault, or one piece of advice, with the smallest situation that shows it."""

    finding: Finding
    situation: str  # as `situation=` takes it
    event: str  # what that did, in sentences
    also: list[Situation] = field(default_factory=list, repr=False)  # others that show the same
    saved_as: Path | None = None
    is_about_a_request: bool = field(default=False, repr=False)
    variations: Situation = field(default=(), repr=False)
    records: Sequence[Record] = field(default=(), repr=False)

    @classmethod
    def of(cls, judged: Judged, trial: Trial) -> "Cause":
        return cls(
            judged.finding,
            to_text(trial.situation),
            judged.event,
            is_about_a_request=judged.is_about_a_request,
            variations=trial.situation,
            records=[step.entry.record for step in trial.steps],
        )

    @property
    def rule(self) -> str:
        return self.finding.rule

    @property
    def line(self) -> str | None:
        """Of the app, such as "agent.py:93, in ask"."""
        return self.finding.origin

    @property
    def key(self) -> str:
        """The same for the same cause in another test."""
        return cause_of(self.finding)

    @property
    def headline(self) -> str:
        first_line, _, _ = self._account(None).partition("\n")
        return first_line

    def to_text(self, hints: Hints) -> str:
        lines = []
        if not self.is_about_a_request and self.line and self.line.partition(", in ")[0] not in self.finding.message:
            lines.append(f"At {self.line}")
        if self.also:
            lines.append(f"Also in: {_listed([to_text(each) for each in self.also])}")
        lines.append(f"To repeat: {hints.repeat(self.situation)}")
        if self.saved_as:
            lines.append(f"Saved as {self.saved_as}")
        if not self.is_about_a_request:
            lines.append(f"If intended: {hints.waive(self.rule)}")
        return printable(self._account(hints) + "\n" + indent("\n".join(lines), "  "))

    def _account(self, hints: Hints | None) -> str:
        if not self.is_about_a_request:
            return printable(f"{self.event} {self.finding.message} [{self.rule}]".lstrip())
        text = format_finding(self.finding, hints.waive if hints else None)
        if self.event:
            return printable(f"{self.event} Then {text}")
        return text

    def to_json(self) -> Json:
        return {
            "rule": self.rule,
            "situation": self.situation,
            "event": self.event,
            "message": self.finding.message,
            "line": self.line,
            "also": [to_text(each) for each in self.also],
        }

    def save(self, folder: Path, prefix: str = "") -> None:
        """Writes the situation, and beside it the replies of its run as a scenario."""
        from ..views.scenario import scenario_text  # it imports pydantic

        stem = re.sub(r"[^\w-]+", "-", f"{prefix} {self.situation}").strip("-")[-150:]
        self.saved_as = folder / f"{stem}.json"
        folder.mkdir(parents=True, exist_ok=True)
        save_situation(self.variations, self.saved_as, self.event)
        try:
            scenario = scenario_text(self.records)
        except InvalidValue:  # no request was answered
            return
        documents.write_atomically(folder / f"{stem}.scenario.yaml", scenario)


@dataclass
class Report:
    """What `probe` returns.

    >>> report = mockclaude.probe(start, tools=["get_weather"])
    >>> [(cause.rule, cause.situation) for cause in report.advice]
    [('no-retry', 'overloaded@1')]
    """

    faults: list[Cause] = field(default_factory=list)
    advice: list[Cause] = field(default_factory=list)
    runs: int = 0
    tried: list[Situation] = field(default_factory=list, repr=False)
    not_tried: dict[str, str] = field(default_factory=dict, repr=False)  # why, by the situation's name
    unconfirmed: list[Situation] = field(default_factory=list, repr=False)  # each showed a fault once, and not again
    hints: Hints = field(default=Hints('situation="{}"'.format, 'allow=["{}"]'.format), repr=False)

    def __str__(self) -> str:
        parts = [cause.to_text(self.hints) for cause in self.faults]
        if self.advice:
            parts.append(advice_text([f"{cause.headline} ({cause.situation})" for cause in self.advice]))
        parts.append(self.coverage_text())
        return "\n\n".join(parts)

    def coverage_text(self) -> str:
        kinds = [variation.kind.name for situation in self.tried for variation in situation]
        counts = f"{plural(len(self.faults), 'fault')} in {plural(len(self.tried), 'situation')}"
        lines = [f"{counts}, {plural(self.runs, 'run')}.", coverage_text(kinds, self.not_tried)]
        if self.unconfirmed:
            lines.append(f"Showed a fault once, and not again: {_listed(list(map(to_text, self.unconfirmed)))}")
        return "\n".join(filter(None, lines))

    def to_json(self) -> Json:
        return {
            "faults": [cause.to_json() for cause in self.faults],
            "advice": [cause.to_json() for cause in self.advice],
            "runs": self.runs,
            "tried": list(map(to_text, self.tried)),
            "not_tried": self.not_tried,
        }


def advice_text(headlines: Sequence[str]) -> str:
    return "Advice, which fails nothing:\n" + indent("\n".join(headlines), "  ")


def coverage_text(tried: Sequence[str], not_tried: dict[str, str]) -> str:
    """Which kinds were tried, and why the others were not."""
    by_reason = defaultdict(list)
    for name, reason in not_tried.items():
        by_reason[reason].append(name)
    lines = [f"Not tried, since {reason}: {', '.join(names)}" for reason, names in by_reason.items()]
    if tried:
        lines.insert(0, f"Tried: {', '.join(dict.fromkeys(tried))}")
    return printable("\n".join(fill(line, _WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in lines))


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}s"


def _listed(names: Sequence[str]) -> str:
    text = " ".join(names[:_MOST_ALSO])
    if len(names) > _MOST_ALSO:
        text += f" and {len(names) - _MOST_ALSO} more"
    return text
