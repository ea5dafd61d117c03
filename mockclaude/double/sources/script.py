"""The script as a source: queued replies, scenarios, automatic replies, and what the server does by itself.

It has two kinds of offer. `offer` is for this very request, and goes ahead of a cassette. `fallback` is for whatever is
left after the cassette. Each tries its rows in order:

    offer      the rest of a resumed reply; a reply that waited for its tools to load; the queue
    fallback   a scenario; a summary that no script has; a side request, as for a title; a sub-agent or a notice that
               no script is for; an automatic reply
"""

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import replace
from functools import partial

from ...api.conversation.request import Request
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
from ...replies.script import Bookmark, ErrorReply, Offer, Postponed, Reply, Subjects
from ..composer import seen_in
from ..settings import Settings
from ..state import Call
from .results import changed_results


class Script:
    """All that a double answers from its own head."""

    def __init__(self, settings: Settings, journal: Journal) -> None:
        self.queue = Queue()
        self._settings = settings
        self._journal = journal
        self._scenarios: Scenarios | None = None
        self._has_cassette = False
        self._has_upstream = False
        # By the number of their reply.
        self._bookmarks: MutableMapping[int, Bookmark] = newest(settings.history)
        # By resumption token.
        self._remainders: MutableMapping[str, Remainder] = newest(settings.history)

    def use(self, conversations: Sequence[Conversation], *, has_cassette: bool, has_upstream: bool) -> None:
        """Takes the scenarios. Where another source exists, it is for that to answer what no script asks for."""
        self._scenarios = None
        if conversations:
            self._scenarios = Scenarios(conversations)
        self._has_cassette = has_cassette
        self._has_upstream = has_upstream

    def offer(self, call: Call) -> Offer | Remainder | None:
        if self._settings.named_tools:  # whoever answers, it must see the tools
            self._settings.named_tools.note(call.request)
        if self._remainders:
            resumption = as_dict(call.request.fields.get("resumption"))
            token = as_str(resumption.get("token"))
            if remainder := self._remainders.get(token):
                return remainder
        return self._postponed(call) or self._from_the_queue(call)

    def fallback(self, call: Call) -> Offer | None:
        return (
            self._from_a_scenario(call)
            or self._summary(call)
            or self._for_a_side_request(call)
            or self._for_an_agent_program(call)
            or self._automatic(call)
        )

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
            reason = self._scenarios.choose(self._subjects(call), self._bookmark(call.review))
            reasons.append(str(reason))
        return reasons

    def changed_results(self, call: Call) -> list[Hit]:
        """Where the request's tool results are not those that the scenario holds."""
        bookmark = self._bookmark(call.review)
        if bookmark is None or not bookmark.results:
            return []
        return changed_results(bookmark, call.request, self._settings.masks)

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
        bookmark = self._bookmark_of(call.review.answers)
        if bookmark is None or bookmark.postponed is None:
            return None
        postponed = bookmark.postponed
        if postponed.has_failed or self._subjects(call).side:
            return None
        offer = replace(postponed.offer, take=postponed.note_given)
        return self._computed(call, offer, may_load=False)

    def _from_the_queue(self, call: Call) -> Offer | None:
        if not self.queue.waiting:
            return None
        offer = self.queue.choose(self._subjects(call))
        if offer is None:
            return None
        return self._computed(call, offer)

    def _from_a_scenario(self, call: Call) -> Offer | None:
        if self._scenarios is None:
            return None
        offer = self._scenarios.choose(self._subjects(call), self._bookmark(call.review))
        if isinstance(offer, str):  # why there is none
            return None
        return self._computed(call, offer)

    def _summary(self, call: Call) -> Offer | None:
        """The summary that no script has. It leaves every script where it was."""
        if not (self._is_in_charge() and _wants_only_a_summary(call)):
            return None
        reply = Reply([compaction.summary_block(call.request)], "compaction", automatic=True)
        return Offer(reply, "an automatic summary", bookmark=self._bookmark(call.review))

    def _for_a_side_request(self, call: Call) -> Offer | None:
        """Answers what an agent program asks for itself. It leaves every script where it was."""
        side = self._subjects(call).side
        if side is None:
            return None
        # One with a system prompt of its own runs beside the conversation, so a recording may have ended without it.
        may_be_unrecorded = side.system and not self._has_upstream
        if not (self._is_in_charge() or may_be_unrecorded):
            return None
        reply = Reply([{"type": "text", "text": side.answer}], shape="plain", automatic=True)
        offer = Offer(reply, f"an automatic {side.name}", bookmark=self._bookmark(call.review))
        return self._computed(call, offer)

    def _for_an_agent_program(self, call: Call) -> Offer | None:
        """Answers a sub-agent that no script is for, or a notice that background work has ended."""
        if self._settings.automatic or not self._is_in_charge():
            return None
        bookmark = self._bookmark(call.review)
        is_new = call.review.answers is None
        is_unscripted = is_new or (bookmark is not None and bookmark.is_unscripted)
        if is_unscripted and self._subjects(call).by_sub_agent:
            bookmark = Bookmark(is_unscripted=True)
        elif not is_task_notice(call.request):
            return None
        reply = automatic_reply(call.review)
        return self._computed(call, Offer(reply, "an automatic reply", bookmark=bookmark))

    def _automatic(self, call: Call) -> Offer | None:
        if self._settings.automatic is None:
            return None
        reply = self._settings.automatic(call.review)
        return self._computed(call, Offer(reply, "an automatic reply"))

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
            signature = as_str(review.request.history.summary().get("signature"))
            if holders := review.ledger.holding(signature):
                last = holders[-1]
        bookmark = self._bookmark_of(last)
        if bookmark and bookmark.postponed:
            return bookmark.postponed.offer.bookmark
        return bookmark

    def _bookmark_of(self, given: GivenReply | None) -> Bookmark | None:
        if given is None:
            return None
        return self._bookmarks.get(given.number)

    def _computed(self, call: Call, offer: Offer, *, may_load: bool = True) -> Offer | None:
        """With its content worked out. None if the server would only write a summary, and it is for the next turn."""
        reply = offer.reply
        if isinstance(reply, ErrorReply):
            return offer
        if callable(reply.content):
            content = reply.content(ReceivedRequest(call.entry))
            reply = replace(reply, content=to_blocks(content))
            offer = replace(offer, reply=reply)

        if may_load and (loading := _loading_reply(call.request, reply)):
            reply = loading
            bookmark = Bookmark(postponed=Postponed(offer))
            offer = Offer(reply, f"loading the tools of {offer.name}", offer.take, bookmark)

        if _wants_only_a_summary(call) and not compaction.scripts_a_summary(reply, reply.blocks):
            return None
        return offer


def _loading_reply(request: Request, reply: Reply) -> Reply | None:
    """What must go ahead of a reply that calls tools which the client has yet to load."""
    called = [block["name"] for block in reply.blocks if block["type"] == "tool_use"]
    if not called:
        return None
    tools = request.tools
    if not tools.deferred and all(name in tools.by_name for name in called):
        return None
    loading = loading_call(request, called)
    if loading is None:
        return None
    return Reply([loading], shape="plain", automatic=True)


def _wants_only_a_summary(call: Call) -> bool:
    fields = call.request.fields
    if "compaction" not in fields and "context_management" not in fields:
        return False
    return compaction.wants_only_a_summary(seen_in(call.review))
