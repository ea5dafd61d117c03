"""One client put through one shape, and how it did."""

from typing import Literal, NamedTuple

from ..api.conversation.request import Request
from ..api.values import Json, as_dict
from ..checks.findings import Finding
from ..checks.policy import Policy
from ..checks.review import Review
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
    shape: str
    result: Literal["exact", "altered", "rejected", "not tested"]
    reason: str | None = None  # why it was not tested
    finding: Finding | None = None


class Trial:
    def __init__(self, shape: Shape, tool: str | None, tool_input: Json | None, allow: frozenset[str]) -> None:
        self._shape, self._tool, self._tool_input = shape, tool, tool_input
        self._served: Request | None = None
        self._followed_up = False
        self._reason = "the client sent no request"
        # In api mode the client is answered as in production, and runs to its end.
        self.double = Double(Settings(policy=Policy("api", allow), automatic=self._reply, real_time=True))

    def _reply(self, review: Review) -> Reply:
        request = review.request
        if self._served:
            self._followed_up |= bool(review.answers and review.answers.request is self._served)
        elif self._tool and self._tool not in request.declared_tools():
            self._reason = f"no request declares the tool {self._tool!r}"
            if not request.tool_results() and (call := loading_call(request, [self._tool])):
                return Reply([call], automatic=True)
        elif obstacle := self._obstacle(request):
            self._reason = obstacle
        else:
            self._served = request
            return Reply(self._content(request), shape=self._shape.name, automatic=self._tool_input is None)
        return automatic_reply(review)

    def _obstacle(self, request: Request) -> str | None:
        return (None if self._shape.on_server else why_no_thinking(request)) or self._shape.obstacle(request)

    def _content(self, request: Request) -> list[Json]:
        content, calls = [] if why_no_thinking(request) else [_THINKING], 0
        if not self._tool:
            return [*content, _TEXT]
        tool = request.declared_tools()[self._tool]
        for part in self._shape.probe_reply.split():
            if part == "text":
                content.append(_TEXT)
            elif not (calls and request.tool_choice.get("disable_parallel_tool_use")):
                call = call_of(tool, calls)
                if self._tool_input is not None:
                    bare = part == "bare-call" and not as_dict(tool.get("input_schema")).get("required")
                    call["input"] = {} if bare else self._tool_input
                content.append(call)
                calls += 1
        return content

    def result(self) -> Score:
        findings = self.double.findings()
        for verdict in ("rejected", "altered"):
            if finding := next((each for each in findings if each.verdict == verdict), None):
                return Score(self._shape.name, verdict, finding=finding)
        if self._followed_up:
            return Score(self._shape.name, "exact")
        if self._served and not self._tool and not self._shape.pauses:
            return Score(self._shape.name, "not tested", "no follow-up came; pass --tool NAME to start a tool loop")
        return Score(
            self._shape.name, "not tested", "the client never sent the reply back" if self._served else self._reason
        )
