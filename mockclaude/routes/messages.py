"""Creating a message, and counting its tokens."""

import re

from ..api.endpoints import COUNT_TOKENS, MESSAGES
from ..api.result import Result, error_result
from ..core.context import token_count
from ..core.interfaces import Call, Outcome
from .route import Route


class MessagesRoute(Route):
    paths = re.compile(f"{MESSAGES}|{COUNT_TOKENS}")

    def handle(self, call: Call) -> Outcome:
        pipeline, request = self.pipeline, call.review.request
        if call.operation.sent.method != "POST":
            return super().handle(call)
        if obstacle := self.missing_key(call) or pipeline.unreadable(call):
            upstream = [] if obstacle.rule == "body-too-large" else self.sources.upstream  # that body was not read
            return pipeline.answer(call, upstream, lambda call: pipeline.refuse(call, [obstacle]))
        if request.counting:
            return pipeline.answer(pipeline.check(call), self.sources.of_the_api, self._count)
        return pipeline.answer(pipeline.check(call), self.sources.all)

    def own_answer(self, call: Call) -> Result:
        return error_result(405, "Method Not Allowed", None, {"allow": "POST"})

    def _count(self, call: Call) -> Result:
        count = token_count(call.review)
        self.pipeline.journal.amend(call.entry, response=count)
        return Result(200, count)
