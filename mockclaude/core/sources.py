"""Who answers a request: the queue, then a cassette, then a scenario, then an automatic reply."""

from collections.abc import Callable, Sequence

from ..cassette.files import Loaded
from ..cassette.replay import Recording, Replay
from ..checks.context import Context
from ..checks.findings import Finding, describe, excerpt
from ..checks.rule import hit
from ..replies.automatic import automatic_reply
from ..replies.queue import Queue
from ..replies.received import ReceivedRequest
from ..replies.scenario import Scenarios
from ..replies.script import Failure, Offer, Reply
from .settings import Settings

Answer = Reply | Failure | Recording
_MOST_NAMED = 5


class Sources:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.queue = Queue()
        self.replay: Replay | None = None
        self._scenarios: Scenarios | None = None
        self.improvise: Callable[[Context], Reply] | None = None
        if settings.automatic:
            self.improvise = lambda context: automatic_reply(context.request, settings.automatic_tools)

    def use(self, files: Sequence[Loaded]) -> None:
        conversations = [conversation for file in files for conversation in file.conversations]
        cassettes = [file for file in files if not file.conversations]
        self._scenarios = Scenarios(conversations) if conversations else None
        self.replay = Replay(cassettes, self._settings.models, self._settings.masks) if cassettes else None

    def offer(self, context: Context, received: ReceivedRequest) -> Offer[Answer] | None:
        """Runs the user's own `when` functions, which may raise anything."""
        offer: Offer[Answer] | None = self.queue.offer(received)
        if offer is None and self.replay:
            offer = self.replay.offer(context.request, refuse_drift=self._settings.refuse_drift)
        if offer is None and self._scenarios:
            found = self._scenarios.offer(context, received)
            offer = None if isinstance(found, str) else found
        if offer is None and self.improvise:
            offer = Offer(self.improvise(context))
        return offer

    def explain_miss(self, context: Context, received: ReceivedRequest) -> str:
        ending = "tool results" if context.request.in_tool_loop else excerpt(received.user_text)
        reasons = [f"there is no reply for this request, which ends with {ending}"]
        if self.queue.total or not (self.replay or self._scenarios):
            reasons.append(self.queue.explain_miss())
        if self.replay:
            reasons.append(self.replay.explain_miss(context.request))
        if self._scenarios:
            reasons.append(str(self._scenarios.offer(context, received)))
        return "\n".join(reasons)

    def leftovers(self) -> list[Finding]:
        hits = [hit("reply-unused", text=text) for text in self.queue.unused()]
        if self._scenarios:
            hits += [hit("recording-unused", text=text) for text in self._scenarios.unused()]
        if self.replay and (names := self.replay.unused()):
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            hits.append(hit("recording-unused", text=f"never used: {', '.join(names[:_MOST_NAMED])}{more}"))
        return [describe(found) for found in hits]
