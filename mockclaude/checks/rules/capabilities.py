"""Rules on what each model supports. The facts are in `api/models.py`, where an unknown model supports everything."""

from ...api import betas
from ...api.conversation.request import Request
from ...api.values import Json, as_list, as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit

_FILTER_WITH_CODE = ("web_search_2026", "web_fetch_2026")
_LOWEST_ADVISOR = 2
_CAPABILITIES = "recorded: the capabilities in `GET /v1/models`"

FAMILY = Family(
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


def has_unknown_beta(request: Request) -> bool:
    """Such a beta may be the one that lifts a limit."""
    return not request.betas <= betas.KNOWN


def filters_with_code(tool: Json) -> bool:
    """Whether the API runs this web tool from code execution, because nothing says otherwise."""
    return as_str(tool.get("type")).startswith(_FILTER_WITH_CODE) and tool.get("allowed_callers") is None


def is_called_from_code(tool: Json) -> bool:
    callers = map(as_str, as_list(tool.get("allowed_callers")))
    return filters_with_code(tool) or any(caller.startswith("code_execution") for caller in callers)


def lacking_tools(request: Request, types: tuple[str, ...]) -> Hits:
    lacking = [kind for kind in request.tools.built_in if kind in types]
    if lacking and not has_unknown_beta(request):
        yield hit("tool-type-unsupported", "tools", model=request.model.id, types=", ".join(lacking))


@FAMILY.check("new tools")
def tools(context: Context) -> Hits:
    request, model = context.request, context.request.model
    if has_unknown_beta(request):
        return
    yield from lacking_tools(request, model.lacks_tools)
    for index, tool in enumerate(context.fresh_tools):
        if not model.programmatic_calls and is_called_from_code(tool):
            yield hit("programmatic-unsupported", f"tools.{index}", model=model.id)
        if not model.structured_output and tool.get("strict") is True:
            yield hit("strict-tools-unsupported", f"tools.{index}.strict", model=model.id)
        if tool.get("type") == "advisor_20260301" and model.advisor_rank:
            advisor = request.models.get(as_str(tool.get("model")))
            if advisor.advisor_rank and advisor.advisor_rank < max(model.advisor_rank, _LOWEST_ADVISOR):
                yield hit("advisor-too-weak", f"tools.{index}.model", advisor=advisor.id, model=model.id)


@FAMILY.check(".speed", ".context_management")
def parameters(context: Context) -> Hits:
    request, model = context.request, context.request.model
    if has_unknown_beta(request):
        return
    if request.fields.get("speed") == "fast" and not model.fast_mode:
        yield hit("speed-unsupported", "speed", model=model.id)
    for index, edit in enumerate(request.context_edits):
        if edit.get("type") == "compact_20260112" and not model.compaction:
            yield hit("compaction-unsupported", f"context_management.edits.{index}", model=model.id)
