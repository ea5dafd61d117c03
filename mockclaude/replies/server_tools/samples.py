"""Uses of a server tool that nobody scripted, for automatic replies and shapes."""

import re

from ...api.conversation.request import Request
from ...api.values import Json, as_dict
from . import builders
from .declared import as_declared, mcp_servers, server_tools
from .results import open_calls, result_type, site, turn_so_far

_TOPIC = "mockclaude sample"
_URL = re.compile(r"""https?://[^\s<>"')\]]*[^\s<>"')\].,;:!?]""")
_LONGEST_QUERY = 100
_MOST_FOUND = 5


def usable(request: Request) -> list[str]:
    """The names that `sample` takes: of server tools, and of MCP servers."""
    declared = request.declared_tools()
    servers = [name for name in mcp_servers(request) if name not in declared]
    return [*server_tools(request), *servers]


def sample(request: Request, name: str, said: str = "") -> list[Json]:
    """A call and its result, about what the user `said`."""
    query = " ".join(said[:_LONGEST_QUERY].split()) or _TOPIC
    if name == "web_search":
        return builders.web_search(query, [{}, {}])
    if name == "web_fetch":
        return builders.web_fetch(_url_to_fetch(request, said))
    if name == "code_execution":
        use = builders.code_execution(f"python3 --version  # {_TOPIC}", "Python 3.11.12\n")
        return as_declared(request, use)
    if name == "advisor":
        advice = {"type": "advisor_result", "text": "Go ahead.", "stop_reason": "end_turn"}
        return [
            {"type": "server_tool_use", "name": name, "input": {}},
            {"type": "advisor_tool_result", "content": advice},
        ]
    if name in server_tools(request):
        return _tool_search(request, name, query)
    return builders.mcp_call(_mcp_tool(request, name), {"query": query}, "Done.", server=name)


def _url_to_fetch(request: Request, said: str) -> str:
    if url := _URL.search(said):
        return url[0]
    page = _TOPIC.replace(" ", "-")
    return f"{site(request, 'web_fetch')}/{page}"


def _tool_search(request: Request, variant: str, query: str) -> list[Json]:
    declared = request.declared_tools()
    deferred = [name for name, tool in declared.items() if tool.get("defer_loading")]
    call, result = builders.tool_search(query, deferred[:_MOST_FOUND])
    call["name"] = variant
    if "regex" in variant:
        call["input"] = {"pattern": re.escape(query)}
    return [call, result]


def _mcp_tool(request: Request, server: str) -> str:
    """The first that the server's toolset enables by name, or else a likely one."""
    toolsets = (tool for tool in request.tools.items if tool.get("mcp_server_name") == server)
    configs = as_dict(next(toolsets, {}).get("configs"))
    for name, config in configs.items():
        if as_dict(config).get("enabled", True):
            return name
    return "search"


def results_due(request: Request, content: list[Json], *, automatic: bool) -> list[Json]:
    """The results that a reply opens with, for calls left waiting. A script answers the calls that it made itself."""
    for_its_own_calls = {result_type(block) for block in content if "input" in block}
    scripted = {block["type"] for block in content} - for_its_own_calls
    due = []
    for call in open_calls(turn_so_far(request)):
        kind = result_type(call)
        if kind in scripted:
            continue
        sample_call, result = _sample_with_result(request, kind)
        was_a_sample = sample_call is not None and sample_call["input"] == call.get("input")
        if automatic or was_a_sample:
            if kind in ("web_fetch_tool_result", "mcp_tool_result"):  # these are completed from their call
                result = {"type": kind}
            due.append({**result, "tool_use_id": call.get("id")})
    return due


def _sample_with_result(request: Request, kind: str) -> tuple[Json | None, Json]:
    """If the request has no tool with such a result, there is no call, and the result is an error."""
    for name in usable(request):
        call, result = sample(request, name)
        if result["type"] == kind:
            return call, result
    return None, {"type": kind, "content": {"error_code": "unavailable"}}
