"""Several doubles behind one server, so that parallel test workers do not see each other."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock

from ...cassette.files import Loaded
from ...cassette.recording.recorder import Recorder
from ...checks.findings import Finding, describe
from ...checks.journal import Record, without_values
from ...checks.rule import hit
from ...checks.verdict import Verdict
from ...double.double import Double
from ...double.settings import Settings
from .memory import Memory

MAX_SESSIONS = 256
_MOST_FAILURES_KEPT = 1000
_MOST_NAMES_KEPT = 200_000  # of evicted sessions


class Sessions:
    """A double for each name. Past `MAX_SESSIONS`, the least recently used is evicted.

    Its failures still count. And if its name comes back, it does not verify clean, since it has lost its queue and the
    replies that its requests were to be compared with.
    """

    def __init__(
        self,
        settings: Settings,
        files: Sequence[Loaded],
        recorder: Recorder | None = None,
        listener: Callable[[str, Record], None] | None = None,
    ) -> None:
        self._settings = settings
        self._files = files
        self._recorder = recorder
        self._listener = listener
        self.memory = Memory(settings.memory or math.inf)
        self._lock = Lock()
        self._doubles: OrderedDict[str, Double] = OrderedDict()
        self._evicted_names: dict[str, None] = {}  # the oldest first
        self._evicted_failures: list[tuple[str, Finding]] = []
        self._evicted_counts = Verdict()

    def real_name(self, name: str) -> str:
        """There is one cassette to record, and so one session."""
        if self._recorder:
            return ""
        return name

    def get(self, name: str) -> Double:
        name = self.real_name(name)
        with self._lock:
            if name not in self._doubles:
                self._doubles[name] = self._open(name)
                if len(self._doubles) > MAX_SESSIONS:
                    self._evict(*self._doubles.popitem(last=False))
            self._doubles.move_to_end(name)
            return self._doubles[name]

    def read(self, name: str) -> Double:
        """For a caller that only looks. A session that never existed reads as empty, and still does not exist."""
        with self._lock:
            exists = self.real_name(name) in self._doubles or name in self._evicted_names
        if exists:
            return self.get(name)
        return Double(self._settings)

    def _open(self, name: str) -> Double:
        listener = partial(self._note_result, name)
        double = Double(self._settings, self._files, self._recorder, listener)
        if name in self._evicted_names:
            del self._evicted_names[name]
            its_own = [finding for owner, finding in self._evicted_failures if owner == name]
            self._evicted_failures = [pair for pair in self._evicted_failures if pair[0] != name]
            evicted = hit("session-evicted", name=name, limit=MAX_SESSIONS)
            if not self._settings.policy.waives(evicted):
                its_own.append(describe(evicted))
            double.add_findings(its_own)
        return double

    def _note_result(self, name: str, record: Record) -> None:
        self.memory.note_result(record)
        if self._listener:
            self._listener(name, record)

    def _evict(self, name: str, double: Double) -> None:
        verdict = double.verdict()
        self._evicted_counts += verdict.counts()
        self._evicted_failures += [(name, without_values(finding)) for finding in verdict.failures]
        del self._evicted_failures[_MOST_FAILURES_KEPT:]
        self._evicted_names[name] = None
        if len(self._evicted_names) > _MOST_NAMES_KEPT:
            del self._evicted_names[next(iter(self._evicted_names))]

    def doubles(self) -> dict[str, Double]:
        with self._lock:
            return dict(self._doubles)

    def use(self, files: Sequence[Loaded]) -> None:
        with self._lock:
            self._files = files
            for double in self._doubles.values():
                double.use(files)

    def verdict(self, *, complete: bool = False) -> Verdict:
        """Of them all. `complete`: the client has run to its end, so it should have used its recordings."""
        doubles = list(self.doubles().values())
        if not doubles:  # then all that was to be replayed is unused
            doubles = [self.get("")]
        first, *others = doubles

        failures = tuple(finding for _, finding in self._evicted_failures)
        evicted = replace(self._evicted_counts, failures=failures)
        rest = Verdict()
        for double in others:
            rest += double.verdict()

        # The sessions share what was replayed, so one speaks for all. After a refusal, the unused is a consequence.
        if evicted.refused_any or rest.refused_any:
            complete = False
        verdict = evicted + first.verdict(complete=complete) + rest
        if others:  # each worker leaves the others' replies unused
            notices = tuple(each for each in verdict.notices if each.rule != "recording-unused")
            verdict = replace(verdict, notices=notices)
        return verdict
