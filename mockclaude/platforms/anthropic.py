"""The first-party API: JSON, and server-sent events."""

import time
from functools import lru_cache
from hashlib import shake_128

from ..api import sse
from ..api.conversation.parsing import BodyParser
from ..api.http import API_URL, MESSAGES, HttpRequest, Response, UpstreamResponse
from ..api.results import Delivery, Result
from ..api.values import read_json, to_text
from ..checks.rules.envelope import read_body
from .chunking import respond, respond_whole
from .platform import Operation, Platform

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


class Anthropic(Platform):
    name, title = "anthropic", "the API"
    withdraws_tools = True

    def claims(self, host: str, path: str) -> bool:
        return f"https://{host}" == API_URL

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        # Some clients take the base URL to end in /v1, as their default does.
        if http.path in ("/messages", "/messages/count_tokens") and not self.claims(http.host, http.path):
            http = http._replace(path=f"/v1{http.path}", raw_path="")
        return self.operation(http, http.path, parser)

    def operation(self, http: HttpRequest, path: str, parser: BodyParser) -> Operation:
        return Operation(self, http, path, http.headers, read_body(http, parser) if http.method == "POST" else None)

    def headers(self, request_id: str, now: float | None) -> dict[str, str]:
        """Only a message carries rate limits, so only it gives the time."""
        limits = {} if now is None else _rate_limits(int(now))
        return {"request-id": request_id, "anthropic-organization-id": _ORGANISATION, **limits}

    def encode(self, operation: Operation, result: Result, request_id: str, now: float) -> Response:
        headers = self.headers(request_id, now if operation.path == MESSAGES and result.status == 200 else None)
        if result.events is None:
            return respond_whole(result, headers)
        events, seed = result.events, result.delivery.padding
        paddings = shake_128(seed).digest(len(events)) if seed else bytes(len(events))
        frames = [sse.frame(event, padding % 16) for event, padding in zip(events, paddings, strict=True)]
        return respond(result, {"content-type": sse.CONTENT_TYPE, "cache-control": "no-cache", **headers}, frames)

    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        if response.status == 200 and operation.path.startswith("/v1/files/") and operation.path.endswith("/content"):
            delivery = Delivery(fault="drop" if response.dropped else None)
            return Result(200, response.body, None, response.headers, delivery)  # a file that is JSON keeps its bytes
        return read_json_or_events(response)


def read_json_or_events(response: UpstreamResponse) -> Result:
    """Content types go unrecorded too often to be relied on."""
    text, delivery = to_text(response.body), Delivery(fault="drop" if response.dropped else None)
    if text.lstrip("\ufeff \t\r\n").startswith(("event:", "data:", "id:", "retry:", ":")):
        return Result(response.status, None, sse.parse(text), response.headers, delivery)
    value = read_json(text)
    return Result(response.status, response.body if value is None else value, None, response.headers, delivery)


ANTHROPIC = Anthropic()
