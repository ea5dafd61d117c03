"""What goes wrong inside the app: a tool raises, or the user cancels the turn."""

from functools import partial

from ...replies.script import Reply
from .kind import Effect, Kind, Scene, require, require_a_clock
from .streams import broken_at


def _calling(scene: Scene) -> Reply:
    scene.call_index()
    return scene.reply


def _require_a_user(scene: Scene) -> None:
    require(scene.is_chat, "only mockclaude.probe can cancel a turn")
    require_a_clock(scene)


def _cancelled_in_a_tool(scene: Scene) -> Reply:
    _require_a_user(scene)
    return _calling(scene)


def _cancelled_while_waiting(scene: Scene) -> Reply:
    """The reply goes silent, and the user gives up on it."""
    _require_a_user(scene)
    return scene.same(fault="stall", at=1)


def _cancelled_at(point: str, scene: Scene) -> Reply:
    _require_a_user(scene)
    return broken_at(point, "stall", scene)


def _cancel(point: str, words: str) -> Kind:
    return Kind(
        f"cancel-{point}",
        f"was cancelled {words}",
        Effect.FAILURE,
        partial(_cancelled_at, point),
        cancels="stream",
        leaves_call_unfinished=point == "in-call",
        passes=True,
    )


KINDS = [
    Kind(
        "tool-raises",
        "called `{tool}`, which raised an exception",
        Effect.MISHAP,
        _calling,
        tool_raises=partial(RuntimeError, "The service is unavailable."),
        passes=True,
    ),
    Kind(
        "tool-raises-empty",
        "called `{tool}`, which raised an exception with no message",
        Effect.MISHAP,
        _calling,
        tool_raises=TimeoutError,
        passes=True,
    ),
    Kind(
        "cancel-in-tool",
        "called `{tool}`, and the turn was cancelled while that ran",
        Effect.MISHAP,
        _cancelled_in_a_tool,
        cancels="tool",
        passes=True,
    ),
    Kind(
        "cancel-at-start",
        "was cancelled before its reply began",
        Effect.FAILURE,
        _cancelled_while_waiting,
        cancels="stream",
        passes=True,
    ),
    _cancel("in-thinking", "inside thinking"),
    _cancel("in-text", "inside the text"),
    _cancel("in-call", "inside the call of `{tool}`"),
]
