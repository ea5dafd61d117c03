"""A finished reply whose blocks are not the ones that the script has."""

from ...api.values import Json
from ...replies.script import Reply
from .kind import THOUGHT, Effect, Kind, Scene, require, require_free_choice

_BEFORE: Json = {"type": "text", "text": "I will check that now."}
_AFTER: Json = {"type": "text", "text": "This should take only a moment."}


def _with_thinking(scene: Scene) -> Reply:
    content = scene.with_thinking()
    require(content != scene.blocks, "each reply has thinking already")
    return scene.same(content=content)


def _require_room_for_silence(scene: Scene) -> None:
    """The model says nothing only where it thinks that it has said all."""
    require_free_choice(scene)
    require(not scene.request.output_format, "structured output is never empty")
    require("role:assistant" in scene.request.history.features, "the model has not spoken yet")


def _empty(scene: Scene) -> Reply:
    _require_room_for_silence(scene)
    return scene.other([])


def _only_thinking(scene: Scene) -> Reply:
    _require_room_for_silence(scene)
    scene.with_thinking()
    return scene.other([THOUGHT])


def _text_before_a_call(scene: Scene) -> Reply:
    scene.call_index()
    require_free_choice(scene)
    types = [block["type"] for block in scene.blocks]
    first = types.index("tool_use")
    require("text" not in types[:first], "each call has text before it already")
    require(not scene.request.output_format, "structured output allows no other text")
    return scene.same(content=[*scene.blocks[:first], _BEFORE, *scene.blocks[first:]])


def _text_after_a_call(scene: Scene) -> Reply:
    scene.call_index()
    require_free_choice(scene)
    require(not scene.request.output_format, "structured output allows no other text")
    return scene.same(content=[*scene.blocks, _AFTER])


KINDS = [
    Kind("thinking", "had thinking in its reply", Effect.FORM, _with_thinking, everywhere=True),
    Kind("empty", "had a reply with no content", Effect.DETOUR, _empty),
    Kind("only-thinking", "had a reply with nothing but thinking", Effect.DETOUR, _only_thinking),
    Kind("text-before-call", "had text before its call", Effect.ADDITION, _text_before_a_call, everywhere=True),
    Kind("text-after-call", "had text after its call", Effect.ADDITION, _text_after_a_call, everywhere=True),
]
