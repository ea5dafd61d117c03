"""Conversations, stored so that each distinct message exists once.

Every request repeats the whole conversation. A `History` is a link in a chain that all requests with the same prefix
share, so memory follows the distinct content, and what is derived from a prefix is computed once.
"""

import marshal
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary, ref

from .blocks import block_digest, blocks_of
from .size import Size, size_of
from .values import Json, as_dict, as_str, digest, freeze

_FROZEN_LIST_HEADER = len(freeze([]))


def _no_child() -> None:
    return None


class Message:
    __slots__ = ("__weakref__", "blocks", "digest", "digests", "features", "key", "raw", "role", "size", "wire")

    def __init__(self, raw: Any, key: bytes) -> None:
        self.raw = raw
        self.key = key
        fields = as_dict(raw)
        self.role = as_str(fields.get("role"))
        self.blocks = blocks_of(fields.get("content"))
        self.digests = [block_digest(block) for block in self.blocks]
        self.digest = digest(*self.digests)
        self.size = size_of(self.blocks, messages=1)
        self.features = _features(self.role, self.blocks)
        self.wire = b""  # filled in by `parsing`

    def copy(self) -> Any:
        return marshal.loads(self.key)


@lru_cache(maxsize=256)
def _shared(features: frozenset[str]) -> frozenset[str]:
    return features


def _features(role: str, blocks: list[Json]) -> frozenset[str]:
    """What a message holds, so that rules about other things are never run."""
    found = {f"role:{role}"}
    for block in with_nested(blocks):
        found.add(block["type"])
        if block.get("cache_control") is not None:
            found.add("cache_control")
        if "status" in block:
            found.add("status")
    return _shared(frozenset(found))


def with_nested(blocks: list[Json]) -> Iterator[Json]:
    for block in blocks:
        yield block
        if block["type"] == "tool_result":
            yield from blocks_of(block.get("content"))


class History:
    """A conversation up to and including `message`."""

    __slots__ = (
        *("__weakref__", "binding", "digest", "features", "length", "markers", "message", "parent", "place"),
        *("latest_child", "settled", "size"),
    )

    def __init__(self, parent: "History | None", message: Message) -> None:
        self.parent: History = parent or self
        self.message = message
        self.latest_child: Callable[[], History | None] = _no_child
        self.settled: object = None  # the conditions under which it last passed every check
        self.binding: bytes | None = None  # filled in by `prefix`, for the models that bind thinking
        self.length: int = 0
        self.digest: bytes = b""
        self.place: bytes = b""  # the user's side alone, so that it survives edits to the assistant's
        self.size: Size = Size()
        self.features: frozenset[str] = frozenset()
        self.markers: int = 0  # messages that hold a cache marker
        if parent is not None:
            self.length = parent.length + 1
            self.digest = digest(parent.digest, message.role.encode("utf-8", "replace"), message.digest)
            self.place = digest(parent.place, message.digest) if message.role == "user" else parent.place
            self.size = parent.size.plus(message.size)
            self.features = _shared(parent.features | message.features)
            self.markers = parent.markers + ("cache_control" in message.features)

    def extend(self, raw_messages: list[Any]) -> "History":
        history = self
        for raw in raw_messages:  # `parsing` hands back the very objects of the messages that it knew
            link = history.latest_child()
            if link is None or link.message.raw is not raw:
                break
            history = link
        rest = raw_messages[history.length - self.length :]
        # A frozen list is its frozen items end to end, so a message that followed here before is found by comparing.
        frozen, offset = freeze(rest) if len(rest) > 1 else b"", _FROZEN_LIST_HEADER
        for raw in rest:
            link = history.latest_child()
            if link is None or not frozen.startswith(link.message.key, offset):
                link = history._then(intern(raw))
                history.latest_child = ref(link)
            history, offset = link, offset + len(link.message.key)
        return history

    def _then(self, message: Message) -> "History":
        link = _LINKS.get((self, message))
        if link is None:
            link = _LINKS[self, message] = History(self, message)
        return link

    def backwards(self) -> Iterator["History"]:
        link = self
        while link.length:
            yield link
            link = link.parent

    def before_summary(self) -> "History":
        """The messages that the latest compaction block stands for. The API does not read them."""
        for link in self.backwards() if "compaction" in self.features else ():
            if any(block["type"] == "compaction" and block.get("content") for block in link.message.blocks):
                return link.parent
        return EMPTY

    def links(self, start: int = 0) -> list["History"]:
        """One link for each message from index `start` on."""
        found = []
        link = self
        while link.length > start:
            found.append(link)
            link = link.parent
        found.reverse()
        return found


_MESSAGES: WeakValueDictionary[bytes, Message] = WeakValueDictionary()
_LINKS: WeakValueDictionary[tuple[History, Message], History] = WeakValueDictionary()


def intern(raw: Any) -> Message:
    key = freeze(raw)
    message = _MESSAGES.get(key)
    if message is None:
        message = _MESSAGES[key] = Message(raw, key)
    return message


EMPTY = History(None, intern({}))


class Spot(NamedTuple):
    """A block, and where the request holds it."""

    link: History
    position: int
    block: Json

    @property
    def path(self) -> str:
        return f"messages.{self.link.length - 1}.content.{self.position}"


class Turn:
    """Adjacent messages of one role, which the API reads as one."""

    __slots__ = ("links", "role", "spots")

    def __init__(self, role: str) -> None:
        self.role = role
        self.links: list[History] = []
        self.spots: list[Spot] = []

    @property
    def path(self) -> str:
        return f"messages.{self.links[0].length - 1}"

    def of_type(self, kind: str) -> list[Spot]:
        return [spot for spot in self.spots if spot.block["type"] == kind]


def spots_of(link: History) -> list[Spot]:
    return [Spot(link, position, block) for position, block in enumerate(link.message.blocks)]


def takes_a_turn(message: Message) -> bool:
    """System messages and empty assistant messages stand outside the alternation."""
    return message.role == "user" or (message.role == "assistant" and bool(message.blocks))


def turns_of(links: list[History]) -> list[Turn]:
    turns: list[Turn] = []
    for link in links:
        if takes_a_turn(link.message):
            after_system = link.message.role == "assistant" and link.parent.message.role == "system"
            if not turns or turns[-1].role != link.message.role or after_system:
                turns.append(Turn(link.message.role))
            turns[-1].links.append(link)
            turns[-1].spots += spots_of(link)
    return turns


def folded_position(link: History) -> tuple[int, int]:
    """The index of a message, and of its first block, once the API has folded each turn into one message."""
    index, offset, size, role = -1, 0, 0, ""
    for earlier in link.links():
        message = earlier.message
        if index < 0 or message.role not in (role, "system"):
            index, size, role = index + 1, 0, message.role
        offset, size = size, size + len(message.blocks)
    return index, offset
