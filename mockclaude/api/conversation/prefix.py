"""The prefix that recent models bind a thinking block to: the system prompt, the tools, and all earlier content.

Where the API's treatment of a field is unknown (ids, callers, citations, nulls), the field is left out, so that it can
never cause a false alarm.
"""

from weakref import WeakKeyDictionary

from ..blocks import THINKING, after_last, blocks_of, canonical, is_blank_text
from ..catalog.clients import is_attribution
from ..signatures import Prefix
from ..values import Json, as_dict, as_str, digest, stable_bytes
from .history import History, Message, is_summary, with_nested
from .request import Request

_UNBOUND_FIELDS = ("id", "tool_use_id", "caller", "citations")
_digests: WeakKeyDictionary[History, bytes] = WeakKeyDictionary()
_system_digests: WeakKeyDictionary[Message, bytes] = WeakKeyDictionary()


def bound_blocks(blocks: list[Json]) -> list[tuple[int, Json]]:
    """The blocks that count, each with its position and reduced to what is compared."""
    start = after_last("fallback", blocks)
    bound = []
    for position, block in enumerate(blocks[start:], start):
        if block["type"] not in THINKING and not is_blank_text(block):
            bound.append((position, _compared(block)))
    return bound


def _compared(block: Json) -> Json:
    kept = canonical(block)
    for name in _UNBOUND_FIELDS:
        kept.pop(name, None)

    if block["type"] == "text":
        kept["text"] = as_str(kept.get("text")).strip()
    elif block["type"] == "tool_result":
        content = bound_blocks(blocks_of(kept["content"]))
        kept["content"] = [inner for _, inner in content]
    elif as_dict(kept.get("source")).get("type") == "url":
        kept["source"] = "url"  # the API compares the bytes behind it, which we cannot fetch
    return kept


def bound_system(request: Request) -> list[tuple[int, Json]]:
    bound = []
    for position, block in bound_blocks(request.system.blocks):
        if position == 0 and is_attribution(block):
            continue
        bound.append((position, block))
    return bound


def system_digest(blocks: list[tuple[int, Json]]) -> bytes:
    return digest(_fold(b"", "system", blocks))[:8]


def bound_tools(request: Request, before: History) -> list[int]:
    """The indexes of the tools that count. A deferred tool does only once something has referred to it."""
    unloaded = request.tools.deferred
    if unloaded:
        unloaded = unloaded - _referenced(before)

    indexes = []
    for index, tool in enumerate(request.tools.items):
        if as_str(tool.get("name")) not in unloaded:
            indexes.append(index)
    return indexes


def _referenced(history: History) -> set[str]:
    names = set()
    for link in history.backwards():
        if link.message.role == "user":  # a server search may sit in the block's own message, so it never counts
            for block in with_nested(link.message.blocks):
                names.add(as_str(block.get("tool_name")))
    return names


def _fold(so_far: bytes, role: str, blocks: list[tuple[int, Json]]) -> bytes:
    """Carries a digest on through the bound blocks of one message."""
    for _, block in blocks:
        if is_summary(block):  # the API reads nothing ahead of it
            so_far = b""
        so_far = digest(so_far, stable_bytes([role, block]))
    return so_far


def _messages_digest(history: History) -> bytes:
    known = history
    while known.length and known not in _digests:
        known = known.parent

    so_far = _digests.get(known, b"")
    for link in history.links(known.length):
        blocks = bound_blocks(link.message.blocks)
        so_far = _fold(so_far, link.message.role, blocks)
        _digests[link] = so_far
    return so_far


def prefix_of(request: Request, before: History, own_blocks: list[Json]) -> Prefix:
    """The prefix of a block that follows the messages `before`, and `own_blocks` in its own message."""
    if request.system not in _system_digests:
        _system_digests[request.system] = system_digest(bound_system(request))

    tools = request.tools.digests
    if request.tools.deferred:
        tools = [tools[index] for index in bound_tools(request, before)]

    messages = _messages_digest(before)
    if own_blocks:
        messages = _fold(messages, "assistant", bound_blocks(own_blocks))

    return Prefix(
        system=_system_digests[request.system],
        tools=digest(*sorted(tools))[:8],
        messages=digest(messages)[:8],
    )
