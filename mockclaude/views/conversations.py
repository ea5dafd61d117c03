"""Requests sorted into the conversations that they belong to."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..api.blocks import CALLS, THINKING, anchor_of, blocks_of, text_of, token_of
from ..api.conversation.history import History
from ..api.http import MESSAGES
from ..api.secrets.hiding import Secrets, hide_in_conversation
from ..api.values import Json, as_dict, as_str, dumps
from ..checks.journal import Record


class Step(NamedTuple):
    record: Record
    new_messages: list[History]  # those that the conversation has not shown yet

    @property
    def reply(self) -> list[Json]:
        return blocks_of(as_dict(self.record.response).get("content"))


def secrets_of(records: Sequence[Record]) -> Secrets:
    """One double's records all share theirs."""
    return records[0].secrets if records else Secrets()


_Gist = tuple[str, ...]
_SHORTEST_DISTINCT_REPLY = 24  # characters; any two conversations may hold an "OK"


def _gist(blocks: list[Json]) -> _Gist:
    return tuple(anchor_of(block) or as_str(block.get("text")) for block in blocks)


class Position(NamedTuple):
    """All that grouping needs to know of a request."""

    asked: bytes  # the user's side of its history
    reply: _Gist | None  # None while it waits
    echo: History | None  # its last assistant message
    echoed: _Gist


def position_of(record: Record) -> Position | None:
    if record.path != MESSAGES:
        return None
    history = record.request.history
    echo = next((link for link in history.backwards() if link.message.role == "assistant"), None)
    reply = _gist(Step(record, []).reply) if record.result else None
    return Position(history.user_side, reply, echo, _gist(echo.message.blocks) if echo else ())


def arrange(positions: Sequence[Position | None], *, follow_edits: bool = False) -> list[list[tuple[int, int | None]]]:
    """Each conversation's requests: an index, and how many of its messages are old. None is all, as in a retry.

    With `follow_edits`, a request that rewrote its history still follows the reply that it echoes.
    """
    conversations: list[list[tuple[int, int | None]]] = []
    # Conversations are filed under how they end. A dict keeps them in order, and drops one at once.
    ending: defaultdict[object, dict[int, None]] = defaultdict(dict)
    filed: dict[int, tuple[object, ...]] = {}
    for index, position in enumerate(positions):
        if position is None:
            continue
        asked, reply, echo, echoed = position
        old: int | None = None
        found = ending.get((asked, ()))
        if not found and echo:
            found, old = ending.get((echo.user_side, echoed)) or ending.get(echo.user_side), echo.length
            if not found and follow_edits and sum(map(len, echoed)) >= _SHORTEST_DISTINCT_REPLY:
                found = ending.get((None, echoed))
        if found:
            number = next(reversed(found))
            for key in filed[number]:
                del ending[key][number]
        else:
            number, old = len(conversations), 0
            conversations.append([])
        conversations[number].append((index, old))
        filed[number] = (asked, (asked, reply), (None, reply))
        for key in filed[number]:
            ending[key][number] = None
    return conversations


def step_of(record: Record, old: int | None) -> Step:
    return Step(record, [] if old is None else record.request.history.links(old))


def group(records: Sequence[Record], *, follow_edits: bool = False) -> list[list[Step]]:
    conversations = arrange(list(map(position_of, records)), follow_edits=follow_edits)
    return [[step_of(records[index], old) for index, old in each] for each in conversations]


class Shown(NamedTuple):
    kind: str  # thinking, redacted, thought, text, call, result or other
    label: str
    text: str
    note: str = ""


def show_block(block: Json) -> Shown:
    kind, name = block["type"], as_str(block.get("name"))
    if kind == "text":
        shown = Shown("text", "text", as_str(block.get("text")))
    elif kind == "thinking":
        signed = "signed" if token_of(block) else "unsigned"
        note = signed if block.get("thinking") else f"{signed}, text omitted"
        shown = Shown("thinking", "thinking", as_str(block.get("thinking")), note)
    elif kind in THINKING:
        shown = Shown("redacted", "redacted thinking", "", f"{len(token_of(block))} characters, encrypted")
    elif kind == "tool_use" and name == "think":
        shown = Shown("thought", "thought", as_str(as_dict(block.get("input")).get("thought")), "think tool")
    elif kind in CALLS:
        label = kind.replace("_use", " call").replace("_", " ")
        shown = Shown("call", label, f"{name} {dumps(block.get('input'))}", as_str(block.get("id")))
    elif kind == "tool_result":
        parts = [text_of([part]) or f"[{part['type']}]" for part in blocks_of(block.get("content"))]
        label = "tool error" if block.get("is_error") else "tool result"
        shown = Shown("result", label, "\n".join(parts), as_str(block.get("tool_use_id")))
    else:
        rest = {key: value for key, value in block.items() if key != "type"}
        shown = Shown("other", kind.replace("_", " "), hide_in_conversation(dumps(rest))[:300])
    return Shown(shown.kind, *map(hide_in_conversation, shown[1:]))
