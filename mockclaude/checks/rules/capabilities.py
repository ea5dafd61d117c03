"""Rules on what a request may ask for: what its model supports, and which features exclude or need each other.

The facts about models are in `api/catalog/models.py`, where an unknown model supports everything. A beta that we do
not know may be the one that lifts a limit, so most of these checks stand back for one.
"""

from ...api.blocks import blocks_of
from ...api.catalog import betas
from ...api.conversation.request import Request, is_custom
from ...api.schema.json_schema import find_cycle
from ...api.values import Json, as_dict, as_list, as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit, notice
from .envelope import has_unknown_beta
from .tools import lacking_tools

_FILTER_WITH_CODE = ("web_search_2026", "web_fetch_2026")
_LOWEST_ADVISOR = 2
_CAPABILITIES = "recorded: the capabilities in `GET /v1/models`"

MODEL_SUPPORT = Family(
    "What each model supports",
    Rule(
        "tool-type-unsupported",
        "A version of a built-in tool that the model lacks.",
        "'{model}' does not support tool types: {types}.",
        "documented: the pages of the computer, browser and text editor tools",
    ),
    Rule(
        "programmatic-unsupported",
        "A tool that code may call, on Haiku 4.5 or before 4.5. The web tools from 2026 are such tools by default.",
        "'{model}' does not support programmatic tool calling.",
        _CAPABILITIES,
    ),
    Rule(
        "strict-tools-unsupported",
        "A strict tool on Claude 4.0 or older.",
        "'{model}' does not support strict tools.",
        _CAPABILITIES,
    ),
    Rule(
        "advisor-too-weak",
        "The advisor is below Sonnet 4.6, or less capable than the model that it advises.",
        "{path}: '{advisor}' cannot be used as an advisor when the request model is '{model}'",
        "documented: advisor tool; reported: anthropics/claude-code issue 66883",
    ),
    Rule(
        "speed-unsupported",
        '`speed: "fast"` on a model without fast mode.',
        "'{model}' does not support the `speed` parameter.",
        "documented: fast mode; reported: NousResearch/hermes-agent pull 82348",
    ),
    Rule(
        "compaction-unsupported",
        "A `compact_20260112` edit on a 4.5 or older model.",
        "'{model}' does not support the 'compact_20260112' context management strategy.",
        _CAPABILITIES,
    ),
)


@MODEL_SUPPORT.check("new tool.type", "new tool.allowed_callers", "new tool.strict")
def supported_tools(context: Context) -> Hits:
    request = context.request
    model = request.model
    if has_unknown_beta(request):
        return
    yield from lacking_tools(request, model.lacks_tools)
    for index, tool in enumerate(context.fresh_tools):
        path = f"tools.{index}"
        if not model.programmatic_calls and _is_called_from_code(tool):
            yield hit("programmatic-unsupported", path, model=model.id)
        if not model.structured_output and tool.get("strict") is True:
            yield hit("strict-tools-unsupported", f"{path}.strict", model=model.id)
        if tool.get("type") == "advisor_20260301":
            yield from _advisor_rank(request, path, tool)


def _filters_with_code(tool: Json) -> bool:
    """Whether the API runs this web tool from code execution, because nothing says otherwise."""
    if tool.get("allowed_callers") is not None:
        return False
    return as_str(tool.get("type")).startswith(_FILTER_WITH_CODE)


def _is_called_from_code(tool: Json) -> bool:
    for caller in as_list(tool.get("allowed_callers")):
        if as_str(caller).startswith("code_execution"):
            return True
    return _filters_with_code(tool)


def _advisor_rank(request: Request, path: str, tool: Json) -> Hits:
    model = request.model
    advisor = request.models.get(as_str(tool.get("model")))
    if not model.advisor_rank or not advisor.advisor_rank:
        return
    if advisor.advisor_rank < max(model.advisor_rank, _LOWEST_ADVISOR):
        yield hit("advisor-too-weak", f"{path}.model", advisor=advisor.id, model=model.id)


@MODEL_SUPPORT.check(".speed", ".context_management")
def supported_parameters(context: Context) -> Hits:
    request = context.request
    model = request.model
    if has_unknown_beta(request):
        return
    if request.fields.get("speed") == "fast" and not model.fast_mode:
        yield hit("speed-unsupported", "speed", model=model.id)
    for index, edit in enumerate(request.context_edits):
        if edit.get("type") == "compact_20260112" and not model.compaction:
            yield hit("compaction-unsupported", f"context_management.edits.{index}", model=model.id)


ADVISOR = Family(
    "The advisor's model",
    Rule(
        "advisor-not-found",
        "With `strict_models`, an advisor's model is unknown, such as one with a router's prefix.",
        "tools.{index}.model: {name}",
    ),
)


@ADVISOR.check("built-in tool")
def advisor_exists(context: Context) -> Hits:
    request = context.request
    if not context.strict_models:
        return
    for index, tool in enumerate(request.tools.items):
        if not as_str(tool.get("type")).startswith("advisor_"):
            continue
        name = as_str(tool.get("model"))
        if request.models.get(name).lifecycle == "unknown":
            yield hit("advisor-not-found", f"tools.{index}.model", index=index, name=name)


# Web search takes only some countries, and no list of them is published. So only those that were reported are known.
_REFUSED = ("AE", "CR", "CY", "EG", "IL", "KZ", "RO", "SG", "VN")  # each from an account of a live call
_DOUBTFUL = ("CO", "KE", "OM", "PK", "TH")  # quoted with the API's error, but only in projects' own test data

WEB_SEARCH = Family(
    "Web search settings",
    Rule(
        "search-country-unsupported",
        f"A web search's `user_location.country` is one of {', '.join(_REFUSED)}.",
        "tools.{index}.{kind}: Country code {country} is not supported.",
    ),
    notice(
        "search-country-doubtful",
        f"It is one of {', '.join(_DOUBTFUL)}, which may be refused too.",
        "The live API may refuse the country code {country}. A `user_location` needs no country.",
    ),
    Rule(
        "search-location-empty",
        "A `user_location` has nothing but its `type`.",
        "tools.{index}.{kind}.user_location: At least one field must be specified.",
    ),
    Rule(
        "search-domain-repeated",
        "A domain is twice in `allowed_domains` or `blocked_domains`.",
        "tools.{index}.{kind}.{name}: Domain list must not contain duplicates.",
    ),
)


@WEB_SEARCH.check("built-in tool")
def search_settings(context: Context) -> Hits:
    for index, tool in enumerate(context.request.tools.items):
        if as_str(tool.get("type")).startswith("web_search_"):
            yield from _user_location(index, tool)
            yield from _domains(index, tool)


def _user_location(index: int, tool: Json) -> Hits:
    location = as_dict(tool.get("user_location"))
    if not location:
        return
    path = f"tools.{index}.user_location"
    kind = tool["type"]
    country = location.get("country")
    if all(value is None for name, value in location.items() if name != "type"):
        yield hit("search-location-empty", path, index=index, kind=kind)
    elif country in _REFUSED:
        yield hit("search-country-unsupported", f"{path}.country", index=index, kind=kind, country=country)
    elif country in _DOUBTFUL:
        yield hit("search-country-doubtful", f"{path}.country", country=country)


def _domains(index: int, tool: Json) -> Hits:
    for name in ("allowed_domains", "blocked_domains"):
        domains = [as_str(domain) for domain in as_list(tool.get(name))]
        if len(set(domains)) < len(domains):
            path = f"tools.{index}.{name}"
            yield hit("search-domain-repeated", path, index=index, kind=tool["type"], name=name)


_OLD_CODE_EXECUTION = ("code_execution_20250522", "code_execution_20250825")
_MCP_WITHOUT_TOOLSETS = betas.MCP[0]
_MCP_WITH_TOOLSETS = betas.MCP[1:]
_PROGRAMMATIC = "documented: programmatic tool calling"
_REPORTED = "reported by several projects"

CONFLICTS = Family(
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


@CONFLICTS.check("new tool.type", "new tool.allowed_callers", "new tool.allowed_domains")
def conflicting_tools(context: Context) -> Hits:
    if has_unknown_beta(context.request):
        return
    injects_code_execution = any(map(_filters_with_code, context.fresh_tools))
    for index, tool in enumerate(context.fresh_tools):
        path = f"tools.{index}"
        if injects_code_execution and _is_other_code_execution(tool):
            yield hit("code-execution-name-clash", path)
        if tool.get("allowed_domains") and tool.get("blocked_domains"):
            yield hit("domain-lists-conflict", path)
        if is_custom(tool) and _is_called_from_code(tool):
            if tool.get("strict") is True:
                yield hit("programmatic-conflict", path, what="strict")
            elif find_cycle(as_dict(tool.get("input_schema"))):
                yield hit("programmatic-conflict", path, variant=1)


def _is_other_code_execution(tool: Json) -> bool:
    """Whether it has the name of the tool that the API injects, and is not that tool."""
    if tool.get("name") != "code_execution":
        return False
    return is_custom(tool) or tool["type"] in _OLD_CODE_EXECUTION


@CONFLICTS.check(".tool_choice")
def tool_choice(context: Context) -> Hits:
    request = context.request
    choice = request.tool_choice
    if has_unknown_beta(request):
        return
    is_serial = choice.get("disable_parallel_tool_use") is True
    if is_serial and any(map(_is_called_from_code, request.tools.items)):
        yield hit("programmatic-not-parallel", "tool_choice")

    forced = request.tools.by_name.get(as_str(choice.get("name")), {})
    if not is_custom(forced) or not _is_called_from_code(forced):
        return
    if "direct" not in as_list(forced["allowed_callers"]):
        yield hit("programmatic-conflict", "tool_choice", what="forced, unless `direct` is among its callers")


@CONFLICTS.check(".mcp_servers", "built-in tool")
def mcp_servers(context: Context) -> Hits:
    """Servers and toolsets pair off, one to one."""
    request = context.request
    if not _must_list_its_toolsets(request):
        return
    servers = as_list(request.fields.get("mcp_servers"))
    names = [as_str(as_dict(server).get("name")) for server in servers]
    defined = set(names)

    named: set[str] = set()
    for index, tool in enumerate(request.tools.items):
        if tool.get("type") != "mcp_toolset":
            continue
        name = as_str(tool.get("mcp_server_name"))
        if name not in defined or name in named:
            yield hit("mcp-toolset-mismatch", f"tools.{index}", name=name)
        named.add(name)

    seen: set[str] = set()
    for index, name in enumerate(names):
        if name in seen:
            yield hit("mcp-toolset-mismatch", f"mcp_servers.{index}", name=name)
        elif name not in named:
            yield hit("mcp-server-unused", f"mcp_servers.{index}", name=name)
        seen.add(name)


def _must_list_its_toolsets(request: Request) -> bool:
    if request.betas.isdisjoint(_MCP_WITH_TOOLSETS):
        return False
    if _MCP_WITHOUT_TOOLSETS in request.betas or has_unknown_beta(request):
        return False
    # With either of these, a toolset may have been added along the way.
    return request.history.features.isdisjoint(("tool_addition", "compaction"))


@CONFLICTS.check(".context_management")
def order_of_edits(context: Context) -> Hits:
    if has_unknown_beta(context.request):
        return
    clears_tools = False
    for index, edit in enumerate(context.request.context_edits):
        kind = edit.get("type")
        if kind == "clear_tool_uses_20250919":
            clears_tools = True
        elif kind == "clear_thinking_20251015" and clears_tools:
            yield hit("clear-thinking-not-first", f"context_management.edits.{index}")


@CONFLICTS.check("tool_reference", "search_result")
def mixed_results(context: Context) -> Hits:
    if has_unknown_beta(context.request):
        return
    for placed in context.placed_blocks("tool_result"):
        content = blocks_of(placed.block.get("content"))
        kinds = {block["type"] for block in content}
        if len(kinds) < 2:
            continue
        if "search_result" in kinds:
            yield hit("tool-result-mixed", placed, variant=1)
        elif "tool_reference" in kinds:
            yield hit("tool-result-mixed", placed)


@CONFLICTS.check("document", "search_result")
def mixed_citations(context: Context) -> Hits:
    request = context.request
    if has_unknown_beta(request):
        return
    if "compaction" in request.history.features or request.context_edits:
        return  # whether blocks that the model no longer reads still count is unknown

    first_setting: dict[str, bool] = {}
    for link in request.history.links():
        # So is whether documents inside tool results do.
        documents = [block for block in link.message.blocks if block["type"] == "document"]
        results = [block for _, block in context.with_nested("search_result", [link])]
        for block in documents + results:
            kind = block["type"]
            enabled = bool(as_dict(block.get("citations")).get("enabled"))
            if first_setting.setdefault(kind, enabled) != enabled:
                yield hit("citations-mixed", link, kind=kind)
                return
