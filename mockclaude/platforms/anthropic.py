"""The first-party API: JSON, and server-sent events."""

import time
from functools import lru_cache
from hashlib import shake_128

from ..api import sse
from ..api.conversation.parsing import BodyParser
from ..api.http import API_URL, MESSAGES, HttpRequest, Response, UpstreamResponse
from ..api.results import Delivery, Result
from ..api.values import Json, read_json, to_text
from ..checks.rules.envelope import read_body
from .platform import Operation, Platform, respond, respond_whole

_LIMITS = {
    "requests": 10_000,
    "tokens": 12_000_000,
    "input-tokens": 10_000_000,
    "output-tokens": 2_000_000,
}
_ORGANISATION = "00000000-0000-4000-8000-000000000000"
_STARTS_OF_EVENTS = ("event:", "data:", "id:", "retry:", ":")


class Anthropic(Platform):
    """The Messages API itself. It takes any request that no cloud does."""

    name = "anthropic"
    title = "the API"
    withdraws_tools = True

    def claims(self, host: str, path: str) -> bool:
        return f"https://{host}" == API_URL

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        return self.decode_any(http, parser)

    def decode_any(self, http: HttpRequest, parser: BodyParser) -> Operation:
        # Some clients take the base URL to end in /v1, as their default does.
        lacks_version = http.path in ("/messages", "/messages/count_tokens")
        if lacks_version and not self.claims(http.host, http.path):
            http = http._replace(path=f"/v1{http.path}", raw_path="")
        return self.operation(http, http.path, parser)

    def operation(self, http: HttpRequest, path: str, parser: BodyParser) -> Operation:
        body = None
        if http.method == "POST":
            body = read_body(http, parser)
        return Operation(self, http, path, http.headers, body)

    def headers(self, request_id: str, now: float | None) -> dict[str, str]:
        """Only a message carries rate limits, so only it gives the time."""
        headers = {"request-id": request_id, "anthropic-organization-id": _ORGANISATION}
        if now is not None:
            headers |= _rate_limits(int(now))
        return headers

    def encode(self, operation: Operation, result: Result, request_id: str, now: float) -> Response:
        if operation.path == MESSAGES and result.status == 200:
            headers = self.headers(request_id, now)
        else:
            headers = self.headers(request_id, None)
        if result.events is None:
            return respond_whole(result, headers)

        headers = {"content-type": sse.CONTENT_TYPE, "cache-control": "no-cache", **headers}
        frames = _frames(result.events, result.delivery.padding)
        return respond(result, headers, frames)

    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        path = operation.path
        is_download = path.startswith("/v1/files/") and path.endswith("/content")
        if is_download and response.status == 200:  # a file that is JSON keeps its bytes
            return _as_bytes(response)
        return read_json_or_events(response)


ANTHROPIC = Anthropic()


@lru_cache(maxsize=4)
def _rate_limits(second: int) -> dict[str, str]:
    reset = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
    headers = {}
    for name, limit in _LIMITS.items():
        remaining = limit
        if name == "requests":
            remaining -= 1
        headers[f"anthropic-ratelimit-{name}-limit"] = str(limit)
        headers[f"anthropic-ratelimit-{name}-remaining"] = str(remaining)
        headers[f"anthropic-ratelimit-{name}-reset"] = reset
    return headers


def _frames(events: list[Json], seed: bytes) -> list[bytes]:
    """With a `seed`, each event is padded with spaces, as the API's are."""
    paddings = bytes(len(events))
    if seed:
        paddings = shake_128(seed).digest(len(events))
    return [sse.frame(event, padding % 16) for event, padding in zip(events, paddings, strict=True)]


def _as_bytes(response: UpstreamResponse) -> Result:
    delivery = Delivery()
    if response.dropped:
        delivery = Delivery(fault="drop")
    return Result(response.status, response.body, None, response.headers, delivery)


def read_json_or_events(response: UpstreamResponse) -> Result:
    """Content types go unrecorded too often to be relied on."""
    result = _as_bytes(response)
    text = to_text(response.body)
    if text.lstrip("\ufeff \t\r\n").startswith(_STARTS_OF_EVENTS):
        return result._replace(body=None, events=sse.parse(text))
    value = read_json(text)
    if value is None:
        return result
    return result._replace(body=value)
