"""What has arrived and what was found, and which of it fails the test."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..api.conversation.prompt_cache import CacheUse
from ..api.conversation.request import Request
from ..api.conversation.weight import Scale, weight_of
from ..api.http import HttpRequest, Progress
from ..api.results import Result
from ..api.secrets.hiding import Secrets
from ..api.values import Json, as_dict
from .findings import Finding, describe
from .policy import Policy
from .rule import Hit, hit
from .verdict import Verdict

_MOST_FAILURES_KEPT = 1000
_LONGEST_BODY_KEPT = 32 << 10  # unlike a `Request`, bytes share nothing with the turns before


class Sent(NamedTuple):
    """A request as it came, before a platform put it in the Messages API's words."""

    path: str
    query: str
    headers: Mapping[str, str]
    body: bytes | None  # None where it was not kept

    @classmethod
    def of(cls, http: HttpRequest, *, keep_body: bool) -> "Sent":
        is_upload = http.headers.get("content-type", "").startswith("multipart/")
        is_long = http.too_large or len(http.body) > _LONGEST_BODY_KEPT
        body = None
        if keep_body and not is_upload and not is_long:
            body = http.body
        return cls(http.path, http.query, http.headers, body)


class Record(NamedTuple):
    """One request, and what has come of it so far.

    It shares its values with the ledger, so whoever hands one to a user copies it.
    """

    number: int
    method: str
    path: str
    request: Request
    secrets: Secrets  # to hide wherever it is shown
    platform: str
    cloud_model: str = ""  # the model as a cloud's URL or body names it
    part: str = ""  # for an entry of a batch: which, and of which
    findings: tuple[Finding, ...] = ()
    source: str | None = None  # who answered, such as "reply 2 of the queue"
    result: Result | None = None  # None while it waits
    response: Json | None = None  # the message that answered it, or what else a recording or a count gave
    cache: CacheUse = CacheUse()
    is_estimated: bool = False  # the double has counted some of its tokens itself
    sent: Sent | None = None  # None for an entry of a batch
    arrived_at: float = 0  # by the wall clock, on a server that outlives a test

    @property
    def status(self) -> int | None:
        if self.result is None:
            return None
        return self.result.status

    @property
    def usage(self) -> Json:
        return as_dict(as_dict(self.response).get("usage"))

    @property
    def own_weight(self) -> int:
        """The bytes that it holds beside its request."""
        weight = 0
        if self.result:
            weight += weight_of(self.result.body) + weight_of(self.result.events)
        if self.sent and self.sent.body:
            weight += len(self.sent.body)
        return weight


@dataclass(eq=False, slots=True)
class Entry:
    """A request's line in the journal. Each step of its call puts a fuller record in it."""

    record: Record
    arrived_at: float = 0.0  # by the double's clock, with the time that has really passed
    is_added: bool = False  # a situation added this attempt, so the test does not count it
    progress: Progress = Progress()  # noqa: RUF009  # a tuple. An adapter replaces it, without the double's lock


class WaitingReply(NamedTuple):
    """A queued reply, as it is listed."""

    id: str
    number: int
    summary: str
    uses_left: int | None  # None is any number


class QueueCopy(NamedTuple):
    """The queue at one moment."""

    waiting: int
    first: tuple[WaitingReply, ...]  # there may be thousands, so only the next ones are listed


class JournalCopy(NamedTuple):
    """A journal at one moment, for a view to read without the double's lock."""

    version: object  # equal only for the same journal in the same state
    records: list[Record]
    failures: list[Finding]
    queue: QueueCopy
    policy: Policy


def without_values(finding: Finding) -> Finding:
    """With its words, and none of the request's or the reply's values, which may be large."""
    if not finding.changes and finding.sides == (None, None):
        return finding
    return replace(finding, changes=(), labels=(), sides=(None, None), account=finding.message)


class Journal:
    """A double's requests and findings. It outlasts a reset, as the failures that nobody has read must."""

    def __init__(self, policy: Policy, history: int | None, listener: Callable[[Record], None] | None = None) -> None:
        self.policy = policy
        self.entries: deque[Entry] = deque(maxlen=history)
        self.findings: deque[Finding] = deque(maxlen=history)
        self.failures: list[Finding] = []  # the earliest, which a long history would otherwise push out
        self.expected: set[str] = set()
        self.count = 0
        self.version = 0  # changes whenever anything here does
        self.refused_any = False
        self.requests = 0  # for the API's routes, since before any reset
        self.echoes = 0  # likewise
        self.listener = listener
        self._read: list[Finding] = []

    def read_findings(self) -> list[Finding]:
        self._read = list(self.findings)
        return self._read

    def acknowledge(self) -> None:
        self.failures = []
        self.expected = set()

    def clear(self) -> None:
        """Failures that nobody has read stay, so that a reset between tests cannot hide them."""
        read = set(map(id, self._read))
        unread = []
        for finding in self.failures:
            if id(finding) in read or self.is_expected(finding):
                continue
            # A test that starts with a reset needs nothing of what an evicted session lost.
            if finding.rule != "session-evicted":
                unread.append(finding)
        self.failures = unread
        self.expected = set()
        self.entries.clear()
        self.findings.clear()
        self.count = 0
        self.refused_any = False
        self.version += 1

    def lighten(self, share: float) -> Scale:
        """Forgets this share of the entries, but never the newest, and weighs the rest. Every finding stays."""
        count = min(math.ceil(len(self.entries) * share), len(self.entries) - 1)
        for _ in range(count):
            self.entries.popleft()

        kept = Scale()
        findings: set[int] = set()
        for record in self.records():
            kept.add(record.request)
            kept.total += record.own_weight
            findings.update(map(id, record.findings))
        self._strip_findings(but=findings)
        self.version += 1
        return kept

    def _strip_findings(self, but: set[int]) -> None:
        """One finding may be in all three lists, and `clear` knows it by its identity."""
        stripped = {}
        for finding in [*self.findings, *self.failures, *self._read]:
            if id(finding) not in but:
                stripped[id(finding)] = without_values(finding)

        def swapped(findings: Iterable[Finding]) -> list[Finding]:
            return [stripped.get(id(finding), finding) for finding in findings]

        self.findings = deque(swapped(self.findings), self.findings.maxlen)
        self.failures = swapped(self.failures)
        self._read = swapped(self._read)

    def records(self) -> list[Record]:
        return [entry.record for entry in self.entries]

    def next_number(self) -> int:
        self.count += 1
        return self.count

    def open(self, record: Record, arrived_at: float = 0.0) -> Entry:
        if record.path.startswith("/v1/"):
            self.requests += 1
        self.entries.append(Entry(record, arrived_at))
        return self.entries[-1]

    def replace_newest(self, entry: Entry) -> None:
        """With one that holds the same record in another way."""
        self.entries[-1] = entry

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

    def copy(self, queue: QueueCopy, earlier: JournalCopy | None) -> JournalCopy:
        version = (self, self.version, self.count, queue)
        if earlier and earlier.version == version:
            return earlier
        return JournalCopy(version, self.records(), list(self.failures), queue, self.policy)

    def verdict(self, unused: list[Hit]) -> Verdict:
        """`unused` are the hits about what was scripted or recorded, and never used."""
        leftovers = self._leftovers(unused)
        everything = [*self.findings, *leftovers]

        failures = []
        for finding in [*self.failures, *filter(self.policy.fails, leftovers)]:
            if not self.is_expected(finding):
                failures.append(finding)
        failures += self._expected_in_vain(everything)

        notices = []
        for finding in everything:
            if not self.policy.fails(finding) and not self.is_expected(finding):
                notices.append(finding)
        return Verdict(tuple(failures), tuple(notices), self.requests, self.echoes, self.refused_any)

    def _leftovers(self, unused: list[Hit]) -> list[Finding]:
        if self.refused_any:  # what is left after a refusal is its consequence, and would only bury it
            return []
        leftovers = []
        for found in unused:
            if not self.policy.waives(found):
                leftovers.append(describe(self.policy.explained(found)))
        return leftovers

    def _expected_in_vain(self, findings: list[Finding]) -> list[Finding]:
        fired = set()
        for finding in findings:
            fired.add(finding.rule)
            fired.update(finding.causes)

        missing = []
        for rule in sorted(self.expected - fired):
            found = hit("expected-not-found", text=f"{rule} was expected, but never fired")
            missing.append(describe(found))
        return missing
