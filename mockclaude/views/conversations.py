"""Requests sorted into the conversations that they belong to."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..api.blocks import CALLS, THINKING, anchor_of, blocks_of, text_of, token_of
from ..api.endpoints import MESSAGES
from ..common.secrets import Secrets, hide_in_conversation, hide_keys, hide_quoted
from ..common.values import Json, as_dict, as_str, dumps
from ..conversation.history import History
from ..journal.records import Record


class Step(NamedTuple):
    record: Record
    new_messages: list[History]  # those that the conversation has not shown yet

    @property
    def reply(self) -> list[Json]:
        return blocks_of(as_dict(self.record.response).get("content"))


def secrets_of(records: Sequence[Record]) -> Secrets:
    """One double's records all share theirs."""
    return records[0].secrets if records else Secrets()


def _gist(blocks: list[Json]) -> list[str]:
    return [anchor_of(block) or as_str(block.get("text")) for block in blocks]


def group(records: Iterable[Record]) -> list[list[Step]]:
    conversations: list[list[Step]] = []
    waiting: dict[bytes, list[list[Step]]] = {}  # by the position of their last request
    for record in records:
        if record.path != MESSAGES:
            continue
        history = record.request.history
        retried = [each for each in waiting.get(history.user_side, ()) if not each[-1].reply]
        echo = next((link for link in history.backwards() if link.message.role == "assistant"), None)
        answered = waiting.get(echo.user_side, []) if echo else []
        if retried:
            conversation, shown = retried[-1], history.length
        elif echo and answered:
            exact = (each for each in reversed(answered) if _gist(each[-1].reply) == _gist(echo.message.blocks))
            conversation, shown = next(exact, answered[-1]), echo.length
        else:
            conversation, shown = [], 0
            conversations.append(conversation)
        if conversation:
            position = conversation[-1].record.request.history.user_side
            waiting[position] = [each for each in waiting[position] if each is not conversation]
        conversation.append(Step(record, history.links(shown)))
        waiting.setdefault(history.user_side, []).append(conversation)
    return conversations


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


def outcome_of(record: Record) -> str:
    response = as_dict(record.response)
    ending = response.get("stop_reason") or as_dict(response.get("error")).get("message")
    if "content" in response and not ending:
        ending = "cut short"
    return hide_keys(f"{record.status or 'waiting'} {hide_quoted(as_str(ending))}".rstrip())
