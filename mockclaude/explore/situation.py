"""A situation, as data, as short text and as a file.

cut-call@2                    the reply to the second turn is cut inside its call
overloaded@2,drop@2.2         and two variations, of which the second strikes the second attempt
refusal@1:9f3c                the first turn of one conversation among several
tiny-deltas                   every reply that can have it
plain                         no variation
"""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from ..api import documents
from ..api.exceptions import InvalidValue
from ..api.values import as_dict, did_you_mean
from .kinds import KINDS
from .kinds.kind import Kind

PLAIN = "plain"
_FORMAT = "mockclaude-situation"
_VERSION = 1
_MOST_VARIATIONS = 20
_VARIATION = re.compile(
    r"(?P<name>[a-z-]+)(?:@(?P<turn>[1-9]\d{0,5})(?:\.(?P<attempt>[1-9]\d{0,5}))?(?::(?P<conversation>[0-9a-f]+))?)?"
)


class Place(NamedTuple):
    """Where a request stands. It does not depend on the order in which requests arrive."""

    turn: int  # one more than that of the reply which it answers
    attempt: int = 1
    conversation: str = ""  # a digest of how it began. In a variation, empty is whichever comes first

    def covers(self, other: "Place") -> bool:
        is_same_request = (self.turn, self.attempt) == (other.turn, other.attempt)
        return is_same_request and self.conversation in ("", other.conversation)

    def __str__(self) -> str:
        text = str(self.turn)
        if self.attempt > 1:
            text += f".{self.attempt}"
        if self.conversation:
            text += f":{self.conversation}"
        return text


class Variation(NamedTuple):
    """One thing that goes differently. With no place, it strikes wherever it first can."""

    kind: Kind
    place: Place | None = None

    def __str__(self) -> str:
        if self.place is None:
            return self.kind.name
        return f"{self.kind.name}@{self.place}"


Situation = tuple[Variation, ...]


def to_text(situation: Situation) -> str:
    return ",".join(map(str, situation)) or PLAIN


def read_situation(given: str | os.PathLike[str], folder: Path = Path()) -> Situation:
    """From its short text, or from a file whose path may be relative to `folder`."""
    if isinstance(given, str) and not given.strip().lower().endswith(".json") and "/" not in given:
        return _parse(given)
    path = folder / given
    with documents.reading(os.fspath(given)):
        document = as_dict(documents.parse_json(documents.read_text(path)))
        if document.get("format") != _FORMAT or not isinstance(document.get("situation"), str):
            raise documents.BadFile("it is not a saved situation")
        if document.get("version") != _VERSION:
            raise documents.BadFile(f"its version is {document.get('version')!r}, and this mockclaude reads {_VERSION}")
        return _parse(document["situation"])


def save_situation(situation: Situation, path: Path, about: str) -> None:
    document = {"format": _FORMAT, "version": _VERSION, "situation": to_text(situation), "about": about}
    documents.write_atomically(path, json.dumps(document, indent=1) + "\n")


def _parse(text: str) -> Situation:
    parts = text.lower().replace(",", " ").split()
    if not 0 < len(parts) <= _MOST_VARIATIONS:
        raise InvalidValue(f"a situation has from 1 to {_MOST_VARIATIONS} variations, such as cut-call@2")
    return tuple(_variation(part) for part in parts if part != PLAIN)


def _variation(text: str) -> Variation:
    match = _VARIATION.fullmatch(text)
    if match is None:
        raise InvalidValue(f"{text[:80]!r} is not a situation. One looks like cut-call@2, with turns counted from 1")
    name = match["name"]
    if name not in KINDS:
        advice = did_you_mean(name[:80], KINDS) or f" Use {', '.join(KINDS)}."
        raise InvalidValue(f"there is no situation {name[:80]!r}.{advice}")
    if not match["turn"]:
        return Variation(KINDS[name])
    place = Place(int(match["turn"]), int(match["attempt"] or 1), match["conversation"] or "")
    return Variation(KINDS[name], place)
