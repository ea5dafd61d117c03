"""The sources that compose their replies: the queue, scenarios, automatic replies and the server's own work."""

from collections.abc import Callable
from dataclasses import dataclass

from ...checks.echo.ledger import Issued
from ...checks.review import Review
from ...checks.rule import Hit, hit
from ...common.values import as_str
from ...replies.agent_steps import is_task_notice
from ...replies.automatic import automatic_reply
from ...replies.named_tools import NamedTools
from ...replies.queue import Queue
from ...replies.realism import unrealistic
from ...replies.scenario import Scenarios
from ...replies.script import Choice, Reply
from ..context import seen_in
from ..interfaces import Call, Offer, Source
from .compaction import summary_block, wants_only_a_summary
from .composer import Composer, Postponed

_UNSCRIPTED = object()  # the cursor of a sub-agent that no script is for


def _last_reply(review: Review) -> Issued | None:
    """A signed summary can come back in a user message, with no assistant turn left."""
    if review.answers or "compaction" not in review.request.history.features:
        return review.answers
    return next(reversed(review.ledger.holding(as_str(review.request.history.summary().get("signature")))), None)


def _cursor(review: Review) -> object:
    last = _last_reply(review)
    cursor = last.cursor if last else None
    return cursor.choice.cursor if isinstance(cursor, Postponed) else cursor


@dataclass
class QueueSource(Source):
    composer: Composer
    queue: Queue

    def offer(self, call: Call) -> Offer | None:
        choice = self.queue.choose(self.composer.asked(call)) if self.queue.waiting else None
        return choice and self.composer.offer(call, choice)

    def explain_miss(self, call: Call) -> str:
        return self.queue.explain_miss()

    def leftovers(self) -> list[Hit]:
        return [hit("reply-unused", text=text) for text in self.queue.unused()]


@dataclass
class ScenarioSource(Source):
    composer: Composer
    scenarios: Scenarios

    def offer(self, call: Call) -> Offer | None:
        choice = self.scenarios.choose(self.composer.asked(call), _cursor(call.review))
        if isinstance(choice, str):
            return None
        return self.composer.offer(call, choice)

    def explain_miss(self, call: Call) -> str:
        return str(self.scenarios.choose(self.composer.asked(call), _cursor(call.review)))

    def leftovers(self) -> list[Hit]:
        return [hit("recording-unused", text=text) for text in self.scenarios.unused()]


@dataclass
class NamedToolsSource(Source):
    """Answers nothing. It is asked first, so that it sees the tools of the requests that any source answers."""

    names: NamedTools

    def offer(self, call: Call) -> None:
        self.names.note(call.review.request)

    def leftovers(self) -> list[Hit]:
        return list(map(unrealistic, self.names.mistyped()))


@dataclass
class AutomaticSource(Source):
    composer: Composer
    improvise: Callable[[Review], Reply]

    def offer(self, call: Call) -> Offer | None:
        return self.composer.offer(call, Choice(self.improvise(call.review), "an automatic reply"))


@dataclass
class PostponedSource(Source):
    """Gives the reply that had to wait for its tools to be loaded."""

    composer: Composer

    def offer(self, call: Call) -> Offer | None:
        waiting = call.review.answers.cursor if call.review.answers else None
        if not isinstance(waiting, Postponed) or waiting.has_failed or self.composer.asked(call).side:
            return None
        return self.composer.offer(call, waiting.choice._replace(take=waiting.note_given), may_load=False)


@dataclass
class SideSource(Source):
    """Answers what an agent program asks for itself, and leaves every script where it was."""

    composer: Composer
    is_scripted: Callable[[], bool]  # otherwise a cassette or the upstream is to answer
    has_upstream: bool
    has_automatic: bool

    def offer(self, call: Call) -> Offer | None:
        asked, cursor = self.composer.asked(call), _cursor(call.review)
        # One with a system prompt of its own runs beside the conversation, so a recording may have ended without it.
        if (side := asked.side) and (self.is_scripted() or (side.system and not self.has_upstream)):
            reply = Reply([{"type": "text", "text": side.answer}], shape="plain", automatic=True)
            return self.composer.offer(call, Choice(reply, f"an automatic {side.name}", cursor=cursor))
        if self.has_automatic or not self.is_scripted():
            return None
        if asked.by_sub_agent and (call.review.answers is None or cursor is _UNSCRIPTED):
            cursor = _UNSCRIPTED
        elif not is_task_notice(asked.request):
            return None
        return self.composer.offer(call, Choice(automatic_reply(call.review), "an automatic reply", cursor=cursor))


@dataclass
class ResumedSource(Source):
    composer: Composer

    def offer(self, call: Call) -> Offer | None:
        return self.composer.offer_the_rest(call)


@dataclass
class SummarySource(Source):
    """Writes the summary that no script has, and leaves every script where it was."""

    composer: Composer
    is_scripted: Callable[[], bool]  # otherwise the summary is for a cassette or the upstream to give

    def offer(self, call: Call) -> Offer | None:
        request = call.review.request
        asks = "compaction" in request.fields or "context_management" in request.fields
        if not (asks and self.is_scripted() and wants_only_a_summary(seen_in(call.review))):
            return None
        reply, last = Reply([summary_block(request)], "compaction", automatic=True), _last_reply(call.review)
        return self.composer.offer(call, Choice(reply, "an automatic summary", cursor=last and last.cursor))
