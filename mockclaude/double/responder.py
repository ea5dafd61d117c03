"""Answering a call that has been checked.

Theory of operation
-------------------
    refuse by the rules, or: choose -> vary -> draft -> refuse, or take and commit

`choose` asks the sources in turn, and `vary` applies what the settings have for every reply. Drafting finds what is
wrong with the reply for this request. Only if nothing refuses the call is the offer taken, so a refusal uses
nothing up.

While a situation is tried, a `Director` decides whether the sources are asked, and what becomes of their offer.

The upstream's offer is not answered here. It becomes a `Forwarding`, which the double hands to its adapter.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from traceback import extract_tb
from typing import NamedTuple

from ..cassette.files import Loaded
from ..cassette.matching.misses import ending_of
from ..cassette.recording.recorder import Recorder
from ..checks.rule import Hit, hit
from ..replies.resumption import Remainder
from ..replies.script import Bookmark, ErrorReply, Reply
from ..replies.script import Offer as ScriptOffer
from .composer import Composer, Composition, Finished
from .directing import Director
from .sources import CassetteOffer, Offer, UpstreamOffer, as_another_attempt, as_reply
from .sources.cassette import CassetteSource
from .sources.script import Script
from .sources.upstream import Upstream
from .state import Answer, Call, Handled, State

_MAIN_COUNTS = {"input_tokens", "output_tokens"}
_IS_A_RETRY = "This is the SDK's retry of a call that failed. Queue a reply for it too, or pass max_retries=0."


class Forwarding(NamedTuple):
    """A call that the upstream is to answer."""

    offer: UpstreamOffer
    call: Call


Outcome = Handled | Forwarding


class Responder:
    """Holds a double's three sources, and answers from them."""

    def __init__(
        self, state: State, files: Sequence[Loaded], recorder: Recorder | None, director: Director | None
    ) -> None:
        self.script = Script(state.settings, state.journal)
        self.cassette: CassetteSource | None = None
        self.upstream: Upstream | None = None
        if recorder or state.settings.upstream:
            self.upstream = Upstream(state.settings, recorder)
        self._state = state
        self._recorder = recorder
        self._director = director
        self._composer = Composer(state.settings, state.journal)
        self.use(files)

    def use(self, files: Sequence[Loaded]) -> None:
        """Answers from these scenarios and cassettes, in place of any before them."""
        cassettes = [file for file in files if not file.conversations]
        self.cassette = None
        if cassettes:
            self.cassette = CassetteSource(self._state.settings, self._state.reviewer, cassettes, self._recorder)
        conversations = [conversation for file in files for conversation in file.conversations]
        self.script.use(conversations, has_cassette=bool(cassettes), has_upstream=self.upstream is not None)
        self._state.files.has_other_issuer = bool(cassettes or self.upstream)

    def answer(self, call: Call, *, scripted: bool = True, live: bool = True) -> Outcome | None:
        """None if no source has an answer, and nothing refuses the call.

        Only a message can be `scripted`, and an entry of the double's own batch cannot go `live`.
        """
        if self._director and scripted and live:
            return self._directed(call, self._director)
        upstream = None
        if live:
            upstream = self.upstream
        return self._answer(call, partial(self._choose, call, scripted, upstream), upstream)

    def _directed(self, call: Call, director: Director) -> Outcome | None:
        director.open(call, self._state.clock)
        review = call.review._replace(hits=director.admit(call.review.hits))
        call = call._replace(review=review)
        ask_the_sources = partial(self._choose, call, True, self.upstream)
        outcome = self._answer(call, partial(director.choose, call, ask_the_sources), self.upstream)
        if isinstance(outcome, Handled):
            director.close(call, outcome)
        return outcome

    def _answer(self, call: Call, choose: Callable[[], Offer | None], upstream: Upstream | None) -> Outcome | None:
        state = self._state
        if refusal := state.repeated_refusal(call):
            return Handled(refusal)
        if upstream is None and self._is_refused_by_the_rules(call):
            return Handled(state.refuse(call, call.review.hits))
        try:
            offer = choose()
            if offer is None:
                return None
            offer = self._vary(offer)
            composition = self._draft(call, offer)
        except Exception as error:  # the user's own code; raising here would reach them as a connection error
            return Handled(state.refuse(call, [_reply_failed(error), *call.review.hits]))

        hits = self._hits(call, offer, composition)
        if any(map(state.policy.refuses, hits)):
            return Handled(state.refuse(call, hits))
        state.note(call, hits)
        return self._take(call, offer, composition)

    def refuse_unanswered(self, call: Call) -> Handled:
        """For a message that no source has a reply to."""
        reasons = self.script.explain_miss(call)
        if self.cassette:
            reasons.insert(1, self.cassette.explain_miss(call))  # in the order in which they were asked
        reasons = list(filter(None, reasons)) or ["No reply was queued."]
        if call.request.headers.get("x-stainless-retry-count", "0") != "0":
            reasons.append(_IS_A_RETRY)
        head = f"there is no reply for this request, which ends with {ending_of(call.request)}"
        no_reply = hit("no-reply", text="\n".join([head, *reasons]))
        changed = self._unwaived(self.script.changed_results(call))
        return Handled(self._state.refuse(call, [*changed, no_reply, *call.review.hits]))

    def forward(self, call: Call) -> Outcome | None:
        """For a request that only the upstream could make sense of. None if there is no upstream."""
        if self.upstream is None:
            return None
        offer = self.upstream.offer(call)
        if offer.hits:
            return Handled(self._state.refuse(call, offer.hits))
        return self._take(call, offer, None)

    def leftovers(self) -> list[Hit]:
        """What was scripted or recorded, and never used."""
        hits = self.script.leftovers()
        if self.cassette:
            hits += self.cassette.leftovers()
        if self._director:
            return self._director.admit(hits)
        return hits

    def _is_refused_by_the_rules(self, call: Call) -> bool:
        """Whoever answers. What the API really said outranks a rule, so a cassette may overrule one."""
        refuses = self._state.policy.refuses
        if not any(map(refuses, call.review.hits)):
            return False
        return self.cassette is None or any(map(refuses, self.cassette.hits_that_count(call)))

    def _choose(self, call: Call, scripted: bool, upstream: Upstream | None) -> Offer | None:
        if scripted and (first := self.script.offer(call)):
            return self._with_the_recorded_content(call, first)
        if self.cassette and (recorded := self.cassette.offer(call)):
            return recorded
        if scripted and (fallback := self.script.fallback(call)):
            return fallback
        if upstream:
            return upstream.offer(call)
        return None

    def _with_the_recorded_content(self, call: Call, offer: ScriptOffer | Remainder) -> Offer:
        """A fault that is scripted with no content strikes the recorded reply, which is left for the retry."""
        if not (self.cassette and isinstance(offer, ScriptOffer) and isinstance(offer.reply, Reply)):
            return offer
        if offer.reply.blocks or not offer.reply.fault:
            return offer
        recorded = self.cassette.offer(call)
        if recorded and (message := recorded.preview().message):
            content = as_another_attempt(as_reply(message)).content
            return replace(offer, reply=replace(offer.reply, content=content, automatic=True))
        return offer

    def _vary(self, offer: Offer) -> Offer:
        """Gives a scripted reply the shape and the pace that the settings have for all."""
        settings = self._state.settings
        if not (isinstance(offer, ScriptOffer) and isinstance(offer.reply, Reply)):
            return offer
        if settings.pace and not offer.reply.pace:
            offer = replace(offer, reply=replace(offer.reply, pace=settings.pace))
        if settings.shape:
            offer = replace(offer, shape=settings.shape)
        return offer

    def _draft(self, call: Call, offer: Offer) -> Composition | None:
        if isinstance(offer, ScriptOffer) and isinstance(offer.reply, Reply):
            return self._composer.draft(call, offer.reply, offer.shape)
        return None

    def _hits(self, call: Call, offer: Offer, composition: Composition | None) -> list[Hit]:
        """The request's own that count against this source, then those about the reply."""
        of_the_request: Sequence[Hit] = call.review.hits
        of_the_reply: Sequence[Hit] = ()
        if composition:
            of_the_reply = composition.hits
        elif isinstance(offer, UpstreamOffer):
            of_the_request = ()  # the API is to judge it
            of_the_reply = offer.hits
        elif isinstance(offer, CassetteOffer) and self.cassette:
            of_the_request = self.cassette.hits_that_count(call)
            of_the_reply = offer.hits
        of_the_results = self.script.changed_results(call)
        return [*of_the_request, *self._unwaived([*of_the_results, *of_the_reply])]

    def _unwaived(self, hits: Sequence[Hit]) -> list[Hit]:
        if self._director:
            hits = self._director.admit(hits)
        return [found for found in hits if not self._state.policy.waives(found)]

    def _take(self, call: Call, offer: Offer, composition: Composition | None) -> Outcome:
        journal = self._state.journal
        if isinstance(offer, UpstreamOffer):
            journal.amend(call.entry, source="the upstream")
            self._state.note_predicted(call, call.review.hits)
            return Forwarding(offer, call)
        if isinstance(offer, CassetteOffer):
            exchange, cache = offer.take()
            journal.amend(call.entry, source=offer.name, cache=cache)
            is_streamed = exchange.events is not None
            if call.operation.is_question:
                is_streamed = call.request.stream
            answer = Answer.recorded(exchange, stream=is_streamed)
            return self._commit(call, Finished(answer), None)
        if isinstance(offer, Remainder):
            journal.amend(call.entry, source="the rest of a resumed reply", is_estimated=True)
            return self._commit(call, self._composer.resume(call, offer), offer.bookmark)

        is_counted = isinstance(offer.reply, Reply) and offer.reply.usage.keys() >= _MAIN_COUNTS
        journal.amend(call.entry, source=offer.name, is_estimated=not is_counted)
        offer.take()
        if composition is None:
            assert isinstance(offer.reply, ErrorReply)
            answer = Answer(offer.reply.result(call.request_id))
            return self._commit(call, Finished(answer), None)
        return self._commit(call, self._composer.finish(call, composition), offer.bookmark)

    def _commit(self, call: Call, finished: Finished, bookmark: Bookmark | None) -> Handled:
        answer, remainder = finished
        self._state.note(call, self._unwaived(answer.notices))
        given = self._state.commit(call, answer)
        self.script.note_given(given, bookmark)
        if remainder:
            self.script.keep_remainder(remainder._replace(bookmark=bookmark))
        return Handled(answer.result, given)


def _reply_failed(error: Exception) -> Hit:
    return hit("reply-failed", text=f"choosing or computing the reply raised {with_its_place(error)}")


def with_its_place(error: Exception) -> str:
    """The exception, and the line that raised it."""
    frame = extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {Path(frame.filename).name}:{frame.lineno}"
