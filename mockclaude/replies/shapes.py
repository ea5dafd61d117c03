"""The catalogue of legal but awkward replies, with those that provoke the most bugs first."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random
from typing import Literal

from ..api.blocks import THINKING
from ..api.conversation.request import Request
from ..api.exceptions import InvalidValue
from ..api.stream import Style
from ..api.values import Json, did_you_mean
from .builders import think
from .fitting import calls_a_client_tool, why_no_thinking
from .script import Point
from .server_tools import arranging

Arrange = Callable[[list[Json]], list[Json]]
Obstacle = Callable[[Request], str | None]

MIXED = "mixed"
_REDACTED: Json = {"type": "redacted_thinking"}
_AWKWARD_ENDING = ' Then "caf\u00e9" \\ e\u0301 \U0001f914 \n\n'


def _thought(text: str = "Let me think this through.") -> Json:
    return {"type": "thinking", "thinking": text}


def _opening(*template: Json | None) -> Arrange:
    """Replaces the leading thinking. In the template, None stands for the scripted reasoning."""

    def arrange(content: list[Json]) -> list[Json]:
        reasoning, rest = arranging.split_reasoning(content)
        opening = []
        for part in template:
            if part is None:
                opening += reasoning or [_thought()]
            else:
                opening.append(part)
        return opening + rest

    return arrange


_with_reasoning = _opening(None)


def _with_thinking_text(change: Callable[[str], str]) -> Arrange:
    def arrange(content: list[Json]) -> list[Json]:
        arranged = []
        for block in _with_reasoning(content):
            if block["type"] == "thinking":
                block = _thought(change(block["thinking"]))
            arranged.append(block)
        return arranged

    return arrange


def _without_thinking(content: list[Json]) -> list[Json]:
    rest = [block for block in content if block["type"] not in THINKING]
    return rest or content


def _thinking_between(content: list[Json]) -> list[Json]:
    arranged: list[Json] = []
    for block in _with_reasoning(content):
        if arranged and _wants_thinking_before(block, arranged):
            arranged.append(_thought("That leaves one more thing to do."))
        arranged.append(block)
    return arranged


def _wants_thinking_before(block: Json, earlier: list[Json]) -> bool:
    """After each call, and between text and the first call."""
    previous = earlier[-1]["type"]
    if previous == "tool_use":
        return block["type"] not in THINKING
    if previous == "text" and block["type"] == "tool_use":
        return not calls_a_client_tool(earlier)
    return False


def _thinking_around_results(content: list[Json]) -> list[Json]:
    return arranging.thinking_after_results(_with_reasoning(content))


def _declined_first(content: list[Json]) -> list[Json]:
    attempt = [_thought("I cannot help with this.")]
    for block in content:
        if block["type"] == "tool_use":
            attempt.append(arranging.without_id(block))
            break
    return [*attempt, {"type": "fallback"}, *_with_reasoning(content)]


def _think_first(content: list[Json]) -> list[Json]:
    for index, block in enumerate(content):
        if block["type"] == "tool_use":
            return [*content[:index], think("Which rules apply here?"), *content[index:]]
    return content


# Obstacles: why a request could not get a shape, or None if it could.


def _no_obstacle(request: Request) -> None:
    return None


def _interleaving(request: Request) -> str | None:
    if reason := why_no_thinking(request):
        return reason
    if not request.interleaves:
        return "the request's thinking does not interleave"
    return None


def _interleaving_with_a_server_tool(request: Request) -> str | None:
    return arranging.why_no_server_tool(request) or _interleaving(request)


def _adaptive(request: Request) -> str | None:
    if request.mode != "adaptive":
        return "only adaptive thinking skips thinking"
    return None


def _streaming(request: Request) -> str | None:
    if not request.stream:
        return "the request does not stream"
    return None


def _streamed_thinking(request: Request) -> str | None:
    return _streaming(request) or why_no_thinking(request)


def _fallbacks(request: Request) -> str | None:
    if not request.fields.get("fallbacks"):
        return "the request has no fallbacks"
    return why_no_thinking(request)


def _think_tool(request: Request) -> str | None:
    choice = request.tool_choice
    if choice.get("disable_parallel_tool_use") or choice.get("type") in ("tool", "none"):
        return "tool_choice rules out a further call"
    if "think" not in request.declared_tools():
        return "the request declares no think tool"
    return None


@dataclass(frozen=True)
class Shape:
    """One form that the API may give a reply: how its blocks are arranged, and how they are streamed."""

    name: str
    about: str
    arrange: Arrange = list
    obstacle: Obstacle = why_no_thinking  # why a request could not get this reply
    style: Style = field(default_factory=Style)
    # "shake": changes nothing visible. "probe": adds a call. "repair": even an exact echo is refused.
    use: Literal["shake", "probe", "repair"] = "shake"
    probe_reply: str = "text call"  # what `probe` scripts after the thinking
    cut_at: Point | None = None
    # Adds the server tool that the shape is about, where the script has none.
    prepare: Callable[[Request, list[Json]], list[Json]] = lambda request, content: content
    pauses: bool = False
    on_server: bool = False  # it is about server tools


def _cut(point: Point, about: str) -> Shape:
    return Shape(
        f"cut-{point.replace('_', '-')}",
        about,
        _with_reasoning,
        _streamed_thinking,
        use="repair",
        cut_at=point,
    )


SHAPES = (
    Shape(
        "awkward-thinking",
        "Thinking that ends in an emoji and a newline, with a signature that looks like an API key.",
        _with_thinking_text(lambda text: text + _AWKWARD_ENDING),
        style=Style(delta_size=7, input_delta_size=3, empty_last_delta=True, key_like_signatures=True),
        probe_reply="text call bare-call",
    ),
    Shape(
        "empty-thinking",
        "Signed thinking with no text, and no thinking_delta at all.",
        _with_thinking_text(lambda text: ""),
        style=Style(silent_empty_thinking=True),
        probe_reply="call",
    ),
    Shape(
        "redacted-between",
        "Thinking, redacted thinking, then thinking again.",
        _opening(None, _REDACTED, _thought("With that settled, I can go on.")),
        probe_reply="call",
    ),
    Shape(
        "thinking-between-calls",
        "Thinking between the blocks of one reply, and text after a call.",
        _thinking_between,
        _interleaving,
        probe_reply="call text call",
    ),
    Shape(
        "two-thinking",
        "Two thinking blocks in a row.",
        _opening(None, _thought("Now for the next step.")),
    ),
    Shape(
        "redacted-after",
        "Thinking, then redacted thinking.",
        _opening(None, _REDACTED),
        probe_reply="call",
    ),
    Shape(
        "redacted-only",
        "Redacted thinking in place of thinking.",
        _opening(_REDACTED),
    ),
    Shape(
        "no-thinking",
        "Adaptive thinking that chose not to think.",
        _without_thinking,
        _adaptive,
    ),
    Shape(
        "tiny-deltas",
        "One character a delta, with a ping after each.",
        obstacle=_streaming,
        style=Style(delta_size=1, input_delta_size=1, pings="often"),
    ),
    Shape(
        "split-characters",
        "Network chunks that end inside an event, and inside a UTF-8 character.",
        obstacle=_no_obstacle,
        style=Style(split_characters=True),
    ),
    Shape(
        "whole-deltas",
        "Each block in one delta, with no ping and no padding.",
        obstacle=_streaming,
        style=Style(delta_size=10**9, input_delta_size=10**9, pings="never", padding=False),
    ),
    Shape(
        "cited-text",
        "After a web search, the text in several blocks, some with citations.",
        arranging.cited_in_parts,
        arranging.why_no_citations,
        prepare=arranging.with_a_use,
        on_server=True,
    ),
    Shape(
        "thinking-around-search",
        "Thinking before a server tool's call, and again after its result.",
        _thinking_around_results,
        _interleaving_with_a_server_tool,
        prepare=arranging.with_a_use,
        on_server=True,
    ),
    Shape(
        "plain",
        "The reply as scripted.",
        obstacle=_no_obstacle,
    ),
    Shape(
        "think-tool",
        "A call of the think tool ahead of the other calls.",
        _think_first,
        _think_tool,
        use="probe",
    ),
    Shape(
        "server-tool-error",
        "A server tool that fails, and is called again.",
        arranging.failed_first,
        arranging.why_no_server_tool,
        use="probe",
        prepare=arranging.with_a_use,
        on_server=True,
    ),
    Shape(
        "pause-turn",
        "The turn pauses on a server tool's call. The client must send it back, and the next reply has the result.",
        obstacle=arranging.why_no_pause,
        use="probe",
        probe_reply="text",
        prepare=arranging.with_a_waiting_call,
        pauses=True,
        on_server=True,
    ),
    Shape(
        "empty-text-between",
        "An empty text block between two thinking blocks. The client must put some text in it.",
        _opening(None, {"type": "text", "text": ""}, _thought("Let me look again.")),
        _interleaving,
        use="repair",
        probe_reply="call",
    ),
    Shape(
        "fallback",
        "A declined attempt, a fallback block, then the reply. The client must leave the attempt out.",
        _declined_first,
        _fallbacks,
        use="repair",
        probe_reply="call",
    ),
    _cut(
        "before_signature",
        "The stream ends inside thinking. The client must drop the unsigned block.",
    ),
    _cut(
        "after_signature",
        "The stream ends just after a signature.",
    ),
    _cut(
        "after_tool_use",
        "The stream ends after a call. The client must answer it or drop it.",
    ),
)
BY_NAME = {shape.name: shape for shape in SHAPES}
NAMES = (*BY_NAME, MIXED)
SHAKEN = tuple(shape for shape in SHAPES if shape.use == "shake")


def check_shape(name: str | None) -> str | None:
    if name is None or name in NAMES:
        return name
    advice = did_you_mean(name, NAMES) or f" Use {', '.join(NAMES)}."
    raise InvalidValue(f"there is no shape {name!r}.{advice}")


def choose(name: str, request: Request, seed: bytes) -> Shape:
    if name == MIXED:
        return _mixed(request, seed)
    return BY_NAME[name]


def _mixed(request: Request, seed: bytes) -> Shape:
    """A seeded pick among the shapes that fit, streamed in a seeded style."""
    random = Random(seed)
    fitting = [shape for shape in SHAKEN if not shape.on_server and not shape.obstacle(request)]
    shape = random.choice(fitting)
    style = Style(
        delta_size=random.choice([1, 2, 3, 7, 25, 120]),
        input_delta_size=random.choice([1, 2, 5, 11, 1000]),
        silent_empty_thinking=random.random() < 0.5,
        empty_last_delta=random.random() < 0.4,
        pings=random.choice(["never", "once", "often"]),
        padding=random.random() < 0.8,
        split_characters=random.random() < 0.3,
        key_like_signatures=random.random() < 0.3,
    )
    return replace(shape, style=style)


def shake_run(run: int) -> tuple[str, int]:
    """The shape and the seed for one run of a shaken test, counted from 0."""
    named = [shape.name for shape in SHAKEN if shape.name != "plain"]
    if run < len(named):
        return named[run], 0
    return MIXED, run
