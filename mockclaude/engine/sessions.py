"""Several doubles behind one server, so that parallel test workers do not see each other."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock

from ..cassette.files import Loaded
from ..cassette.recorder import Recorder
from ..checks.findings import Finding
from ..core.settings import Settings
from ..journal.records import Record
from .engine import Engine

MAX_SESSIONS = 256
_MOST_FAILURES_KEPT = 1000


class Sessions:
    def __init__(
        self,
        settings: Settings,
        files: Sequence[Loaded],
        recorder: Recorder | None = None,
        listener: Callable[[str, Record], None] | None = None,
    ) -> None:
        self._settings, self._files, self._recorder, self._listener = settings, files, recorder, listener
        self._lock = Lock()
        self._engines: OrderedDict[str, Engine] = OrderedDict()
        self._dropped_failures: list[Finding] = []

    def real_name(self, name: str) -> str:
        return "" if self._recorder else name  # there is one cassette

    def get(self, name: str) -> Engine:
        name = self.real_name(name)
        with self._lock:
            if name not in self._engines:
                engine = self._engines[name] = Engine(self._settings, self._files, self._recorder)
                engine.journal.listener = partial(self._listener, name) if self._listener else None
                if len(self._engines) > MAX_SESSIONS:
                    self._dropped_failures += self._engines.popitem(last=False)[1].outcome()[0]
                    del self._dropped_failures[_MOST_FAILURES_KEPT:]
            self._engines.move_to_end(name)
            return self._engines[name]

    def read(self, name: str) -> Engine:
        """For a caller that only looks. A session that does not exist reads as empty, and still does not exist."""
        return self.get(name) if self.real_name(name) in self.engines() else Engine(self._settings)

    def engines(self) -> dict[str, Engine]:
        with self._lock:
            return dict(self._engines)

    def use(self, files: Sequence[Loaded]) -> None:
        with self._lock:
            self._files = files
            for engine in self._engines.values():
                engine.use(files)

    def outcome(self, *, complete: bool = False) -> tuple[list[Finding], list[Finding]]:
        """`complete`: the client has run to its end, so it should have used its recordings."""
        if not self.engines():  # no request came, so all that was to be replayed is unused
            self.get("")
        with self._lock:
            engines = list(self._engines.values())
            if complete and (cassette := engines[0].sources.cassette):
                cassette.is_complete = not any(engine.journal.refused_any for engine in engines)
            outcomes = [engine.outcome() for engine in engines]
        failing = [finding for found, _ in outcomes for finding in found]
        # With several workers, each leaves the others' replies unused.
        warnings = [
            each for _, found in outcomes for each in found if len(outcomes) == 1 or each.rule != "recording-unused"
        ]
        return self._dropped_failures + failing, warnings
