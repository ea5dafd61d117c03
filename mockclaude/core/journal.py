"""What has arrived and what was found, and which of it fails the test."""

from collections import deque
from collections.abc import Callable

from ..checks.findings import Finding, describe
from ..checks.review import Policy
from ..checks.rule import hit
from ..replies.received import ReceivedRequest

_MOST_FAILURES_KEPT = 1000


class Journal:
    def __init__(self, policy: Policy, history: int | None) -> None:
        self.policy = policy
        self.requests: deque[ReceivedRequest] = deque(maxlen=history)
        self.findings: deque[Finding] = deque(maxlen=history)
        self.failures: list[Finding] = []  # the earliest, which a long history would otherwise push out
        self.expected: set[str] = set()
        self.count = 0
        self.version = 0  # changes whenever anything here does
        self.refused_any = False
        self.listener: Callable[[ReceivedRequest], None] | None = None
        self._read: list[Finding] = []

    def read_findings(self) -> list[Finding]:
        self._read = list(self.findings)
        return self._read

    def clear(self) -> None:
        """Failures that nobody has read stay, so that a reset between tests cannot hide them."""
        read = set(map(id, self._read))
        self.failures = [finding for finding in self.failures if id(finding) not in read]
        self.requests.clear()
        self.findings.clear()
        self.count = 0
        self.refused_any = False
        self.version += 1

    def add(self, findings: list[Finding], request: ReceivedRequest | None = None) -> None:
        self.version += 1
        for finding in findings:
            self.findings.append(finding)
            if request:
                request.findings.append(finding)
            if self.policy.fails(finding) and (
                self.findings.maxlen is None or len(self.failures) < _MOST_FAILURES_KEPT
            ):
                self.failures.append(finding)

    def answered(self, request: ReceivedRequest, status: int) -> None:
        request.status = status
        self.version += 1
        if self.listener:
            self.listener(request)

    def is_expected(self, finding: Finding) -> bool:
        return not self.expected.isdisjoint((finding.rule, *finding.causes))

    def outcome(self, leftovers: list[Finding]) -> tuple[list[Finding], list[Finding]]:
        """The findings that fail and those that warn. `leftovers` are about what was never used."""
        # What is left after a refusal is its consequence, and would only bury it.
        leftovers = [] if self.refused_any else [each for each in leftovers if each.rule not in self.policy.allow]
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
