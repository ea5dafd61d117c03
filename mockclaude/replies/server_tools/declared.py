"""Which server tools a request declares, and scripted calls held against them."""

from collections.abc import Iterator

from ...api.conversation.request import Request
from ...api.values import Json, as_dict, as_list, as_str
from ...checks.rule import Hit, hit
from .builders import ANY_TOOL_SEARCH

CODE_CALLS = ("code_execution", "bash_code_execution", "text_editor_code_execution")
_REGEX, _BM25 = "tool_search_tool_regex", "tool_search_tool_bm25"
_NAMES = ("web_search", "web_fetch", "code_execution", _REGEX, _BM25, "advisor")
_PYTHON_ONLY = "code_execution_20250522"
_FILTERS_WITH_CODE = "20260209"  # web tools from this version on bring code execution with them


def server_tools(request: Request) -> dict[str, Json]:
    """By name. A client's own tool may have such a name, so the type decides."""
    tools = request.declared_tools()
    return {name: tools[name] for name in _NAMES if name in tools and as_str(tools[name].get("type")).startswith(name)}


def mcp_servers(request: Request) -> list[str]:
    names = [as_dict(server).get("name") for server in as_list(request.fields.get("mcp_servers"))]
    return [name for name in map(as_str, names) if name]


def as_declared(request: Request, content: list[Json]) -> list[Json]:
    """The calls in the variant of their tool that the request declares."""
    if not any(block["type"] in ("server_tool_use", "mcp_tool_use") for block in content):
        return content
    tools = server_tools(request)
    python_only = tools.get("code_execution", {}).get("type") == _PYTHON_ONLY
    fitted = []
    for block in content:
        kind, name = block["type"], block.get("name")
        if kind == "mcp_tool_use" and "server_name" not in block:
            block = {**block, "server_name": next(iter(mcp_servers(request)), "")}
        elif kind == "server_tool_use" and name == ANY_TOOL_SEARCH:
            by_pattern = {"name": _REGEX, "input": {"pattern": block["input"].get("query")}}
            block = {**block, **(by_pattern if _REGEX in tools and _BM25 not in tools else {"name": _BM25})}
        elif python_only and kind == "server_tool_use" and name == "bash_code_execution":
            block = {**block, "name": "code_execution", "input": {"code": block["input"].get("command")}}
        elif python_only and kind == "bash_code_execution_tool_result":
            block = _without_bash(block)
            if isinstance(block.get("content"), dict):
                block["content"] = _without_bash(block["content"])
        fitted.append(block)
    return fitted


def _without_bash(part: Json) -> Json:
    return {key: as_str(value).removeprefix("bash_") if key == "type" else value for key, value in part.items()}


def undeclared(request: Request, content: list[Json]) -> Iterator[Hit]:
    if "compaction" in request.history.features:  # a summary may carry tools
        return
    for block in content:
        names, known = [], None
        if block["type"] == "server_tool_use" and not _may_call(request, block["name"]):
            names = [block["name"]]
        elif block["type"] == "mcp_tool_use" and block["server_name"] not in (servers := mcp_servers(request)):
            if servers or not (request.has_unlisted_tools or "tool_addition" in request.history.features):
                names = [f"{block['server_name']}/{block['name']}".lstrip("/")]
                known = f"the MCP servers {', '.join(servers[:20])}" if servers else "no MCP servers"
        elif block["type"] == "tool_search_tool_result" and not request.has_unlisted_tools:
            references = map(as_dict, as_list(as_dict(block.get("content")).get("tool_references")))
            names = [each.get("tool_name") for each in references]
            names = [name for name in map(as_str, names) if name not in request.declared_tools()]
        for name in names:
            yield hit("tool-not-declared", "tools", name=name, declared=known or _listing(request, name))


def _listing(request: Request, name: str) -> str:
    tools = request.declared_tools()
    return f"{name} only as a tool of its own" if name in tools else ", ".join(list(tools)[:20]) or "no tools"


def _may_call(request: Request, name: str) -> bool:
    tools = server_tools(request)
    if name in tools or any("toolset" in kind and kind != "mcp_toolset" for kind in request.tools.built_in):
        return True
    if name in CODE_CALLS:
        versions = (tools[web]["type"].rpartition("_")[2] for web in ("web_search", "web_fetch") if web in tools)
        return "code_execution" in tools or any(version >= _FILTERS_WITH_CODE for version in versions)
    # A tool that is newer than we are may make calls under any name.
    return name not in _NAMES and bool(name in request.declared_tools() or request.tools.built_in)
