"""Findings as a person reads them: where, what differs, what the live API would do, who sent it, how to waive it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from textwrap import indent

from ..api.exceptions import MockClaudeError
from .findings import Finding
from .table import RULES

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_SHOWN = 20
_MOST_IN_A_WARNING = 5
_WAIVABLE_UNMATCHED = ("tool-not-declared", "reply-unused", "recording-unused", "nothing-checked")
_HEADLINES = {
    "rejected": "would be refused by the live API",
    "altered": "changed what the assistant sent",
    "unmatched": "could not be answered",
    "notice": "has a notice",
}
_OWN_HEADLINES = {
    "thinking-config-changed": "changed its thinking configuration",
    "drift-refused": "no longer matches its recording",
}

Waiver = Callable[[str], str]


class CheckFailed(MockClaudeError, AssertionError):
    """Raised by `verify()`. Its text is the report.

    >>> with pytest.raises(CheckFailed, match="echo-thinking-dropped"):
    ...     claude.verify()
    """

    __module__ = "mockclaude"


class MockClaudeWarning(UserWarning):
    """A finding that does not fail the test.

    >>> warnings.simplefilter("error", MockClaudeWarning)  # now it does
    """

    __module__ = "mockclaude"


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def format_finding(finding: Finding, waiver: Waiver | None = None, repeats: int = 0) -> str:
    rule = RULES[finding.rule]
    if finding.request is None:
        head, _, rest = finding.message.partition("\n")
        lines = [rest] if rest else []
    else:
        headline = _OWN_HEADLINES.get(rule.id)
        head, lines = f"request {finding.request} {headline or _HEADLINES[finding.verdict]}", [finding.message]
    if finding.verdict == "rejected":
        lines[0] = f"{rule.status} {lines[0]}"
    if finding.path and finding.path not in finding.message and (finding.verdict == "rejected" or finding.part):
        lines.append(f"At {finding.path}{finding.part and f', {finding.part}'}")
    if rule.consequence:
        lines.append(rule.consequence)
    if repeats:
        lines.append(f"The same in {repeats} later request{'s' * (repeats > 1)}.")
    if finding.origin:
        lines.append(f"Sent from {finding.origin}")
    if waiver and (finding.verdict != "unmatched" or rule.id in _WAIVABLE_UNMATCHED):
        lines.append(
            f"{'If the API has changed' if finding.verdict == 'rejected' else 'If intended'}: {waiver(rule.id)}"
        )
    return printable("\n".join([f"{head} [{finding.rule}]", *(indent(line, "  ") for line in lines)]))


def format_each(findings: Iterable[Finding], waiver: Waiver | None = None, most: int | None = None) -> list[str]:
    """One entry for each distinct finding: a retry, or a history sent again, repeats the same one.

    Past `most`, further findings of a rule are only counted, and every rule still has its first.
    """
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.rule, finding.message), []).append(finding)
    rules = Counter(rule for rule, _ in groups)
    share, seen, entries = max(1, (most or len(groups)) // max(1, len(rules))), Counter[str](), []
    for (rule, _), group in groups.items():
        seen[rule] += 1
        if len(groups) <= (most or len(groups)) or seen[rule] <= share:
            entries.append(format_finding(group[0], waiver, len(group) - 1))
            rules[rule] -= 1
    left_out = ", ".join(f"{count} {rule}" for rule, count in rules.items() if count)
    return entries + [f"... and {rules.total()} more: {left_out}"] * bool(left_out)


def format_report(findings: Iterable[Finding], waiver: Waiver | None = None, most: int = _MOST_SHOWN) -> str:
    findings = list(findings)
    return "\n\n".join(format_each(findings, waiver, most)) if findings else ""


def format_by_rule(findings: Iterable[Finding]) -> dict[str, str]:
    """One text for each rule, as for a warning."""
    by_rule: dict[str, list[Finding]] = {}
    for finding in findings:
        by_rule.setdefault(finding.rule, []).append(finding)
    return {rule: format_report(found, most=_MOST_IN_A_WARNING) for rule, found in by_rule.items()}
