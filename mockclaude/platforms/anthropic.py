"""The first-party API: JSON, and server-sent events."""

import time
from functools import lru_cache
from hashlib import shake_128

from ..api import sse
from ..api.endpoints import API_URL, MESSAGES
from ..api.result import Result
from ..cassette.exchange import REQUEST_HEADERS, RESPONSE_HEADERS, Exchange, allowed, answer_fields, to_text
from ..checks.rules.envelope import read_body
from ..common.http import HttpRequest, Response, UpstreamResponse
from ..common.values import dumps, to_bytes
from ..conversation.parsing import BodyParser
from ..core.interfaces import Call, Operation
from .chunking import respond

_LIMITS = {"requests": 10_000, "tokens": 12_000_000, "input-tokens": 10_000_000, "output-tokens": 2_000_000}
_ORGANISATION = "00000000-0000-4000-8000-000000000000"


@lru_cache(maxsize=4)
def _rate_limits(second: int) -> dict[str, str]:
    reset = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
    return {
        f"anthropic-ratelimit-{name}-{part}": str(value)
        for name, limit in _LIMITS.items()
        for part, value in (("limit", limit), ("remaining", limit - (name == "requests")), ("reset", reset))
    }


class Anthropic:
    def claims(self, host: str) -> bool:
        return f"https://{host}" == API_URL

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation:
        return Operation(
            self, http, http.path, http.headers, read_body(http, parser) if http.method == "POST" else None
        )

    def encode(self, call: Call, result: Result) -> Response:
        headers = {"content-type": "application/json", "request-id": call.request_id}
        headers["anthropic-organization-id"] = _ORGANISATION
        if call.operation.path == MESSAGES and result.status == 200:
            headers |= _rate_limits(int(call.arrived_at))
        body, events, seed = result.body, result.events, result.delivery.padding
        if events is None:
            data = body if isinstance(body, bytes) else to_bytes(dumps(body))
            return respond(result, headers, [] if body is None else [data])
        paddings = shake_128(seed).digest(len(events)) if seed else bytes(len(events))
        frames = [sse.frame(event, padding % 16) for event, padding in zip(events, paddings, strict=True)]
        return respond(result, headers | {"content-type": sse.CONTENT_TYPE, "cache-control": "no-cache"}, frames)

    def read(self, operation: Operation, response: UpstreamResponse) -> Exchange:
        sent = (operation.sent.method, operation.target, allowed(operation.headers, REQUEST_HEADERS), operation.json)
        headers, fields = allowed(response.headers, RESPONSE_HEADERS), answer_fields(to_text(response.body))
        return Exchange(
            *sent, response.status, headers, dropped=response.dropped, request_digest=operation.digest, **fields
        )


ANTHROPIC = Anthropic()
