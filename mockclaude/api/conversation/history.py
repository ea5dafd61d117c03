"""Conversations, stored so that each distinct message exists once.

Theory of operation
-------------------
Every request repeats the whole conversation, so a session of n turns sends n squared messages. A `History` is one
link of a chain: a message, and the history before it. A double has one root, and `extend` walks down from it, making
links only for messages that it has not met in that position. So the links form a tree, in which a retry shares every
link and a branch shares those up to the fork. Memory follows the distinct content, and two requests have the same
prefix exactly when they hold the same link. The messages themselves are shared by every tree in the process.

A link never changes, and all that it knows follows from its messages. That makes it a safe key: a layer that wants to
remember something about a prefix keeps a table of its own, keyed by the link. Links point strongly to their parents
and weakly to their children, so a branch goes when the last request or reply that holds it does.

The API reads adjacent messages of one role as a single `Turn`. A `PlacedBlock` is a block with its position.
"""

import marshal
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import is_
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary, ref

from ..blocks import Size, block_digest, blocks_of, size_of
from ..values import Json, as_dict, as_str, digest, freeze

T = TypeVar("T")
_KEPT_ALIVE = 64  # the next test is likely to have the same tools and system prompt
_LONGEST_KEPT = 256 * 1024
_FROZEN_LIST_HEADER = len(freeze([]))
_NO_SIZE = Size()
_no_child = type(None)  # called, it gives None, as a dead reference does


class Interned(Generic[T]):
    """Keeps one copy of a value that request after request repeats, with all that was worked out from it."""

    def __init__(self, read: Callable[[Any, bytes], T]) -> None:
        """`read` takes the JSON and its frozen form."""
        self._read = read
        self._known: WeakValueDictionary[bytes, T] = WeakValueDictionary()
        self._newest: deque[T] = deque(maxlen=_KEPT_ALIVE)

    def __call__(self, raw: Any) -> T:
        """The whole process may come to share `raw`, so nobody may change it afterwards."""
        key = freeze(raw)
        found = self._known.get(key)
        if found is None:
            found = self._known.setdefault(key, self._read(raw, key))
            if len(key) <= _LONGEST_KEPT:
                self._newest.append(found)
        return found


class Message:
    """One message, with all that follows from it alone. `raw` is its JSON, and `key` the frozen form of that."""

    __slots__ = ("__weakref__", "blocks", "digest", "digests", "features", "key", "raw", "role", "size")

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

    def copy(self) -> Any:
        return marshal.loads(self.key)


@lru_cache(maxsize=256)
def _shared(features: frozenset[str]) -> frozenset[str]:
    """An equal set that is already in memory, if there is one."""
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


def is_summary(block: Json) -> bool:
    """The API ignores a compaction block that has no content."""
    return block["type"] == "compaction" and bool(block.get("content"))


intern_message = Interned(Message)
NO_MESSAGE = Message({}, freeze({}))


def speaks(message: Message) -> bool:
    """Whether the user says more in it than tool results."""
    if message.role != "user":
        return False
    if "tool_result" not in message.features:
        return True
    return any(block["type"] != "tool_result" for block in message.blocks)


class History:
    """A conversation up to and including `message`. `History()` is an empty one, and the root of a new tree."""

    __slots__ = (
        "__weakref__",
        "_expected",
        "_known",
        "digest",
        "features",
        "latest_child",
        "length",
        "markers",
        "message",
        "parent",
        "size",
        "spoken",
        "user_side",
    )

    def __init__(self, parent: "History | None" = None, message: Message = NO_MESSAGE) -> None:
        self.parent: History = parent or self
        self.message = message
        self.latest_child: Callable[[], History | None] = _no_child  # only a guess at what comes next
        self._expected: tuple[list[Any], ref[History]] | None = None

        self.length: int = 0
        self.spoken: int = 0  # the length up to the last message in which the user speaks
        self.digest: bytes = b""
        self.user_side: bytes = b""  # a digest of the user's messages alone, which survives edits to the assistant's
        self.size: Size = _NO_SIZE
        self.features: frozenset[str] = frozenset()
        self.markers: int = 0  # messages that hold a cache marker
        if parent is None:
            # Every link of the tree, by its parent and its message.
            self._known: WeakValueDictionary[object, History] = WeakValueDictionary()
            return

        self._known = parent._known
        self.length = parent.length + 1
        role = message.role.encode("utf-8", "replace")
        self.digest = digest(parent.digest, role, message.digest)
        self.size = parent.size.plus(message.size)
        self.features = _shared(parent.features | message.features)

        self.spoken = parent.spoken
        if speaks(message):
            self.spoken = self.length
        self.user_side = parent.user_side
        if message.role == "user":
            self.user_side = digest(parent.user_side, message.digest)
        self.markers = parent.markers
        if "cache_control" in message.features:
            self.markers += 1

    def expect(self, raw_messages: list[Any], end: "History") -> None:
        """Says that these very objects lead from here to `end`. `extend` checks that, so it needs no lock."""
        self._expected = raw_messages, ref(end)

    def extend(self, raw_messages: list[Any]) -> "History":
        """This history, followed by these messages."""
        history = self
        if self._expected:
            known, end = self._expected
            if len(known) <= len(raw_messages) and all(map(is_, known, raw_messages)):
                history = end() or self
        rest = raw_messages[history.length - self.length :]

        # A frozen list is its frozen items end to end, so a message that followed here before is found by comparing.
        frozen = freeze(rest) if len(rest) > 1 else b""
        offset = _FROZEN_LIST_HEADER
        for raw in rest:
            link = history.latest_child()
            if link is None or not frozen.startswith(link.message.key, offset):
                link = history.then(intern_message(raw))
                history.latest_child = ref(link)
            history = link
            offset += len(link.message.key)
        return history

    def then(self, message: Message) -> "History":
        key = (self, message)
        link = self._known.get(key)
        if link is None:
            link = self._known.setdefault(key, History(self, message))
        return link

    @property
    def path(self) -> str:
        return f"messages.{self.length - 1}"

    def backwards(self) -> Iterator["History"]:
        link = self
        while link.length:
            yield link
            link = link.parent

    def last_spoken(self) -> "History":
        link = self
        while link.length > self.spoken:
            link = link.parent
        if not link.length:
            return EMPTY
        return link

    def before_summary(self) -> "History":
        """The messages that the latest compaction block stands for. The API does not read them."""
        if "compaction" in self.features:
            for link in self.backwards():
                if any(map(is_summary, link.message.blocks)):
                    return link.parent
        return EMPTY

    def summary(self) -> Json:
        """The latest compaction block that has content; empty if there is none."""
        if "compaction" in self.features:
            for link in self.backwards():
                for block in reversed(link.message.blocks):
                    if is_summary(block):
                        return block
        return {}

    def links(self, start: int = 0) -> list["History"]:
        """One link for each message from index `start` on."""
        start = max(0, start)
        links = []
        link = self
        while link.length > start:
            links.append(link)
            link = link.parent
        links.reverse()
        return links

    def blocks(self) -> list[Json]:
        """The blocks of all its messages."""
        blocks = []
        for link in self.links():
            blocks += link.message.blocks
        return blocks


EMPTY = History()


class PlacedBlock(NamedTuple):
    """A block, and where the request holds it."""

    link: History
    position: int
    block: Json

    @property
    def path(self) -> str:
        return f"{self.link.path}.content.{self.position}"


class Turn:
    """Adjacent messages of one role, which the API reads as one."""

    __slots__ = ("before", "links", "placed_blocks", "role")

    def __init__(self, first: History) -> None:
        self.role = first.message.role
        self.before = first.parent
        self.links = [first]
        self.placed_blocks = placed_blocks_of(first)

    @property
    def digest(self) -> bytes:
        parts = []
        for link in self.links:
            parts += link.message.digests
        return digest(*parts)

    def of_type(self, kind: str) -> list[PlacedBlock]:
        return [placed for placed in self.placed_blocks if placed.block["type"] == kind]


def placed_blocks_of(link: History) -> list[PlacedBlock]:
    return [PlacedBlock(link, position, block) for position, block in enumerate(link.message.blocks)]


def takes_a_turn(message: Message) -> bool:
    """System messages and empty assistant messages stand outside the alternation."""
    if message.role == "assistant":
        return bool(message.blocks)
    return message.role == "user"


def turns_of(links: list[History]) -> list[Turn]:
    turns: list[Turn] = []
    for link in links:
        if not takes_a_turn(link.message):
            continue
        role = link.message.role
        answers_system = role == "assistant" and link.parent.message.role == "system"
        if turns and turns[-1].role == role and not answers_system:
            turns[-1].links.append(link)
            turns[-1].placed_blocks += placed_blocks_of(link)
        else:
            turns.append(Turn(link))
    return turns


def folded_position(link: History) -> tuple[int, int]:
    """The index of a message, and of its first block, once the API has folded each turn into one message."""
    index = -1
    role = ""
    first_block = 0
    blocks_in_turn = 0
    for earlier in link.links():
        message = earlier.message
        if index < 0 or message.role not in (role, "system"):
            index += 1
            role = message.role
            blocks_in_turn = 0
        first_block = blocks_in_turn
        blocks_in_turn += len(message.blocks)
    return index, first_block
