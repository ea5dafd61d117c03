"""The API takes back what it sends, however new, so a fault of shape that came in a reply is not the client's."""

from collections.abc import Sequence

from pydantic_core import ErrorDetails

from ..api import schema
from ..api.blocks import anchor_of
from ..api.conversation.history import Turn
from ..api.values import Json, as_dict, as_str
from .context import Context
from .echo.ledger import GivenReply

_BLOCK = 4  # steps in the path of a block: messages.1.content.0
_KEY = 6  # and of one of its keys: messages.1.content.0.text.citations
_SEALED = ("encrypted_content", "encrypted_index")  # the rules on the echo name their loss, and show what was sent


def is_our_own_output(context: Context, error: ErrorDetails) -> bool:
    """Whether the fault is something that a reply held, or the null that an SDK adds for a field that it lacked."""
    ledger = context.ledger
    steps = schema.visible_path(error)
    if steps[0] != "messages":
        return False
    if len(steps) == _BLOCK:
        kind = as_str(as_dict(error["input"]).get("type"))
        return ledger.has_sent(kind, "type")
    if len(steps) < _KEY:
        return False

    kind = str(steps[4])
    key = str(steps[5])
    is_null = error["input"] is None
    is_inside_key = len(steps) > _KEY
    if not is_inside_key:
        if error["type"] == "extra_forbidden":
            return ledger.has_sent(kind, key)
        if key == "caller" and is_null:
            return ledger.has_sent(kind, "no caller")
        if key == "id":
            return False  # a script may give a foreign id, to see that the client mends it
    if not ledger.has_sent(kind, "type"):
        return False

    turn = _assistant_turn_of(context, int(steps[1]))
    if turn is None:
        return False
    replies = _possible_origins(context, turn)
    if not replies:
        # The reply may have been forgotten, or changed beyond recognition.
        return is_inside_key and ledger.has_sent(kind, key)
    if error["type"] == "missing" and steps[-1] in _SEALED:
        return True

    blocks: list[Json] = []
    for reply in replies:
        blocks += [block for block in reply.blocks if block["type"] == kind]
    if _was_sent_with_fault(blocks, steps[_BLOCK:]):
        return True
    # An SDK fills in a block that it cannot parse, so what was missing or unknown comes back with nulls around it.
    if not is_null:
        return False
    return is_inside_key or any(key not in block for block in blocks)


def _assistant_turn_of(context: Context, index: int) -> Turn | None:
    """The turn of the message at this index of `context.sent`, if it is the assistant's."""
    link = context.sent[index]
    for turn in context.turns:
        if turn.role == "assistant" and link in turn.links:
            return turn
    return None


def _possible_origins(context: Context, turn: Turn) -> list[GivenReply]:
    """The replies that a turn may repeat."""
    replies: list[GivenReply] = []
    for placed in turn.placed_blocks:
        anchor = anchor_of(placed.block) or as_str(placed.block.get("tool_use_id"))
        if anchor:
            replies += context.ledger.holding(anchor)

    same_content = context.ledger.with_content(turn.digest)
    if same_content:
        replies.append(same_content)

    assistant_turns = [each for each in context.turns if each.role == "assistant"]
    if context.answers and turn is assistant_turns[-1]:
        replies.append(context.answers)
    return replies


def _was_sent_with_fault(blocks: list[Json], steps: Sequence[object]) -> bool:
    """Whether one of the blocks has a fault at these steps into it, or on the way there."""
    for block in blocks:
        for error in schema.block_errors(block):
            fault = schema.visible_path(error)
            if steps[: len(fault)] == fault:
                return True
    return False
