"""A kind for each shape of `replies/shapes.py`."""

from functools import partial

from ...replies.script import Reply
from ...replies.shapes import SHAPES, Shape
from .kind import CannotHappen, Effect, Kind, Scene, require

# These call a tool that the user has not named, or are what another kind does.
_ONLY_ON_REQUEST = ("think-tool", "pause-turn")


def _shaped(shape: Shape, scene: Scene) -> Reply:
    if reason := shape.obstacle(scene.request):
        raise CannotHappen(reason)
    require(scene.blocks, "the reply is empty")
    require(scene.reply.shape is None, "each reply has a shape of its own")
    return scene.same(shape=shape.name)


def _effect(shape: Shape) -> Effect:
    if shape.cut_at:
        return Effect.FAILURE
    if shape.pauses:
        return Effect.DETOUR
    if shape.on_server or shape.use != "shake":
        return Effect.ADDITION
    return Effect.FORM


def _row(shape: Shape) -> Kind:
    about = shape.about.partition(". ")[0].removesuffix(".")
    return Kind(
        shape.name,
        f"had the shape {shape.name} ({about[0].lower()}{about[1:]})",
        _effect(shape),
        partial(_shaped, shape),
        everywhere=shape.use == "shake",
        once=True,
        on_request=shape.use == "repair" or shape.name in _ONLY_ON_REQUEST,
        keeps_message=shape.arrange is list and not shape.on_server,
    )


KINDS = [_row(shape) for shape in SHAPES if shape.name != "plain"]
