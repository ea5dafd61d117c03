"""A recording as a scenario to edit: the replies, without their ids and signatures."""

from collections.abc import Sequence
from typing import Any

from ..api.blocks import DIRECT, blocks_of
from ..api.exceptions import InvalidValue
from ..api.values import Json, as_dict, as_str
from ..checks.journal import Record
from .conversations import Step, group


def to_scenario(requests: Sequence[Record]) -> Json:
    """Raises ValueError where there is nothing to script."""
    branches = [
        {"when": steps[0].record.request.user_text(), "replies": list(map(_reply, steps))} for steps in group(requests)
    ]
    if not branches:
        raise InvalidValue("it holds no messages to make a scenario of")
    if len(branches) == 1:
        return {"replies": branches[0]["replies"]}
    # `when` looks for a part of the text, so a question that another one contains must come after it.
    return {"conversations": sorted(branches, key=lambda branch: -len(branch["when"]))}


def replies_of(steps: Sequence[Step]) -> Json:
    """One conversation as a scenario, faults included."""
    return {"replies": [_reply(step) | _fault(step.record) for step in steps]}


def _fault(record: Record) -> Json:
    """The reply holds only what got through, so the fault comes at its end."""
    fault = record.result.delivery.fault if record.result and record.result.status == 200 else None
    return {"fault": fault, "at": "before_stop"} if fault else {}


def _reply(step: Step) -> Any:
    response = as_dict(step.record.response)
    if (step.record.status or 0) >= 400:
        return {"error": step.record.status, "message": as_str(as_dict(response.get("error")).get("message"))}
    reply: Json = {"content": [_block(block) for block in blocks_of(response.get("content"))]}
    if response.get("stop_reason") not in (None, "end_turn", "tool_use", "stop_sequence"):
        reply["stop_reason"] = response["stop_reason"]
    details = as_dict(response.get("stop_details"))
    if reasons := {key: details[key] for key in ("category", "explanation") if details.get(key)}:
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
