"""What a real model does for an agent program without being told: it loads tools, and hands in structured output."""

from collections.abc import Iterable

from ..api.blocks import blocks_of
from ..api.catalog.clients import CLIENTS
from ..api.conversation.request import Request
from ..api.values import Json, as_dict, as_str

_LOADERS = [client.tool_loader for client in CLIENTS if client.tool_loader]
_OUTPUT_TOOLS = [client.output_tool for client in CLIENTS if client.output_tool]
_TASK_NOTICES = [client.task_notice for client in CLIENTS if client.task_notice]


def loading_call(request: Request, names: Iterable[str]) -> Json | None:
    """The call that makes the client declare those of the tools that it has deferred."""
    declared = request.declared_tools()
    loaders = [loader for loader in _LOADERS if loader.name in declared]
    missing = [name for name in dict.fromkeys(names) if name not in declared]
    if not loaders or not missing:
        return None
    loader = loaders[0]

    listed: set[str] = set()
    has_more_to_come = False
    for link in request.history.links():
        for text in request.context_of(link):
            listing = text.partition(loader.listing)[2]
            listed.update(map(str.strip, listing.splitlines()))
            if loader.more_to_come in text:
                has_more_to_come = True

    # An MCP server may not have connected yet, and its tools are then not listed.
    is_incomplete = has_more_to_come or not listed
    wanted = []
    for name in missing:
        if name in listed or (is_incomplete and name.startswith("mcp__")):
            wanted.append(name)
    if not wanted:
        return None
    arguments = {"query": f"select:{','.join(wanted)}", "max_results": len(wanted)}
    return {"type": "tool_use", "name": loader.name, "input": arguments}


def just_loaded(request: Request) -> bool:
    """Whether the last round did nothing but load tools."""
    if not any(loader.name in request.tools.by_name for loader in _LOADERS):
        return False
    results = request.tool_results()
    return bool(results) and all(map(_loads_a_tool, results))


def _loads_a_tool(result: Json) -> bool:
    blocks = blocks_of(result.get("content"))
    return any(block["type"] == "tool_reference" for block in blocks)


def output_tool_due(request: Request) -> str | None:
    """The tool that takes the structured answer, unless this turn has called it."""
    declared = [name for name in _OUTPUT_TOOLS if name in request.tools.by_name]
    if not declared:
        return None
    name = declared[0]
    for link in request.history.backwards():
        message = link.message
        for block in message.blocks:
            if block["type"] == "tool_use" and block.get("name") == name:
                return None
        if message.role == "user" and "tool_result" not in message.features:
            break
    return name


def launched_with(block: Json) -> str:
    """The prompt, if the block is a call that starts a sub-agent."""
    if block.get("type") != "tool_use":
        return ""
    if not any(block.get("name") in client.sub_agent_tools for client in CLIENTS):
        return ""
    prompt = as_dict(block.get("input")).get("prompt")
    return as_str(prompt).strip()


def is_task_notice(request: Request) -> bool:
    """Whether the client speaks only to say that background work has ended."""
    if request.user_text() or request.tool_results():
        return False
    context = "".join(request.latest_context())
    return any(notice in context for notice in _TASK_NOTICES)
