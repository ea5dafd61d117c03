"""Findings as a person reads them: where, what differs, what the live API would do, who sent it, how to waive it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from textwrap import indent
from typing import Any

from ..api.exceptions import MockClaudeError
from .findings import Finding
from .table import RULES

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_SHOWN = 20
_MOST_IN_A_WARNING = 5
_WAIVABLE_UNMATCHED = (
    "tool-not-declared",
    "reply-unused",
    "recording-unused",
    "nothing-checked",
    "tool-result-changed",
)
_HEADLINES = {
    "rejected": "would be refused by the live API",
    "altered": "changed what the assistant sent",
    "unmatched": "could not be answered",
    "notice": "has a notice",
}
_OWN_HEADLINES = {
    "thinking-config-changed": "changed its thinking configuration",
    "drift-refused": "no longer matches its recording",
    "tool-result-changed": "no longer matches its scenario",
}

Waiver = Callable[[str], str]


class CheckFailed(MockClaudeError, AssertionError):
    """Raised by `verify()`. Its text is the report.

    >>> with pytest.raises(CheckFailed, match="echo-thinking-dropped"):
    ...     claude.verify()
    """

    __module__ = "mockclaude"
    report: Any = None  # from `probe`, what it found


class MockClaudeWarning(UserWarning):
    """A finding that does not fail the test.

    >>> warnings.simplefilter("error", MockClaudeWarning)  # now it does
    """

    __module__ = "mockclaude"


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def format_finding(finding: Finding, waiver: Waiver | None = None, repeats: int = 0) -> str:
    """`waiver` spells how to switch a rule off. `repeats` counts the later requests with the same finding."""
    rule = RULES[finding.rule]
    headline, lines = _opening(finding)
    is_rejected = finding.verdict == "rejected"
    if is_rejected:
        lines[0] = f"{rule.status} {lines[0]}"

    is_placed = finding.path in finding.message
    if finding.part and not is_placed:
        lines.append(f"At {finding.path}, {finding.part}")
    elif is_rejected and not is_placed:
        lines.append(f"At {finding.path}")

    if rule.consequence:
        lines.append(rule.consequence)
    if repeats == 1:
        lines.append("The same in 1 later request.")
    elif repeats:
        lines.append(f"The same in {repeats} later requests.")
    if finding.origin:
        lines.append(f"Sent from {finding.origin}")

    if waiver and is_rejected:
        lines.append(f"If the API has changed: {waiver(rule.id)}")
    elif waiver and (finding.verdict != "unmatched" or rule.id in _WAIVABLE_UNMATCHED):
        lines.append(f"If intended: {waiver(rule.id)}")

    text = f"{headline} [{finding.rule}]"
    for line in lines:
        text += "\n" + indent(line, "  ")
    return printable(text)


def _opening(finding: Finding) -> tuple[str, list[str]]:
    """The headline, and what is left of the message."""
    if finding.request is not None:
        outcome = _OWN_HEADLINES.get(finding.rule) or _HEADLINES[finding.verdict]
        return f"request {finding.request} {outcome}", [finding.message]
    headline, _, rest = finding.message.partition("\n")
    if rest:
        return headline, [rest]
    return headline, []


def format_each(findings: Iterable[Finding], waiver: Waiver | None = None, most: int | None = None) -> list[str]:
    """One entry for each distinct finding: a retry, or a history sent again, repeats the same one.

    Past `most`, further findings of a rule are only counted, and every rule still has its first.
    """
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.rule, finding.message), []).append(finding)
    totals = Counter(rule for rule, _ in groups)
    most_of_a_rule = len(groups)
    if most and len(groups) > most:
        most_of_a_rule = max(1, most // len(totals))

    entries = []
    shown: Counter[str] = Counter()
    for first, *repeats in groups.values():
        if shown[first.rule] < most_of_a_rule:
            shown[first.rule] += 1
            entries.append(format_finding(first, waiver, len(repeats)))

    left_out = totals - shown
    if left_out:
        counts = ", ".join(f"{count} {rule}" for rule, count in left_out.items())
        entries.append(f"... and {left_out.total()} more: {counts}")
    return entries


def format_report(findings: Iterable[Finding], waiver: Waiver | None = None, most: int = _MOST_SHOWN) -> str:
    return "\n\n".join(format_each(findings, waiver, most))


def format_by_rule(findings: Iterable[Finding]) -> dict[str, str]:
    """One text for each rule, as for a warning."""
    by_rule: dict[str, list[Finding]] = {}
    for finding in findings:
        by_rule.setdefault(finding.rule, []).append(finding)
    return {rule: format_report(found, most=_MOST_IN_A_WARNING) for rule, found in by_rule.items()}
