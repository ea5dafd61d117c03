"""What every route is, and the two that keep no state of their own: messages, and Claude Code's greeting."""

import re
from collections.abc import Callable

from ...api.conversation.weight import Scale
from ...api.http import COUNT_TOKENS, MESSAGES
from ...api.results import Result, error_result
from ...api.values import Json
from ...checks.rule import Hit, hit
from ...checks.rules.envelope import check_auth
from ...replies.script import ErrorReply
from ..composer import seen_in
from ..responder import Outcome, Responder
from ..state import Call, Handled, State


class Route:
    """Handles the operations for its `paths`, and owns their state, which lasts until the double is reset.

    A cassette and the upstream are asked first, so a subclass needs only `own_answer`. This class itself takes any
    path that no other route does.
    """

    paths = re.compile(".*", re.DOTALL)

    def __init__(self, state: State, responder: Responder) -> None:
        self.state = state
        self.responder = responder

    def handle(self, call: Call) -> Outcome:
        return self.responder.answer(call, scripted=False) or Handled(self.own_answer(call))

    def own_answer(self, call: Call) -> Result:
        """For an operation that neither a cassette nor the upstream answers."""
        method = call.operation.sent.method
        path = call.operation.path
        if "/v1/" not in path and method != "POST":  # a browser or a health probe, and no client's mistake
            return ErrorReply(404).result(call.request_id)
        cassette = self.responder.cassette
        if cassette and (reason := cassette.explain_miss(call)):
            return self.state.refuse(call, [hit("no-reply", text=reason)])
        return self.state.refuse(call, [hit("route-unsupported", route=f"{method} {path[:200]}")])

    def missing_key(self, call: Call) -> Hit | None:
        """Why the call is to be refused for its credentials, if it is."""
        policy = self.state.policy
        if call.request.recorded or policy.mode == "off":
            return None
        found = check_auth(call.request.headers)
        if found is None or policy.waives(found):
            return None
        return found

    def rewriter(self, call: Call) -> Callable[[bytes], bytes] | None:
        """What changes the upstream's answer on its way to the client, if anything does."""
        return None

    def follow(self, call: Call, result: Result) -> None:
        """Called with the upstream's answer."""

    def conclude(self) -> None:
        """Called before a verdict, to finish what the client left unfinished."""

    def lighten(self, kept: Scale) -> None:
        """Called when a server needs room. Forgets what no client will miss, and adds the rest to the scale."""


class MessagesRoute(Route):
    """Creating a message, and counting its tokens."""

    paths = re.compile(f"{MESSAGES}|{COUNT_TOKENS}")

    def handle(self, call: Call) -> Outcome:
        if call.operation.sent.method != "POST":
            return super().handle(call)
        if obstacle := self.missing_key(call) or self.state.why_unreadable(call):
            return self._handle_unreadable(call, obstacle)
        call = self.state.check(call)
        if call.request.counting:
            return self.responder.answer(call, scripted=False) or self._count(call)
        return self.responder.answer(call) or self.responder.refuse_unanswered(call)

    def own_answer(self, call: Call) -> Result:
        return error_result(405, "Method Not Allowed", None, {"allow": "POST"})

    def _handle_unreadable(self, call: Call, obstacle: Hit) -> Outcome:
        was_read = obstacle.rule != "body-too-large"
        if was_read and (forwarded := self.responder.forward(call)):
            return forwarded
        return Handled(self.state.refuse(call, [obstacle]))

    def _count(self, call: Call) -> Handled:
        """Counting clears what the request asks to have cleared, but never compacts."""
        self.state.note(call, call.review.hits)
        seen = seen_in(call.review)
        count: Json = {"input_tokens": seen.tokens}
        if call.request.fields.get("context_management") is not None:
            count["context_management"] = {"original_input_tokens": seen.original_tokens}
        self.state.journal.amend(call.entry, response=count)
        return Handled(Result(200, count))


class HelloRoute(Route):
    """The greeting that Claude Code asks for, to see whether the API can be reached. It needs no key."""

    paths = re.compile("/api/hello")

    def own_answer(self, call: Call) -> Result:
        if call.operation.sent.method == "HEAD":
            return Result(200)
        return Result(200, {"message": "hello"})
