"""The real API, or whatever stands for it, as a source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...api.endpoints import API_URL
from ...cassette.exchange import exchange_of
from ...cassette.recorder import Recorder
from ...checks.rule import Hit, hit
from ...common.http import Forward, Response, UpstreamResponse
from ...platforms.platform import Operation
from ..interfaces import Call, Offer, Source
from ..pipeline import Pipeline

_SIGNED = (
    "this request is signed for the proxy's own address, so AWS would refuse it. "
    "Use AWS_BEARER_TOKEN_BEDROCK with --upstream, or record with the claude fixture"
)


@dataclass
class UpstreamSource(Source):
    pipeline: Pipeline
    recorder: Recorder | None

    def standing(self, call: Call) -> Sequence[Hit]:
        return ()

    def offer(self, call: Call) -> Offer:
        pipeline, recorder, operation = self.pipeline, self.recorder, call.operation

        url, obstacle = self._destination(operation)

        def take() -> Forward:
            pipeline.note(call, call.review.hits, predicted=True)
            if recorder:
                recorder.unanswered += 1
            pipeline.settings.secrets.note_url(url)
            return Forward(url, operation.sent, finished, unreachable)

        def finished(response: UpstreamResponse) -> None:
            exchange = exchange_of(operation, operation.platform.read(operation, response))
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

        return Offer("the upstream", take, [hit("upstream-unreachable", text=obstacle)] if obstacle else [])

    def _destination(self, operation: Operation) -> tuple[str, str]:
        """The URL to forward to, or why there is none."""
        chosen, sent, title = self.pipeline.settings.upstream, operation.sent, operation.platform.name
        if operation.platform.name == "anthropic":
            return (self.recorder.upstream if self.recorder else chosen or API_URL), ""
        url = chosen if chosen and chosen != API_URL else sent.base_url
        is_signed = sent.headers.get("authorization", "").startswith("AWS4-")
        if is_signed and not sent.base_url and (not url or re.search(r"\.(amazonaws\.com|api\.aws)\b", url)):
            return "", _SIGNED
        return url, "" if url else f"this is a request for {title}. Pass --upstream with the URL of that endpoint"
