"""The `when` of a saved scenario: as little of a request as tells it from the others."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..api.blocks import text_of
from ..api.catalog.clients import side_request, sub_agent_id
from ..api.secrets.hiding import hide_in_conversation
from ..api.values import Json
from ..checks.journal import Record

_PLACEHOLDER = re.compile(r"\[scrubbed[^\]]*\]")


class Traits(NamedTuple):
    """The texts that a request has for each subject of a `when`."""

    user: tuple[str, ...]
    system: tuple[str, ...]
    model: tuple[str, ...]
    tool: tuple[str, ...]
    side: tuple[str, ...]
    agent: tuple[str, ...]
    has_tool_results: bool


def traits_of(record: Record) -> Traits:
    request = record.request
    last_turn = request.last_turn()
    last_blocks = last_turn[-1].message.blocks if last_turn else []
    side = side_request(request.system.blocks, last_blocks)
    return Traits(
        user=(request.user_text(),),
        system=(text_of(request.system.blocks),),
        model=(request.model_name,),
        tool=tuple(request.declared_tools()),
        side=(side.name,) if side else (),
        agent=("",) if sub_agent_id(request.headers) else (),
        has_tool_results=bool(request.tool_results()),
    )


def has_all(traits: Traits, wanted: dict[str, str]) -> bool:
    for subject, part in wanted.items():
        texts = getattr(traits, subject)
        if not any(part in text for text in texts):
            return False
    return True


def telling_apart(own: Traits, everyone: Sequence[Traits]) -> dict[str, str]:
    """By subject, the text to look for. A request that holds all that this one does cannot be ruled out."""
    wanted = {}
    # These take only a reply that asks for them.
    if own.side:
        wanted["side"] = own.side[0]
    if own.agent:
        wanted["agent"] = own.agent[0]

    rivals = [other for other in everyone if other != own and has_all(other, wanted)]
    for subject in ("user", "system", "model", "tool"):
        if not rivals:
            break
        best = None
        fewest = rivals
        for part in _parts(getattr(own, subject)):
            left = [other for other in rivals if has_all(other, {subject: part})]
            if len(left) < len(fewest):
                best = part
                fewest = left
            if not fewest:
                break
        if best:
            wanted[subject] = best
            rivals = fewest
    return wanted


def _parts(texts: Sequence[str]) -> list[str]:
    """Single lines first, since a prompt may be long. A hidden secret would match nothing, so no part holds one."""
    pieces = []
    for text in texts:
        pieces += _PLACEHOLDER.split(hide_in_conversation(text))
    lines = [line.strip() for piece in pieces for line in piece.splitlines()]
    return [part for part in [*lines, *pieces] if part.strip()]


def as_when(wanted: dict[str, str], everyone: Sequence[Traits]) -> Json:
    """The key to add to a conversation or a reply, if it needs one."""
    if not wanted:
        return {}
    # Plain text is looked for in tool results too.
    if list(wanted) == ["user"] and not any(each.has_tool_results for each in everyone):
        return {"when": wanted["user"]}
    return {"when": wanted}
