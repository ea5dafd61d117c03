"""What a request is answered with, in the Messages API's words, before any platform gives it a wire format.

That is a `Result`: a message, a stream of events, or one of the API's errors.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from .values import Json

# status: (error type, a typical message)
STATUSES = {
    400: ("invalid_request_error", "Invalid request"),
    401: ("authentication_error", "invalid x-api-key"),
    402: ("billing_error", "There is a problem with your billing or payment information."),
    403: ("permission_error", "Your API key does not have permission to use the specified resource."),
    404: ("not_found_error", "Not found"),
    409: ("conflict_error", "The request conflicts with the current state of the resource."),
    413: ("request_too_large", "Request exceeds the maximum allowed size of 128 MB"),
    429: (
        "rate_limit_error",
        "This request would exceed your organization's rate limit of 450,000 input tokens per minute.",
    ),
    500: ("api_error", "Internal server error"),
    503: ("api_error", "Service unavailable"),
    504: ("timeout_error", "Request timed out"),
    529: ("overloaded_error", "Overloaded"),
}


def describe(status: int) -> tuple[str, str]:
    """The error type and a typical message."""
    if status in STATUSES:
        return STATUSES[status]
    if status >= 500:
        return STATUSES[500]
    return STATUSES[400]


def is_retried(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def retry_headers(status: int) -> dict[str, str]:
    if not is_retried(status):
        return {"x-should-retry": "false"}
    # The official SDKs prefer retry-after-ms, so their retries take no time.
    return {"x-should-retry": "true", "retry-after-ms": "1"}


def envelope(status: int, message: str, request_id: str | None, details: Json | None = None) -> Json:
    error: Json = {"type": describe(status)[0], "message": message}
    if details:
        error["details"] = details
    return {"type": "error", "error": error, "request_id": request_id}


Fault = Literal["drop", "end", "error", "stall"]


class Delivery(NamedTuple):
    """How a result reaches the client."""

    delay: float = 0  # seconds before it starts
    pace: float = 0  # seconds between events
    fault: Fault | None = None  # what happens once the result's events, or its body, have got through
    padding: bytes = b""  # seeds the spaces that pad each event; empty for none
    split_characters: bool = False  # network chunks end inside a UTF-8 character
    share: float = 1.0  # of the reply, that gets through ahead of the fault


class Result(NamedTuple):
    status: int = 200
    body: Any = None  # JSON, or bytes for anything else. Of a stream, the message as far as its events tell it
    events: list[Json] | None = None  # set if it is streamed
    headers: Mapping[str, str] = {}  # beyond those that the platform always sends
    delivery: Delivery = Delivery()
    rule: str = ""  # by which the double refused the request


def error_result(
    status: int, message: str, request_id: str | None, headers: Mapping[str, str] = {}, details: Json | None = None
) -> Result:
    usual = retry_headers(status)
    if headers.get("retry-after", "0") != "0":  # the client is to wait for as long as that says
        usual.pop("retry-after-ms", None)
    return Result(status, envelope(status, message, request_id, details), None, {**usual, **headers})
