"""The state of one double, behind one lock."""

from collections.abc import Sequence
from threading import RLock

from ..api.http import Forward, HttpRequest, Response
from ..cassette.files import Loaded
from ..cassette.recorder import Recorder
from ..checks.envelope import read_body
from ..checks.findings import Finding
from ..checks.ledger import Ledger
from ..checks.secrets import note_keys
from .call import Call
from .journal import Journal
from .responder import Responder
from .settings import Settings
from .sources import Sources


class Engine:
    def __init__(self, settings: Settings, files: Sequence[Loaded] = (), recorder: Recorder | None = None) -> None:
        self.settings = settings
        self.recorder = recorder
        self.lock = RLock()  # held to decide and commit, never while a response is delivered
        self.journal = Journal(settings.policy, settings.history)
        self._files = files
        self.reset()

    def reset(self) -> None:
        with self.lock:
            self.journal.clear()
            self.sources = Sources(self.settings)
            self.ledger = Ledger(self.settings.history)
            self.responder = Responder(self.settings)
            self.use(self._files)

    def use(self, files: Sequence[Loaded]) -> None:
        with self.lock:
            self._files = files
            self.sources.use(files)
            if self.sources.replay:
                self.ledger.trusted |= self.sources.replay.signatures()

    def handle(self, http: HttpRequest) -> Response | Forward:
        note_keys(http.headers)
        parsed = read_body(http) if http.method == "POST" else {}
        with self.lock:
            call = Call(self, http, parsed)
            outcome = call.answer()
            if isinstance(outcome, Response):
                self.journal.answered(call.received, outcome.status)
            return outcome

    def outcome(self) -> tuple[list[Finding], list[Finding]]:
        with self.lock:
            return self.journal.outcome(self.sources.leftovers())
