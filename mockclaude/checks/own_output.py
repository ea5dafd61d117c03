"""The API takes back what it sends, however new, so a fault of shape that came in a reply is not the client's."""

from pydantic_core import ErrorDetails

from ..api import schema
from ..api.blocks import anchor_of
from ..api.values import as_dict, as_str
from .context import Context
from .echo.ledger import GivenReply

_BLOCK = 4  # steps in the path of a block: messages.1.content.0
_KEY = 6  # and of one of its keys: messages.1.content.0.text.citations
_SEALED = ("encrypted_content", "encrypted_index")  # the rules on the echo name their loss, and show what was sent


def is_our_own_output(context: Context, error: ErrorDetails) -> bool:
    """Whether the fault is something that a reply held, or the null that an SDK adds for a field that it lacked."""
    place, ledger = schema.visible_path(error), context.ledger
    if place[0] != "messages" or len(place) < _BLOCK:
        return False
    if len(place) == _BLOCK:
        return ledger.has_sent(as_str(as_dict(error["input"]).get("type")), "type")
    if len(place) < _KEY:
        return False
    kind, key, is_null = str(place[4]), str(place[5]), error["input"] is None
    if len(place) == _KEY:
        if error["type"] == "extra_forbidden":
            return ledger.has_sent(kind, key)
        if key == "caller" and is_null:
            return ledger.has_sent(kind, "no caller")
        if key == "id":  # a script may give a foreign id, to see that the client mends it
            return False
    if not ledger.has_sent(kind, "type"):
        return False
    replies = _possible_origins(context, int(place[1]))
    if not replies:  # it may have been forgotten, or changed beyond recognition
        return replies is not None and len(place) > _KEY and ledger.has_sent(kind, key)
    if error["type"] == "missing" and place[-1] in _SEALED:
        return True
    blocks = [block for reply in replies for block in reply.blocks if block["type"] == kind]
    faults = [schema.visible_path(fault) for block in blocks for fault in schema.block_errors(block)]
    inside = place[_BLOCK:]
    may_be_added = len(place) > _KEY or any(key not in block for block in blocks)
    # An SDK fills in a block that it cannot parse, so what was missing or unknown comes back with nulls around it.
    return any(inside[: len(fault)] == fault for fault in faults) or (is_null and may_be_added)


def _possible_origins(context: Context, index: int) -> list[GivenReply] | None:
    """The replies that a message may repeat, or None if it is not the assistant's."""
    link, ledger = context.sent[index], context.ledger
    turns = [turn for turn in context.turns if turn.role == "assistant"]
    turn = next((turn for turn in turns if link in turn.links), None)
    if turn is None:
        return None
    anchors = [anchor_of(placed.block) or as_str(placed.block.get("tool_use_id")) for placed in turn.placed_blocks]
    replies = [reply for anchor in anchors if anchor for reply in ledger.holding(anchor)]
    others = (ledger.with_content(turn.digest), context.answers if turn is turns[-1] else None)
    return [*replies, *filter(None, others)]
