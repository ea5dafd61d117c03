"""Rules on features that exclude each other, or that need each other."""

from ...api import betas
from ...api.blocks import blocks_of
from ...api.conversation.request import is_custom
from ...api.schema.json_schema import find_cycle
from ...api.values import as_dict, as_list, as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit
from .capabilities import filters_with_code, has_unknown_beta, is_called_from_code

_OLD_CODE_EXECUTION = ("code_execution_20250522", "code_execution_20250825")
_PROGRAMMATIC = "documented: programmatic tool calling"
_REPORTED = "reported by several projects"

FAMILY = Family(
    "Features that exclude each other",
    Rule(
        "code-execution-name-clash",
        "A web tool from 2026 brings its own `code_execution`, and an older or custom tool has that name.",
        "Auto-injecting tools would conflict with existing tool names: ['code_execution']. "
        "Each tool name must be unique.",
        _REPORTED,
    ),
    Rule(
        "programmatic-not-parallel",
        "`disable_parallel_tool_use` beside a tool that code may call.",
        "tool_choice.disable_parallel_tool_use: true cannot be used with programmatic tool calling",
        f"{_PROGRAMMATIC}; {_REPORTED}",
    ),
    Rule(
        "programmatic-conflict",
        "A custom tool that code may call is strict or recursive, or is forced though only code may call it.",
        "{path}: a tool that is called from code execution cannot be {what}",
        _PROGRAMMATIC,
        own_words=True,
        variants=("{path}: Circular $ref detected in a tool that is called from code execution",),
    ),
    Rule(
        "domain-lists-conflict",
        "A web tool has both allowed and blocked domains.",
        "{path}: allowed_domains and blocked_domains cannot be used together",
        "documented: the SDK's types for the web tools",
        own_words=True,
    ),
    Rule(
        "mcp-server-unused",
        "No `mcp_toolset` names an MCP server, under a beta that has toolsets.",
        "{path}: MCP server '{name}' is defined but not referenced by any `mcp_toolset` in `tools`.",
        "documented: MCP connector; reported: anthropics/anthropic-sdk-csharp issue 255",
    ),
    Rule(
        "mcp-toolset-mismatch",
        "An `mcp_toolset` names no server or one that another has named, or two servers have one name.",
        "{path}: the MCP server '{name}' must be defined once, and named by one mcp_toolset",
        "documented: MCP connector",
        own_words=True,
    ),
    Rule(
        "clear-thinking-not-first",
        "A `clear_thinking_20251015` edit follows a `clear_tool_uses_20250919` edit.",
        "context_management: `clear_thinking_20251015` must be the first strategy in `context_management.edits` "
        "when provided",
        "documented: context editing",
    ),
    Rule(
        "tool-result-mixed",
        "A tool result holds tool references or search results beside other content.",
        "{path}: Tool definitions/code execution functions cannot be mixed with other content",
        _REPORTED,
        variants=(
            "{path}.tool_result: if any blocks in a tool result are of type `search_result`, "
            "all blocks must be of that type",
        ),
    ),
    Rule(
        "citations-mixed",
        "Citations are enabled on some documents, or some search results, and not on others.",
        "{message}.content: Citations must be either enabled or disabled on all `{kind}` blocks. "
        "A mixture of enabling and disabling is not supported at this time.",
        f"documented: citations, search results; {_REPORTED}",
    ),
)


@FAMILY.check("new tools")
def tools(context: Context) -> Hits:
    if has_unknown_beta(context.request):
        return
    injects = any(map(filters_with_code, context.fresh_tools))
    for index, tool in enumerate(context.fresh_tools):
        path, custom = f"tools.{index}", is_custom(tool)
        if injects and tool.get("name") == "code_execution" and (custom or tool["type"] in _OLD_CODE_EXECUTION):
            yield hit("code-execution-name-clash", path)
        if tool.get("allowed_domains") and tool.get("blocked_domains"):
            yield hit("domain-lists-conflict", path)
        if custom and is_called_from_code(tool):
            if tool.get("strict") is True:
                yield hit("programmatic-conflict", path, what="strict")
            elif find_cycle(as_dict(tool.get("input_schema"))):
                yield hit("programmatic-conflict", path, variant=1)


@FAMILY.check(".tool_choice")
def tool_choice(context: Context) -> Hits:
    request, choice = context.request, context.request.tool_choice
    if has_unknown_beta(request):
        return
    if choice.get("disable_parallel_tool_use") is True and any(map(is_called_from_code, request.tools.items)):
        yield hit("programmatic-not-parallel", "tool_choice")
    forced = request.tools.by_name.get(as_str(choice.get("name")), {})
    if is_custom(forced) and is_called_from_code(forced) and "direct" not in as_list(forced["allowed_callers"]):
        yield hit("programmatic-conflict", "tool_choice", what="forced, unless `direct` is among its callers")


@FAMILY.check(".mcp_servers", ".tools")
def mcp_servers(context: Context) -> Hits:
    request = context.request
    if request.betas.isdisjoint(betas.MCP[1:]) or betas.MCP[0] in request.betas or has_unknown_beta(request):
        return
    if not request.history.features.isdisjoint(("tool_addition", "compaction")):
        return  # a toolset may have been added along the way
    servers = [as_str(as_dict(server).get("name")) for server in as_list(request.fields.get("mcp_servers"))]
    defined, named = set(servers), set()
    for index, tool in enumerate(request.tools.items):
        if tool.get("type") == "mcp_toolset":
            if (name := as_str(tool.get("mcp_server_name"))) not in defined or name in named:
                yield hit("mcp-toolset-mismatch", f"tools.{index}", name=name)
            named.add(name)
    for index, name in enumerate(servers):
        if name not in defined:
            yield hit("mcp-toolset-mismatch", f"mcp_servers.{index}", name=name)
        elif name not in named:
            yield hit("mcp-server-unused", f"mcp_servers.{index}", name=name)
        defined.discard(name)


@FAMILY.check(".context_management")
def order_of_edits(context: Context) -> Hits:
    clears_tools = False
    for index, edit in enumerate(context.request.context_edits):
        if clears_tools and edit.get("type") == "clear_thinking_20251015" and not has_unknown_beta(context.request):
            yield hit("clear-thinking-not-first", f"context_management.edits.{index}")
        clears_tools |= edit.get("type") == "clear_tool_uses_20250919"


@FAMILY.check("tool_reference", "search_result")
def mixed_results(context: Context) -> Hits:
    for placed in () if has_unknown_beta(context.request) else context.placed_blocks("tool_result"):
        kinds = {block["type"] for block in blocks_of(placed.block.get("content"))}
        if len(kinds) > 1 and not kinds.isdisjoint(("tool_reference", "search_result")):
            yield hit("tool-result-mixed", placed, variant=int("search_result" in kinds))


@FAMILY.check("document", "search_result")
def mixed_citations(context: Context) -> Hits:
    request = context.request
    if has_unknown_beta(request) or "compaction" in request.history.features or request.context_edits:
        return  # whether blocks that the model no longer reads still count is unknown
    first: dict[str, bool] = {}
    for link in request.history.links():
        # So is whether documents inside tool results do.
        documents = [block for block in link.message.blocks if block["type"] == "document"]
        for block in (*documents, *(block for _, block in context.with_nested("search_result", [link]))):
            enabled = bool(as_dict(block.get("citations")).get("enabled"))
            if first.setdefault(block["type"], enabled) != enabled:
                yield hit("citations-mixed", link, kind=block["type"])
                return
