"""Replies with no script. A real agent runs what is called, so a tool is called only when that is asked for.

A call can be asked for in three ways: by the request's `tool_choice`, by the user's words ("call get_weather"), and by
naming the tool when automatic replies are turned on.
"""

import re
from collections.abc import Collection, Iterable

from ..api.conversation.request import Request
from ..api.values import Json, as_dict, as_str, did_you_mean, dumps
from ..checks.review import Review
from .agent_steps import is_task_notice, just_loaded, loading_call, output_tool_due
from .fitting import why_no_thinking
from .instances import instance_of
from .script import Reply
from .server_tools.builders import cite
from .server_tools.samples import sample, usable

REDACTION_TRIGGER = (
    "ANTHROPIC_MAGIC_STRING_TRIGGER_REDACTED_THINKING_46C9A13E193C177646C7398A98432ECCCE4C1253D5E2D82641AC0E52CC2876CB"
)
_OPENING = "This is an automatic reply from mockclaude. "
_ORDER_TO_CALL = re.compile(r"\s*(?:please,? )?(?:call|use) (?:the )?(?:tool )?[`'\"]?([\w-]+)", re.IGNORECASE)
_ENDS_A_LOOP = re.compile("final|answer|result|finish|done|respon|output", re.IGNORECASE)
_LONGEST_QUOTE = 200
_MOST_REMEMBERED = 1000


class NamedTools:
    """The tools that automatic replies were told to call, and whether any request has declared them.

    There is one for a whole run: a server's sessions share it, and so does a double after a reset.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.undeclared = set(names)
        self._declared: set[str] = set()
        self._has_seen_a_request = False

    def note(self, request: Request) -> None:
        if not self.undeclared:
            return
        self._has_seen_a_request = True
        declared = [*request.declared_tools(), *usable(request)]
        self.undeclared.difference_update(declared)
        if len(self._declared) < _MOST_REMEMBERED:
            self._declared.update(declared)

    def mistyped(self) -> list[str]:
        if not self._has_seen_a_request:
            return []
        texts = []
        for name in sorted(self.undeclared):
            advice = did_you_mean(name, sorted(self._declared))
            texts.append(f"automatic replies were to call {name!r}, but no request declared that tool.{advice}")
        return texts


def automatic_reply(review: Review, named_tools: Collection[str] = ()) -> Reply:
    request = review.request
    said = request.user_text()
    wanted_tools = sorted(named_tools)
    if order := _ORDER_TO_CALL.match(said):
        wanted_tools.append(order[1])
    content = _thinking(request, said) + _answer(request, said, wanted_tools)
    return Reply(content, automatic=True)


def call_of(tool: Json, variant: int = 0) -> Json:
    """A call whose input fits the tool's schema. Another `variant` has other values."""
    schema = {"type": "object", **as_dict(tool.get("input_schema"))}
    return {
        "type": "tool_use",
        "name": as_str(tool.get("name")),
        "input": as_dict(instance_of(schema, variant)),
    }


def _thinking(request: Request, said: str) -> list[Json]:
    if why_no_thinking(request):
        return []
    if REDACTION_TRIGGER not in said:
        return [{"type": "thinking", "thinking": "I should work out what is needed, then answer plainly."}]
    redacted = {"type": "redacted_thinking"}
    if request.stream:
        return [redacted, redacted]
    return [redacted]


def _answer(request: Request, said: str, wanted_tools: list[str]) -> list[Json]:
    """All that follows the thinking: uses of server tools, then calls of the client's tools or else text."""
    if _may_load_tools(request):
        loading = loading_call(request, wanted_tools)
        if loading:
            return [loading]

    on_server = usable(request)
    used = []
    content = []
    calls = []
    for name in _tools_to_use(request, wanted_tools, on_server):
        if name not in on_server:
            calls.append(call_of(request.declared_tools()[name]))
        elif not request.prefill():
            used.append(name)
            content += sample(request, name, said)
    if calls:
        return content + calls
    if "web_search" in used and not request.output_format:
        return [*content, {"type": "text", "text": _OPENING}, cite("The search found this.")]
    return [*content, {"type": "text", "text": _text(request, said)}]


def _text(request: Request, said: str) -> str:
    if request.output_format:
        schema = as_dict(request.output_format.get("schema"))
        return dumps(instance_of(schema))
    if request.in_tool_loop:
        return f"{_OPENING}The tool results arrived."
    return f"{_OPENING}You said: {said[:_LONGEST_QUOTE]}".rstrip()


def _may_load_tools(request: Request) -> bool:
    if not request.declared_tools() or request.tool_choice.get("type") not in (None, "auto"):
        return False
    return not _is_mid_loop(request) and not just_loaded(request)


def _tools_to_use(request: Request, wanted_tools: list[str], on_server: list[str]) -> list[str]:
    tools = dict(request.declared_tools())
    for name in on_server:
        tools.setdefault(name, {})
    choice = request.tool_choice
    if not tools or choice.get("type") == "none":
        return []

    names = [name for name in tools if name in wanted_tools]
    if choice.get("type") == "tool":
        names = [as_str(choice.get("name"))]
    elif choice.get("type") == "any":
        names = [_forced_pick(request, tools, names)]
    elif _is_mid_loop(request):
        names = []  # so that the loop ends
    if not names:
        output_tool = output_tool_due(request)
        if output_tool:
            names = [output_tool]
    if choice.get("disable_parallel_tool_use"):
        names = names[:1]
    return [name for name in names if name in tools]


def _is_mid_loop(request: Request) -> bool:
    """Whether tools, or work in the background, have just reported."""
    last = request.history
    for link in request.history.backwards():
        if link.message.role != "system":
            last = link
            break
    if "tool_result" in last.message.features and not just_loaded(request):
        return True
    return is_task_notice(request)


def _forced_pick(request: Request, tools: dict[str, Json], wanted: list[str]) -> str:
    """Agents that always force a call end their loop with a tool of their own, which they usually declare last."""
    custom = [name for name, tool in reversed(tools.items()) if "input_schema" in tool]
    candidates = custom or list(tools)
    final = [name for name in candidates if _ENDS_A_LOOP.search(name)]
    called = _called_in_this_turn(request)
    for name in wanted + final + candidates:
        if name not in called:
            return name
    return (final or candidates)[0]


def _called_in_this_turn(request: Request) -> set[str]:
    called = set()
    for link in request.history.links(request.turn_start().length):
        for block in link.message.blocks:
            if block["type"] == "tool_use":
                called.add(as_str(block.get("name")))
    return called
