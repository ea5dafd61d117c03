"""One deterministic estimate of token counts: what a request holds, times what each thing costs on its model."""

from operator import mul

from ..api.models import Model
from ..api.size import Size, size_of_schema
from ..api.token_weights import Settings, weights
from .request import Request


def terms(request: Request, dropped_thinking: float = 0) -> tuple[Size, Settings]:
    """All that the model is shown, apart from the tool prompt."""
    size = request.history.size
    if "compaction" in request.history.features:
        size = size.minus(request.history.before_summary().size)
    thinking = size.thinking - dropped_thinking
    if thinking and not request.model.keeps_past_thinking:
        thinking = min(thinking, request.history.size.thinking - request.turn_start().size.thinking)
    if thinking != size.thinking:
        size = size._replace(thinking=max(0, thinking))
    if request.system.blocks:
        size = size.plus(system_size(request))
    if request.tools.items:
        size = size.plus(request.tools.size)
    if schema := request.output_format.get("schema"):
        size = size.plus(size_of_schema(schema))
    return size, Settings(1, request.mode == "enabled", bool(schema), bool(size.cited))


def system_size(request: Request) -> Size:
    """The system prompt is kept as a message, but has no turn's markers around it."""
    return request.system.size._replace(messages=0)


def tool_prompt_tokens(request: Request) -> int:
    if not (request.tools.items or request.fields.get("mcp_servers")):
        return 0
    prompt = weights(request.model).tool_prompt
    if request.forces_tool:
        return prompt.forced
    if request.tool_choice.get("disable_parallel_tool_use"):
        return prompt.auto_without_parallel or prompt.auto
    return prompt.auto


def input_tokens(request: Request, dropped_thinking: float = 0) -> int:
    size, settings = terms(request, dropped_thinking)
    costs = weights(request.model).tokenizer
    count = sum(map(mul, size, costs.content)) + sum(map(mul, settings, costs.settings))
    return max(1, round(count + tool_prompt_tokens(request)))


def content_tokens(size: Size, model: Model) -> float:
    """The tokens of a part of a prompt that lies before the current turn."""
    costs = weights(model).tokenizer.content
    unseen = 0 if model.keeps_past_thinking else size.thinking * costs.thinking
    count: float = sum(map(mul, size, costs))
    return count - unseen
