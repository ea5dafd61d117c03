"""Rules on `cache_control`."""

from ...api.conversation import prompt_cache
from ...api.values import as_dict
from ..context import Context
from ..rule import DOCUMENTED, Family, Hits, Rule, hit

FAMILY = Family(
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
        "A 1h marker follows a 5m one.",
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


@FAMILY.check("cached")
def markers(context: Context) -> Hits:
    request = context.request
    found = list(prompt_cache.markers(request))
    count = len(found)
    if automatic := request.fields.get("cache_control"):
        blocks = (block for link in request.history.backwards() for block in reversed(link.message.blocks))
        target = next(filter(prompt_cache.can_be_marked, blocks), None)
        if not found or found[-1].block is not target:
            count += 1
        elif found[-1].ttl != prompt_cache.ttl_of(automatic):
            yield hit("cache-auto-ttl-mismatch", found[-1].path, top=prompt_cache.ttl_of(automatic), own=found[-1].ttl)
    if count > 4 and request.fields.get("thread"):
        yield hit("thread-cache-too-many", found[-1].path, count=count, details={"unsupported": ["cache_control"]})
    elif count > 4:
        yield hit("cache-too-many", found[-1].path, count=count)

    short_lived = narrow = False
    for marker in found:
        if short_lived and marker.ttl == "1h":
            yield hit("cache-ttl-order", marker.path)
        short_lived |= marker.ttl == "5m"
        if marker.block.get("defer_loading") is True:
            yield hit("cache-on-deferred-tool", marker.path, name=marker.block.get("name"))
        is_global = as_dict(marker.block.get("cache_control")).get("scope") == "global"
        if is_global and (narrow or marker.path.startswith("messages")):
            yield hit("cache-global-scope-late", marker.path)
        narrow |= not is_global
