"""How a message goes over the wire: as JSON or events, in which chunks, at what pace, and with which fault."""

import math
import re
from collections.abc import Sequence
from hashlib import shake_128

from ..api import errors, sse
from ..api.http import Chunk, Drop, Pause, Response, json_response
from ..api.stream import Style
from ..api.values import Json, as_dict, dumps, to_bytes
from .script import Failure, Point, Reply

Headers = Sequence[tuple[str, str]]

_STREAM_HEADERS = [("content-type", sse.CONTENT_TYPE), ("cache-control", "no-cache")]
_OVERLOADED: Json = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
_FOREVER = Pause(math.inf)
_ENDINGS: dict[str, list[Chunk]] = {"drop": [Drop()], "end": [], "error": [sse.frame(_OVERLOADED)], "stall": [_FOREVER]}
_UP_TO_A_SPLIT = re.compile(rb"[\x00-\xbf]{0,96}.", re.DOTALL)  # ends on the first byte of any long character


def retry_headers(status: int) -> list[tuple[str, str]]:
    # The official SDKs prefer retry-after-ms, so their retries take no time.
    return (
        [("x-should-retry", "true"), ("retry-after-ms", "1")]
        if errors.is_retried(status)
        else [("x-should-retry", "false")]
    )


def failure_response(failure: Failure, request_id: str) -> Response:
    status = failure.status
    headers = dict([("request-id", request_id), *retry_headers(status)])
    if failure.retry_after is not None or status == 429:
        headers["retry-after"] = f"{failure.retry_after or 0:g}"
    headers |= {name.lower(): value for name, value in failure.headers.items()}
    details = {"error_code": failure.error_code} if failure.error_code else None
    body = errors.envelope(status, failure.message or errors.describe(status)[1], request_id, details)
    return json_response(status, body, list(headers.items()))


def cut_index(events: list[Json], point: Point | int) -> int | None:
    """How many events get through; None if the reply has no such point."""
    ending = len(events) - 2
    if isinstance(point, int):
        return min(point, ending)
    if point in ("start", "middle", "before_stop"):
        return {"start": 0, "middle": max(1, ending // 2), "before_stop": ending}[point]
    if point == "after_tool_use":
        calls = [event["index"] for event in events if as_dict(event.get("content_block")).get("type") == "tool_use"]
        return events.index({"type": "content_block_stop", "index": calls[0]}) + 1 if calls else None
    kind = {"in_text": "text_delta", "in_tool_input": "input_json_delta"}.get(point, "signature_delta")
    found = [index for index, event in enumerate(events) if as_dict(event.get("delta")).get("type") == kind]
    found = [index for index in found if events[index]["index"] == events[found[0]]["index"]]
    if not found:
        return None
    return found[0] + (point == "after_signature") if kind == "signature_delta" else found[(len(found) - 1) // 2] + 1


def whole_response(message: Json, reply: Reply, style: Style, headers: Headers) -> Response:
    """Without a stream there is no middle: a fault takes the whole response."""
    if reply.fault == "error":
        return failure_response(Failure(529), dict(headers)["request-id"])
    body = to_bytes(dumps(message))
    chunks = _UP_TO_A_SPLIT.findall(body) if style.split_characters else [body]
    before: list[Pause | Drop] = [Pause(reply.delay)] if reply.delay else []
    if reply.fault:
        before.append(_FOREVER if reply.fault == "stall" else Drop())
    return Response(200, [("content-type", "application/json"), *headers], chunks, before)


def stream_response(events: list[Json], reply: Reply, style: Style, headers: Headers, source: bytes) -> Response:
    """`events` are those that get through."""
    paddings = shake_128(source).digest(len(events)) if style.padding else bytes(len(events))
    frames = [sse.frame(event, padding % 16) for event, padding in zip(events, paddings, strict=True)]
    if not reply.fault:
        # A client that has read message_delta has the whole reply, even if it leaves then.
        frames[-2:] = [b"".join(frames[-2:])]
    chunks: list[Chunk] = []
    for index, frame in enumerate(frames):
        if reply.pace and index:
            chunks.append(Pause(reply.pace))
        chunks += _UP_TO_A_SPLIT.findall(frame) if style.split_characters else [frame]
    before: list[Pause | Drop] = [Pause(reply.delay)] if reply.delay else []
    if reply.fault in ("drop", "stall") and not events:
        before.append(_FOREVER if reply.fault == "stall" else Drop())
    elif reply.fault:
        chunks += _ENDINGS[reply.fault]
    return Response(200, [*_STREAM_HEADERS, *headers], chunks, before)
