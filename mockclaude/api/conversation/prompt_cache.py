"""Prompt caching: which prefixes a request writes and reads."""

import marshal
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from cachetools import FIFOCache

from ..blocks import CALLS, THINKING, is_blank_text
from ..clients import is_attribution
from ..models import Model
from ..size import size_of
from ..values import Json, as_dict, as_list, as_str, digest, fingerprint, freeze, stable_bytes
from .history import History, Message
from .request import Request, Tools
from .tokens import content_tokens, input_tokens, system_size, tool_prompt_tokens

LIFETIMES = {"5m": 300, "1h": 3600}
_LOOKBACK = 20
_NEVER_CACHED = 3  # `input_tokens` is never 0, even with the last block marked
_MAX_ENTRIES = 5_000
_block_keys: WeakKeyDictionary[Message, list[bytes]] = WeakKeyDictionary()
_history_keys: WeakKeyDictionary[History, bytes] = WeakKeyDictionary()


class Marker(NamedTuple):
    path: str
    ttl: str
    block: Json


def ttl_of(cache_control: object) -> str:
    ttl = as_str(as_dict(cache_control).get("ttl"))
    return ttl if ttl in LIFETIMES else "5m"


def markers(request: Request) -> Iterator[Marker]:
    """The markers on blocks, in the API's order. Those on a thread's stored messages no longer count."""
    sections = [("tools", request.tools.items if request.tools.marked else []), ("system", request.system.blocks)]
    sections += [
        (f"{link.path}.content", link.message.blocks)
        for link in request.history.links(request.first_sent)
        if "cache_control" in link.message.features
    ]
    for path, blocks in sections:
        for index, block in enumerate(blocks):
            if block.get("cache_control") is not None:
                yield Marker(f"{path}.{index}", ttl_of(block["cache_control"]), block)


def can_be_marked(block: Json) -> bool:
    return block["type"] not in THINKING and not is_blank_text(block)


def settings(request: Request) -> tuple[Json, Json, Json]:
    """What else is part of the cached prefix: from the tools on, from the system prompt on, and for the messages."""
    return (
        {"model": request.model.id},
        {"speed": request.fields.get("speed") or "standard"},
        {
            "tool_choice": {"type": "auto", **request.tool_choice},
            "thinking": {"type": request.mode, "budget_tokens": request.thinking.get("budget_tokens")},
            "output_config": {
                "effort": request.output_config.get("effort") or request.model.default_effort,
                "format": request.output_format,
            },
        },
    )


def key_order(value: Any, path: str = "input") -> Iterator[tuple[str, list[str]]]:
    """The keys of each object in a tool's input. The model reads them in this order, so the cache depends on it."""
    if isinstance(value, dict):
        yield path, list(value)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value if type(value) is list else ()):
        if isinstance(item, dict | list):
            yield from key_order(item, f"{path}.{key}")


def cached_system(request: Request) -> list[tuple[int, Json]]:
    """The API strips Claude Code's billing line, which differs from one request to the next."""
    return [(index, block) for index, block in enumerate(request.system.blocks) if index or not is_attribution(block)]


def block_keys(message: Message) -> list[bytes]:
    if CALLS.isdisjoint(message.features):
        return message.digests
    if message not in _block_keys:
        _block_keys[message] = [
            digest(key, stable_bytes([keys for _, keys in key_order(block["input"])])) if "input" in block else key
            for key, block in zip(message.digests, message.blocks, strict=True)
        ]
    return _block_keys[message]


def _history_key(history: History) -> bytes:
    if known := _history_keys.get(history) if history.size.calls else history.digest:
        return known
    unknown = takewhile(lambda link: link not in _history_keys and link.size.calls, history.backwards())
    for link in reversed(list(unknown)):
        before = _history_keys.get(link.parent, link.parent.digest)
        _history_keys[link] = digest(before, link.digest, *block_keys(link.message))
    return _history_keys.get(history, history.digest)


class _Position(NamedTuple):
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
    marker = block.get("cache_control")
    if not marker and block["type"] == "tool_result":
        marker = next(filter(None, (as_dict(x).get("cache_control") for x in as_list(block.get("content")))), None)
    return _Position(key, round(tokens), ttl_of(marker) if marker else None, block)


@lru_cache(maxsize=64)
def _salts(frozen_settings: bytes) -> list[bytes]:
    return list(map(fingerprint, marshal.loads(frozen_settings)))


@lru_cache(maxsize=16)
def _tool_positions(tools: Tools, model: Model, key: bytes, tokens: float) -> tuple[list[_Position], bytes, float]:
    """With the key and the tokens at their end."""
    found = []
    for tool, tool_digest, size in zip(tools.items, tools.digests, tools.sizes, strict=True):
        key, tokens = digest(key, tool_digest), tokens + content_tokens(size, model)
        found.append(_position(key, tokens, {**tool, "type": "tool"}))
    return found, key, tokens


def _positions(request: Request) -> list[_Position]:
    """Each place where a cached prefix can end, from as far back as a marker could look."""
    tools_salt, system_salt, messages_salt = _salts(freeze(settings(request)))
    of_tools, key, tokens = _tool_positions(request.tools, request.model, tools_salt, tool_prompt_tokens(request))
    found, key = list(of_tools), digest(key, system_salt)
    for index, block in cached_system(request):
        key = digest(key, request.system.digests[index])
        whole = len(request.system.blocks) == 1
        tokens += content_tokens(system_size(request) if whole else size_of([block]), request.model)
        found.append(_position(key, tokens, block))
    opening = _Opening(key + messages_salt, tokens, request.model)
    for link in _within_reach(request.history):
        known = _by_message.get(link)
        if known is None or known[0] != opening:
            known = _by_message[link] = opening, list(_message_positions(opening, link))
        found += known[1]
    return found


def _message_positions(opening: _Opening, link: History) -> Iterator[_Position]:
    message, key = link.message, digest(opening.key, _history_key(link.parent))
    tokens = opening.tokens + content_tokens(link.parent.size, opening.model)
    for index, (block, block_key) in enumerate(zip(message.blocks, block_keys(message), strict=True)):
        key = digest(key, block_key)
        if index == len(message.blocks) - 1:
            tokens = opening.tokens + content_tokens(link.size, opening.model)
        else:
            tokens += content_tokens(size_of([block]), opening.model)
        yield _position(key, tokens, block)


def _within_reach(history: History) -> list[History]:
    found, reach = [], _LOOKBACK + 1
    for link in history.backwards():
        reach = _LOOKBACK + 1 if "cache_control" in link.message.features else reach - 1
        if reach >= 0:
            found.append(link)
        elif not link.markers:
            break
    return found[::-1]


def _looking_back(positions: list[_Position], marked: int) -> Iterator[_Position]:
    steps, kind = 0, ""
    for index in range(marked, -1, -1):
        previous, kind = kind, positions[index].block["type"]
        # A run of tool calls, or of their results, is one step.
        steps += not (kind == previous and kind in ("tool_use", "tool_result"))
        if steps > _LOOKBACK:
            return
        yield positions[index]


class CacheUse(NamedTuple):
    read: int = 0
    written_5m: int = 0
    written_1h: int = 0
    marked: int = 0  # tokens up to the last marker, cached or not
    expired: bool = False  # a longer prefix would have been read, had it lived

    @property
    def total(self) -> int:
        return self.read + self.written_5m + self.written_1h


class PromptCache:
    def __init__(self) -> None:
        self._entries: FIFOCache[bytes, tuple[float, int]] = FIFOCache(_MAX_ENTRIES)  # key: (last use, lifetime)

    def use(self, request: Request, total_tokens: int, now: float, minimum: int | None = None) -> CacheUse:
        """`minimum` is the fewest tokens that are cached; by default, the model's."""
        if not request.uses_cache:
            return CacheUse()
        positions = _positions(request)
        ttls = {index: position.ttl for index, position in enumerate(positions) if position.ttl}
        if automatic := request.fields.get("cache_control"):
            eligible = (index for index in reversed(range(len(positions))) if can_be_marked(positions[index].block))
            if (last := next(eligible, None)) is not None:
                ttls.setdefault(last, ttl_of(automatic))
        limit = max(0, total_tokens - _NEVER_CACHED)

        read = expired = 0
        for marked in ttls:
            for position in _looking_back(positions, marked):
                if entry := self._entries.get(position.key):
                    if now - entry[0] <= entry[1]:
                        read = max(read, min(position.tokens, limit))
                        self._entries[position.key] = (now, entry[1])
                        break
                    expired = max(expired, position.tokens)

        ends = dict.fromkeys(LIFETIMES, read)
        for marked, ttl in ttls.items():
            position = positions[marked]
            if position.tokens >= (request.model.min_cacheable if minimum is None else minimum):
                self._entries[position.key] = (now, LIFETIMES[ttl])
                ends[ttl] = max(ends[ttl], min(position.tokens, limit))
        marked_tokens = max((positions[index].tokens for index in ttls), default=0)
        return CacheUse(read, max(ends.values()) - ends["1h"], ends["1h"] - read, marked_tokens, expired > read)


# The API's own account of why a request could not reuse the cached prefix of an earlier one.


def _system_keys(request: Request) -> list[bytes]:
    return [request.system.digests[index] for index, _ in cached_system(request)]


def cache_miss_reason(before: Request, now: Request) -> Json | None:
    """Both are as the model sees them. None if `now` only adds to `before`."""
    *old_model, old_parameters = settings(before)
    *new_model, new_parameters = settings(now)
    total = input_tokens(before)
    messages = content_tokens(before.history.size, before.model)

    def changed(part: str, missed: float) -> Json:
        return {"type": f"{part}_changed", "cache_missed_input_tokens": max(1, round(missed))}

    if old_model != new_model:
        return changed("model", total)
    if before.tools.digests != now.tools.digests:
        return changed("tools", total)
    if _system_keys(before) != _system_keys(now):
        return changed("system", messages + content_tokens(system_size(before), before.model))
    if old_parameters != new_parameters:
        return {"type": "unavailable"}
    new_links = now.history.links()
    for index, old in enumerate(before.history.links()):
        was = block_keys(old.message)
        new = new_links[index].message if index < len(new_links) else None
        keys = block_keys(new) if new and new.role == old.message.role else None
        if keys is None or was != (keys[: len(was)] if old is before.history else keys):  # the last one may grow
            return changed("messages", messages - content_tokens(old.parent.size, before.model))
    return None
