"""What a real model does for an agent program without being told: it loads tools, and hands in structured output."""

from collections.abc import Iterable

from ..api.blocks import blocks_of
from ..api.clients import CLIENTS
from ..api.conversation.request import Request
from ..api.values import Json, as_dict, as_str


def loading_call(request: Request, names: Iterable[str]) -> Json | None:
    """The call that makes the client declare those of the tools that it has deferred."""
    declared = request.declared_tools()
    loader = next((x.tool_loader for x in CLIENTS if x.tool_loader and x.tool_loader.name in declared), None)
    if loader is None or not (missing := [name for name in dict.fromkeys(names) if name not in declared]):
        return None
    context = [text for link in request.history.links() for text in request.context_of(link)]
    listed = {line.strip() for text in context for line in text.partition(loader.listing)[2].splitlines()}
    incomplete = not listed or any(loader.more_to_come in text for text in context)
    wanted = [name for name in missing if name in listed or (incomplete and name.startswith("mcp__"))]
    arguments = {"query": f"select:{','.join(wanted)}", "max_results": len(wanted)}
    return {"type": "tool_use", "name": loader.name, "input": arguments} if wanted else None


def just_loaded(request: Request) -> bool:
    """Whether the last round did nothing but load tools."""
    results = [blocks_of(result.get("content")) for result in request.tool_results()]
    is_a_loader = any(x.tool_loader and x.tool_loader.name in request.tools.by_name for x in CLIENTS)
    return is_a_loader and bool(results) and all(any(x["type"] == "tool_reference" for x in each) for each in results)


def output_tool_due(request: Request) -> str | None:
    """The tool that takes the structured answer, unless this turn has called it."""
    name = next((x.output_tool for x in CLIENTS if x.output_tool and x.output_tool in request.tools.by_name), None)
    for link in request.history.backwards() if name else ():
        if any(block["type"] == "tool_use" and block.get("name") == name for block in link.message.blocks):
            return None
        if link.message.role == "user" and "tool_result" not in link.message.features:
            break
    return name


def launched_with(block: Json) -> str:
    """The prompt, if the block is a call that starts a sub-agent."""
    launches = block.get("type") == "tool_use" and any(block.get("name") in x.sub_agent_tools for x in CLIENTS)
    return as_str(as_dict(block.get("input")).get("prompt")).strip() if launches else ""


def is_task_notice(request: Request) -> bool:
    """Whether the client speaks only to say that background work has ended."""
    if request.user_text() or request.tool_results():
        return False
    context = "".join(request.latest_context())
    return any(client.task_notice and client.task_notice in context for client in CLIENTS)
