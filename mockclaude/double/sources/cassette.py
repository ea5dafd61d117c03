"""Recordings as a source."""

from collections.abc import Sequence
from functools import partial

from ...api.catalog.clients import client_of
from ...api.conversation.prompt_cache import CacheUse
from ...api.conversation.request import Request
from ...api.http import COUNT_TOKENS, MESSAGES
from ...api.secrets.hiding import PLACEHOLDER
from ...api.stand_ins import sealed_in
from ...api.values import dumps
from ...cassette.exchange import STORED_HEADER
from ...cassette.files import Loaded
from ...cassette.matching import misses
from ...cassette.matching.catalogue import Recording, catalogue_of
from ...cassette.matching.replay import Match, Replay
from ...cassette.matching.unused import unscrubbed, unused
from ...cassette.placeholders import OPENING, restored
from ...cassette.recording import uses
from ...cassette.recording.recorder import Recorder
from ...checks.review import Reviewer
from ...checks.rule import Hit, hit
from ..settings import Settings
from ..state import Call
from . import CassetteOffer, Played, refitting
from .upstream import can_be_rewritten


class CassetteSource:
    """Answers from recordings, on any route."""

    def __init__(
        self, settings: Settings, reviewer: Reviewer, files: Sequence[Loaded], recorder: Recorder | None
    ) -> None:
        self.is_complete = settings.cassette is not None  # the client should have used all that is its own
        self._settings = settings
        self._reviewer = reviewer
        self._recorder = recorder
        self._files = files
        self._remedy = f"To record what changed: {settings.remedy}"
        if all(file.stored for file in files):
            self._remedy = "A stored conversation is not recorded again. To edit it: mockclaude convert --to scenario"
        self._cache = refitting.CacheModel()
        self._serves_an_agent_program = False
        catalogue = catalogue_of(files, settings.models, settings.masks)
        test = settings.cassette.test if settings.cassette else None
        self._replay = Replay(catalogue, test, in_order=settings.in_order)
        trusted = self._reviewer.ledger.trusted
        self._reviewer.ledger.trusted = trusted | catalogue.signatures if trusted else catalogue.signatures
        for file in files:
            uses.note(file.path)

    def offer(self, call: Call) -> CassetteOffer | None:
        operation = call.operation
        request = call.request
        is_agent_program = client_of(request.headers, request.system.blocks) is not None
        self._serves_an_agent_program |= is_agent_program
        if call.operation.is_question:
            match = self._replay.for_question(request)
        else:
            match = self._replay.for_route(operation.sent.method, operation.target, operation.digest or operation.json)
        if match is None or self._is_to_be_recorded_again(call, match):
            return None
        if match.changes and request.counting and is_agent_program:  # it counts what varies from run to run
            return None
        take = partial(self._take, call, match)
        preview = partial(refitting.with_values, match.recording.exchange, match.values)
        return CassetteOffer(match.recording.name, self._objections(call, match), take, preview)

    def _is_to_be_recorded_again(self, call: Call, match: Match) -> bool:
        recorder = self._recorder
        recording = match.recording
        if recorder is None:
            return False
        if call.review.answers and call.review.answers.is_live:  # what follows a new reply is new too
            return True
        if match.changes and not self._settings.in_order:
            tolerates_drift = recorder.mode == "new_episodes" and not self._settings.refuse_drift
            is_some_tests = recording.exchange.tests and not self._replay.test
            if is_some_tests or not tolerates_drift:
                return True
        if _lacks_its_reply(recording) or _would_strand_the_conversation(call, match):
            self._replay.used.add(recording)
            recorder.note_outdated(recording.exchange)
            return True
        return False

    def _objections(self, call: Call, match: Match) -> list[Hit]:
        if _lacks_its_reply(match.recording):
            text = f"{match.recording.name} has this request, but its reply was not saved or cannot be read"
            return [hit("no-reply", text=f"{text}\n{self._remedy}")]

        is_tolerated = not self._settings.refuse_drift or "drift" in self._settings.policy.allow
        rule = "drift" if is_tolerated else "drift-refused"
        hits = []
        if not self._settings.in_order:
            for change in match.changes:
                text = misses.describe_drift(change)
                labels = ("recorded", "now")
                hits.append(hit(rule, change.path, text=text, change=change, labels=labels, remedy=self._remedy))

        recorded = match.recording.request
        reply = match.recording.exchange.message
        if match.changes and recorded and reply and not any(map(self._refuses, hits)):
            hits += refitting.obstacles(reply, recorded, call.request, self._remedy)
        return hits

    def _refuses(self, found: Hit) -> bool:
        return self._settings.policy.refuses(found) and not self._settings.policy.waives(found)

    def _take(self, call: Call, match: Match) -> Played:
        recording = match.recording
        live = call.request
        exchange = refitting.with_values(recording.exchange, match.values)
        cache = CacheUse()
        if recording.request and STORED_HEADER in recording.request.headers:
            exchange = refitting.completed(exchange, live)
        elif recording.request:
            if match.changes:
                exchange = refitting.refitted(exchange, recording.request, live)
            exchange, cache = self._cache.apply(exchange, recording.request, live, call.arrived_at)
        self._replay.take(recording, exchange.message)
        self._settings.replayed.add(recording)
        uses.note(recording.file.path, recording.exchange)
        if self._recorder:
            self._recorder.note_replayed(recording.exchange, match.values)
        return Played(exchange, cache)

    def hits_that_count(self, call: Call) -> Sequence[Hit]:
        """In api mode a recording outranks a rule that its own request breaks too."""
        hits = call.review.hits
        live = call.request
        policy = self._settings.policy
        if policy.mode != "api" or not hits or not policy.refuses(hits[0]):
            return hits
        match = self._replay.for_question(live)
        old = match and match.recording.request
        if not old:
            return hits
        again = Request(old.fields, live.headers, live.models, old.history, thread=live.thread, counting=old.counting)
        old_hits = self._reviewer.review(again).hits
        if old_hits and old_hits[0].rule == hits[0].rule:
            return hits[1:]
        return hits

    def explain_miss(self, call: Call) -> str:
        operation = call.operation
        if operation.path in (MESSAGES, COUNT_TOKENS):
            reason = misses.explain_miss(self._replay, call.request)
        else:
            body = operation.digest or operation.json
            reason = misses.explain_route_miss(self._replay, operation.sent.method, operation.target, body)
        if not reason:
            return ""
        left_out = [f"Left out of {file.name} is {each}." for file in self._files for each in file.left_out]
        return "\n".join([reason, *left_out[:3], self._remedy])

    def leftovers(self) -> list[Hit]:
        if self._recorder or uses.are_noted():  # saving, or pruning, deals with them
            return []
        settings = self._settings
        own, others = unused(self._replay, settings.replayed, settings.cassette, self._serves_an_agent_program)
        if not self.is_complete or settings.in_order:
            others = own + others
            own = []

        hits = unscrubbed(self._replay.used, settings.secrets.patterns, self._remedy)
        if own:
            text = f"a call that was recorded is no longer made: {_listed(own)}"
            hits.append(hit("recording-unused", text=text, verdict="unmatched", remedy=self._remedy))
        elif others:
            hits.append(hit("recording-unused", text=f"never used: {_listed(others)}"))
        return hits


def _lacks_its_reply(recording: Recording) -> bool:
    """Browsers and some VCR adapters save a stream with no body. In our own files, that is what the client got."""
    exchange = recording.exchange
    is_accepted = exchange.is_question and exchange.status == 200
    return recording.file.version is None and is_accepted and exchange.text is not None


def _would_strand_the_conversation(call: Call, match: Match) -> bool:
    """Whether a later turn could not go live, once this reply is in its history."""
    exchange = match.recording.exchange
    if exchange.message is None:
        return False
    if match.recording.file.version and exchange.date is None and PLACEHOLDER in dumps(exchange.message):
        return True  # formats 1 and 2 do not say which of these are the app's own words
    if can_be_rewritten(call.operation):
        return False
    return any(sealed_in(exchange.message)) or OPENING in dumps(restored(exchange.message, match.values))


def _listed(recordings: list[Recording]) -> str:
    most = 5
    names = ", ".join(each.name for each in recordings[:most])
    if len(recordings) > most:
        names += f" and {len(recordings) - most} more"
    first = recordings[0].request
    if first:
        names += f"\nIts request ends with {misses.ending_of(first)}"
    return names
