"""Prompt caching: which prefixes a request writes and reads.

The model reads the tools, then the system prompt, then the messages. A cached prefix can end after any tool or block,
and each such *position* has a key: a digest of everything up to it. A `cache_control` marker writes the key of its
position. It reads the longest prefix that is still alive, among its own and the 20 or so positions before it.

Only positions within reach of a marker are worked out, and those of a message are kept for the next request.
"""

import marshal
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from cachetools import FIFOCache

from ..blocks import CALLS, THINKING, is_blank_text, size_of
from ..catalog.clients import is_attribution
from ..catalog.models import Model
from ..values import Json, as_dict, as_list, as_str, digest, fingerprint, freeze, stable_bytes
from .history import History, Message
from .request import Request, Tools
from .tokens import CacheUse as CacheUse
from .tokens import content_tokens, input_tokens, system_size, tool_prompt_tokens

LIFETIMES = {"5m": 300, "1h": 3600}
_LOOKBACK = 20
_NEVER_CACHED = 3  # `input_tokens` is never 0, even with the last block marked
_MAX_ENTRIES = 5_000
# Rare words take more tokens than we estimate, so only a prefix this far under the minimum is surely too short.
_FAR_UNDER = 1.75
_block_keys: WeakKeyDictionary[Message, list[bytes]] = WeakKeyDictionary()
_history_keys: WeakKeyDictionary[History, bytes] = WeakKeyDictionary()


class Marker(NamedTuple):
    """A block's `cache_control`, and where the block is."""

    path: str
    ttl: str
    block: Json


def ttl_of(cache_control: object) -> str:
    ttl = as_str(as_dict(cache_control).get("ttl"))
    if ttl in LIFETIMES:
        return ttl
    return "5m"


def markers(request: Request) -> Iterator[Marker]:
    """The markers on blocks, in the API's order. Those on a thread's stored messages no longer count."""
    if request.tools.marked:
        yield from _markers_on(request.tools.items, "tools")
    yield from _markers_on(request.system.blocks, "system")
    for link in request.history.links(request.first_sent):
        if "cache_control" in link.message.features:
            yield from _markers_on(link.message.blocks, f"{link.path}.content")


def _markers_on(blocks: list[Json], path: str) -> Iterator[Marker]:
    for index, block in enumerate(blocks):
        cache_control = block.get("cache_control")
        if cache_control is not None:
            yield Marker(f"{path}.{index}", ttl_of(cache_control), block)


def can_be_marked(block: Json) -> bool:
    return block["type"] not in THINKING and not is_blank_text(block)


def settings(request: Request) -> tuple[Json, Json, Json]:
    """What else is part of the cached prefix: from the tools on, from the system prompt on, and for the messages."""
    for_tools = {"model": request.model.id}
    for_system = {"speed": request.fields.get("speed") or "standard"}
    budget = request.thinking.get("budget_tokens")
    effort = request.output_config.get("effort") or request.model.default_effort
    for_messages = {
        "tool_choice": {"type": "auto", **request.tool_choice},
        "thinking": {"type": request.mode, "budget_tokens": budget},
        "output_config": {"effort": effort, "format": request.output_format},
    }
    return for_tools, for_system, for_messages


def key_order(value: Any, path: str = "input") -> Iterator[tuple[str, list[str]]]:
    """The keys of each object in a tool's input. The model reads them in this order, so the cache depends on it."""
    if isinstance(value, dict):
        yield path, list(value)
    else:
        value = dict(enumerate(as_list(value)))

    for key, item in value.items():
        if isinstance(item, dict | list):
            yield from key_order(item, f"{path}.{key}")


def cached_system(request: Request) -> list[tuple[int, Json]]:
    """The API strips Claude Code's billing line, which differs from one request to the next."""
    blocks = request.system.blocks
    numbered = list(enumerate(blocks))
    if blocks and is_attribution(blocks[0]):
        return numbered[1:]
    return numbered


def block_keys(message: Message) -> list[bytes]:
    """The digests of its blocks, with the order of the keys in each tool input added."""
    if CALLS.isdisjoint(message.features):
        return message.digests
    if message in _block_keys:
        return _block_keys[message]

    keys = []
    for key, block in zip(message.digests, message.blocks, strict=True):
        if "input" in block:
            order = [names for _, names in key_order(block["input"])]
            key = digest(key, stable_bytes(order))
        keys.append(key)
    _block_keys[message] = keys
    return keys


def _history_key(history: History) -> bytes:
    """Up to the first tool call, a history's own digest serves."""
    known = history
    while known.size.calls and known not in _history_keys:
        known = known.parent

    key = _history_keys.get(known, known.digest)
    for link in history.links(known.length):
        key = digest(key, link.digest, *block_keys(link.message))
        _history_keys[link] = key
    return key


class _Position(NamedTuple):
    """A place where a cached prefix can end."""

    key: bytes
    tokens: int
    ttl: str | None  # set where it is marked
    block: Json


class _Opening(NamedTuple):
    """All that the positions in a message depend on, outside the messages."""

    key: bytes
    tokens: float
    model: Model


_by_message: WeakKeyDictionary[History, tuple[_Opening, list[_Position]]] = WeakKeyDictionary()


def _position(key: bytes, tokens: float, block: Json) -> _Position:
    return _Position(key, round(tokens), _ttl_on(block), block)


def _ttl_on(block: Json) -> str | None:
    """A marker inside a tool result counts as one on the result."""
    holders = [block]
    if block["type"] == "tool_result":
        holders += map(as_dict, as_list(block.get("content")))
    for holder in holders:
        if holder.get("cache_control"):
            return ttl_of(holder["cache_control"])
    return None


@lru_cache(maxsize=64)
def _salts(frozen_settings: bytes) -> list[bytes]:
    return list(map(fingerprint, marshal.loads(frozen_settings)))


@lru_cache(maxsize=16)
def _tool_positions(tools: Tools, model: Model, key: bytes, tokens: float) -> tuple[list[_Position], bytes, float]:
    """With the key and the tokens at their end."""
    found = []
    for tool, tool_digest, size in zip(tools.items, tools.digests, tools.sizes, strict=True):
        key = digest(key, tool_digest)
        tokens += content_tokens(size, model)
        found.append(_position(key, tokens, {**tool, "type": "tool"}))
    return found, key, tokens


def _positions(request: Request) -> list[_Position]:
    """Each place where a cached prefix can end, from as far back as a marker could look."""
    model = request.model
    tools_salt, system_salt, messages_salt = _salts(freeze(settings(request)))
    tool_prompt = tool_prompt_tokens(request)
    of_tools, key, tokens = _tool_positions(request.tools, model, tools_salt, tool_prompt)
    found = list(of_tools)

    key = digest(key, system_salt)
    is_one_block = len(request.system.blocks) == 1
    for index, block in cached_system(request):
        size = system_size(request) if is_one_block else size_of([block])
        key = digest(key, request.system.digests[index])
        tokens += content_tokens(size, model)
        found.append(_position(key, tokens, block))

    opening = _Opening(key + messages_salt, tokens, model)
    for link in _within_reach(request.history):
        made_for, positions = _by_message.get(link) or (None, [])
        if made_for != opening:
            positions = list(_message_positions(opening, link))
            _by_message[link] = opening, positions
        found += positions
    return found


def _message_positions(opening: _Opening, link: History) -> Iterator[_Position]:
    blocks = link.message.blocks
    keys = block_keys(link.message)
    key = digest(opening.key, _history_key(link.parent))
    tokens = opening.tokens + content_tokens(link.parent.size, opening.model)
    for index, block in enumerate(blocks):
        key = digest(key, keys[index])
        if index == len(blocks) - 1:
            tokens = opening.tokens + content_tokens(link.size, opening.model)
        else:
            tokens += content_tokens(size_of([block]), opening.model)
        yield _position(key, tokens, block)


def _within_reach(history: History) -> list[History]:
    """The messages that a marker could look back to. The end may have an automatic one."""
    found = []
    reach = _LOOKBACK + 1
    for link in history.backwards():
        reach -= 1
        if "cache_control" in link.message.features:
            reach = _LOOKBACK + 1
        if reach >= 0:
            found.append(link)
        elif not link.markers:
            break
    return found[::-1]


def _looking_back(positions: list[_Position], marked: int) -> Iterator[_Position]:
    steps = 0
    previous_kind = ""
    for index in range(marked, -1, -1):
        kind = positions[index].block["type"]
        # A run of tool calls, or of their results, is one step.
        continues_a_run = kind == previous_kind and kind in ("tool_use", "tool_result")
        if not continues_a_run:
            steps += 1
        if steps > _LOOKBACK:
            return
        yield positions[index]
        previous_kind = kind


def _marked(positions: list[_Position], automatic: object) -> dict[int, str]:
    """The TTL of each marked position, by index. `automatic` is the request's own `cache_control`."""
    ttls = {}
    for index, position in enumerate(positions):
        if position.ttl:
            ttls[index] = position.ttl

    if automatic:
        for index in reversed(range(len(positions))):
            if can_be_marked(positions[index].block):
                ttls.setdefault(index, ttl_of(automatic))
                break
    return ttls


class PromptCache:
    """The prefixes that one double holds."""

    def __init__(self) -> None:
        self._entries: FIFOCache[bytes, tuple[float, int]] = FIFOCache(_MAX_ENTRIES)  # key: (last use, lifetime)

    def use(self, request: Request, total_tokens: int, now: float, minimum: int | None = None) -> CacheUse:
        """`minimum` is the fewest tokens that are cached; by default, the model's."""
        if not request.uses_cache:
            return CacheUse()
        if minimum is None:
            minimum = request.model.min_cacheable

        positions = _positions(request)
        ttls = _marked(positions, request.fields.get("cache_control"))
        limit = max(0, total_tokens - _NEVER_CACHED)
        alive, expired = self._read(positions, ttls, now)
        read = min(alive, limit)

        # How far the prefix is cached for each lifetime.
        ends = dict.fromkeys(LIFETIMES, read)
        marked_tokens = 0
        for index, ttl in ttls.items():
            position = positions[index]
            marked_tokens = max(marked_tokens, position.tokens)
            if position.tokens * _FAR_UNDER >= minimum:
                self._entries[position.key] = (now, LIFETIMES[ttl])
                ends[ttl] = max(ends[ttl], min(position.tokens, limit))

        return CacheUse(
            read=read,
            written_5m=max(ends.values()) - ends["1h"],
            written_1h=ends["1h"] - read,
            marked=marked_tokens,
            expired=expired > read,
        )

    def _read(self, positions: list[_Position], ttls: dict[int, str], now: float) -> tuple[int, int]:
        """The tokens of the longest prefix that is alive, and of the longest that has expired. Reading renews one."""
        alive = 0
        expired = 0
        for marked in ttls:
            for position in _looking_back(positions, marked):
                entry = self._entries.get(position.key)
                if entry is None:
                    continue
                last_use, lifetime = entry
                if now - last_use <= lifetime:
                    alive = max(alive, position.tokens)
                    self._entries[position.key] = (now, lifetime)
                    break
                expired = max(expired, position.tokens)
        return alive, expired


def _system_keys(request: Request) -> list[bytes]:
    return [request.system.digests[index] for index, _ in cached_system(request)]


def cache_miss_reason(before: Request, now: Request) -> Json | None:
    """The API's own account of why a request could not reuse the cached prefix of an earlier one.

    Both are as the model sees them. None if `now` only adds to `before`.
    """
    *old_model, old_parameters = settings(before)
    *new_model, new_parameters = settings(now)
    if old_model != new_model:
        return _changed("model", input_tokens(before))
    if before.tools.digests != now.tools.digests:
        return _changed("tools", input_tokens(before))

    messages = content_tokens(before.history.size, before.model)
    if _system_keys(before) != _system_keys(now):
        system = content_tokens(system_size(before), before.model)
        return _changed("system", messages + system)
    if old_parameters != new_parameters:
        return {"type": "unavailable"}

    changed = _first_changed(before.history, now.history)
    if changed is None:
        return None
    unchanged = content_tokens(changed.parent.size, before.model)
    return _changed("messages", messages - unchanged)


def _changed(part: str, missed: float) -> Json:
    return {"type": f"{part}_changed", "cache_missed_input_tokens": max(1, round(missed))}


def _first_changed(before: History, now: History) -> History | None:
    """The first message of `before` that `now` does not repeat."""
    new_links = now.links()
    for index, old in enumerate(before.links()):
        if index >= len(new_links):
            return old
        new = new_links[index]
        old_keys = block_keys(old.message)
        new_keys = block_keys(new.message)
        if old is before:  # the last one may grow
            new_keys = new_keys[: len(old_keys)]
        if new.message.role != old.message.role or new_keys != old_keys:
            return old
    return None
