"""Rules on `cache_control` inside a tool result. On its last block alone, the API takes it."""

from ...api.values import as_dict, as_list
from ..context import Context
from ..rule import Family, Hits, Rule, hit, notice

FAMILY = Family(
    "Cache markers in tool results",
    Rule(
        "cache-inside-tool-result",
        "A marker is on a block of a tool result other than its last.",
        "{at}.tool_result.content.{index}.cache_control: cache_control may not be specified within "
        "`tool_result.content`. Instead, place it directly on `tool_result`",
    ),
    notice(
        "cache-twice-on-tool-result",
        "A tool result and its last block are both marked, which one report says is refused.",
        "The live API may refuse a tool result that has cache_control both on itself and on its last block.",
    ),
)


@FAMILY.check("cache_control")
def markers(context: Context) -> Hits:
    for placed in context.placed_blocks("tool_result"):
        parts = as_list(placed.block.get("content"))
        marked = [index for index, part in enumerate(parts) if as_dict(part).get("cache_control")]
        if marked and marked[0] < len(parts) - 1:
            yield hit("cache-inside-tool-result", placed, index=marked[0])
        elif marked and placed.block.get("cache_control"):
            yield hit("cache-twice-on-tool-result", placed)
