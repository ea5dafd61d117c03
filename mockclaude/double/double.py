"""One double: HTTP in, HTTP out.

Theory of operation
-------------------
A `Double` owns all the state, and whoever hosts it uses only its operations: `MockClaude`, the control routes, a watch,
the plugin and the commands. Inside, calls go one way:

    Double -> Platform   decodes HTTP into an `Operation`, in the Messages API's own words
           -> Route      decides which steps that operation takes
                -> Responder   chooses among the sources, and refuses or commits
                     -> Script, CassetteSource, Upstream
           -> State      which all of them read and change, and which calls none of them

Every operation holds one lock, and none waits or opens a socket. Delays and faults are data in the `Response`. When the
upstream is to answer, the adapter gets a `Forward` in its place, relays the request, and reports what it saw. Only a
recorder, which the host supplies, writes files.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from threading import RLock

from ..api.conversation.files import File
from ..api.conversation.request import Request
from ..api.http import Forward, HttpRequest, Response, UpstreamResponse, json_response
from ..api.results import envelope
from ..api.secrets.known_values import hide_real_keys
from ..cassette.exchange import Exchange
from ..cassette.files import Loaded
from ..cassette.recording.recorder import Recorder
from ..checks.cache_misses import explain_miss
from ..checks.cost import Bill
from ..checks.findings import Finding, as_our_error, describe
from ..checks.journal import Journal, JournalCopy, Record
from ..checks.received import ReceivedRequest
from ..checks.rule import Hit, hit
from ..checks.table import rule_ids
from ..checks.verdict import Verdict
from ..platforms import decode
from ..replies.script import ScriptStep
from .directing import Director
from .exchanges import exchange_of
from .observing import Observer, Reading
from .responder import Forwarding, Responder, with_its_place
from .routes import ROUTES
from .routes.batch import make_plan
from .routes.batches import BatchesRoute
from .routes.route import Route
from .settings import Settings
from .state import Call, Handled, State


class Double:
    """Stands in for the API, or looks on while something else does.

    `files` are the scenarios and cassettes to answer from. With a `recorder`, what they do not answer goes upstream.
    `listener` is told of each request once it has its result. A `director` can change what the sources offer.
    """

    def __init__(
        self,
        settings: Settings,
        files: Sequence[Loaded] = (),
        recorder: Recorder | None = None,
        listener: Callable[[Record], None] | None = None,
        director: Director | None = None,
    ) -> None:
        self.settings = settings
        self.is_recording = recorder is not None
        self._files = files
        self._recorder = recorder
        self._director = director
        self._lock = RLock()
        self._journal = Journal(settings.policy, settings.history, listener)
        self._start()
        if director:
            director.begin(settings, self.verdict)

    def _start(self) -> None:
        is_answered_elsewhere = self.settings.recorded or self.is_recording or bool(self.settings.upstream)
        self._state = State(self.settings, self._journal, recorded=is_answered_elsewhere)
        self._responder = Responder(self._state, self._files, self._recorder, self._director)
        self._observer = Observer(self._state)
        self._routes = [route(self._state, self._responder) for route in ROUTES]

    def _locked(self) -> AbstractContextManager[None]:
        """For whatever reads or changes the state, or puts any of it into words."""
        return self.settings.secrets.in_force(self._lock)

    # Traffic

    def handle(self, http: HttpRequest, objection: Hit | None = None) -> Response | Forward:
        """Answers a request. An `objection` is the adapter's reason to refuse it."""
        try:
            return self._handle(http, objection)
        except Exception as error:  # the SDK would make it a connection error, which an app may swallow
            return self._report_own_fault(error)

    def _handle(self, http: HttpRequest, objection: Hit | None) -> Response | Forward:
        operation = decode(http, self._state.parser)
        with self._locked():
            state = self._state
            call = state.open(operation)
            if objection:
                return state.close(call, Handled(state.refuse(call, [objection])))
            route = next(route for route in self._routes if route.paths.fullmatch(operation.path))
            outcome = route.handle(call)
            if isinstance(outcome, Forwarding):
                return self._forward(outcome, route)
            return state.close(call, outcome)

    def _report_own_fault(self, error: Exception) -> Response:
        """No platform words the response, since that may be what failed."""
        with self._locked():
            found = hit("internal-error", error=with_its_place(error))
            finding = describe(found)
            if not self.settings.policy.waives(found):
                self._journal.add(None, [finding])
            self._journal.refused_any = True
        body = envelope(500, as_our_error(finding), None)
        return json_response(500, body, [("x-should-retry", "false")])

    def _forward(self, forwarding: Forwarding, route: Route) -> Forward:
        offer, call = forwarding
        if self._recorder:
            self._recorder.unanswered += 1
        self.settings.secrets.note_url(offer.url)
        finished = partial(self._upstream_answered, call, route)
        unreachable = partial(self._upstream_unreachable, call)
        return Forward(offer.url, offer.request, finished, unreachable, route.rewriter(call))

    def _upstream_answered(self, call: Call, route: Route, response: UpstreamResponse) -> None:
        result = call.operation.platform.read(call.operation, response)
        exchange = exchange_of(call.operation, result)
        with self._locked():
            self.settings.secrets.note(response.headers)
            if self._recorder:
                self._recorder.unanswered -= 1
                self._recorder.add(exchange, abandoned=response.abandoned)
            self._state.learn(call, exchange)
            route.follow(call, result)

    def _upstream_unreachable(self, call: Call, reason: str) -> Response:
        with self._locked():
            if self._recorder:
                self._recorder.unanswered -= 1
                self._recorder.note_unreachable(call.operation.json)
            refusal = self._state.refuse(call, [hit("upstream-unreachable", text=reason)])
            return self._state.close(call, Handled(refusal))

    def observe(self, http: HttpRequest, reading: Reading) -> None:
        """Checks a request that something else answers. Its response is to arrive in `reading`. It never raises."""
        with self._locked():
            self._observer.see(http, reading)

    def observe_recorded(self, exchange: Exchange, request: Request | None) -> tuple[Record, bool]:
        """Checks an exchange from a file. Returns its record, and whether the rules could judge it."""
        with self._locked():
            return self._observer.see_recorded(exchange, request)

    # Scripting

    def queue(self, steps: Sequence[ScriptStep]) -> int:
        """Adds replies or errors to the queue, and returns how many are waiting."""
        with self._locked():
            queue = self._responder.script.queue
            for step in steps:
                queue.add(step)
            return len(queue.waiting)

    def unqueue(self, id: str) -> int:
        """Removes the waiting reply with this id, and returns how many are left."""
        with self._locked():
            queue = self._responder.script.queue
            queue.remove(id)
            return len(queue.waiting)

    def expect(self, rule: str) -> None:
        """Requires a rule to fire. It then fails nothing."""
        with self._locked():
            self._journal.expected |= rule_ids(rule)

    def advance(self, seconds: float) -> None:
        """Moves on the clock that cache entries and threads live by."""
        with self._locked():
            self._state.clock.advance(seconds)

    def skip_wait(self, seconds: float) -> bool:
        """Counts a client's back-off as over, unless an upstream needs it or a director judges it."""
        if self.is_recording or self.settings.upstream or self._director:
            return False
        with self._locked():
            self._state.clock.skip(seconds)
        return True

    def plan_batch(
        self, polls: int = 0, expired: str | Collection[str] = (), canceled: str | Collection[str] = ()
    ) -> None:
        """Says how the next batch goes."""
        plan = make_plan(polls, expired, canceled)
        with self._locked():
            [batches] = (route for route in self._routes if isinstance(route, BatchesRoute))
            batches.plans.append(plan)

    def provide_file(
        self, content: bytes | str, filename: str | None = None, mime_type: str | None = None, id: str | None = None
    ) -> File:
        """Adds a file that can be downloaded, as if a tool had made it."""
        with self._locked():
            return self._state.files.provide(content, filename, mime_type, id)

    def use(self, files: Sequence[Loaded]) -> None:
        """Answers from these files from now on."""
        with self._locked():
            self._files = files
            self._responder.use(files)

    def reset(self) -> None:
        """Forgets everything but the failures that nobody has read."""
        with self._locked():
            self._journal.clear()
            self._start()

    def lighten(self, share: float) -> int:
        """Forgets this share of the requests, the oldest, and all that is kept for them. Returns the bytes left."""
        with self._locked():
            kept = self._journal.lighten(share)
            for route in self._routes:
                route.lighten(kept)
            self._state.lighten(kept)
            return kept.total

    # What happened

    def requests(self) -> list[ReceivedRequest]:
        with self._locked():
            self._observer.catch_up()
            return [ReceivedRequest(entry) for entry in self._journal.entries if not entry.is_added]

    def bill(self) -> Bill:
        with self._locked():
            self._observer.catch_up()
            return Bill.of(entry.record for entry in self._journal.entries if not entry.is_added)

    def findings(self, *, mark_read: bool = False) -> list[Finding]:
        """With `mark_read`, the caller answers for them, and they do not outlast a reset."""
        with self._locked():
            self._observer.catch_up()
            if mark_read:
                return self._journal.read_findings()
            return list(self._journal.findings)

    def files(self) -> list[File]:
        """What was uploaded or provided, oldest first, with the files that have since been deleted."""
        with self._locked():
            stored = list(self._state.files.by_id.values())
        return [replace(file, content=hide_real_keys(file.content, {})) for file in stored]

    def why_the_cache_missed(self, index: int) -> str | None:
        """For the request at this index. None if it read all that its predecessor had cached."""
        with self._locked():
            records = [entry.record for entry in self._journal.entries if not entry.is_added]
            reason = explain_miss(records[index], records[:index])
            return reason and f"request {records[index].number} missed the prompt cache: {reason}"

    def journal(self, earlier: JournalCopy | None = None) -> JournalCopy:
        """All that a view may show, as it is now. If nothing has changed, that is the `earlier` copy itself."""
        with self._locked():
            queue = self._responder.script.queue.copy(self.settings.secrets)
            return self._journal.copy(queue, earlier)

    def add_findings(self, findings: Sequence[Finding]) -> None:
        """For what a host finds outside any request of this double."""
        with self._locked():
            self._journal.add(None, findings)

    def verdict(self, *, acknowledge: bool = False, complete: bool = False) -> Verdict:
        """What fails the test, and what is only worth a notice.

        With `acknowledge` the caller answers for the failures, and they count no longer. `complete` says that the
        client of a server has run to its end, so it should have used its cassette.
        """
        with self._locked():
            self._observer.catch_up()
            for route in self._routes:
                route.conclude()
            if complete and self._responder.cassette:
                self._responder.cassette.is_complete = True
            verdict = self._journal.verdict(self._responder.leftovers())
            if acknowledge:
                self._journal.acknowledge()
            return verdict

    def save_recording(self, *, passed: bool, interrupted: bool = False) -> str | None:
        """Returns why the recording was not saved, if there is one and it was not."""
        if self._recorder is None:
            return None
        with self._locked():
            return self._recorder.finish(passed=passed, interrupted=interrupted)
