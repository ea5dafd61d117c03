"""The outcome of a run. Every host gets its report and its exit status from here."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from .findings import Finding, describe
from .policy import Policy
from .report import MockClaudeWarning, format_by_rule, format_report
from .rule import hit

_MOST_REMEMBERED = 10_000


@dataclass(frozen=True)
class Verdict:
    """What fails a run, what is only worth a notice, and how much was checked. Verdicts add up."""

    failures: tuple[Finding, ...] = ()
    notices: tuple[Finding, ...] = ()
    requests: int = 0  # for the API's routes
    echoes: int = 0  # requests whose last assistant turn was compared with the reply that it came from
    refused_any: bool = False

    def __add__(self, other: "Verdict") -> "Verdict":
        return Verdict(
            self.failures + other.failures,
            self.notices + other.notices,
            self.requests + other.requests,
            self.echoes + other.echoes,
            self.refused_any or other.refused_any,
        )

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def exit_status(self) -> int:
        if self.passed:
            return 0
        return 1

    def counts(self) -> "Verdict":
        """With none of its findings."""
        return replace(self, failures=(), notices=())

    def where(self, is_kept: Callable[[Finding], bool]) -> "Verdict":
        """With only some of its findings."""
        failures = tuple(filter(is_kept, self.failures))
        notices = tuple(filter(is_kept, self.notices))
        return replace(self, failures=failures, notices=notices)

    def needing_traffic(self, policy: Policy, advice: str) -> "Verdict":
        """Checking nothing is not passing. `advice` says why no request may have come."""
        nothing = hit("nothing-checked", advice=advice)
        if self.requests or policy.waives(nothing):
            return self
        return replace(self, failures=(describe(nothing), *self.failures))


def _warn(rule: str, text: str) -> None:
    warnings.warn(text, MockClaudeWarning, stacklevel=6)


class Reporter:
    """Tells a test of each finding once, since a test may ask for a verdict more than once.

    `waiver` spells how its user switches a rule off, with {} for the rule. `warn` takes a rule and its notices.
    """

    # Of every reporter in the process. By this a test runner knows that a double which it never saw checked something.
    reports_on_traffic: ClassVar[int] = 0

    def __init__(self, waiver: str, warn: Callable[[str, str], None] = _warn) -> None:
        self.warn = warn
        self.told: list[Finding] = []
        self._waiver = waiver

    def report(self, verdict: Verdict, *, again: bool = False) -> str:
        """The text of the failures, which is empty if there are none. Unless `again`, only of those that are new."""
        if verdict.requests:
            Reporter.reports_on_traffic += 1
        new = verdict.where(lambda finding: finding not in self.told)
        self.told = [*self.told, *new.failures, *new.notices][-_MOST_REMEMBERED:]
        failures = new.failures
        if again:
            failures = verdict.failures
        report = format_report(failures, self._waiver.format)
        if not report:  # where warnings are errors, one must not take the place of the report
            for rule, text in format_by_rule(new.notices).items():
                self.warn(rule, text)
        return report
