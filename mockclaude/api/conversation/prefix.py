"""The prefix that recent models bind a thinking block to: the system prompt, the tools, and all earlier content.

Where the API's treatment of a field is unknown (ids, callers, citations, nulls), the field is left out, so that it can
never cause a false alarm.
"""

from collections.abc import Iterable
from itertools import takewhile
from weakref import WeakKeyDictionary

from ..blocks import THINKING, after_last, blocks_of, canonical, is_blank_text
from ..clients import is_attribution
from ..signatures import Prefix
from ..values import Json, as_dict, as_str, digest, stable_bytes
from .history import History, Message, with_nested
from .request import Request

_UNBOUND_FIELDS = ("id", "tool_use_id", "caller", "citations")
_digests: WeakKeyDictionary[History, bytes] = WeakKeyDictionary()
_system_digests: WeakKeyDictionary[Message, bytes] = WeakKeyDictionary()


def bound_blocks(blocks: list[Json]) -> list[tuple[int, Json]]:
    """The blocks that count, each with its position and reduced to what is compared."""
    start = after_last("fallback", blocks)
    return [
        (position, _compared(block))
        for position, block in enumerate(blocks[start:], start)
        if block["type"] not in THINKING and not is_blank_text(block)
    ]


def _compared(block: Json) -> Json:
    kept = {key: value for key, value in canonical(block).items() if key not in _UNBOUND_FIELDS}
    if block["type"] == "text":
        kept["text"] = as_str(kept.get("text")).strip()
    elif block["type"] == "tool_result":
        kept["content"] = [inner for _, inner in bound_blocks(blocks_of(kept["content"]))]
    elif as_dict(kept.get("source")).get("type") == "url":
        kept["source"] = "url"  # the API compares the bytes behind it, which we cannot fetch
    return kept


def bound_system(request: Request) -> list[tuple[int, Json]]:
    return [(i, block) for i, block in bound_blocks(request.system.blocks) if i or not is_attribution(block)]


def system_digest(blocks: list[tuple[int, Json]]) -> bytes:
    return digest(_fold(b"", "system", (block for _, block in blocks)))[:8]


def bound_tools(request: Request, before: History) -> list[int]:
    """The indexes of the tools that count. A deferred tool does only once something has referred to it."""
    tools = request.tools.items
    deferred = request.tools.deferred and request.tools.deferred - _referenced(before)
    return [index for index, tool in enumerate(tools) if as_str(tool.get("name")) not in deferred]


def _referenced(history: History) -> set[str]:
    names = set()
    for link in history.backwards():
        if link.message.role == "user":  # a server search may sit in the block's own message, so it never counts
            names |= {as_str(block.get("tool_name")) for block in with_nested(link.message.blocks)}
    return names


def _fold(start: bytes, role: str, blocks: Iterable[Json]) -> bytes:
    for block in blocks:
        # The API reads nothing ahead of a compaction block.
        restart = block["type"] == "compaction" and block.get("content")
        start = digest(b"" if restart else start, stable_bytes([role, block]))
    return start


def _messages_digest(history: History) -> bytes:
    if history in _digests:
        return _digests[history]
    for link in reversed(list(takewhile(lambda link: link not in _digests, history.backwards()))):
        blocks = (block for _, block in bound_blocks(link.message.blocks))
        _digests[link] = _fold(_digests.get(link.parent, b""), link.message.role, blocks)
    return _digests.get(history, b"")


def prefix_of(request: Request, before: History, own_blocks: list[Json]) -> Prefix:
    """The prefix of a block that follows the messages `before`, and `own_blocks` in its own message."""
    tools, messages = request.tools.digests, _messages_digest(before)
    if request.tools.deferred:
        tools = [tools[index] for index in bound_tools(request, before)]
    if own_blocks:
        messages = _fold(messages, "assistant", (block for _, block in bound_blocks(own_blocks)))
    if request.system not in _system_digests:
        _system_digests[request.system] = system_digest(bound_system(request))
    return Prefix(_system_digests[request.system], digest(*sorted(tools))[:8], digest(messages)[:8])
