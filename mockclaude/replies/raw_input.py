"""Tool input that is scripted as the text of its deltas, which need not be JSON."""

from collections.abc import Iterator

from ..api.blocks import CALLS, RAW_INPUT
from ..api.conversation.request import Request
from ..api.stream import is_json, parse_input
from ..api.values import Json

_FINE_GRAINED = "fine-grained-tool-streaming-2025-05-14"


def raw_inputs(content: list[Json]) -> dict[int, str]:
    return {index: call[RAW_INPUT] for index, call in enumerate(content) if call["type"] in CALLS and RAW_INPUT in call}


def ends_unfinished(content: list[Json]) -> bool:
    """Whether the last block's input is the beginning of some JSON, as where `max_tokens` cut it."""
    raw = raw_inputs(content[-1:]).get(0)
    return (
        raw is not None and not is_json(raw) and not raw.rstrip().endswith("}") and parse_input(raw, None) is not None
    )


def impossible_inputs(request: Request, content: list[Json], stop_reason: str | None) -> Iterator[str]:
    for index, raw in raw_inputs(content).items():
        name = content[index]["name"]
        eager = request.declared_tools().get(name, {}).get("eager_input_streaming")
        eager = _FINE_GRAINED in request.betas if eager is None else eager
        was_cut = index == len(content) - 1 and stop_reason == "max_tokens"
        if not (is_json(raw) or was_cut or (eager and request.stream)):
            yield f"the input of {name!r} is not JSON, which happens only in a stream with eager_input_streaming"
