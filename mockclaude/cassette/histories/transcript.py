"""A session of Claude Code or the Agent SDK: the file that it keeps, or its `stream-json` output.

Each line is an event. Those of the types `user` and `assistant` hold messages, but not as they were sent:

    a reply has a line for each block         joined by the message's id
    parallel results branch from their calls  gathered in one message, straight after the reply
    `parentUuid` names the line before        a rewind makes a branch, and a compaction a new root
    output has no `parentUuid`                a line follows the last one of its agent
    the program writes replies of its own     left out; one that quotes a 400 says that the session is stuck
    a prompt may be missing                   a placeholder stands for it, which any text fits
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...api.blocks import blocks_of, text_of
from ...api.documents import Unrelated
from ...api.exceptions import InvalidValue
from ...api.secrets.credentials import ANY_TEXT
from ...api.values import Json, as_dict, as_list, as_str, fingerprint
from .stored import End, Refusal, Stored, Turn, reply_fields

_ROLES = ("user", "assistant")
_SESSION_KEYS = frozenset({"sessionId", "session_id", "leafUuid", "parentUuid"})
_REFUSED = re.compile(r"API Error: 400\b")
_NOTE = (
    "A transcript is not exactly what was sent. It cannot show whether a reply was changed before it was sent back, "
    "whether a signature is genuine, or a fault in the system prompt, the parameters, the tools or the headers."
)


def read(document: Any, lines: Sequence[int]) -> Stored | None:
    events = [as_dict(each) for each in as_list(document)]
    if not any(map(_has_a_message, events)):
        if any("type" in each and not _SESSION_KEYS.isdisjoint(each) for each in events):
            raise Unrelated("it is a transcript with no messages")
        return None

    session = _Session()
    for index in _parents_first(events):
        line = lines[index] if lines else 0
        try:
            session.add(events[index], line)
        except InvalidValue as error:
            place = f"line {line}" if line else f"item {index + 1}"
            raise InvalidValue(f"{place}: {error}") from None
    return session.stored()


def _has_a_message(event: Json) -> bool:
    return event.get("type") in _ROLES and "content" in as_dict(event.get("message"))


def _parents_first(events: list[Json]) -> Iterator[int]:
    """Their indexes. Lines are written as work ends, so one can be ahead of its parent."""
    unseen = {as_str(each.get("uuid")) for each in events} - {""}
    waiting: defaultdict[str, list[int]] = defaultdict(list)
    for index, event in enumerate(events):
        parent = as_str(event.get("parentUuid"))
        if parent in unseen:
            waiting[parent].append(index)
            continue
        ready = [index]
        for each in ready:
            yield each
            uuid = as_str(events[each].get("uuid"))
            unseen.discard(uuid)
            ready += waiting.pop(uuid, [])
    yield from sorted(index for indexes in waiting.values() for index in indexes)  # their parents form a cycle


class _Place(NamedTuple):
    """Where a conversation stood after a line."""

    turn: Turn | None = None
    reply: Turn | None = None  # the latest
    blocks: int = 0  # if the line was part of that reply: how many it had by then


class _Session:
    """Makes turns of the lines."""

    def __init__(self) -> None:
        self._turns: list[Turn] = []
        self._places: dict[str, _Place] = {}  # by uuid
        self._messages: dict[str, Any] = {}  # by uuid
        self._latest: dict[str, _Place] = {}  # by agent, after any line
        self._ends: dict[str, _Place] = {}  # by agent, after a message
        self._refusals: dict[str, Refusal] = {}  # by agent
        self._callers: dict[str, Turn] = {}  # by the id of a call
        self._results: dict[Turn, Turn] = {}  # by the reply that they answer
        self._held: set[tuple[Turn, bytes]] = set()  # the blocks of each reply
        self._answered: set[tuple[Turn, str]] = set()  # the calls of each reply that have a result
        self._session = ""
        self._lost_parents: list[int] = []
        self._lacks_a_prompt = False

    def add(self, event: Json, line: int) -> None:
        uuid = as_str(event.get("uuid"))
        message = as_dict(event.get("message"))
        if uuid and self._messages.get(uuid) == message:  # a resumed session repeats lines
            return
        agent = _agent_of(event)
        place = self._place_before(event, agent, line)

        if event.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            text = text_of(blocks_of(message.get("content")))
            if _REFUSED.match(text):
                self._refusals[agent] = Refusal(line, text)
        elif event.get("type") in _ROLES:
            if not isinstance(message.get("content"), str | list):
                raise InvalidValue(f"its type is {event['type']}, but it has no message with text or blocks as content")
            if event["type"] == "assistant":
                place = self._add_reply(place, message, line)
                self._refusals.pop(agent, None)
            else:
                place = self._add_user(place, message["content"], line)
            self._ends[agent] = place

        self._latest[agent] = place
        if uuid:
            self._places[uuid] = place
            self._messages[uuid] = message

    def _place_before(self, event: Json, agent: str, line: int) -> _Place:
        if event.get("subtype") == "compact_boundary":
            return _Place()
        if event.get("subtype") == "init":
            previous, self._session = self._session, as_str(event.get("session_id"))
            if previous and previous != self._session:
                return _Place()
        if "parentUuid" in event:
            parent = as_str(event["parentUuid"])
            if not parent:
                return _Place()
            if parent in self._places:
                return self._places[parent]
            self._lost_parents.append(line)
        return self._latest.get(agent, _Place())

    def _add_reply(self, place: _Place, message: Json, line: int) -> _Place:
        reply = place.reply
        id = as_str(message.get("id"))
        if reply is None or reply.reply is None or not id or reply.reply.get("id") != id:
            reply = self._new_turn(self._question(place), "assistant", [], [])
            place = _Place(reply)
        reply.reply = {**(reply.reply or {}), **reply_fields(message)}

        content = reply.message["content"]
        for block in blocks_of(message["content"]):
            key = (reply, fingerprint(block))
            if key in self._held:  # some versions write the whole reply so far
                continue
            self._held.add(key)
            content.append(block)
            reply.lines.append(line)
            if block["type"] == "tool_use":
                self._callers[as_str(block.get("id"))] = reply
        return _Place(place.turn, reply, len(content))

    def _question(self, place: _Place) -> Turn:
        """The turn that a new reply answers."""
        turn = place.turn
        if turn and (turn.reply is None or turn in self._results or turn.reply.get("stop_reason") == "pause_turn"):
            return turn
        self._lacks_a_prompt = True
        return self._new_turn(turn, "user", ANY_TEXT, [])

    def _add_user(self, place: _Place, content: Any, line: int) -> _Place:
        if isinstance(content, str):
            return _Place(self._new_turn(self._as_resumed(place), "user", content, [line]), place.reply)

        others = []
        for block in blocks_of(content):
            caller = self._callers.get(as_str(block.get("tool_use_id")))
            if caller and place.reply in (caller, None):
                key = (caller, as_str(block.get("tool_use_id")))
                is_another_branch = key in self._answered and place.turn is not self._results[caller]
                if not is_another_branch:
                    self._add_result(caller, block, line)
                if place.reply is None or place.turn is caller:
                    place = _Place(self._results[caller], caller)
            else:
                others.append(block)
        if not others:
            return place
        return _Place(self._new_turn(self._as_resumed(place), "user", others, [line]), place.reply)

    def _add_result(self, caller: Turn, block: Json, line: int) -> None:
        if caller not in self._results:
            self._results[caller] = self._new_turn(caller, "user", [], [])
        self._answered.add((caller, as_str(block.get("tool_use_id"))))
        self._results[caller].message["content"].append(block)
        self._results[caller].lines.append(line)

    def _as_resumed(self, place: _Place) -> Turn | None:
        """A session that was stopped during a call goes on from the line before that call."""
        turn = place.turn
        if turn is None or turn is not place.reply or turn in self._results:
            return turn
        content = turn.message["content"]
        if place.blocks == len(content):
            return turn
        return self._new_turn(turn.parent, "assistant", content[: place.blocks], turn.lines)

    def _new_turn(self, parent: Turn | None, role: str, content: Any, lines: list[int]) -> Turn:
        turn = Turn(parent, {"role": role, "content": content}, lines)
        self._turns.append(turn)
        return turn

    def stored(self) -> Stored:
        for turn in self._turns:
            if turn.parent in self._results and turn is not self._results[turn.parent]:
                turn.parent = self._results[turn.parent]

        ends: dict[Turn, End] = {}
        for agent, place in self._ends.items():
            refusal = self._refusals.get(agent)
            if last := self._last_turn(place, refusal):
                ends[last] = End(last, refusal)
        if not ends:
            raise Unrelated("it is a transcript with no messages")
        return Stored("transcript", {}, self._turns, list(ends.values()), self._notes())

    def _last_turn(self, place: _Place, refusal: Refusal | None) -> Turn | None:
        reply = place.reply
        if reply not in self._results or place.turn not in (reply, self._results[reply]):
            return place.turn
        calls = [block for block in reply.message["content"] if block["type"] == "tool_use"]
        is_waiting = len(self._results[reply].lines) < len(calls)
        if is_waiting and not refusal:  # tools were still running
            return reply
        return self._results[reply]

    def _notes(self) -> list[str]:
        notes = [_NOTE]
        if self._lacks_a_prompt:
            notes.append(f"A prompt is not in the file. {ANY_TEXT} stands for it, and any text fits that.")
        if self._lost_parents:
            count = len(self._lost_parents)
            first = self._lost_parents[0]
            notes.append(f"Lines whose parent is missing follow the line before: {count}, from line {first}.")
        return notes


def _agent_of(event: Json) -> str:
    """Empty for the main agent."""
    if event.get("isSidechain"):
        return as_str(event.get("agentId")) or "side chain"
    return as_str(event.get("parent_tool_use_id"))
