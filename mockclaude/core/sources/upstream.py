"""The real API, or whatever stands for it, as a source."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...cassette.recorder import Recorder
from ...checks.rule import Hit, hit
from ...common.http import Forward, Response, UpstreamResponse
from ..interfaces import Call, Offer, Source
from ..pipeline import Pipeline


@dataclass
class UpstreamSource(Source):
    pipeline: Pipeline
    url: str
    recorder: Recorder | None

    def standing(self, call: Call) -> Sequence[Hit]:
        return ()

    def offer(self, call: Call) -> Offer:
        pipeline, recorder, operation = self.pipeline, self.recorder, call.operation

        def take() -> Forward:
            pipeline.note(call, call.review.hits, predicted=True)
            if recorder:
                recorder.unanswered += 1
            pipeline.settings.secrets.note_url(self.url)
            return Forward(self.url, operation.sent, finished, unreachable)

        def finished(response: UpstreamResponse) -> None:
            exchange = operation.platform.read(operation, response)
            with pipeline.locked():
                if recorder:
                    recorder.unanswered -= 1
                    recorder.add(exchange)
                pipeline.learn(call, exchange)

        def unreachable(reason: str) -> Response:
            with pipeline.locked():
                if recorder:
                    recorder.unanswered -= 1
                    recorder.note_unreachable(operation.json)
                return pipeline.close(call, pipeline.refuse(call, [hit("upstream-unreachable", text=reason)]))

        return Offer("the upstream", take)
