"""A stored conversation, and the exchanges that it implies.

Its turns form a tree, since a user can go back. Each reply, with the turns above it, is one exchange. An exchange holds
only the messages that are new since the one that it `follows`, so a long conversation takes linear time and memory.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...api.blocks import blocks_of
from ...api.signatures import make_id
from ...api.values import Json, fingerprint
from ..exchange import STORED_HEADER, UNANSWERED, Exchange

Kind = Literal["request", "messages", "transcript"]


@dataclass(eq=False)
class Turn:
    """One message, and where it stands in its file."""

    parent: "Turn | None"
    message: Any
    lines: list[int] = field(default_factory=list)  # of each block, as far as they are known
    reply: Json | None = None  # if the model wrote it: what the file has of the response

    def path(self) -> list["Turn"]:
        """From the first turn to this one."""
        turns = [self]
        while turns[-1].parent:
            turns.append(turns[-1].parent)
        return turns[::-1]


class Refusal(NamedTuple):
    """A 400 that a transcript ends with."""

    line: int
    text: str


class End(NamedTuple):
    """A history as it now stands, which is what there is to judge."""

    turn: Turn
    refusal: Refusal | None = None


class Stored:
    """What a reader found. `fields` is all that the file has of a request, but for the messages."""

    def __init__(self, kind: Kind, fields: Json, turns: list[Turn], ends: list[End], notes: list[str]) -> None:
        self.kind = kind
        self.fields = fields
        self.ends = ends
        self.notes = notes  # what the file cannot show, and what was not read
        self.exchanges: list[Exchange] = []
        self.unanswered: list[Exchange] = []  # they are numbered after the others
        self._indexes: dict[Turn, int] = {}

        # The other parameters may have been for the last request alone.
        lasting: Json = {name: fields[name] for name in ("model", "system", "tools") if name in fields}
        for turn in turns:
            if turn.reply is not None and turn.parent:
                self._add_reply(turn, lasting)
        for end in ends:
            if end.turn not in self._indexes:
                self._indexes[end.turn] = len(self.exchanges) + len(self.unanswered)
                exchange = self._asking(end.turn, fields)
                exchange.status = UNANSWERED
                self.unanswered.append(exchange)

    def number_of(self, end: End) -> int:
        """Of its last exchange, counted from 1."""
        return self._indexes[end.turn] + 1

    def _add_reply(self, turn: Turn, fields: Json) -> None:
        response = _response(turn, len(self.exchanges))
        if "model" in response:
            fields = {**fields, "model": response["model"]}
        elif "model" in fields:
            response["model"] = fields["model"]
        exchange = self._asking(turn.parent, fields)
        exchange.response = response
        exchange.response_headers = {"content-type": "application/json"}
        self._indexes[turn] = len(self.exchanges)
        self.exchanges.append(exchange)

    def _asking(self, turn: Turn | None, fields: Json) -> Exchange:
        """The request whose last message is this turn."""
        messages = []
        follows = None
        while turn and follows is None:
            messages.append(turn.message)
            if turn.reply is not None and turn.parent:
                follows = self._indexes.get(turn)
            turn = turn.parent
        request = {**fields, "messages": messages[::-1]}
        return Exchange(request_headers={STORED_HEADER: self.kind}, request=request, follows=follows)


def _response(turn: Turn, index: int) -> Json:
    content = blocks_of(turn.message["content"])
    calls_a_tool = any(block["type"] == "tool_use" for block in content)
    known = {name: value for name, value in (turn.reply or {}).items() if value}
    return {
        "id": make_id("msg_01", fingerprint([index, content])),
        "type": "message",
        "role": "assistant",
        "stop_reason": "tool_use" if calls_a_tool else "end_turn",
        "stop_sequence": None,
        "content": content,
        **known,
    }


def reply_fields(message: Json) -> Json:
    """What a stored message has kept of its response, beside the content."""
    types = {"id": str, "model": str, "stop_reason": str, "usage": dict}
    return {name: message[name] for name, kind in types.items() if isinstance(message.get(name), kind)}
