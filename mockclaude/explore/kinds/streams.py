"""A response that fails on its way."""

from functools import partial

from ...api.http import API_URL
from ...api.results import Fault
from ...replies.script import Point, Reply
from .kind import THOUGHT, Effect, Kind, Scene, require, require_a_clock, require_a_stream

_FAULTS: dict[Fault, str] = {
    "error": "had an error event in its stream",
    "drop": "lost its connection",
    "end": "had a stream that ended early, with no error,",
}
# The name of a point, its words, and where it is in the stream.
_POINTS: dict[str, tuple[str, Point | int]] = {
    "at-start": ("before the first block", 1),
    "in-thinking": ("inside thinking", "in_thinking"),
    "after-thinking": ("just after a signature", "after_signature"),
    "in-text": ("inside the text", "in_text"),
    "in-call": ("inside the call of `{tool}`", "in_tool_input"),
    "at-end": ("after the last block", "before_stop"),
}
# An error event and a lost connection both raise, so they share the points between them.
_TRIED: dict[Fault, tuple[str, ...]] = {
    "error": ("at-start", "in-thinking", "in-text", "in-call", "at-end"),
    "drop": ("in-text", "in-call", "at-end"),
    "end": tuple(_POINTS),
}
# These clients notice an early end, unless they have a base URL. The double gives them one, which production does not.
_LENIENT_AT_ANOTHER_URL = ("langchain-anthropic/",)


def _require_the_usual_checks(scene: Scene) -> None:
    headers = scene.request.headers
    if headers.get("user-agent", "").startswith(_LENIENT_AT_ANOTHER_URL):
        is_at_home = f"https://{headers.get('host')}" == API_URL
        require(is_at_home, f"the client looks for an early end only if its base URL is {API_URL}")


def broken_at(point: str, fault: Fault, scene: Scene) -> Reply:
    require_a_stream(scene)
    if fault == "end":
        _require_the_usual_checks(scene)
    _, at = _POINTS[point]
    content = scene.blocks
    if point in ("in-thinking", "after-thinking"):
        content = scene.with_thinking()
        if content[0]["type"] != "thinking":
            content = [THOUGHT, *content]
        if point == "in-thinking" and scene.request.display != "summarized":  # no text is streamed
            at = "before_signature"
    elif point == "in-text":
        scene.text_index()
    elif point == "in-call":
        scene.call_index()
        first = next(block for block in content if block["type"] == "tool_use")
        require(first["input"], "no call has arguments")
    return scene.same(content=content, fault=fault, at=at, shape="plain")


def _drop(scene: Scene) -> Reply:
    if scene.request.stream:
        return scene.same(fault="drop", at="start")
    return scene.same(fault="drop")


def _stall(scene: Scene) -> Reply:
    require_a_clock(scene)
    return scene.same(fault="stall")


def _row(fault: Fault, point: str) -> Kind:
    words, _ = _POINTS[point]
    return Kind(
        f"{fault}-{point}",
        f"{_FAULTS[fault]} {words}",
        Effect.FAILURE,
        partial(broken_at, point, fault),
        on_request=point not in _TRIED[fault],
        leaves_call_unfinished=point == "in-call",
        passes=True,
    )


KINDS = [
    Kind("drop", "lost its connection", Effect.FAILURE, _drop, passes=True),
    *[_row(fault, point) for fault in _FAULTS for point in _POINTS],
    Kind("stall", "had a reply that went silent", Effect.FAILURE, _stall, passes=True, may_take_hours=True),
]
