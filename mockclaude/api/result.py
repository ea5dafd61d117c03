"""What a request is answered with, in the Messages API's words, before any platform gives it a wire format."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ..common.values import Json
from .errors import envelope, retry_headers

Fault = Literal["drop", "end", "error", "stall"]


class Delivery(NamedTuple):
    """How a result reaches the client."""

    delay: float = 0  # seconds before it starts
    pace: float = 0  # seconds between events
    fault: Fault | None = None  # what happens once the result's events, or its body, have got through
    padding: bytes = b""  # seeds the spaces that pad each event; empty for none
    split_characters: bool = False  # network chunks end inside a UTF-8 character


class Result(NamedTuple):
    status: int = 200
    body: Any = None  # JSON, or bytes for anything else. Of a stream, the message as far as its events tell it
    events: list[Json] | None = None  # set if it is streamed
    headers: Mapping[str, str] = {}  # beyond those that the platform always sends
    delivery: Delivery = Delivery()


def error_result(
    status: int, message: str, request_id: str | None, headers: Mapping[str, str] = {}, details: Json | None = None
) -> Result:
    return Result(status, envelope(status, message, request_id, details), None, {**retry_headers(status), **headers})
