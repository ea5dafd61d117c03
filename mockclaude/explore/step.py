"""One request of a trial, and all that was seen to come of it."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..api.blocks import blocks_of, text_of
from ..api.conversation.request import Request
from ..api.results import Result
from ..api.values import ABSENT, Json, as_dict, digest, to_bytes
from ..checks.journal import Entry
from ..double.sources import Offer
from ..replies.script import Reply
from .kinds.kind import Effect, Kind, Scene
from .situation import Place

_VARYING = re.compile(r"[\w-]*\d[\w-]*|\S*[/\\]\S*")  # numbers, ids, dates and paths


@dataclass(eq=False)
class Beat:
    """One reply of the script. Every attempt at it shares this, so a retry does not use up the next one."""

    offer: Offer
    reply: Reply | None  # None if it cannot be varied, as with a scripted error
    is_made_up: bool = False  # no script had a reply that fitted
    is_given: bool = False  # an attempt has had it whole
    next: "Beat | None" = None  # what answered the results of its calls


class ToolRun(NamedTuple):
    """A tool's function was seen to start."""

    call: Json
    line: str | None  # that called it


@dataclass(eq=False)
class Step:
    """A request for a message."""

    entry: Entry
    place: Place
    user_turn: int  # which of a chat's, or 0
    line: str | None  # of the app, which sent it
    arrived_at: float
    parent: "Step | None" = None  # whose reply it answers
    after: "Step | None" = None  # which was struck, if this is its retry
    repeats: "Step | None" = None  # which that retry sends again: the same step, or one further back

    beat: Beat | None = None
    scene: Scene | None = None  # if its reply could have been varied
    kind: Kind | None = None  # that struck it
    first_struck: "Step | None" = None  # where a kind that lasts began
    strikes: int = 0  # of that kind, up to and including this

    sequel: "Step | None" = None  # the request that answered it, or retried it
    result: Result | None = None
    tool_runs: list[ToolRun] = field(default_factory=list)
    has_misfired: bool = False  # its mishap has happened
    outcome: Any = ABSENT  # what the app returned, if this was its last request before it did
    returned_at: str | None = None  # the line, if the profiler saw it

    @property
    def number(self) -> int:
        return self.entry.record.number

    @property
    def request(self) -> Request:
        return self.entry.record.request

    @property
    def message(self) -> Json:
        """As much of the reply as was sent."""
        return as_dict(self.entry.record.response)

    @property
    def blocks(self) -> list[Json]:
        return blocks_of(self.message.get("content"))

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.blocks if block["type"] == "text")

    @property
    def calls(self) -> list[Json]:
        return [block for block in self.blocks if block["type"] == "tool_use"]

    @property
    def has_failed(self) -> bool:
        """Whether by the script or by a variation."""
        result = self.result
        return result is None or result.status != 200 or result.delivery.fault is not None

    @property
    def is_diverted(self) -> bool:
        """Whether a variation kept the scripted reply from it."""
        return self.kind is not None and self.kind.effect in (Effect.FAILURE, Effect.DETOUR)

    @property
    def is_retried(self) -> bool:
        return self.sequel is not None and self.sequel.after is self

    @property
    def cue(self) -> tuple[str, bool]:
        """What it asks, as far as that stays the same from run to run."""
        return gist(self.request), bool(self.request.tool_results())

    def result_for(self, call: Json) -> Json | None:
        """The result that the app sent for one of its calls."""
        if self.sequel is None:
            return None
        for result in self.sequel.request.tool_results():
            if result.get("tool_use_id") == call.get("id"):
                return result
        return None

    def has_ancestor(self, other: "Step") -> bool:
        step = self.parent
        while step and step is not other:
            step = step.parent
        return step is other

    def event(self) -> str:
        """What happened to it, as a sentence with no full stop."""
        assert self.kind is not None
        calls = self.calls
        if not calls and self.scene:
            calls = [block for block in self.scene.blocks if block["type"] == "tool_use"]
        tool = calls[-1]["name"] if calls else ""
        return f"Request {self.number} " + self.kind.event.replace("{tool}", tool)


def gist(request: Request) -> str:
    """A short digest of the system prompt and the user's last words."""
    texts = (text_of(request.system.blocks), request.user_text())
    return digest(*[to_bytes(_VARYING.sub("", text)) for text in texts]).hex()[:6]


def asks_the_same(one: Request, other: Request) -> bool:
    """Whether they end alike. A retry may trim its history, or change its model or limits."""
    return one.history.message.digest == other.history.message.digest and gist(one) == gist(other)
