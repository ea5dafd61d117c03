"""A recording as a scenario to edit: the replies, without their ids and signatures."""

from collections.abc import Sequence
from typing import Any

from ..api.blocks import DIRECT
from ..api.exceptions import InvalidValue
from ..api.values import Json, as_dict, as_str
from ..checks.journal import Record
from .conversations import group, reply_of

_IMPLIED_STOP_REASONS = (None, "end_turn", "tool_use", "stop_sequence")


def to_scenario(requests: Sequence[Record]) -> Json:
    """Raises InvalidValue where there is nothing to script."""
    branches: list[Json] = []
    for conversation in group(requests):
        question = conversation[0].record.request.user_text()
        replies = [_reply(shown.record) for shown in conversation]
        branches.append({"when": question, "replies": replies})
    if not branches:
        raise InvalidValue("it holds no messages to make a scenario of")
    if len(branches) == 1:
        return {"replies": branches[0]["replies"]}
    # `when` looks for a part of the text, so a question that another one contains must come after it.
    branches.sort(key=lambda branch: -len(branch["when"]))
    return {"conversations": branches}


def replies_of(records: Sequence[Record]) -> Json:
    """One conversation as a scenario, faults included."""
    return {"replies": [_reply(record) | _fault(record) for record in records]}


def _fault(record: Record) -> Json:
    """The reply holds only what got through, so the fault comes at its end."""
    result = record.result
    if result and result.status == 200 and result.delivery.fault:
        return {"fault": result.delivery.fault, "at": "before_stop"}
    return {}


def _reply(record: Record) -> Json:
    response = as_dict(record.response)
    if (record.status or 0) >= 400:
        error = as_dict(response.get("error"))
        return {"error": record.status, "message": as_str(error.get("message"))}

    reply: Json = {"content": list(map(_block, reply_of(record)))}
    if response.get("stop_reason") not in _IMPLIED_STOP_REASONS:
        reply["stop_reason"] = response["stop_reason"]
    details = as_dict(response.get("stop_details"))
    reasons = {key: details[key] for key in ("category", "explanation") if details.get(key)}
    if reasons:
        reply["stop_details"] = reasons
    return reply


def _block(block: Json) -> Any:
    kind = block["type"]
    if kind == "text" and not block.get("citations"):
        return as_str(block.get("text"))
    if kind == "thinking":
        return {"thinking": as_str(block.get("thinking"))}
    if kind == "redacted_thinking":
        return {"redacted_thinking": True}
    if kind == "tool_use" and block.get("caller") in (None, DIRECT) and not block.get("toolset_name"):
        return {"tool_use": as_str(block.get("name")), "input": as_dict(block.get("input"))}
    return block
