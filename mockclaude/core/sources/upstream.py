"""The real API, or whatever stands for it, as a source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...api.endpoints import API_URL
from ...cassette import going_live
from ...cassette.exchange import exchange_of
from ...cassette.recorder import Recorder
from ...checks.rule import Hit, hit
from ...common.http import Forward, HttpRequest, Response, UpstreamResponse
from ...common.values import dumps, read_json, to_bytes, to_text
from ...conversation.threads import continued_id
from ...platforms.platform import Operation
from ..interfaces import Call, Offer, Source
from ..pipeline import Pipeline

_SIGNED = (
    "this request is signed for the proxy's own address, so AWS would refuse it. "
    "Use AWS_BEARER_TOKEN_BEDROCK with --upstream, or record with the claude fixture"
)
_CANNOT_REWRITE = (
    "this request holds signatures that the upstream did not make, and it cannot be sent without them. "
    "Record the whole conversation again, with --mockclaude-record=all"
)


def can_be_rewritten(operation: Operation) -> bool:
    """AWS's signature covers the body."""
    headers = operation.sent.headers
    is_signed = headers.get("authorization", "").startswith("AWS4-")
    return operation.platform.passes_messages_through and not is_signed and "content-encoding" not in headers


@dataclass
class UpstreamSource(Source):
    pipeline: Pipeline
    recorder: Recorder | None

    def standing(self, call: Call) -> Sequence[Hit]:
        return ()

    def offer(self, call: Call) -> Offer:
        pipeline, recorder, operation = self.pipeline, self.recorder, call.operation

        url, obstacle = self._destination(operation)
        sent = self._as_the_upstream_takes_it(call)
        if sent is None:
            sent, obstacle = operation.sent, _CANNOT_REWRITE

        def take() -> Forward:
            pipeline.note(call, call.review.hits, predicted=True)
            if recorder:
                recorder.unanswered += 1
            pipeline.settings.secrets.note_url(url)
            return Forward(url, sent, finished, unreachable)

        def finished(response: UpstreamResponse) -> None:
            exchange = exchange_of(operation, operation.platform.read(operation, response))
            with pipeline.locked():
                pipeline.settings.secrets.note(response.headers)
                if recorder:
                    recorder.unanswered -= 1
                    recorder.add(exchange, abandoned=response.abandoned)
                pipeline.learn(call, exchange)

        def unreachable(reason: str) -> Response:
            with pipeline.locked():
                if recorder:
                    recorder.unanswered -= 1
                    recorder.note_unreachable(operation.json)
                return pipeline.close(call, pipeline.refuse(call, [hit("upstream-unreachable", text=reason)]))

        return Offer("the upstream", take, [hit("upstream-unreachable", text=obstacle)] if obstacle else [])

    def _as_the_upstream_takes_it(self, call: Call) -> HttpRequest | None:
        """Without what a cassette or a script put in the conversation. None where that cannot be taken out."""
        operation, request = call.operation, call.review.request
        if self.recorder is None or operation.json is None:
            return operation.sent
        is_unknown = self.recorder.is_unknown_upstream
        is_replayed_thread = request.thread is not None and is_unknown(continued_id(operation.json) or "")
        if not is_replayed_thread and going_live.for_upstream(operation.json, is_unknown) == operation.json:
            return operation.sent
        body = read_json(to_text(operation.sent.body)) if can_be_rewritten(operation) else None
        if not isinstance(body, dict):
            return None
        if is_replayed_thread:
            body = going_live.whole_thread(body, request)
        return operation.sent._replace(body=to_bytes(dumps(going_live.for_upstream(body, is_unknown))))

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
