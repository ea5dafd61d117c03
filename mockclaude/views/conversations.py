"""Requests sorted into the conversations that they belong to.

A request names no conversation. It goes on from the one whose last reply it echoes, or repeats one that got no whole
reply. Any other request begins a new one.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..api.blocks import CALLS, THINKING, anchor_of, blocks_of, text_of, token_of
from ..api.conversation.history import History
from ..api.http import MESSAGES
from ..api.secrets.hiding import Secrets, hide_in_conversation
from ..api.values import Json, as_dict, as_str, dumps
from ..checks.journal import Record
from .outcomes import interruption_of


class ShownRequest(NamedTuple):
    """A request as its conversation shows it."""

    record: Record
    new_messages: list[History]  # those that the conversation has not shown yet


class Member(NamedTuple):
    """One request of a conversation, before it is shown."""

    place: int  # its index among those that were arranged
    old_messages: int | None  # how many were shown before; None is all, as in a retry


def reply_of(record: Record) -> list[Json]:
    return blocks_of(as_dict(record.response).get("content"))


def secrets_of(records: Sequence[Record]) -> Secrets:
    """One double's records all share theirs."""
    if not records:
        return Secrets()
    return records[0].secrets


_Gist = tuple[str, ...]
_SHORTEST_DISTINCT_REPLY = 24  # characters; any two conversations may hold an "OK"


def _gist(blocks: list[Json]) -> _Gist:
    """What a reply and its echo have in common."""
    return tuple(anchor_of(block) or as_str(block.get("text")) for block in blocks)


def last_assistant_message(history: History) -> History | None:
    for link in history.backwards():
        if link.message.role == "assistant":
            return link
    return None


class Position(NamedTuple):
    """All that grouping needs to know of a request."""

    asked: bytes  # the user's side of its history
    reply: _Gist | None  # None while it waits
    echo: History | None  # its last assistant message
    echoed: _Gist
    failed: bool  # with an error or a fault, so the client may ask again


def position_of(record: Record) -> Position | None:
    """None for a request that is part of no conversation."""
    if record.path != MESSAGES:
        return None
    reply = None
    if record.result:
        reply = _gist(reply_of(record))
    failed = (record.status or 0) >= 400 or interruption_of(record) is not None
    history = record.request.history
    echo = last_assistant_message(history)
    if echo is None:
        return Position(history.user_side, reply, None, (), failed)
    return Position(history.user_side, reply, echo, _gist(echo.message.blocks), failed)


class _Endings:
    """The numbers of the conversations so far, filed under how each one ends."""

    def __init__(self) -> None:
        # The inner dict is a set that keeps its order.
        self._numbers: defaultdict[object, dict[int, None]] = defaultdict(dict)
        self._keys: dict[int, tuple[object, ...]] = {}

    def file(self, number: int, last: Position) -> None:
        for key in self._keys.get(number, ()):
            del self._numbers[key][number]
        self._keys[number] = (last.asked, (last.asked, last.reply), (None, last.reply))
        if last.failed and last.reply:
            self._keys[number] += ((last.asked, ()),)
        for key in self._keys[number]:
            self._numbers[key][number] = None

    def retried_by(self, position: Position) -> int | None:
        """The conversation that asked the same and got no whole reply."""
        return self._newest([(position.asked, ())])

    def continued_by(self, position: Position, follow_edits: bool) -> int | None:
        """The conversation whose last reply the request echoes."""
        if position.echo is None:
            return None
        asked = position.echo.user_side
        keys: list[object] = [(asked, position.echoed), asked]
        if follow_edits and sum(map(len, position.echoed)) >= _SHORTEST_DISTINCT_REPLY:
            keys.append((None, position.echoed))
        return self._newest(keys)

    def _newest(self, keys: Sequence[object]) -> int | None:
        """Under the first key that has any."""
        for key in keys:
            numbers = self._numbers.get(key)
            if numbers:
                return next(reversed(numbers))
        return None


def arrange(positions: Sequence[Position | None], *, follow_edits: bool = False) -> list[list[Member]]:
    """With `follow_edits`, a request that rewrote its history still follows the reply that it echoes."""
    conversations: list[list[Member]] = []
    endings = _Endings()
    for index, position in enumerate(positions):
        if position is None:
            continue
        old_messages = None
        number = endings.retried_by(position)
        if number is None and position.echo:
            number = endings.continued_by(position, follow_edits)
            old_messages = position.echo.length
        if number is None:
            number = len(conversations)
            old_messages = 0
            conversations.append([])
        conversations[number].append(Member(index, old_messages))
        endings.file(number, position)
    return conversations


def show_request(record: Record, old_messages: int | None) -> ShownRequest:
    if old_messages is None:
        return ShownRequest(record, [])
    return ShownRequest(record, record.request.history.links(old_messages))


def group(records: Sequence[Record], *, follow_edits: bool = False) -> list[list[ShownRequest]]:
    positions = list(map(position_of, records))
    conversations = []
    for members in arrange(positions, follow_edits=follow_edits):
        conversations.append([show_request(records[each.place], each.old_messages) for each in members])
    return conversations


class ShownBlock(NamedTuple):
    """A content block as plain text."""

    kind: str  # thinking, redacted, thought, text, call, result or other
    label: str
    text: str
    note: str = ""


def show_block(block: Json) -> ShownBlock:
    """With its secrets hidden."""
    kind, *words = _describe(block)
    return ShownBlock(kind, *map(hide_in_conversation, words))


def _describe(block: Json) -> ShownBlock:
    kind = block["type"]
    name = as_str(block.get("name"))
    if kind == "text":
        return ShownBlock("text", "text", as_str(block.get("text")))
    if kind == "thinking":
        note = "signed" if token_of(block) else "unsigned"
        if not block.get("thinking"):
            note += ", text omitted"
        return ShownBlock("thinking", "thinking", as_str(block.get("thinking")), note)
    if kind in THINKING:
        note = f"{len(token_of(block))} characters, encrypted"
        return ShownBlock("redacted", "redacted thinking", "", note)
    if kind == "tool_use" and name == "think":
        thought = as_str(as_dict(block.get("input")).get("thought"))
        return ShownBlock("thought", "thought", thought, "think tool")
    if kind in CALLS:
        label = kind.replace("_use", " call").replace("_", " ")
        call = f"{name} {dumps(block.get('input'))}"
        return ShownBlock("call", label, call, as_str(block.get("id")))
    if kind == "tool_result":
        parts = [text_of([part]) or f"[{part['type']}]" for part in blocks_of(block.get("content"))]
        label = "tool error" if block.get("is_error") else "tool result"
        return ShownBlock("result", label, "\n".join(parts), as_str(block.get("tool_use_id")))
    rest = {key: value for key, value in block.items() if key != "type"}
    hidden = hide_in_conversation(dumps(rest))  # before it is cut, since half a secret is not recognised
    return ShownBlock("other", kind.replace("_", " "), hidden[:300])
