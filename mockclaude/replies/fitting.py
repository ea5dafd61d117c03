"""Fitting a scripted reply to its request, as the live API's own reply would be."""

from typing import NamedTuple

from ..api.blocks import CALLS, RAW_INPUT, THINKING, streamed_text
from ..api.conversation.request import Request
from ..api.size import text_units
from ..api.stream import DELTA_OF, parse_input
from ..api.token_weights import weights
from ..api.values import Json, as_dict, as_list, as_str
from ..checks.rule import Hit, hit
from .server_tools.declared import undeclared

_TOKENS_PER_CALL = 30
_TITLE_LENGTH = 60


def why_no_thinking(request: Request) -> str | None:
    """Why this reply cannot open with thinking; None if it can."""
    if not request.thinks:
        return "thinking is off" + ("" if request.thinking else f", which is the default on {request.model_name}")
    if request.forces_tool:
        return "tool_choice forces a call, and the model then does not think"
    if request.mode != "enabled":
        return None
    if request.history.message.role == "assistant" and request.model.prefill and request.prefill():
        return "manual thinking is skipped after a prefill" if request.prefill()[-1]["type"] == "text" else None
    if not request.in_tool_loop:
        return None
    if not request.interleaves:
        return _why_not_interleaved(request)
    turn = (link.message for link in request.history.links(request.turn_start().length))
    opening = next((message.blocks[0] for message in turn if message.role == "assistant" and message.blocks), None)
    if opening and opening["type"] not in THINKING:
        return "this tool loop did not start with a thinking block, so manual thinking stays off until it ends"
    return None


def _why_not_interleaved(request: Request) -> str:
    if request.model.manual_interleaving:
        return "manual thinking comes only at the start of a turn without the beta interleaved-thinking-2025-05-14"
    return f"manual thinking does not interleave on {request.model_name}"


def _is_update(content: list[Json], index: int) -> bool:
    return content[index]["type"] == "thinking" and any(
        block["type"] in CALLS for block in content[index + 1 : index + 2]
    )


def leave_out(request: Request, content: list[Json]) -> tuple[list[Json], list[Hit]]:
    """The blocks that the request's settings allow, and a notice for each of the others."""
    kept: list[Json] = []
    hits = []
    for index, block in enumerate(content):
        reason = None
        if block["type"] in THINKING and not (request.mode == "between_tools" and _is_update(content, index)):
            reason = why_no_thinking(request)
            if not reason and not request.interleaves and any(earlier["type"] not in THINKING for earlier in kept):
                reason = _why_not_interleaved(request)
        elif block["type"] == "tool_use":
            if request.tool_choice.get("type") == "none":
                reason = "tool_choice is none"
            elif request.tool_choice.get("disable_parallel_tool_use") and any(b["type"] == "tool_use" for b in kept):
                reason = "disable_parallel_tool_use is set"
        if reason:
            hits.append(hit("block-left-out", text=f"a scripted {block['type']} block was left out: {reason}"))
        else:
            kept.append(block)
    return kept, hits + _check_calls(request, kept)


def _check_calls(request: Request, content: list[Json]) -> list[Hit]:
    hits, declared = list(undeclared(request, content)), request.declared_tools()
    for block in content:
        if block["type"] == "tool_use" and block["name"] not in declared and not request.has_unlisted_tools:
            listing = ", ".join(list(declared)[:20]) or "no tools"
            hits.append(hit("tool-not-declared", "tools", name=block["name"], declared=listing))
    if request.forces_tool:
        forced, calls = request.tool_choice.get("name"), [block["name"] for block in content if block["type"] in CALLS]
        if "code_execution" in " ".join(calls):  # one tool, whose calls have several names
            calls.append("code_execution")
        if not (forced in calls if forced else calls):
            text = f"tool_choice forces a call of {forced or 'a tool'}, but the scripted reply makes none"
            hits.append(hit("reply-unrealistic", "tool_choice", text=text))
    return hits


class Limited(NamedTuple):
    content: list[Json]
    tokens: list[int]  # of each block
    stop_reason: str | None = None  # set if the reply was cut short
    stop_sequence: str | None = None


def apply_limits(request: Request, content: list[Json]) -> Limited:
    """Ends the reply at a stop sequence or at `max_tokens`, whichever comes first."""
    scale, left = weights(request.model).text, request.max_tokens
    sequences = list(filter(None, map(as_str, as_list(request.fields.get("stop_sequences")))))
    kept: list[Json] = []
    costs: list[int] = []
    for block in content:
        kind = block["type"]
        text = streamed_text(block) if kind in DELTA_OF else ""
        stops = [(text.find(each), each) for each in sequences if each in text] if sequences and kind == "text" else []
        if stops:
            text = text[: min(stops)[0]]
        overhead = _TOKENS_PER_CALL if kind in CALLS else 1
        cost = overhead + round(text_units(text) * scale)
        if left is not None and cost > left:
            if left <= 0:
                return Limited(kept, costs, "max_tokens")
            part = text[: max(1, len(text) * left // cost)]
            if kind in CALLS:
                cut = {**block, "input": as_dict(parse_input(part, {})), RAW_INPUT: part}
            else:
                cut = {**block, kind: part} if text else block
            return Limited([*kept, cut], [*costs, left], "max_tokens")
        if stops:
            last = [{**block, "text": text}] if text else []
            return Limited(kept + last, costs + [cost] * len(last), "stop_sequence", min(stops)[1])
        kept.append(block)
        costs.append(cost)
        left = None if left is None else left - cost
    return Limited(kept, costs)


def shown_thinking(request: Request, content: list[Json], index: int) -> str:
    """The text that a thinking block shows under the request's display."""
    text: str = content[index]["thinking"]
    display = request.display
    if display == "summarized" or request.mode == "between_tools":
        return text
    if display == "titles":
        return text.partition("\n")[0][:_TITLE_LENGTH]
    # A progress update is the last of several thinking blocks, directly before a call.
    follows_reasoning = index > 0 and content[index - 1]["type"] in THINKING
    is_update = request.model.progress_updates and follows_reasoning and _is_update(content, index)
    return text if display == "updates" and is_update else ""
