"""A reply that stops for a reason other than `end_turn` or `tool_use`."""

from collections.abc import Callable
from functools import partial

from ...api.blocks import RAW_INPUT, streamed_text
from ...api.stream import parse_input
from ...api.values import Json, as_dict
from ...replies.script import Reply
from ...replies.server_tools import arranging
from .kind import MANY_ROUNDS, THOUGHT, WITHOUT_END, CannotHappen, Effect, Kind, Scene, require

_BEFORE_A_PAUSE: Json = {"type": "text", "text": "Let me look that up first."}

# How far the content gets


def _nothing(scene: Scene) -> list[Json]:
    return []


def _thinking(scene: Scene) -> list[Json]:
    scene.with_thinking()
    return [THOUGHT]


def _half_of_the_text(scene: Scene) -> list[Json]:
    index = scene.text_index()
    text = scene.blocks[index]["text"]
    blank = len(text) - len(text.lstrip())
    half = text[: blank + len(text.strip()) // 2]
    return [*scene.blocks[:index], {"type": "text", "text": half}]


def _part_of_the_call(share: float, scene: Scene) -> list[Json]:
    index = scene.call_index()
    call = scene.blocks[index]
    require(call["input"], "no call has arguments")
    whole = streamed_text(call)
    raw = whole[: int((len(whole) - 1) * share)]
    cut = {**call, "input": as_dict(parse_input(raw, {})), RAW_INPUT: raw}
    return [*scene.blocks[:index], cut]


# All but its closing brace. What parses of it fits the tool, so nothing but the stop reason keeps the app from it.
_most_of_the_call = partial(_part_of_the_call, 1)
_start_of_the_call = partial(_part_of_the_call, 0.5)


def _half_of_either(scene: Scene) -> list[Json]:
    try:
        return _start_of_the_call(scene)
    except CannotHappen:
        return _half_of_the_text(scene)


# Why it stops


def _cut(content: Callable[[Scene], list[Json]], scene: Scene) -> Reply:
    usage = {}
    if scene.request.max_tokens:
        usage["output_tokens"] = scene.request.max_tokens
    return scene.other(content(scene), "max_tokens", usage=usage)


def _refused(content: Callable[[Scene], list[Json]], scene: Scene) -> Reply:
    return scene.other(content(scene), "refusal")


def _window_full(scene: Scene) -> Reply:
    require(scene.request.model.generation >= 4.5, "the model refuses a request that could fill its window")
    return scene.other(_half_of_either(scene), "model_context_window_exceeded")


def _paused(scene: Scene) -> Reply:
    if reason := arranging.why_no_server_tool(scene.request):
        raise CannotHappen(reason)
    opening = [_BEFORE_A_PAUSE]
    if scene.request.output_format:
        opening = []
    return scene.other(arranging.with_a_waiting_call(scene.request, opening), "pause_turn")


KINDS = [
    Kind("cut-text", "was cut by max_tokens inside its text", Effect.DETOUR, partial(_cut, _half_of_the_text)),
    Kind("cut-thinking", "was cut by max_tokens inside thinking", Effect.DETOUR, partial(_cut, _thinking)),
    Kind(
        "cut-call",
        "was cut by max_tokens inside the call of `{tool}`",
        Effect.DETOUR,
        partial(_cut, _most_of_the_call),
        leaves_call_unfinished=True,
    ),
    Kind(
        "cut-call-early",
        "was cut by max_tokens early in the call of `{tool}`",
        Effect.DETOUR,
        partial(_cut, _start_of_the_call),
        leaves_call_unfinished=True,
    ),
    Kind(
        "cut-always",
        "was cut by max_tokens on every attempt",
        Effect.DETOUR,
        partial(_cut, _half_of_either),
        retries=WITHOUT_END,
        rounds=MANY_ROUNDS,
    ),
    Kind("refusal", "was refused, with no content", Effect.DETOUR, partial(_refused, _nothing)),
    Kind("refusal-in-text", "was refused inside its text", Effect.DETOUR, partial(_refused, _half_of_the_text)),
    Kind(
        "refusal-in-call",
        "was refused inside the call of `{tool}`",
        Effect.DETOUR,
        partial(_refused, _most_of_the_call),
        leaves_call_unfinished=True,
    ),
    Kind("window-full", "stopped with model_context_window_exceeded", Effect.DETOUR, _window_full),
    Kind("pause", "stopped with pause_turn", Effect.DETOUR, _paused),
    Kind("pause-always", "stopped with pause_turn each time", Effect.DETOUR, _paused, rounds=MANY_ROUNDS, once=True),
]
