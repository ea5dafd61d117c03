"""Calls that the script does not make. A tool really runs, so only known tools are called."""

from dataclasses import replace

from ...api.blocks import RAW_INPUT, streamed_text
from ...api.values import Json, as_dict, as_list
from ...replies.realism import streams_eagerly
from ...replies.script import Reply
from ...replies.server_tools.arranging import without_id
from .kind import CannotHappen, Effect, Kind, Scene, require


def _with_call(scene: Scene, **changes: object) -> Reply:
    index = scene.call_index()
    call = {**scene.blocks[index], **changes}
    return scene.other([*scene.blocks[:index], call, *scene.blocks[index + 1 :]])


def _unchecked_call(scene: Scene) -> Json:
    """The last call, if the API does not hold it to its schema."""
    call = scene.blocks[scene.call_index()]
    tool = scene.tool_of(call)
    require("input_schema" in tool, "the tool has no schema of the app's own")
    require(not tool.get("strict"), "the tool is strict")
    return call


def _other_calls(scene: Scene) -> list[Json]:
    """One of each known tool that the request declares, and the reply does not call."""
    called = {block["name"] for block in scene.blocks if block["type"] == "tool_use"}
    others: dict[str, Json] = {}
    for call in scene.known_calls():
        if call["name"] not in called and scene.tool_of(call):
            others.setdefault(call["name"], call)
    return list(others.values())


def _beside(scene: Scene, calls: list[Json]) -> Reply:
    index = scene.call_index()
    choice = scene.request.tool_choice
    require(not choice.get("disable_parallel_tool_use"), "disable_parallel_tool_use is set")
    require(choice.get("type") != "tool", "tool_choice names one tool")
    return scene.same(content=[*scene.blocks[: index + 1], *calls, *scene.blocks[index + 1 :]])


def _parallel(scene: Scene) -> Reply:
    call = scene.blocks[scene.call_index()]
    for known in scene.known_calls():
        if known["name"] == call["name"] and known["input"] != call["input"]:
            return _beside(scene, [known])
    return _beside(scene, [without_id(call)])


def _interleaved(scene: Scene) -> Reply:
    scene.with_thinking()
    require(scene.request.interleaves, "the request's thinking does not interleave")
    return replace(_parallel(scene), shape="thinking-between-calls")


def _every_tool(scene: Scene) -> Reply:
    scene.call_index()
    others = _other_calls(scene)
    require(others, "only one tool may be called")
    return _beside(scene, others)


def _no_arguments(scene: Scene) -> Reply:
    call = scene.blocks[scene.call_index()]
    if call["input"] and scene.schema_of(call) and not scene.schema_of(call).get("required"):
        return _with_call(scene, input={})
    if scene.request.tool_choice.get("type") != "tool":
        for other in _other_calls(scene):
            if not other["input"]:
                return _with_call(scene, **other)
    raise CannotHappen("each tool that may be called has a required argument, or is called with none already")


def _missing_argument(scene: Scene) -> Reply:
    call = _unchecked_call(scene)
    required = [name for name in as_list(scene.schema_of(call).get("required")) if name in call["input"]]
    require(required, "no call has a required argument")
    kept = {name: value for name, value in call["input"].items() if name != required[-1]}
    return _with_call(scene, input=kept)


def _extra_argument(scene: Scene) -> Reply:
    call = _unchecked_call(scene)
    declared = as_dict(scene.schema_of(call).get("properties"))
    require("explanation" not in declared, "the tool takes the argument that would be added")
    return _with_call(scene, input={**call["input"], "explanation": "The user asked for this."})


def _unknown_tool(scene: Scene) -> Reply:
    call = _unchecked_call(scene)
    require(not scene.request.forces_tool, "tool_choice forces a call of a declared tool")
    return _with_call(scene, name=f"unlisted_{call['name']}"[:64])


def _malformed_input(scene: Scene) -> Reply:
    call = _unchecked_call(scene)
    require(streams_eagerly(scene.request, call["name"]), "the request has no eager_input_streaming")
    require(call["input"], "no call has arguments")
    raw = streamed_text(call).removesuffix("}") + ", oops}"
    return _with_call(scene, **{RAW_INPUT: raw})


KINDS = [
    Kind("parallel-calls", "called `{tool}` twice in one reply", Effect.ADDITION, _parallel),
    Kind(
        "interleaved-calls",
        "called `{tool}` twice, with thinking before each call",
        Effect.ADDITION,
        _interleaved,
        once=True,
    ),
    Kind("every-tool", "called several tools in one reply", Effect.ADDITION, _every_tool, once=True),
    Kind("no-arguments", "called `{tool}` with no arguments", Effect.DETOUR, _no_arguments),
    Kind("missing-argument", "called `{tool}` without a required argument", Effect.DETOUR, _missing_argument),
    Kind("extra-argument", "called `{tool}` with an argument that it does not have", Effect.DETOUR, _extra_argument),
    Kind("unknown-tool", "called `{tool}`, which does not exist", Effect.DETOUR, _unknown_tool),
    Kind("malformed-input", "streamed input for `{tool}` that is not JSON", Effect.DETOUR, _malformed_input),
]
