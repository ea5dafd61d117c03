"""The real API, or whatever stands for it, as a source."""

import re

from ...api.conversation.threads import continued_id
from ...api.http import API_URL, HttpRequest
from ...api.values import dumps, read_json, to_bytes, to_text
from ...cassette.recording import going_live
from ...cassette.recording.recorder import Recorder
from ...checks.rule import hit
from ...platforms.platform import Operation
from ..settings import Settings
from ..state import Call
from . import UpstreamOffer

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


class Upstream:
    """Says where a request is to be forwarded, and in what form. An adapter does the sending."""

    def __init__(self, settings: Settings, recorder: Recorder | None) -> None:
        self._chosen = settings.upstream
        self._recorder = recorder

    def offer(self, call: Call) -> UpstreamOffer:
        url, obstacle = self._destination(call.operation)
        sent = self._as_the_upstream_takes_it(call)
        if sent is None:
            obstacle = _CANNOT_REWRITE
        hits = [hit("upstream-unreachable", text=obstacle)] if obstacle else []
        return UpstreamOffer(url, sent or call.operation.sent, hits)

    def _as_the_upstream_takes_it(self, call: Call) -> HttpRequest | None:
        """Without what a cassette or a script put in the conversation. None where that cannot be taken out."""
        operation, request = call.operation, call.request
        if self._recorder is None or operation.json is None:
            return operation.sent
        is_unknown = self._recorder.is_unknown_upstream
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
        sent, chosen = operation.sent, self._chosen
        if operation.platform.name == "anthropic":
            if self._recorder:
                return self._recorder.upstream, ""
            return chosen or API_URL, ""
        url = chosen if chosen and chosen != API_URL else sent.base_url
        is_signed = sent.headers.get("authorization", "").startswith("AWS4-")
        if is_signed and not sent.base_url and (not url or re.search(r"\.(amazonaws\.com|api\.aws)\b", url)):
            return "", _SIGNED
        if not url:
            return "", f"this is a request for {operation.platform.name}. Pass --upstream with the URL of that endpoint"
        return url, ""
