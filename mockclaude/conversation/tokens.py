"""One deterministic estimate of token counts. `python -m tests.corpus.measure` fits its table."""

from functools import lru_cache
from operator import mul
from typing import NamedTuple

from ..api.models import Model
from ..api.size import Size
from .request import Request


class Terms(NamedTuple):
    """What a request holds; as a row of the table, the tokens that one of each costs."""

    request: float
    text: float
    messages: float
    calls: float
    manual_thinking: float
    tool_prompt: float
    forced_tool: float
    tool_characters: float
    output_format: float


# By the first generation that each row applies to.
WEIGHTS = {
    3.0: Terms(4, 1.094, 3, 57, 30, 305, 61, 0.242, 150),
    4.0: Terms(3, 1.155, 5, 56, 29, 315, 7, 0.292, 116),
    4.5: Terms(4, 1.103, 3, 60, 30, 501, 100, 0.29, 124),
    4.6: Terms(5, 0.912, 4, 71, 29, 545, 87, 0.165, 133),
    4.7: Terms(5, 1.552, 1.505, 43, 30, 362, 80, 0.362, 159),
}

# Built-in tools bring hidden instructions. Keyed by the start of the tool's type.
_BUILT_IN_TOKENS = {"web_search": 1650, "web_fetch": 450, "code_execution": 1700, "memory": 1000, "computer": 1200}


@lru_cache(maxsize=64)
def family(generation: float) -> float:
    return max((start for start in WEIGHTS if start <= generation), default=min(WEIGHTS))


def weights(model: Model) -> Terms:
    return WEIGHTS[family(model.generation)]


def terms(request: Request, dropped_thinking: float = 0) -> tuple[Terms, int]:
    """The terms of a request, and the tokens that need no scaling."""
    size = request.history.size
    if "compaction" in request.history.features:
        size = size.minus(request.history.before_summary().size)
    thinking = size.thinking - dropped_thinking
    if thinking and not request.model.keeps_past_thinking:
        thinking = min(thinking, request.history.size.thinking - request.turn_start().size.thinking)
    schema = request.output_format.get("schema")
    found = Terms(
        request=1,
        text=size.text + request.system.size.text + max(0, thinking) + (len(str(schema)) / 4 if schema else 0),
        messages=size.messages,
        calls=size.calls,
        manual_thinking=request.mode == "enabled",
        tool_prompt=bool(request.tools.items or request.fields.get("mcp_servers")),
        forced_tool=request.forces_tool,
        tool_characters=request.tools.length,
        output_format=bool(schema),
    )
    fixed = size.media
    for kind in request.tools.built_in:
        fixed += _BUILT_IN_TOKENS.get(kind.rpartition("_")[0], 0)
    return found, fixed


def input_tokens(request: Request, dropped_thinking: float = 0) -> int:
    found, fixed = terms(request, dropped_thinking)
    return max(1, round(fixed + sum(map(mul, found, weights(request.model)))))


def content_tokens(size: Size, model: Model) -> float:
    row = weights(model)
    thinking = size.thinking if model.keeps_past_thinking else 0
    return (size.text + thinking) * row.text + size.messages * row.messages + size.calls * row.calls + size.media
