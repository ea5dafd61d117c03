"""Telling what the user said from the context that a client adds, such as the date and the git status.

The patterns apply whoever sent the request, since a gateway or a recorder may have removed the headers.
"""

import re
from collections.abc import Iterable
from functools import cache

from ..common.values import Json, as_str
from .table import ATTRIBUTION, CLIENTS, Client

RUN_FIELDS = frozenset(name for client in CLIENTS for name in client.run_fields)
_SKILL_OPENINGS = tuple(opening for client in CLIENTS for opening in client.skill_openings)


@cache
def _context() -> list[re.Pattern[str]]:
    """Kept apart, because a pattern that opens with plain text is searched for many times faster than a union."""
    return list(map(re.compile, dict.fromkeys(pattern for client in CLIENTS for pattern in client.context)))


def _without(patterns: list[re.Pattern[str]], text: str) -> str:
    rest = text
    for pattern in patterns:
        rest = pattern.sub("", rest)
    return text if len(rest) == len(text) else rest.strip()


def without_context(text: str) -> str:
    return _without(_context(), text)


def without_run_details(client: Client, text: str) -> str:
    """What should be the same in another run: on another day, in another directory."""
    return _without(list(map(re.compile, client.run_details)), without_context(text))


def context_in(text: str) -> list[str]:
    if text.startswith(_SKILL_OPENINGS):
        return [text]
    return [found for pattern in _context() for found in pattern.findall(text)]


def instructions_in(client: Client, text: str) -> list[str]:
    """What the project's authors wrote in a text's context, such as CLAUDE.md, without the paths that it came from.

    They are sorted, since the order in which a client finds them can vary.
    """
    text = text.replace("\r\n", "\n")  # git may check a file out with either
    found = []
    for kind in client.instructions:
        for section in re.findall(kind.section, text):
            found += [entry.strip() for entry in re.findall(kind.entry, section)]
    return sorted(filter(None, found))


def own_part(block: Json) -> Json | None:
    """The block itself if it holds no context, and None if it holds nothing else."""
    text = as_str(block.get("text")) if block["type"] == "text" else ""
    rest = without_context(text) if text else text
    return block if len(rest) == len(text) else {**block, "text": rest} if rest else None


def own_parts(blocks: Iterable[Json]) -> list[Json]:
    return [part for part in map(own_part, blocks) if part]


def said_by_the_user(blocks: Iterable[Json]) -> list[Json]:
    said = (block for block in blocks if block["type"] != "tool_result")
    return own_parts(block for block in said if not as_str(block.get("text")).startswith(_SKILL_OPENINGS))


def is_attribution(block: Json) -> bool:
    text = as_str(block.get("text"))
    return text.startswith(ATTRIBUTION) and "\n" not in text.strip()
