"""Recordings as a source."""

from collections.abc import Sequence

from ...api.endpoints import COUNT_TOKENS, MESSAGES
from ...cassette.files import Loaded
from ...cassette.replay import Replay, describe_drift
from ...checks.rule import Hit, hit
from ...conversation.request import Request
from ..interfaces import Answer, Call, Offer, Source
from ..pipeline import Pipeline, recorded_answer

_MOST_NAMED = 5


class CassetteSource(Source):
    def __init__(self, pipeline: Pipeline, files: Sequence[Loaded]) -> None:
        self._settings, self._reviewer = pipeline.settings, pipeline.reviewer
        self._replay = Replay(files, self._settings.models, self._settings.masks)
        self._reviewer.ledger.trusted |= self._replay.signatures()

    def offer(self, call: Call) -> Offer | None:
        operation, request = call.operation, call.review.request
        is_question = operation.sent.method == "POST" and operation.path in (MESSAGES, COUNT_TOKENS)
        if is_question:
            recording, drift = self._replay.for_question(request) or (None, [])
        else:
            recording, drift = self._replay.for_route(operation.sent.method, operation.target, operation.json), []
        if recording is None:
            return None

        def take() -> Answer:
            self._replay.take(recording)
            stream = request.stream if is_question else recording.exchange.events is not None
            return recorded_answer(recording.exchange, stream)

        rule, labels = "drift-refused" if self._settings.refuse_drift else "drift", ("recorded", "now")
        hits = [hit(rule, x.path, text=describe_drift(x), change=x, labels=labels) for x in drift]
        return Offer(recording.name, take, () if request.counting else hits)

    def standing(self, call: Call) -> Sequence[Hit]:
        """In api mode a recording outranks a rule that its own request breaks too."""
        hits, live, policy = call.review.hits, call.review.request, self._settings.policy
        found = self._replay.for_question(live) if policy.mode == "api" and hits and policy.fails(hits[0]) else None
        if not (found and (old := found[0].request)):
            return hits
        again = Request(old.fields, live.headers, live.models, old.history, thread=live.thread, counting=old.counting)
        return hits[1:] if [each.rule for each in self._reviewer.review(again).hits[:1]] == [hits[0].rule] else hits

    def explain_miss(self, call: Call) -> str:
        return self._replay.explain_miss(call.review.request)

    def leftovers(self) -> list[Hit]:
        names = [recording.name for recording in self._replay.recordings if not recording.used]
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        return [hit("recording-unused", text=f"never used: {', '.join(names[:_MOST_NAMED])}{more}")] if names else []
