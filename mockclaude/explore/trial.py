"""One client put through one shape, and how it did."""

from typing import Literal, NamedTuple

from ..api.conversation.request import Request
from ..api.values import Json, as_dict
from ..checks.findings import Finding
from ..checks.policy import Policy
from ..checks.review import Review
from ..checks.verdict import Verdict
from ..double.double import Double
from ..double.settings import Settings
from ..replies.agent_steps import loading_call
from ..replies.automatic import automatic_reply, call_of
from ..replies.fitting import why_no_thinking
from ..replies.script import Reply
from ..replies.shapes import Shape

_THINKING: Json = {"type": "thinking", "thinking": "The user wants this looked up, so I will use the tool."}
_TEXT: Json = {"type": "text", "text": "Let me check \U0001f50e\n\n"}


class Score(NamedTuple):
    """How a client did with one shape."""

    shape: str
    result: Literal["exact", "altered", "rejected", "not tested"]
    reason: str | None = None  # why it was not tested
    finding: Finding | None = None

    def verdict(self) -> Verdict:
        """Only a request that sends the reply back counts as checked."""
        if self.finding:
            return Verdict(failures=(self.finding,), requests=1)
        if self.result == "exact":
            return Verdict(requests=1, echoes=1)
        return Verdict()


class Trial:
    """A double that gives the first request which allows it a reply of one shape, and waits for that to come back."""

    def __init__(self, shape: Shape, tool: str | None, tool_input: Json | None, allow: frozenset[str]) -> None:
        self._shape = shape
        self._tool = tool
        self._tool_input = tool_input
        self._served: Request | None = None
        self._followed_up = False
        self._reason = "the client sent no request"
        # In api mode the client is answered as in production, and runs to its end.
        settings = Settings(policy=Policy("api", allow), automatic=self._reply, real_time=True)
        self.double = Double(settings)

    def _reply(self, review: Review) -> Reply:
        request = review.request
        if self._served:
            if review.answers and review.answers.request is self._served:
                self._followed_up = True
            return automatic_reply(review)

        if self._tool and self._tool not in request.declared_tools():
            self._reason = f"no request declares the tool {self._tool!r}"
            if not request.tool_results() and (call := loading_call(request, [self._tool])):
                return Reply([call], automatic=True)
            return automatic_reply(review)

        if obstacle := self._obstacle(request):
            self._reason = obstacle
            return automatic_reply(review)

        self._served = request
        return Reply(self._content(request), shape=self._shape.name, automatic=self._tool_input is None)

    def _obstacle(self, request: Request) -> str | None:
        if not self._shape.on_server and (reason := why_no_thinking(request)):
            return reason
        return self._shape.obstacle(request)

    def _content(self, request: Request) -> list[Json]:
        content = []
        if not why_no_thinking(request):
            content.append(_THINKING)
        if not self._tool:
            return [*content, _TEXT]

        tool = request.declared_tools()[self._tool]
        allows_parallel = not request.tool_choice.get("disable_parallel_tool_use")
        calls = 0
        for part in self._shape.probe_reply.split():
            if part == "text":
                content.append(_TEXT)
            elif calls == 0 or allows_parallel:
                content.append(self._call(tool, calls, bare=part == "bare-call"))
                calls += 1
        return content

    def _call(self, tool: Json, number: int, *, bare: bool) -> Json:
        call = call_of(tool, number)
        if self._tool_input is None:
            return call
        required = as_dict(tool.get("input_schema")).get("required")
        if bare and not required:
            call["input"] = {}
        else:
            call["input"] = self._tool_input
        return call

    def result(self) -> Score:
        name = self._shape.name
        findings = self.double.findings()
        for severity in ("rejected", "altered"):
            for finding in findings:
                if finding.verdict == severity:
                    return Score(name, severity, finding=finding)
        if self._followed_up:
            return Score(name, "exact")
        return Score(name, "not tested", self._why_not_tested())

    def _why_not_tested(self) -> str:
        if not self._served:
            return self._reason
        if self._tool or self._shape.pauses:
            return "the client never sent the reply back"
        return "no follow-up came; pass --tool NAME to start a tool loop"
