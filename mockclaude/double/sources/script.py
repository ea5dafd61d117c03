"""The script as a source: queued replies, scenarios, automatic replies, and what the server does by itself.

It has two kinds of offer. `offer` is for this very request, and goes ahead of a cassette. `fallback` is for whatever is
left after the cassette. Each tries its rows in order:

    offer      the rest of a resumed reply; a reply that waited for its tools to load; the queue
    fallback   a scenario; a summary that no script has; an agent program's own request; an automatic reply
"""

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import replace
from functools import partial

from ...api.tables import newest
from ...api.values import as_dict, as_str
from ...checks.echo.ledger import GivenReply
from ...checks.journal import Journal
from ...checks.received import ReceivedRequest
from ...checks.review import Review
from ...checks.rule import Hit, hit
from ...replies import compaction
from ...replies.agent_steps import is_task_notice, loading_call
from ...replies.automatic import automatic_reply
from ...replies.builders import to_blocks
from ...replies.queue import Queue
from ...replies.realism import unrealistic
from ...replies.resumption import Remainder
from ...replies.scenarios.scenario import Conversation, Scenarios
from ...replies.script import Bookmark, Failure, Offer, Postponed, Reply, Subjects
from ..composer import seen_in
from ..settings import Settings
from ..state import Call


class Script:
    """All that a double answers from its own head."""

    def __init__(self, settings: Settings, journal: Journal) -> None:
        self.queue = Queue()
        self._settings = settings
        self._journal = journal
        self._scenarios: Scenarios | None = None
        self._has_cassette = False
        self._has_upstream = False
        self._bookmarks: MutableMapping[int, Bookmark] = newest(settings.history)  # by the number of their reply
        self._remainders: MutableMapping[str, Remainder] = newest(settings.history)  # by resumption token

    def use(self, conversations: Sequence[Conversation], *, has_cassette: bool, has_upstream: bool) -> None:
        """Takes the scenarios. Where another source exists, it is for that to answer what no script asks for."""
        self._scenarios = Scenarios(conversations) if conversations else None
        self._has_cassette = has_cassette
        self._has_upstream = has_upstream

    def offer(self, call: Call) -> Offer | Remainder | None:
        if self._settings.named_tools:  # whoever answers, it must see the tools
            self._settings.named_tools.note(call.request)
        if self._remainders:
            token = as_str(as_dict(call.request.fields.get("resumption")).get("token"))
            if remainder := self._remainders.get(token):
                return remainder
        return self._postponed(call) or self._from_the_queue(call)

    def fallback(self, call: Call) -> Offer | None:
        for row in (self._from_a_scenario, self._summary, self._for_an_agent_program, self._automatic):
            if offer := row(call):
                return offer
        return None

    def note_given(self, given: Sequence[GivenReply], bookmark: Bookmark | None) -> None:
        """When that reply comes back, the script goes on from the bookmark."""
        if bookmark:
            for form in given:
                self._bookmarks[form.number] = bookmark

    def keep_remainder(self, remainder: Remainder) -> None:
        self._remainders[remainder.token] = remainder

    def reserve(self, calls: Iterable[Call]) -> Callable[[], None]:
        """Keeps the queued replies for these calls from any other. The result gives them back."""
        return self.queue.reserve(map(self._subjects, calls))

    def explain_miss(self, call: Call) -> list[str]:
        reasons = [self.queue.explain_miss()]
        if self._scenarios:
            reasons.append(str(self._scenarios.choose(self._subjects(call), self._bookmark(call.review))))
        return reasons

    def leftovers(self) -> list[Hit]:
        """What was scripted and never used."""
        hits: list[Hit] = []
        if self._settings.named_tools:
            hits += map(unrealistic, self._settings.named_tools.mistyped())
        hits += [hit("reply-unused", text=text) for text in self.queue.unused()]
        if self._scenarios:
            hits += [hit("recording-unused", text=text) for text in self._scenarios.unused()]
        return hits

    # The rows

    def _postponed(self, call: Call) -> Offer | None:
        """The reply that had to wait for its tools to be loaded."""
        answered = call.review.answers
        bookmark = self._bookmarks.get(answered.number) if answered else None
        waiting = bookmark.postponed if bookmark else None
        if waiting is None or waiting.has_failed or self._subjects(call).side:
            return None
        return self._computed(call, replace(waiting.offer, take=waiting.note_given), may_load=False)

    def _from_the_queue(self, call: Call) -> Offer | None:
        if not self.queue.waiting:
            return None
        offer = self.queue.choose(self._subjects(call))
        return offer and self._computed(call, offer)

    def _from_a_scenario(self, call: Call) -> Offer | None:
        if self._scenarios is None:
            return None
        offer = self._scenarios.choose(self._subjects(call), self._bookmark(call.review))
        if isinstance(offer, str):  # why there is none
            return None
        return self._computed(call, offer)

    def _summary(self, call: Call) -> Offer | None:
        """The summary that no script has. It leaves every script where it was."""
        request = call.request
        if "compaction" not in request.fields and "context_management" not in request.fields:
            return None
        if not self._is_in_charge() or not compaction.wants_only_a_summary(seen_in(call.review)):
            return None
        reply = Reply([compaction.summary_block(request)], "compaction", automatic=True)
        return Offer(reply, "an automatic summary", bookmark=self._bookmark(call.review))

    def _for_an_agent_program(self, call: Call) -> Offer | None:
        """Answers what the program asks for itself. It leaves every script where it was."""
        subjects, bookmark = self._subjects(call), self._bookmark(call.review)
        # One with a system prompt of its own runs beside the conversation, so a recording may have ended without it.
        side = subjects.side
        if side and (self._is_in_charge() or (side.system and not self._has_upstream)):
            reply = Reply([{"type": "text", "text": side.answer}], shape="plain", automatic=True)
            return self._computed(call, Offer(reply, f"an automatic {side.name}", bookmark=bookmark))
        if self._settings.automatic or not self._is_in_charge():
            return None
        is_unscripted = call.review.answers is None or (bookmark is not None and bookmark.is_unscripted)
        if subjects.by_sub_agent and is_unscripted:
            bookmark = Bookmark(is_unscripted=True)
        elif not is_task_notice(call.request):
            return None
        return self._computed(call, Offer(automatic_reply(call.review), "an automatic reply", bookmark=bookmark))

    def _automatic(self, call: Call) -> Offer | None:
        if self._settings.automatic is None:
            return None
        return self._computed(call, Offer(self._settings.automatic(call.review), "an automatic reply"))

    # What the rows share

    def _is_in_charge(self) -> bool:
        """Whether the test is a scripted one, and not one for a cassette or the upstream to answer."""
        if self._settings.automatic or self._scenarios or self.queue.waiting:
            return True
        return not (self._has_cassette or self._has_upstream)

    def _subjects(self, call: Call) -> Subjects:
        return Subjects(call.request, partial(ReceivedRequest, call.entry), self._journal)

    def _bookmark(self, review: Review) -> Bookmark | None:
        """Where the script stood after the reply that this request answers."""
        last = review.answers
        if last is None and "compaction" in review.request.history.features:
            # A signed summary can come back in a user message, with no assistant turn left.
            holders = review.ledger.holding(as_str(review.request.history.summary().get("signature")))
            last = holders[-1] if holders else None
        bookmark = self._bookmarks.get(last.number) if last else None
        if bookmark and bookmark.postponed:
            return bookmark.postponed.offer.bookmark
        return bookmark

    def _computed(self, call: Call, offer: Offer, *, may_load: bool = True) -> Offer | None:
        """With its content worked out. None if the server would only write a summary, and it is for the next turn."""
        reply, request = offer.reply, call.request
        if isinstance(reply, Failure):
            return offer
        if callable(reply.content):
            reply = replace(reply, content=to_blocks(reply.content(ReceivedRequest(call.entry))))
            offer = replace(offer, reply=reply)

        called = [block["name"] for block in reply.blocks if block["type"] == "tool_use"]
        has_undeclared_calls = not request.tools.by_name.keys() >= set(called) or bool(request.tools.deferred)
        if may_load and called and has_undeclared_calls and (loading := loading_call(request, called)):
            step = Reply([loading], shape="plain", automatic=True)
            bookmark = Bookmark(postponed=Postponed(offer))
            offer = Offer(step, f"loading the tools of {offer.name}", offer.take, bookmark)
            reply = step

        if "compaction" in request.fields or "context_management" in request.fields:
            only_a_summary = compaction.wants_only_a_summary(seen_in(call.review))
            if only_a_summary and not compaction.scripts_a_summary(reply, reply.blocks):
                return None
        return offer
