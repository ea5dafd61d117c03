"""What every route is."""

import re

from ..api.result import Result
from ..checks.rule import Hit, hit
from ..checks.rules.envelope import check_auth
from ..core.interfaces import Call, Outcome
from ..core.pipeline import Pipeline
from ..core.sources import Sources
from ..replies.script import Failure


class Route:
    """Handles its operations and owns their state, which lasts until the double is reset. This one takes any path."""

    paths = re.compile(".*", re.DOTALL)

    def __init__(self, pipeline: Pipeline, sources: Sources) -> None:
        self.pipeline, self.sources = pipeline, sources

    def handle(self, call: Call) -> Outcome:
        return self.pipeline.answer(call, self.sources.of_the_api, self.own_answer)

    def conclude(self) -> None:
        """Called before a verdict, to finish what the client left unfinished."""

    def missing_key(self, call: Call) -> Hit | None:
        policy, request = self.pipeline.policy, call.review.request
        found = None if request.recorded or policy.mode == "off" else check_auth(request.headers)
        return None if found is None or policy.waives(found) else found

    def own_answer(self, call: Call) -> Result:
        """For an operation that neither a cassette nor the upstream answers."""
        method, path = call.operation.sent.method, call.operation.path
        if "/v1/" not in path and method != "POST":  # a browser or a health probe, and no client's mistake
            return Failure(404).result(call.request_id)
        if reason := self.sources.cassette and self.sources.cassette.explain_miss(call):
            return self.pipeline.refuse(call, [hit("no-reply", text=reason)])
        return self.pipeline.refuse(call, [hit("route-unsupported", route=f"{method} {path[:200]}")])
