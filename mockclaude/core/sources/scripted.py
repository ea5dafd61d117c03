"""The sources that compose their replies: the queue, scenarios and automatic replies."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from cachetools import FIFOCache

from ...api.blocks import token_of
from ...checks.review import Review
from ...checks.rule import Hit, hit
from ...common.http import Forward
from ...common.values import as_dict, digest, stable_bytes
from ...conversation.prompt_cache import PromptCache
from ...journal.received import ReceivedRequest
from ...replies import compose
from ...replies.builders import to_blocks
from ...replies.delivery import deliver
from ...replies.named_tools import NamedTools
from ...replies.queue import Queue
from ...replies.realism import unrealistic
from ...replies.scenario import Scenarios
from ...replies.script import Asked, Choice, Failure, Reply
from ..interfaces import Answer, Call, Offer, Source
from ..pipeline import Pipeline


class Composer:
    """Turns what a script chose into an offer of the API's message."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._settings, self._journal, self._cache = pipeline.settings, pipeline.journal, PromptCache()
        self._attempts: FIFOCache[bytes, int] = FIFOCache(pipeline.settings.history or math.inf)

    def offer(self, call: Call, choice: Choice) -> Offer:
        request, settings, script = call.review.request, self._settings, choice.script
        if isinstance(script, Failure):
            return Offer(choice.name, lambda: choice.take() or Answer(script.result(call.request_id)))
        content = to_blocks(script.content(ReceivedRequest(call.entry))) if callable(script.content) else script.content
        # Ids follow from the conversation and not from the order of arrival, so threads get the same bytes each run.
        asked = (request.history.digest, request.system.digest, request.tools.digest)
        key = digest(*asked, stable_bytes([settings.seed, request.model_name, content]))
        attempt = self._attempts.get(key, 0)
        source = digest(key, b"%d" % attempt)
        reply = replace(script, pace=settings.pace) if settings.pace and not script.pace else script
        draft = compose.draft(request, reply, content, settings.shape, source)
        draft = draft._replace(id_prefixes=call.operation.platform.id_prefixes)

        def take() -> Answer:
            choice.take()
            self._attempts[key] = attempt + 1
            return self._finish(call, draft, source, choice.cursor)

        return Offer(choice.name, take, draft.hits)

    def _finish(self, call: Call, draft: compose.Draft, source: bytes, cursor: object) -> Answer:
        review, request = call.review, call.review.request
        content, seals = compose.finish_content(review, draft, source)
        total = compose.count_input(review)
        cache = self._cache.use(request, total, call.arrived_at)
        self._journal.amend(call.entry, cache=cache)
        usage = compose.build_usage(request, draft.limited, total, cache, draft.reply.usage)
        message = compose.build_message(review, draft, content, source, usage)
        result, notices = deliver(message, draft, request.stream, source, call.request_id)
        sent = result.body if result.status == 200 else None
        seals = {token: seals[token] for token in map(token_of, as_dict(sent).get("content", ())) if token in seals}
        return Answer(result, sent, seals, cursor, notices)


def _asked(call: Call) -> Asked:
    return Asked(call.review.request, ReceivedRequest(call.entry))


@dataclass
class QueueSource(Source):
    composer: Composer
    queue: Queue

    def offer(self, call: Call) -> Offer | None:
        choice = self.queue.choose(_asked(call))
        return choice and self.composer.offer(call, choice)

    def explain_miss(self, call: Call) -> str:
        return self.queue.explain_miss()

    def leftovers(self) -> list[Hit]:
        return [hit("reply-unused", text=text) for text in self.queue.unused()]


@dataclass
class ScenarioSource(Source):
    composer: Composer
    scenarios: Scenarios
    untold: list[str]  # notices about the files. They go with the first reply, so that a test which fails shows them

    def offer(self, call: Call) -> Offer | None:
        choice = self.scenarios.choose(_asked(call), call.review.answers)
        if isinstance(choice, str):
            return None
        offer = self.composer.offer(call, choice)

        def take() -> Answer | Forward:
            self.untold = []
            return offer.take()

        return Offer(offer.name, take, [*map(unrealistic, self.untold), *offer.hits]) if self.untold else offer

    def explain_miss(self, call: Call) -> str:
        return "\n".join([str(self.scenarios.choose(_asked(call), call.review.answers)), *self.untold])

    def leftovers(self) -> list[Hit]:
        unused = (hit("recording-unused", text=text) for text in self.scenarios.unused())
        return [*map(unrealistic, self.untold), *unused]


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

    def offer(self, call: Call) -> Offer:
        return self.composer.offer(call, Choice(self.improvise(call.review), "an automatic reply"))
