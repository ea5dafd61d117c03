"""Keeping a double on its script while a situation disturbs it.

Theory of operation
-------------------
A script has one reply for each request that its author foresaw. A variation adds requests, which must not use those
replies up. So each reply is taken from its source once, and kept as a `Beat`. A request gets

    the same beat     if it retries a request that was struck, or answers the calls of a detour
    an earlier beat   if it has gone back to a request before that one. The model then says what it said before
    the next beat     from the sources, if the plain run had that reply for the same question
    a made-up one     otherwise. It is text, so no tool runs

Only then is it asked whether a variation strikes here.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ..api.blocks import DIRECT
from ..checks.rule import Hit
from ..checks.table import RULES
from ..checks.verdict import Verdict
from ..double.settings import Settings
from ..double.sources import CassetteOffer, Offer, as_another_attempt, as_reply
from ..double.state import Call, Clock, Handled
from ..replies.script import ErrorReply, Reply
from ..replies.script import Offer as ScriptOffer
from .assistant import made_up_reply
from .kinds.kind import WITHOUT_END, CannotHappen, Effect, Kind, Scene
from .situation import Place
from .step import Beat, Step, asks_the_same, gist
from .trial import Joined, Trial

MOST_ATTEMPTS = 100  # an app that makes more has no limit. The fault then relents, so that the run can end
_ATTEMPTS_IN_REAL_TIME = 30  # each later one takes two minutes, so that an app with a deadline reaches it
_SECONDS_FOR_A_LATE_ATTEMPT = 120
_MOST_MADE_UP = 40
_NOTHING_MORE = ErrorReply(400, "mockclaude: this run has left its script, and has had enough made-up replies")
_A_DAY = 86_400


class Director:
    """Directs one double of a trial. The double holds its lock during each call."""

    def __init__(self, trial: Trial, *, may_record: bool = False) -> None:
        self.may_record = may_record
        self._trial = trial
        self._by_reply: dict[int, Step] = {}  # by the number that the ledger gave its reply
        self._step: Step  # the one in hand
        self._clock: Clock

    def begin(self, settings: Settings, verdict: Callable[[], Verdict]) -> None:
        self._trial.doubles.append(Joined(settings, verdict))

    def open(self, call: Call, clock: Clock) -> None:
        trial = self._trial
        parent = None
        if call.review.answers:
            parent = self._by_reply.get(call.review.answers.number)
        step = Step(call.entry, Place(1), trial.user_turn, None, time.monotonic(), parent)
        if trial.instruments:
            trial.instruments.note_request()
        if call.operation.sent.locate:
            step.line = call.operation.sent.locate()
        with trial.lock:
            self._link(step)
            trial.steps.append(step)
        self._step = step
        self._clock = clock

    def admit(self, hits: Sequence[Hit]) -> list[Hit]:
        trial = self._trial
        if not trial.struck:
            return list(hits)
        counted = {"rejected"}
        # An app may keep any part of a reply that was cut, or none, and may say so in the history.
        if not any(map(_may_be_rewritten, trial.struck)):
            counted.add("altered")
        return [found for found in hits if (found.verdict or RULES[found.rule].verdict) in counted]

    def choose(self, call: Call, ask_the_sources: Callable[[], Offer | None]) -> Offer | None:
        step = self._step
        beat = step.beat = self._earlier_beat(step) or self._next_beat(call, ask_the_sources())
        if beat is None:
            return None
        if beat.reply is None:
            return beat.offer

        trial = self._trial
        step.scene = Scene(
            call.request,
            beat.reply,
            call.operation.platform,
            partial(trial.known_calls, call.request),
            has_clock=trial.instruments is not None and trial.instruments.clock.governs_this_thread(),
            is_chat=trial.is_chat,
        )
        with trial.lock:
            varied = self._vary(step, step.scene)
        call.entry.is_added = step.is_diverted or beat.is_given or beat.is_made_up
        if step.is_diverted:
            assert varied is not None
            return _offer_of(beat, varied)
        return _give(beat, varied)

    def close(self, call: Call, handled: Handled) -> None:
        step = self._step
        step.result = handled.result
        for given in handled.given:
            self._by_reply[given.number] = step
        if step.kind and step.kind.days:
            self._clock.advance(step.kind.days * _A_DAY)
        if instruments := self._trial.instruments:
            if step.repeats and step.strikes > _ATTEMPTS_IN_REAL_TIME:
                instruments.clock.skipped += _SECONDS_FOR_A_LATE_ATTEMPT
            instruments.note_reply(step)

    # Where a request stands

    def _link(self, step: Step) -> None:
        """Ties the step to those before it, and gives it its place."""
        troubled = self._troubled_before(step)
        if troubled:
            step.repeats = _repeated_by(step, troubled)
        if troubled and step.repeats:
            troubled.sequel = step
            step.after = troubled
            place = step.repeats.place
        elif step.parent:
            step.parent.sequel = step.parent.sequel or step
            place = step.parent.place._replace(turn=step.parent.place.turn + 1)
        else:
            place = Place(1, conversation=gist(step.request))
        step.place = place._replace(attempt=self._trial.count_attempt(place))

    def _troubled_before(self, step: Step) -> Step | None:
        """The latest step that was struck, and that this one tries to get past."""
        for struck in reversed(self._trial.struck):
            is_open = struck.sequel is None and (struck.is_diverted or struck.has_misfired)
            if not is_open or struck.user_turn != step.user_turn or struck is step.parent:
                continue
            repeated = _repeated_by(step, struck)
            if repeated is struck or (repeated and not self._trial.is_asked_twice(repeated)):
                return struck
        return None

    # Which reply it is due

    def _earlier_beat(self, step: Step) -> Beat | None:
        if step.repeats:
            return step.repeats.beat
        parent = step.parent
        if parent is None or parent.beat is None or not _continues_a_turn(step):
            return None
        if parent.is_diverted:
            return parent.beat
        if parent.entry.is_added:  # it had gone back
            return parent.beat.next
        return None

    def _next_beat(self, call: Call, offer: Offer | None) -> Beat | None:
        trial = self._trial
        step = self._step
        if offer is None and not trial.is_scripted:
            offer = ScriptOffer(trial.assistant(call.review), "an automatic reply")
        if trial.struck and not (offer and trial.is_on_script(step, offer)):
            return self._made_up(call)
        if offer is None:
            return None

        beat = Beat(offer, _variable_reply(offer))
        if isinstance(offer, ScriptOffer) and beat.reply and trial.situation:
            offer.take()  # now, since no attempt may ever get it
            beat.offer = replace(offer, take=lambda: None)
        if step.parent and step.parent.beat and _continues_a_turn(step):
            step.parent.beat.next = beat
        return beat

    def _made_up(self, call: Call) -> Beat:
        steps = [step for step in self._trial.steps if step.user_turn == self._step.user_turn]
        if sum(1 for step in steps if step.beat and step.beat.is_made_up) >= _MOST_MADE_UP:
            return Beat(ScriptOffer(_NOTHING_MORE, "a made-up error"), None, is_made_up=True)
        reply = made_up_reply(call.request)
        return Beat(ScriptOffer(reply, "a made-up reply"), reply, is_made_up=True)

    # Whether a variation strikes it

    def _vary(self, step: Step, scene: Scene) -> Reply | ErrorReply | None:
        trial = self._trial
        before = _still_striking(step)
        if before and before.kind and not trial.is_next_question(step, before) and (varied := _try(before.kind, scene)):
            trial.strike(step, before.kind, before)
            return varied

        for variation in trial.due_at(step.place):
            try:
                varied = variation.kind.vary(_afresh(scene, variation.kind))
            except CannotHappen as reason:
                trial.obstacles[variation] = str(reason)
                continue
            trial.fired.add(variation)
            trial.strike(step, variation.kind, None)
            return varied
        return None


def _may_be_rewritten(step: Step) -> bool:
    assert step.kind
    is_spoilt = step.has_misfired or (step.is_diverted and not step.kind.is_ordinary)
    return is_spoilt and not step.is_retried


def _continues_a_turn(step: Step) -> bool:
    request = step.request
    if step.parent and step.parent.user_turn != step.user_turn:
        return False
    return "tool_result" in request.history.message.features or bool(request.prefill())


def _repeated_by(step: Step, struck: Step) -> Step | None:
    """The struck step or the one of its ancestors which this one sends again."""
    if step.parent and step.parent is struck.parent and _continues_a_turn(step) and step.cue == struck.cue:
        return struck  # perhaps with shorter results
    earlier: Step | None = struck
    while earlier and earlier.user_turn == step.user_turn:
        if asks_the_same(earlier.request, step.request):
            return earlier
        if not _continues_a_turn(earlier):  # the start of its turn
            break
        earlier = earlier.parent
    return None


def _still_striking(step: Step) -> Step | None:
    """The step before this one, if its variation lasts."""
    before = step.after or step.parent
    if before is None or before.kind is None or before.first_struck is None:
        return None
    kind = before.kind
    if step.after:
        lasts = before.strikes <= kind.retries and kind.holds(before.first_struck.request, step.request)
        if kind.retries == WITHOUT_END and before.strikes >= MOST_ATTEMPTS:
            lasts = False
    else:
        lasts = before.strikes < kind.rounds and before.user_turn == step.user_turn
    if lasts:
        return before
    return None


def _try(kind: Kind, scene: Scene) -> Reply | ErrorReply | None:
    try:
        return kind.vary(_afresh(scene, kind))
    except CannotHappen:
        return None


def _afresh(scene: Scene, kind: Kind) -> Scene:
    """An attempt that is added must not take the ids which the script gives its calls."""
    if kind.effect in (Effect.FAILURE, Effect.DETOUR):
        return replace(scene, reply=as_another_attempt(scene.reply))
    return scene


def _variable_reply(offer: Offer) -> Reply | None:
    """What the script makes go wrong is left as it is."""
    reply = None
    if isinstance(offer, ScriptOffer) and isinstance(offer.reply, Reply):
        reply = offer.reply
    elif isinstance(offer, CassetteOffer):
        exchange = offer.preview()
        if exchange.status == 200 and exchange.message and exchange.message.get("stop_reason"):
            reply = as_reply(exchange.message)
    if reply is None or reply.fault or reply.stop_reason not in (None, "end_turn", "tool_use", "stop_sequence"):
        return None
    if any(block.get("caller", DIRECT) != DIRECT for block in reply.blocks):  # a container is waiting for the call
        return None
    return reply


def _give(beat: Beat, varied: Reply | ErrorReply | None) -> Offer:
    """The scripted reply, perhaps in another form."""
    assert beat.reply is not None
    is_again = beat.is_given
    beat.is_given = True
    if varied is None and not is_again:
        return beat.offer

    reply = varied or beat.reply
    if is_again and isinstance(reply, Reply):
        reply = as_another_attempt(reply)
    elif isinstance(beat.offer, CassetteOffer):
        beat.offer.take()
    return _offer_of(beat, reply)


def _offer_of(beat: Beat, reply: Reply | ErrorReply) -> Offer:
    if isinstance(beat.offer, ScriptOffer):
        return replace(beat.offer, reply=reply)
    assert isinstance(beat.offer, CassetteOffer)
    return ScriptOffer(reply, beat.offer.name)
