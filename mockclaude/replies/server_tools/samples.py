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
    return [*server_tools(request), *(name for name in mcp_servers(request) if name not in request.declared_tools())]


def sample(request: Request, name: str, said: str = "") -> list[Json]:
    """A call and its result, about what the user `said`."""
    query = " ".join(said[:_LONGEST_QUERY].split()) or _TOPIC
    if name == "web_search":
        return builders.web_search(query, [{}, {}])
    if name == "web_fetch":
        url = _URL.search(said)
        return builders.web_fetch(url[0] if url else f"{site(request, name)}/{_TOPIC.replace(' ', '-')}")
    if name == "code_execution":
        return as_declared(request, builders.code_execution(f"python3 --version  # {_TOPIC}", "Python 3.11.12\n"))
    if name == "advisor":
        advice = {"type": "advisor_result", "text": "Go ahead.", "stop_reason": "end_turn"}
        return [
            {"type": "server_tool_use", "name": name, "input": {}},
            {"type": "advisor_tool_result", "content": advice},
        ]
    if name in server_tools(request):
        deferred = [each for each, tool in request.declared_tools().items() if tool.get("defer_loading")]
        call, result = builders.tool_search(query, deferred[:_MOST_FOUND])
        return [
            {**call, "name": name, "input": {"pattern": re.escape(query)} if "regex" in name else call["input"]},
            result,
        ]
    toolset = next((tool for tool in request.tools.items if tool.get("mcp_server_name") == name), {})
    enabled = (tool for tool, config in as_dict(toolset.get("configs")).items() if as_dict(config).get("enabled", True))
    return builders.mcp_call(next(enabled, "search"), {"query": query}, "Done.", server=name)


def results_due(request: Request, content: list[Json], *, automatic: bool) -> list[Json]:
    """The results that a reply opens with, for calls left waiting. A script answers the calls that it made itself."""
    if not (so_far := turn_so_far(request)):
        return []
    due = []
    scripted = {block["type"] for block in content} - {result_type(call) for call in content if "input" in call}
    for call in open_calls(so_far):
        kind = result_type(call)
        samples = [sample(request, name) for name in usable(request)]
        ours = next((pair for pair in samples if pair[1]["type"] == kind), None)
        if kind not in scripted and (automatic or (ours and ours[0]["input"] == call.get("input"))):
            result = ours[1] if ours else {"type": kind, "content": {"error_code": "unavailable"}}
            if kind in ("web_fetch_tool_result", "mcp_tool_result"):  # these are completed from their call
                result = {"type": kind}
            due.append({**result, "tool_use_id": call.get("id")})
    return due
