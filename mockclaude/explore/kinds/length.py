"""A conversation that goes on for long enough to set off trimming, compaction or a new date."""

from ...api.blocks import THINKING
from ...replies.fitting import why_no_thinking
from ...replies.script import Reply
from .kind import MANY_ROUNDS, Effect, Kind, Scene, require, require_a_clock

_SHARE_OF_THE_WINDOW = 0.95


def _another_round(scene: Scene) -> Reply:
    scene.call_index()
    require(scene.request.tool_choice.get("type") in (None, "auto", "any"), "tool_choice leaves the model no choice")
    return scene.other([block for block in scene.blocks if block["type"] in (*THINKING, "text", "tool_use")])


def _nearly_full(scene: Scene) -> Reply:
    window = scene.request.context_window
    require(window, "the model's context window is not known")
    tokens = int((window or 0) * _SHARE_OF_THE_WINDOW)
    usage = {"input_tokens": tokens, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
    return scene.same(usage={**scene.reply.usage, **usage})


def _long_chat(scene: Scene) -> Reply:
    require(scene.is_chat, "only mockclaude.probe can add turns")
    return scene.reply


def _before_midnight(scene: Scene) -> Reply:
    require_a_clock(scene)
    require("thread" not in scene.request.fields, "the thread would expire")
    if why_no_thinking(scene.request):
        return scene.reply
    return scene.same(content=scene.with_thinking())  # which is bound to the prompt that it was written under


KINDS = [
    # An app may rightly give up on a long loop, and then never meets the history that one leaves.
    Kind(
        "seven-rounds",
        "began a loop of seven more rounds of tools",
        Effect.DETOUR,
        _another_round,
        rounds=7,
        once=True,
        is_ordinary=True,
    ),
    Kind(
        "many-rounds",
        "began a long loop of tools",
        Effect.DETOUR,
        _another_round,
        rounds=MANY_ROUNDS,
        once=True,
        is_ordinary=True,
    ),
    Kind("nearly-full", "used 95% of the context window", Effect.ADDITION, _nearly_full, may_end_a_chat=True),
    Kind(
        "long-chat",
        "began a chat of many turns",
        Effect.ADDITION,
        _long_chat,
        once=True,
        turns=24,
        may_end_a_chat=True,
    ),
    Kind(
        "next-day",
        "was answered, and then a day passed",
        Effect.ADDITION,
        _before_midnight,
        once=True,
        days=1,
        may_end_a_chat=True,
    ),
]
