"""Which server tools a request declares, and scripted calls held against them."""

from collections.abc import Iterator

from ...api.conversation.request import Request
from ...api.values import Json, as_dict, as_list, as_str
from ...checks.rule import Hit, hit
from .builders import ANY_TOOL_SEARCH

CODE_CALLS = ("code_execution", "bash_code_execution", "text_editor_code_execution")

_REGEX_SEARCH = "tool_search_tool_regex"
_BM25_SEARCH = "tool_search_tool_bm25"
_NAMES = (
    "web_search",
    "web_fetch",
    "code_execution",
    _REGEX_SEARCH,
    _BM25_SEARCH,
    "advisor",
)
_PYTHON_ONLY = "code_execution_20250522"
_FILTERS_WITH_CODE = "20260209"  # web tools from this version on bring code execution with them
_MOST_LISTED = 20


def server_tools(request: Request) -> dict[str, Json]:
    """By name. A client's own tool may have such a name, so the type decides."""
    declared = request.declared_tools()
    found = {}
    for name in _NAMES:
        tool = declared.get(name)
        if tool and as_str(tool.get("type")).startswith(name):
            found[name] = tool
    return found


def mcp_servers(request: Request) -> list[str]:
    names = []
    for server in as_list(request.fields.get("mcp_servers")):
        if name := as_str(as_dict(server).get("name")):
            names.append(name)
    return names


def tool_listing(request: Request) -> str:
    """The request's tools, for a message."""
    names = list(request.declared_tools())
    return ", ".join(names[:_MOST_LISTED]) or "no tools"


def as_declared(request: Request, content: list[Json]) -> list[Json]:
    """The calls in the variant of their tool that the request declares."""
    if not any(block["type"] in ("server_tool_use", "mcp_tool_use") for block in content):
        return content
    tools = server_tools(request)
    is_python_only = tools.get("code_execution", {}).get("type") == _PYTHON_ONLY
    fitted = []
    for block in content:
        if block["type"] == "mcp_tool_use" and "server_name" not in block:
            first_server = next(iter(mcp_servers(request)), "")
            block = {**block, "server_name": first_server}
        elif _is_call_of(ANY_TOOL_SEARCH, block):
            block = _as_declared_search(block, tools)
        elif is_python_only:
            block = _as_python(block)
        fitted.append(block)
    return fitted


def _is_call_of(name: str, block: Json) -> bool:
    return bool(block["type"] == "server_tool_use" and block.get("name") == name)


def _as_declared_search(call: Json, tools: dict[str, Json]) -> Json:
    if _REGEX_SEARCH in tools and _BM25_SEARCH not in tools:
        pattern = call["input"].get("query")
        return {**call, "name": _REGEX_SEARCH, "input": {"pattern": pattern}}
    return {**call, "name": _BM25_SEARCH}


def _as_python(block: Json) -> Json:
    """For the first version of code execution, which has no shell."""
    if _is_call_of("bash_code_execution", block):
        code = block["input"].get("command")
        return {**block, "name": "code_execution", "input": {"code": code}}
    if block["type"] == "bash_code_execution_tool_result":
        block = _without_bash(block)
        if isinstance(block.get("content"), dict):
            block["content"] = _without_bash(block["content"])
    return block


def _without_bash(part: Json) -> Json:
    copy = dict(part)
    if "type" in copy:
        copy["type"] = as_str(copy["type"]).removeprefix("bash_")
    return copy


def undeclared(request: Request, content: list[Json]) -> Iterator[Hit]:
    """For each server tool that is called, or tool that is found, and that the request lacks."""
    if "compaction" in request.history.features:  # a summary may carry tools
        return
    for block in content:
        if block["type"] == "server_tool_use":
            if not _may_call(request, block["name"]):
                yield _undeclared_tool(request, block["name"])
        elif block["type"] == "mcp_tool_use":
            yield from _undeclared_server(request, block)
        elif block["type"] == "tool_search_tool_result":
            yield from _undeclared_finds(request, block)


def _undeclared_tool(request: Request, name: str) -> Hit:
    listing = tool_listing(request)
    if name in request.declared_tools():
        listing = f"{name} only as a tool of its own"
    return hit("tool-not-declared", "tools", name=name, declared=listing)


def _undeclared_server(request: Request, call: Json) -> Iterator[Hit]:
    servers = mcp_servers(request)
    if call["server_name"] in servers:
        return
    if servers:
        listing = f"the MCP servers {', '.join(servers[:_MOST_LISTED])}"
    elif request.has_unlisted_tools or "tool_addition" in request.history.features:
        return
    else:
        listing = "no MCP servers"
    name = f"{call['server_name']}/{call['name']}".lstrip("/")
    yield hit("tool-not-declared", "tools", name=name, declared=listing)


def _undeclared_finds(request: Request, result: Json) -> Iterator[Hit]:
    if request.has_unlisted_tools:
        return
    references = as_dict(result.get("content")).get("tool_references")
    for reference in as_list(references):
        name = as_str(as_dict(reference).get("tool_name"))
        if name not in request.declared_tools():
            yield _undeclared_tool(request, name)


def _may_call(request: Request, name: str) -> bool:
    tools = server_tools(request)
    built_in = request.tools.built_in
    if name in tools:
        return True
    if any("toolset" in kind and kind != "mcp_toolset" for kind in built_in):
        return True
    if name in CODE_CALLS:
        return _has_code_execution(tools)
    if name in _NAMES:
        return False
    # A tool that is newer than we are may make calls under any name.
    return name in request.declared_tools() or bool(built_in)


def _has_code_execution(tools: dict[str, Json]) -> bool:
    for name in ("web_search", "web_fetch"):
        if name in tools:
            version = tools[name]["type"].rpartition("_")[2]
            if version >= _FILTERS_WITH_CODE:
                return True
    return "code_execution" in tools
