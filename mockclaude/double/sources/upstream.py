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
    """Whether the body is the Messages API's own, in plain JSON, and no signature covers it."""
    if _is_signed_for_aws(operation.sent) or "content-encoding" in operation.sent.headers:
        return False
    return operation.platform.passes_messages_through


def _is_signed_for_aws(sent: HttpRequest) -> bool:
    return sent.headers.get("authorization", "").startswith("AWS4-")


class Upstream:
    """Says where a request is to be forwarded, and in what form. An adapter does the sending."""

    def __init__(self, settings: Settings, recorder: Recorder | None) -> None:
        self._chosen = settings.upstream
        self._recorder = recorder

    def offer(self, call: Call) -> UpstreamOffer:
        url, obstacle = self._destination(call.operation)
        sent = self._as_the_upstream_takes_it(call)
        if sent is None:
            sent = call.operation.sent
            obstacle = _CANNOT_REWRITE

        hits = []
        if obstacle:
            hits.append(hit("upstream-unreachable", text=obstacle))
        return UpstreamOffer(url, sent, hits)

    def _as_the_upstream_takes_it(self, call: Call) -> HttpRequest | None:
        """Without what a cassette or a script put in the conversation. None where that cannot be taken out."""
        operation = call.operation
        if self._recorder is None or operation.json is None:
            return operation.sent

        is_unknown = self._recorder.is_unknown_upstream
        is_replayed_thread = call.request.thread is not None and is_unknown(continued_id(operation.json) or "")
        if not is_replayed_thread and going_live.for_upstream(operation.json, is_unknown) == operation.json:
            return operation.sent
        if not can_be_rewritten(operation):
            return None

        body = read_json(to_text(operation.sent.body))
        if not isinstance(body, dict):
            return None
        if is_replayed_thread:
            body = going_live.whole_thread(body, call.request)
        body = going_live.for_upstream(body, is_unknown)
        return operation.sent._replace(body=to_bytes(dumps(body)))

    def _destination(self, operation: Operation) -> tuple[str, str]:
        """The URL to forward to, or why there is none."""
        if operation.platform.name == "anthropic":
            if self._recorder:
                return self._recorder.upstream, ""
            return self._chosen or API_URL, ""

        sent = operation.sent
        url = sent.base_url  # empty for a request that came to our server
        if self._chosen and self._chosen != API_URL:
            url = self._chosen
        may_go_to_aws = not url or re.search(r"\.(amazonaws\.com|api\.aws)\b", url)
        if may_go_to_aws and _is_signed_for_aws(sent) and not sent.base_url:
            return "", _SIGNED
        if not url:
            return "", f"this is a request for {operation.platform.name}. Pass --upstream with the URL of that endpoint"
        return url, ""
