"""Fitting a reply's content to its request, as the live API's own reply would be.

The request's settings decide which blocks there can be (`leave_out`), where the reply ends (`apply_limits`), and how
much of its thinking is shown (`shown_thinking`). Scripted and recorded replies are fitted alike.
"""

from typing import NamedTuple

from ..api.blocks import CALLS, DIRECT, RAW_INPUT, SERVER_CALLS, THINKING, is_server_result, streamed_text, text_units
from ..api.catalog.token_weights import weights
from ..api.conversation.request import Request
from ..api.stream import DELTA_OF, is_json, parse_input
from ..api.values import Json, as_dict, as_list, as_str
from ..checks.rule import Hit, hit
from .server_tools.declared import tool_listing, undeclared

_TOKENS_PER_CALL = 30
_TITLE_LENGTH = 60


class Limited(NamedTuple):
    """Content as far as `max_tokens` and the stop sequences let it go."""

    content: list[Json]
    tokens: list[int]  # of each block
    stop_reason: str | None = None  # set if the reply was cut short
    stop_sequence: str | None = None


def calls_a_client_tool(content: list[Json]) -> bool:
    return any(block["type"] == "tool_use" for block in content)


def involves_server_tools(content: list[Json]) -> bool:
    """Whether a block is a server tool's call or result, or a call that such a tool made."""
    for block in content:
        if block["type"] in SERVER_CALLS or is_server_result(block):
            return True
        if block.get("caller", DIRECT) != DIRECT:
            return True
    return False


def raw_inputs(content: list[Json]) -> dict[int, str]:
    """By index, the inputs that are given as the text of their deltas, which need not be JSON."""
    found = {}
    for index, block in enumerate(content):
        if block["type"] in CALLS and RAW_INPUT in block:
            found[index] = block[RAW_INPUT]
    return found


def ends_unfinished(content: list[Json]) -> bool:
    """Whether the last block's input is the beginning of some JSON, as where `max_tokens` cut it."""
    raw = raw_inputs(content[-1:]).get(0)
    if raw is None or is_json(raw):
        return False
    if raw.rstrip().endswith("}"):  # malformed, and not cut
        return False
    return parse_input(raw, None) is not None


def why_no_thinking(request: Request) -> str | None:
    """Why this reply cannot open with thinking; None if it can."""
    if not request.thinks:
        if request.thinking:
            return "thinking is off"
        return f"thinking is off, which is the default on {request.model_name}"
    if request.forces_tool:
        return "tool_choice forces a call, and the model then does not think"
    if request.mode == "enabled":
        return _why_no_manual_thinking(request)
    return None


def _why_no_manual_thinking(request: Request) -> str | None:
    ends_with_assistant = request.history.message.role == "assistant"
    if ends_with_assistant and request.model.prefill and request.prefill():
        if request.prefill()[-1]["type"] == "text":
            return "manual thinking is skipped after a prefill"
        return None
    if not request.in_tool_loop:
        return None
    if not request.interleaves:
        return _why_not_interleaved(request)
    opening = _opening_of_the_turn(request)
    if opening and opening["type"] not in THINKING:
        return "this tool loop did not start with a thinking block, so manual thinking stays off until it ends"
    return None


def _opening_of_the_turn(request: Request) -> Json | None:
    for link in request.history.links(request.turn_start().length):
        message = link.message
        if message.role == "assistant" and message.blocks:
            return message.blocks[0]
    return None


def _why_not_interleaved(request: Request) -> str:
    if request.model.manual_interleaving:
        return "manual thinking comes only at the start of a turn without the beta interleaved-thinking-2025-05-14"
    return f"manual thinking does not interleave on {request.model_name}"


def _is_thinking_before_a_call(content: list[Json], index: int) -> bool:
    if content[index]["type"] != "thinking" or index + 1 == len(content):
        return False
    return content[index + 1]["type"] in CALLS


def leave_out(request: Request, content: list[Json]) -> tuple[list[Json], list[Hit]]:
    """The blocks that the request's settings allow, and a notice for each of the others."""
    kept: list[Json] = []
    hits = []
    for index, block in enumerate(content):
        kind = block["type"]
        reason = None
        if kind == "tool_use":
            reason = _why_no_call_after(kept, request)
        elif kind in THINKING:
            is_update = request.mode == "between_tools" and _is_thinking_before_a_call(content, index)
            if not is_update:
                reason = _why_no_thinking_after(kept, request)
        if reason:
            hits.append(hit("block-left-out", text=f"a scripted {kind} block was left out: {reason}"))
        else:
            kept.append(block)
    hits += _undeclared_calls(request, kept)
    if request.forces_tool:
        hits += _missing_forced_call(request, kept)
    return kept, hits


def _why_no_thinking_after(earlier: list[Json], request: Request) -> str | None:
    if reason := why_no_thinking(request):
        return reason
    is_opening = all(block["type"] in THINKING for block in earlier)
    if is_opening or request.interleaves:
        return None
    return _why_not_interleaved(request)


def _why_no_call_after(earlier: list[Json], request: Request) -> str | None:
    choice = request.tool_choice
    if choice.get("type") == "none":
        return "tool_choice is none"
    if choice.get("disable_parallel_tool_use") and calls_a_client_tool(earlier):
        return "disable_parallel_tool_use is set"
    return None


def _undeclared_calls(request: Request, content: list[Json]) -> list[Hit]:
    hits: list[Hit] = []
    if involves_server_tools(content):
        hits += undeclared(request, content)
    declared = request.declared_tools()
    for block in content:
        if block["type"] != "tool_use" or block["name"] in declared:
            continue
        if not request.has_unlisted_tools:
            listing = tool_listing(request)
            hits.append(hit("tool-not-declared", "tools", name=block["name"], declared=listing))
    return hits


def _missing_forced_call(request: Request, content: list[Json]) -> list[Hit]:
    forced = request.tool_choice.get("name")
    called = [block["name"] for block in content if block["type"] in CALLS]
    if any("code_execution" in name for name in called):  # one tool, whose calls have several names
        called.append("code_execution")
    if forced in called or (called and not forced):
        return []
    text = f"tool_choice forces a call of {forced or 'a tool'}, but the scripted reply makes none"
    return [hit("reply-unrealistic", "tool_choice", text=text)]


def apply_limits(request: Request, content: list[Json]) -> Limited:
    """Ends the reply at a stop sequence or at `max_tokens`, whichever comes first."""
    tokens_per_unit = weights(request.model).text
    tokens_left = request.max_tokens
    sequences = as_list(request.fields.get("stop_sequences"))
    kept: list[Json] = []
    costs: list[int] = []
    for block in content:
        kind = block["type"]
        text = streamed_text(block) if kind in DELTA_OF else ""
        stop_sequence = None
        if sequences and kind == "text":
            text, stop_sequence = _up_to_a_stop(text, sequences)
        overhead = _TOKENS_PER_CALL if kind in CALLS else 1
        cost = overhead + round(text_units(text) * tokens_per_unit)

        if tokens_left is not None and cost > tokens_left:
            if tokens_left > 0:
                length = max(1, len(text) * tokens_left // cost)
                kept.append(_cut_to(block, text[:length]))
                costs.append(tokens_left)
            return Limited(kept, costs, "max_tokens")
        if stop_sequence:
            if text:
                kept.append({**block, "text": text})
                costs.append(cost)
            return Limited(kept, costs, "stop_sequence", stop_sequence)
        kept.append(block)
        costs.append(cost)
        if tokens_left is not None:
            tokens_left -= cost
    return Limited(kept, costs)


def _up_to_a_stop(text: str, sequences: list[object]) -> tuple[str, str | None]:
    """The text before the first stop sequence in it, and that sequence."""
    found = []
    for sequence in map(as_str, sequences):
        if sequence and sequence in text:
            found.append((text.find(sequence), sequence))
    if not found:
        return text, None
    position, sequence = min(found)
    return text[:position], sequence


def _cut_to(block: Json, text: str) -> Json:
    """The block, with only this much of what it streams."""
    kind = block["type"]
    if kind in CALLS:
        return {**block, "input": as_dict(parse_input(text, {})), RAW_INPUT: text}
    if text:
        return {**block, kind: text}
    return block


def shown_thinking(request: Request, content: list[Json], index: int) -> str:
    """The text that a thinking block shows under the request's display."""
    text: str = content[index]["thinking"]
    display = request.display
    if display == "summarized" or request.mode == "between_tools":
        return text
    if display == "titles":
        first_line = text.partition("\n")[0]
        return first_line[:_TITLE_LENGTH]
    if display == "updates" and request.model.progress_updates:
        # A progress update is the last of several thinking blocks, directly before a call.
        follows_reasoning = index > 0 and content[index - 1]["type"] in THINKING
        if follows_reasoning and _is_thinking_before_a_call(content, index):
            return text
    return ""
