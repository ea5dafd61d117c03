"""One run of an app in one situation: what the directors, the instruments and the host have seen of it."""

from collections import Counter
from collections.abc import Callable
from threading import RLock
from typing import NamedTuple

from ..api.blocks import RAW_INPUT
from ..api.conversation.request import Request
from ..api.values import Json
from ..checks.policy import Policy
from ..checks.verdict import Verdict
from ..double.settings import Settings
from ..double.sources import CassetteOffer, Offer
from ..replies.script import Offer as ScriptOffer
from ..replies.script import Reply
from .assistant import Assistant
from .endings import Ending
from .instruments import Instruments
from .kinds.kind import Effect, Kind
from .situation import Place, Situation, Variation
from .step import Step, asks_the_same


class Joined(NamedTuple):
    """A double that takes part in a trial."""

    settings: Settings
    verdict: Callable[[], Verdict]


class Trial:
    """`plain` is the trial with no variation, which this one is compared with."""

    def __init__(self, situation: Situation = (), plain: "Trial | None" = None) -> None:
        self.situation = situation
        self.plain = plain
        self.lock = RLock()  # its doubles may be used side by side

        # Set by the host
        self.instruments: Instruments | None = None
        self.assistant = Assistant({})  # it has the tools that the user has named
        self.is_scripted = True  # or else the assistant answers
        self.is_chat = False
        self.user_turn = 0  # the chat's turn in hand, from 1
        self.turns_to_vary = 0  # the later ones only show what became of the session
        self.is_doubtful = False  # the app may never meet this situation
        self.endings: list[Ending] = []

        # Set by the directors
        self.doubles: list[Joined] = []
        self.steps: list[Step] = []
        self.struck: list[Step] = []
        self.fired: set[Variation] = set()
        self.obstacles: dict[Variation, str] = {}
        self._attempts: Counter[tuple[str, int]] = Counter()

    @property
    def last_step(self) -> Step | None:
        if not self.steps:
            return None
        return self.steps[-1]

    @property
    def policy(self) -> Policy:
        if not self.doubles:
            return Policy()
        return self.doubles[0].settings.policy

    def count_attempt(self, place: Place) -> int:
        self._attempts[place.conversation, place.turn] += 1
        return self._attempts[place.conversation, place.turn]

    def due_at(self, place: Place) -> list[Variation]:
        """The variations that could strike here. One with a place goes first."""
        placed = []
        placeless = []
        for variation in self.situation:
            if variation.place is None:
                if variation.kind.everywhere or variation not in self.fired:
                    placeless.append(variation)
            elif variation not in self.fired and variation.place.covers(place):
                placed.append(variation)
        return placed + placeless

    def strike(self, step: Step, kind: Kind, before: Step | None) -> None:
        """`before` is the step that the same variation struck last."""
        step.kind = kind
        step.first_struck = step
        step.strikes = 1
        if before:
            step.first_struck = before.first_struck
            step.strikes += before.strikes
        self.struck.append(step)

    # What the plain run shows

    def known_calls(self, request: Request) -> list[Json]:
        """The calls that may be made: those of the script, and those that the user allows."""
        calls = []
        for step in (self.plain or self).steps:
            if step.beat and step.beat.reply:
                for block in step.beat.reply.blocks:
                    if block["type"] == "tool_use" and RAW_INPUT not in block:
                        calls.append({"type": "tool_use", "name": block["name"], "input": block["input"]})
        return [*calls, *self.assistant.calls_for(request)]

    def counterpart(self, step: Step, offer: Offer) -> Step | None:
        """The step of the plain run that asked the same, and had this offer."""
        if self.plain is None:
            return None
        for other in self.plain.steps:
            if other.beat and _name_of(other.beat.offer) == _name_of(offer) and other.cue == step.cue:
                return other
        return None

    def is_on_script(self, step: Step, offer: Offer) -> bool:
        """Whether the offer was meant for this request. A queue gives its next reply to whatever comes."""
        if self.plain is None or not _name_of(offer):
            return True
        if isinstance(offer, ScriptOffer) and isinstance(offer.reply, Reply) and offer.reply.automatic:
            return True
        if all(struck.kind and struck.kind.effect is Effect.FORM for struck in self.struck):
            return True
        return self.counterpart(step, offer) is not None

    def is_next_question(self, step: Step, before: Step) -> bool:
        """Whether the app has moved on to something that it also asks in the plain run."""
        question, _ = step.cue
        if self.plain is None or question == before.cue[0]:
            return False
        return any(other.cue == step.cue for other in self.plain.steps)

    def is_asked_twice(self, step: Step) -> bool:
        """Whether the app sends this again even where nothing goes wrong."""
        if self.plain is None:
            return False
        alike = [other for other in self.plain.steps if asks_the_same(other.request, step.request)]
        return len([other for other in alike if not other.has_failed]) > 1

    def has_left_its_script(self, by: Step | None) -> bool:
        """Whether a reply had been made up by then."""
        if by is None:
            return False
        earlier = self.steps[: self.steps.index(by) + 1]
        return any(step.beat and step.beat.is_made_up for step in earlier)


def _name_of(offer: Offer) -> str:
    if isinstance(offer, ScriptOffer | CassetteOffer):
        return offer.name
    return ""
