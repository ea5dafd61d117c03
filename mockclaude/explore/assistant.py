"""Playing Claude where there is no script. A tool really runs, so none is called but those that the user has named."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..api.conversation.request import Request
from ..api.values import Json, as_dict, dumps
from ..checks.review import Review
from ..replies.agent_steps import just_loaded, loading_call
from ..replies.automatic import call_of
from ..replies.fitting import why_no_thinking
from ..replies.instances import instance_of
from ..replies.script import Reply
from ..replies.shapes import Shape

_THINKING: Json = {"type": "thinking", "thinking": "The user wants this looked up, so I will work out how."}
_PREAMBLE: Json = {"type": "text", "text": "Let me check \U0001f50e\n\n"}
_ANSWERS = (
    "Here is what I found: everything is in order, and the café opens early \u2615 on weekdays.",
    "That is settled now. Nothing more is needed from your side, unless plans change \u2014 then tell me.",
    "In short: yes, although the details depend on which option you prefer \U0001f642 and when.",
)
_MADE_UP = "I have nothing to add to that."
# How many rounds of tools the turns of a long chat take. Uneven turns put the edge of any window inside one of them.
UNEVEN_ROUNDS = (1, 0, 2, 1, 1, 0, 0, 3)


def made_up_reply(request: Request) -> Reply:
    """For a run that has left its script."""
    return Reply([*_thinking(request), _answer(request, _MADE_UP)], automatic=True)


class Assistant:
    """Calls one of its tools in each of the user's turns, and then answers. There is one for each trial.

    `tools` gives the input for each name, or None for one that is made from its schema. With a `shape`, its calls are
    laid out as that shape needs them. `rounds` says how many rounds of tools each turn takes, and repeats.
    """

    def __init__(
        self, tools: Mapping[str, Json | None], shape: Shape | None = None, rounds: Sequence[int] = (1,)
    ) -> None:
        self._tools = tools
        self._shape = shape
        self._rounds = rounds
        self._turns: dict[str, int] = {}  # by the user's words

    def __call__(self, review: Review) -> Reply:
        request = review.request
        turn = self._turns.setdefault(request.user_text(), len(self._turns))
        if not request.tool_results() and (loading := loading_call(request, self._tools)):
            return Reply([loading], shape="plain", automatic=True)

        content = self._calling(request, turn) or [_answer(request, _ANSWERS[turn % len(_ANSWERS)])]
        return Reply([*_thinking(request), *content], automatic=True)

    def calls_for(self, request: Request) -> Sequence[Json]:
        """One call of each named tool that the request declares."""
        declared = request.declared_tools()
        return [self._call(declared[name]) for name in self._tools if name in declared]

    def _calling(self, request: Request, turn: int) -> list[Json]:
        """Empty if it is time to answer."""
        names = [name for name in self._tools if name in request.declared_tools()]
        choice = request.tool_choice
        if choice.get("type") == "tool":
            names = [name for name in names if name == choice.get("name")]
        if not names or choice.get("type") == "none" or (self._shape and self._shape.pauses):
            return []

        done = _rounds_in_this_turn(request)
        wanted = self._rounds[turn % len(self._rounds)]
        if done >= wanted and not request.forces_tool:
            return []
        tool = request.declared_tools()[names[(turn + done) % len(names)]]
        if self._shape is None or request.forces_tool:
            return [self._call(tool)]
        return self._laid_out(request, tool, self._shape)

    def _laid_out(self, request: Request, tool: Json, shape: Shape) -> list[Json]:
        allows_parallel = not request.tool_choice.get("disable_parallel_tool_use")
        content = []
        calls = 0
        for part in shape.probe_reply.split():
            if part == "text":
                content.append(_PREAMBLE)
            elif calls == 0 or allows_parallel:
                content.append(self._call(tool, calls, bare=part == "bare-call"))
                calls += 1
        return content

    def _call(self, tool: Json, variant: int = 0, *, bare: bool = False) -> Json:
        call = call_of(tool, variant)
        given = self._tools[call["name"]]
        if bare and not as_dict(tool.get("input_schema")).get("required"):
            call["input"] = {}
        elif given is not None:
            call["input"] = given
        elif not call["input"]:  # a call with no arguments is a situation of its own
            schema = as_dict(tool.get("input_schema"))
            first = list(as_dict(schema.get("properties")))[:1]
            call = call_of({**tool, "input_schema": {**schema, "required": first}}, variant)
        return call


def _thinking(request: Request) -> list[Json]:
    if why_no_thinking(request):
        return []
    return [_THINKING]


def _answer(request: Request, text: str) -> Json:
    if request.output_format:
        with suppress(KeyError):
            text = dumps(instance_of(as_dict(request.output_format["schema"])))
    return {"type": "text", "text": text}


def _rounds_in_this_turn(request: Request) -> int:
    if just_loaded(request):
        return 0
    rounds = 0
    for link in request.history.backwards():
        if "tool_result" in link.message.features:
            rounds += 1
        elif link.message.role == "user":
            break
    return rounds
