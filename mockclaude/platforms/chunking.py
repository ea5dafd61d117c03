"""A delivery plan acted out over a platform's frames."""

import math
import re
from collections.abc import Mapping

from ..api.http import Chunk, Drop, Pause, Response
from ..api.results import Result
from ..api.values import dumps, to_bytes

_UP_TO_A_SPLIT = re.compile(rb"[\x00-\xbf]{0,96}.", re.DOTALL)  # ends on the first byte of any long character


def respond(result: Result, headers: Mapping[str, str], frames: list[bytes]) -> Response:
    """`frames` are a stream's events, or a whole body. With none, a lost connection comes before the status line."""
    delay, pace, fault, _, split_characters = result.delivery
    if not fault:  # a client that has read the stop reason has the whole reply, even if it leaves then
        frames = [*frames[:-2], b"".join(frames[-2:])]
    chunks: list[Chunk] = []
    for index, frame in enumerate(frames):
        chunks += [Pause(pace)] if pace and index else []
        chunks += _UP_TO_A_SPLIT.findall(frame) if split_characters else [frame]
    before: list[Pause | Drop] = [Pause(delay)] if delay else []
    if fault in ("drop", "stall") or (fault and result.events is None):
        (chunks if frames else before).append(Pause(math.inf) if fault == "stall" else Drop())
    return Response(result.status, list({**headers, **result.headers}.items()), chunks, before)


def respond_whole(result: Result, headers: Mapping[str, str]) -> Response:
    body = result.body if isinstance(result.body, bytes) else to_bytes(dumps(result.body))
    return respond(result, {"content-type": "application/json", **headers}, [] if result.body is None else [body])
