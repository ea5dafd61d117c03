"""What a kind of variation is, and the scene that it varies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from ...api.blocks import THINKING
from ...api.conversation.request import Request
from ...api.values import Json, as_dict
from ...platforms.platform import Platform
from ...replies.fitting import why_no_thinking
from ...replies.script import ErrorReply, Reply

WITHOUT_END = 1_000_000
MANY_ROUNDS = 30
THOUGHT: Json = {"type": "thinking", "thinking": "Let me work out what is being asked here, one step at a time."}


class CannotHappen(Exception):
    """The API could not do this for the request. The text says why."""


class NoSuchBlock(CannotHappen):
    """This reply lacks what the variation is about. That says least about why it was never tried."""


class Effect(Enum):
    """What a variation does to the script."""

    FAILURE = auto()  # no whole reply arrives, and a retry gets the scripted one
    DETOUR = auto()  # another reply arrives. A retry gets the scripted one, and so does an answer to its calls
    FORM = auto()  # the scripted text and calls arrive in another form
    ADDITION = auto()  # they arrive, with more
    MISHAP = auto()  # they arrive, and something goes wrong inside the app


@dataclass(frozen=True)
class Scene:
    """A request, and the reply that it would get."""

    request: Request
    reply: Reply
    platform: Platform
    known_calls: Callable[[], Sequence[Json]]  # those that the script makes, or the user allows. No other may be made
    has_clock: bool  # the app's waits are simulated
    is_chat: bool  # a user is played, who can cancel a turn and go on

    @property
    def blocks(self) -> list[Json]:
        return self.reply.blocks

    def index_of(self, kind: str, reason: str) -> int:
        """Of the last block of this type."""
        for index in reversed(range(len(self.blocks))):
            if self.blocks[index]["type"] == kind:
                return index
        raise NoSuchBlock(reason)

    def call_index(self) -> int:
        return self.index_of("tool_use", "no reply calls a tool")

    def text_index(self) -> int:
        index = self.index_of("text", "no reply has text")
        require(len(self.blocks[index]["text"].strip()) > 1, "no reply has text")
        return index

    def tool_of(self, call: Json) -> Json:
        return self.request.declared_tools().get(call["name"], {})

    def schema_of(self, call: Json) -> Json:
        return as_dict(self.tool_of(call).get("input_schema"))

    def with_thinking(self) -> list[Json]:
        """The blocks, opening with thinking."""
        if reason := why_no_thinking(self.request):
            raise CannotHappen(reason)
        if self.blocks and self.blocks[0]["type"] in THINKING:
            return self.blocks
        return [THOUGHT, *self.blocks]

    def same(self, **changes: Any) -> Reply:
        """The reply, with these changes."""
        return replace(self.reply, **changes)

    def other(self, content: list[Json], stop_reason: str | None = None, **settings: Any) -> Reply:
        """A reply with nothing of the scripted one's ending."""
        return Reply(content, stop_reason, automatic=True, **settings)


@dataclass(frozen=True)
class Kind:
    """One thing that the API, a tool or the user can do to an app."""

    name: str
    event: str  # follows "Request 2". {tool} is the tool that its reply calls last
    effect: Effect
    vary: Callable[[Scene], Reply | ErrorReply]  # raises CannotHappen

    # How far it reaches
    retries: int = 0  # how many retries it strikes as well
    holds: Callable[[Request, Request], bool] = lambda first, retry: True  # whether it strikes that retry
    rounds: int = 1  # how many replies in a row it strikes, if the app answers each
    everywhere: bool = False  # with no place, it strikes every reply that it can
    once: bool = False  # the search tries it only at the first place that allows it
    on_request: bool = False  # the search does not try it

    # What the oracles need to know
    leaves_call_unfinished: bool = False  # the last of its reply
    passes: bool = False  # afterwards, nothing is wrong with the conversation or the account
    keeps_message: bool = False  # only the framing of the stream differs
    is_ordinary: bool = False  # its detour is a reply like any other, which must come back unchanged
    may_end_a_chat: bool = False  # an app may rightly answer it by stopping, or by starting afresh
    may_take_hours: bool = False  # for an app with no limit on its waits

    # What happens in the app
    tool_raises: Callable[[], Exception] | None = None
    cancels: str = ""  # "stream" or "tool"
    days: int = 0  # that pass, once the reply is given
    turns: int = 0  # how many the user takes

    @property
    def needs_a_tool_run(self) -> bool:
        return self.tool_raises is not None or self.cancels == "tool"

    def __repr__(self) -> str:
        return self.name


def require(condition: object, reason: str) -> None:
    if not condition:
        raise CannotHappen(reason)


def require_a_stream(scene: Scene) -> None:
    require(scene.request.stream, "the request does not stream")


def require_a_clock(scene: Scene) -> None:
    require(scene.has_clock, "time is simulated only for an app in this process, sync or on asyncio's own loop")


def require_free_choice(scene: Scene) -> None:
    require(not scene.request.forces_tool, "tool_choice forces a call")
