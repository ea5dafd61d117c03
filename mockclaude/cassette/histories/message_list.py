"""A list of messages, as an app keeps it: bare, one a line, or under `messages` beside the app's own keys."""

from collections.abc import Sequence
from typing import Any

from ...api.documents import Unrelated
from ...api.values import Json, as_dict, as_list, as_str
from .stored import End, Stored, Turn, reply_fields

_MESSAGE_KEYS = ("role", "content", "output_config", "clear_at")
_OTHER_APIS_KEYS = frozenset({"tool_calls", "tool_call_id", "function_call", "parts"})
_NOTE = (
    "A list of messages cannot show whether a reply was changed before it was stored, whether a signature is genuine, "
    "or a fault in the parameters, the tools or the headers."
)


def read(document: Any, lines: Sequence[int]) -> Stored | None:
    fields = as_dict(document)
    messages = as_list(fields.get("messages", document))
    if not any("role" in as_dict(each) and "content" in each for each in messages):
        return None
    refuse_other_apis(messages, fields)

    turns = turns_of(messages)
    left_out: set[str] = set()
    for turn in turns:
        if isinstance(turn.message, dict):  # an app adds its own keys, such as a time, and does not send them
            left_out.update(map(str, turn.message.keys() - _MESSAGE_KEYS))
            turn.message = {key: value for key, value in turn.message.items() if key in _MESSAGE_KEYS}
    for turn, line in zip(turns, lines, strict=False):
        turn.lines = [line]

    notes = [_NOTE]
    if left_out:
        names = ", ".join(sorted(left_out))
        notes.append(f"These keys of its messages were left out, since the API would refuse them: {names:.200}.")
    known = {name: fields[name] for name in ("model", "system") if as_str(fields.get(name))}
    return Stored("messages", known, turns, [End(turns[-1])], notes)


def turns_of(messages: list[Any]) -> list[Turn]:
    """A malformed message is kept as it is, for the rules to object to."""
    turns: list[Turn] = []
    for message in messages:
        turn = Turn(turns[-1] if turns else None, message)
        if as_dict(message).get("role") == "assistant" and isinstance(message.get("content"), str | list):
            turn.reply = reply_fields(message)
        turns.append(turn)
    return turns


def refuse_other_apis(messages: list[Any], fields: Json) -> None:
    """Other makers' chats look much the same, and our rules say nothing about them."""
    model = as_str(fields.get("model"))
    is_claude = any(name in model.lower() for name in ("claude", "anthropic", "opus", "sonnet", "haiku"))
    if model and not is_claude:
        raise Unrelated(f"it is a conversation with {model!r:.60}, which is not Claude")
    for index, message in enumerate(messages):
        foreign = _OTHER_APIS_KEYS.intersection(as_dict(message))
        if foreign:
            raise Unrelated(f"messages.{index} has {min(foreign)}, so it is in another format than the Messages API's")
