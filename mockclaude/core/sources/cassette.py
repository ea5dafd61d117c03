"""Recordings as a source."""

from collections.abc import Sequence

from ...api.endpoints import COUNT_TOKENS, MESSAGES
from ...cassette.files import Loaded
from ...cassette.polls import needless_polls
from ...cassette.recorder import Recorder
from ...cassette.replay import Replay, describe_drift
from ...checks.rule import Hit, hit
from ...conversation.request import Request
from ..interfaces import Answer, Call, Offer, Source
from ..pipeline import OBSERVED, Pipeline, recorded_answer

_MOST_NAMED = 5


class CassetteSource(Source):
    def __init__(self, pipeline: Pipeline, files: Sequence[Loaded], recorder: Recorder | None) -> None:
        self._recorder, self.file_names = recorder, [file.name for file in files]
        self._settings, self._reviewer = pipeline.settings, pipeline.reviewer
        self.replay = Replay(files, self._settings.models, self._settings.masks, pipeline.root)
        self.replay.prefer(self._settings.test or "")
        recordings = self.replay.recordings
        for index in sorted(needless_polls([each.exchange for each in recordings])):
            self.replay.take(recordings[index])
        self._remedy = f"To record what changed: {self._settings.remedy}"
        self._reviewer.ledger.trusted |= self.replay.signatures()

    def offer(self, call: Call) -> Offer | None:
        operation, request = call.operation, call.review.request
        is_question = operation.sent.method == "POST" and operation.path in (MESSAGES, COUNT_TOKENS)
        if is_question:
            recording, drift = self.replay.for_question(request) or (None, [])
        else:
            recording, drift = (
                self.replay.for_route(operation.sent.method, operation.target, operation.digest or operation.json),
                [],
            )
        answers = call.review.answers
        outdated = drift or (answers and answers.cursor is OBSERVED)  # what follows a new reply is new too
        if recording is None or (outdated and self._recorder and self._recorder.mode in ("changed", "once")):
            return None

        def take() -> Answer:
            self.replay.take(recording)
            if self._recorder:
                self._recorder.replayed.append(recording.exchange)
            stream = request.stream if is_question else recording.exchange.events is not None
            return recorded_answer(recording.exchange, stream)

        rule, labels = "drift-refused" if self._settings.refuse_drift else "drift", ("recorded", "now")
        hits = [hit(rule, x.path, text=describe_drift(x), change=x, labels=labels, remedy=self._remedy) for x in drift]
        return Offer(recording.name, take, () if request.counting else hits)

    def standing(self, call: Call) -> Sequence[Hit]:
        """In api mode a recording outranks a rule that its own request breaks too."""
        hits, live, policy = call.review.hits, call.review.request, self._settings.policy
        found = self.replay.for_question(live) if policy.mode == "api" and hits and policy.refuses(hits[0]) else None
        if not (found and (old := found[0].request)):
            return hits
        again = Request(old.fields, live.headers, live.models, old.history, thread=live.thread, counting=old.counting)
        return hits[1:] if [each.rule for each in self._reviewer.review(again).hits[:1]] == [hits[0].rule] else hits

    def explain_miss(self, call: Call) -> str:
        operation = call.operation
        if operation.path in (MESSAGES, COUNT_TOKENS):
            reason = self.replay.explain_miss(call.review.request)
        else:
            reason = self.replay.explain_route_miss(
                operation.sent.method, operation.target, operation.digest or operation.json
            )
        return reason and f"{reason}\n{self._remedy}"

    def leftovers(self) -> list[Hit]:
        test, unused = self._settings.test, (each for each in self.replay.recordings if not each.used)
        names = [each.name for each in unused if not (test and each.exchange.tests) or test in each.exchange.tests]
        if self._recorder and self._recorder.mode == "changed" and self._recorder.recorded:
            return []  # they are being replaced
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        return [hit("recording-unused", text=f"never used: {', '.join(names[:_MOST_NAMED])}{more}")] if names else []
