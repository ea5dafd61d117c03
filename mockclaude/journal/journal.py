"""What has arrived and what was found, and which of it fails the test."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from ..checks.findings import Finding, describe
from ..checks.policy import Policy
from ..checks.rule import Hit, hit
from .records import Entry, Record

_MOST_FAILURES_KEPT = 1000


class Journal:
    def __init__(self, policy: Policy, history: int | None) -> None:
        self.policy = policy
        self.entries: deque[Entry] = deque(maxlen=history)
        self.findings: deque[Finding] = deque(maxlen=history)
        self.failures: list[Finding] = []  # the earliest, which a long history would otherwise push out
        self.expected: set[str] = set()
        self.count = 0
        self.version = 0  # changes whenever anything here does
        self.refused_any = False
        self.listener: Callable[[Record], None] | None = None
        self._read: list[Finding] = []

    def read_findings(self) -> list[Finding]:
        self._read = list(self.findings)
        return self._read

    def acknowledge(self) -> None:
        self.failures, self.expected = [], set()

    def clear(self) -> None:
        """Failures that nobody has read stay, so that a reset between tests cannot hide them."""
        read = set(map(id, self._read))
        self.failures = [
            finding for finding in self.failures if id(finding) not in read and not self.is_expected(finding)
        ]
        self.expected = set()
        self.entries.clear()
        self.findings.clear()
        self.count = 0
        self.refused_any = False
        self.version += 1

    def records(self) -> list[Record]:
        return [entry.record for entry in self.entries]

    def next_number(self) -> int:
        self.count += 1
        return self.count

    def open(self, record: Record) -> Entry:
        self.entries.append(Entry(record))
        return self.entries[-1]

    def amend(self, entry: Entry, **facts: Any) -> None:
        entry.record = entry.record._replace(**facts)
        self.version += 1
        if "result" in facts and self.listener:
            self.listener(entry.record)

    def add(self, entry: Entry | None, findings: Sequence[Finding]) -> None:
        if entry:
            self.amend(entry, findings=(*entry.record.findings, *findings))
        self.findings += findings
        if self.findings.maxlen is None or len(self.failures) < _MOST_FAILURES_KEPT:
            self.failures += filter(self.policy.fails, findings)

    def is_expected(self, finding: Finding) -> bool:
        return not self.expected.isdisjoint((finding.rule, *finding.causes))

    def outcome(self, unused: list[Hit]) -> tuple[list[Finding], list[Finding]]:
        """The findings that fail and those that warn. `unused` are about what was never used."""
        # What is left after a refusal is its consequence, and would only bury it.
        leftovers = [] if self.refused_any else [describe(each) for each in unused if not self.policy.waives(each)]
        everything = [*self.findings, *leftovers]
        fired = {rule for finding in everything for rule in (finding.rule, *finding.causes)}
        missing = [
            describe(hit("expected-not-found", text=f"{rule} was expected, but never fired"))
            for rule in sorted(self.expected - fired)
        ]
        failing = [*self.failures, *filter(self.policy.fails, leftovers)]
        warnings = [finding for finding in everything if not self.policy.fails(finding)]
        return (
            [finding for finding in failing if not self.is_expected(finding)] + missing,
            [finding for finding in warnings if not self.is_expected(finding)],
        )
