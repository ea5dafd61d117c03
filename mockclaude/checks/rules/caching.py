"""Rules on `cache_control`, the marker that asks for a prefix to be cached."""

from ...api.conversation import prompt_cache
from ...api.conversation.history import PlacedBlock
from ...api.conversation.request import Request
from ...api.values import as_dict, as_list
from ..context import Context
from ..rule import DOCUMENTED, Family, Hits, Rule, hit, notice

_MOST_MARKERS = 4

IN_TOOL_RESULTS = Family(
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


@IN_TOOL_RESULTS.check("cache_control")
def markers_in_results(context: Context) -> Hits:
    """The API takes a marker inside a tool result on its last block alone."""
    for placed in context.placed_blocks("tool_result"):
        parts = as_list(placed.block.get("content"))
        marked = [index for index, part in enumerate(parts) if as_dict(part).get("cache_control")]
        if not marked:
            continue
        if marked[0] < len(parts) - 1:
            yield hit("cache-inside-tool-result", placed, index=marked[0])
        elif placed.block.get("cache_control"):
            yield hit("cache-twice-on-tool-result", placed)


MARKERS = Family(
    "Cache markers",
    Rule(
        "cache-too-many",
        "Over 4 markers. A top-level one takes a slot.",
        "A maximum of 4 blocks with cache_control may be provided. Found {count}.",
    ),
    Rule(
        "thread-cache-too-many",
        "The same in a thread, whose stored messages do not count.",
        "thread: a maximum of 4 blocks with cache_control may be provided when `thread` is set. Found {count}.",
        DOCUMENTED,
        code="thread_unsupported_request",
    ),
    Rule(
        "cache-ttl-order",
        "A 1h marker follows a 5m one. A top-level one comes last.",
        "{path}.cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block. "
        "Note that blocks are processed in the following order: `tools`, `system`, `messages`.",
    ),
    Rule(
        "cache-auto-ttl-mismatch",
        "The top-level marker lands on a block that is marked with another lifetime.",
        "Top-level cache_control has ttl='{top}' but the target block already has cache_control with ttl='{own}'. "
        "When both are specified on the same block, they must have matching TTLs.",
    ),
    Rule(
        "cache-on-deferred-tool",
        "A marker is on a tool with `defer_loading`.",
        "Tool '{name}' cannot have both defer_loading=true and cache_control set. "
        "Tools with defer_loading cannot use prompt caching.",
        "reported: router-for-me/CLIProxyAPI issue 4561",
    ),
    Rule(
        "cache-global-scope-late",
        'A marker with `scope: "global"` is in a message, or follows a narrower marker.',
        '{path}: the API may answer that `cache_control.scope: "global"` is only valid when every preceding block is '
        "also globally scoped",
        "disputed: teamchong/pxpipe issue 95, Portkey-AI/gateway issue 1589",
        "notice",
    ),
)


@MARKERS.check("cached")
def markers(context: Context) -> Hits:
    request = context.request
    found = list(prompt_cache.markers(request))
    if not found:
        return

    last = found[-1]
    automatic = _automatic_marker(request)
    if automatic and automatic.block is not last.block:
        found.append(automatic)
    elif automatic and automatic.ttl != last.ttl:
        yield hit("cache-auto-ttl-mismatch", last.path, top=automatic.ttl, own=last.ttl)
    yield from _number_of_markers(request, len(found), last.path)
    yield from _each_marker(found)


def _automatic_marker(request: Request) -> prompt_cache.Marker | None:
    """The top-level marker, on the block where it lands."""
    cache_control = request.fields.get("cache_control")
    if not cache_control:
        return None
    for link in request.history.backwards():
        for position, block in reversed(list(enumerate(link.message.blocks))):
            if prompt_cache.can_be_marked(block):
                path = PlacedBlock(link, position, block).path
                return prompt_cache.Marker(path, prompt_cache.ttl_of(cache_control), block)
    return None


def _number_of_markers(request: Request, count: int, path: str) -> Hits:
    if count <= _MOST_MARKERS:
        return
    if request.fields.get("thread"):
        yield hit("thread-cache-too-many", path, count=count, details={"unsupported": ["cache_control"]})
    else:
        yield hit("cache-too-many", path, count=count)


def _each_marker(found: list[prompt_cache.Marker]) -> Hits:
    after_short_ttl = False
    after_narrow_scope = False
    for marker in found:
        if marker.ttl == "5m":
            after_short_ttl = True
        elif marker.ttl == "1h" and after_short_ttl:
            yield hit("cache-ttl-order", marker.path)

        if marker.block.get("defer_loading") is True:
            yield hit("cache-on-deferred-tool", marker.path, name=marker.block.get("name"))

        scope = as_dict(marker.block.get("cache_control")).get("scope")
        if scope != "global":
            after_narrow_scope = True
        elif after_narrow_scope or marker.path.startswith("messages"):
            yield hit("cache-global-scope-late", marker.path)
