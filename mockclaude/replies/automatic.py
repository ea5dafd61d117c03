"""Replies with no script. A real agent runs what is called, so a tool is called only when that is asked for."""

import re
from collections.abc import Collection

from ..api.conversation.request import Request
from ..api.values import Json, as_dict, as_str, dumps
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
_ORDER_TO_CALL = re.compile(r"\s*(?:please,? )?(?:call|use) (?:the )?(?:tool )?[`'\"]?([\w-]+)", re.IGNORECASE)
_QUOTED = 200


def automatic_reply(review: Review, named_tools: Collection[str] = ()) -> Reply:
    request = review.request
    said = request.user_text()
    content: list[Json] = []
    if not why_no_thinking(request):
        if REDACTION_TRIGGER in said:
            content += [{"type": "redacted_thinking"}] * (2 if request.stream else 1)
        else:
            content.append({"type": "thinking", "thinking": "I should work out what is needed, then answer plainly."})
    if (
        request.declared_tools()
        and not _is_mid_loop(request)
        and request.tool_choice.get("type") in (None, "auto")
        and not just_loaded(request)
    ):
        ordered = _ORDER_TO_CALL.match(said)
        if call := loading_call(request, [*sorted(named_tools), *(ordered.groups() if ordered else ())]):
            return Reply([*content, call], automatic=True)
    on_server = usable(request)
    names = _tools_to_use(request, said, named_tools, on_server)
    used = [name for name in names if name in on_server and not request.prefill()]
    content += [block for name in used for block in sample(request, name, said)]
    if calls := [call_of(request.declared_tools()[name]) for name in names if name not in on_server]:
        return Reply(content + calls, automatic=True)
    if "web_search" in used and not request.output_format:
        opening = {"type": "text", "text": "This is an automatic reply from mockclaude. "}
        return Reply([*content, opening, cite("The search found this.")], automatic=True)
    if request.output_format:
        answer = dumps(instance_of(as_dict(request.output_format.get("schema"))))
    elif request.in_tool_loop:
        answer = "This is an automatic reply from mockclaude. The tool results arrived."
    else:
        answer = f"This is an automatic reply from mockclaude. You said: {said[:_QUOTED]}".rstrip()
    return Reply([*content, {"type": "text", "text": answer}], automatic=True)


def call_of(tool: Json, variant: int = 0) -> Json:
    arguments = as_dict(instance_of({"type": "object", **as_dict(tool.get("input_schema"))}, variant))
    return {"type": "tool_use", "name": as_str(tool.get("name")), "input": arguments}


def _tools_to_use(request: Request, said: str, named_tools: Collection[str], on_server: list[str]) -> list[str]:
    tools, choice = request.declared_tools(), request.tool_choice
    tools = tools | {name: {} for name in on_server if name not in tools}
    if not tools or choice.get("type") == "none":
        return []
    ordered = _ORDER_TO_CALL.match(said)
    names = [name for name in tools if name in named_tools or (ordered and ordered[1] == name)]
    if choice.get("type") == "tool":
        names = [as_str(choice.get("name"))]
    elif choice.get("type") == "any":
        names = [_forced_pick(request, tools, names)]
    elif _is_mid_loop(request):
        names = []  # so that the loop ends
    if not names and (due := output_tool_due(request)):
        names = [due]
    if choice.get("disable_parallel_tool_use"):
        names = names[:1]
    return [name for name in names if name in tools]


def _is_mid_loop(request: Request) -> bool:
    """Whether tools, or work in the background, have just reported."""
    last = next((link for link in request.history.backwards() if link.message.role != "system"), request.history)
    return ("tool_result" in last.message.features and not just_loaded(request)) or is_task_notice(request)


def _forced_pick(request: Request, tools: dict[str, Json], named: list[str]) -> str:
    """Agents that always force a call end their loop with a tool of their own, which they usually declare last."""
    blocks = (block for link in request.history.links(request.turn_start().length) for block in link.message.blocks)
    called = {as_str(block.get("name")) for block in blocks if block["type"] == "tool_use"}
    own = [name for name, tool in reversed(tools.items()) if "input_schema" in tool] or list(tools)
    final = [name for name in own if re.search("final|answer|result|finish|done|respon|output", name, re.IGNORECASE)]
    return next((name for name in (*named, *final, *own) if name not in called), (final or own)[0])
