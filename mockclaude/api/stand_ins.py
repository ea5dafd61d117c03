"""Stand-ins for what the API signs or encrypts.

A real signature or encrypted result holds the organisation's id, so a cassette keeps a stand-in in its place: base64 of
the same length and opening. All of a stand-in follows from its first few characters, its *seed*. So we can always tell
one from the real thing, which the API alone accepts, and a file needs to store only the seed and the length.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from hashlib import shake_128
from typing import Any

from .secrets.forms import UUID
from .values import Json, to_bytes

_OPENING = 4  # characters that say which generation of model made it, and nothing else
SEED_LENGTH = 20
SHORTEST = 32  # a shorter value cannot hold an id
BASE64_RUN = re.compile(rf"[A-Za-z0-9+/]{{{SHORTEST},}}={{0,2}}")
_HEADER_LENGTH = 400  # characters within which a real one has the id
_SEALED_FIELDS = ("signature", "fallback_credit_token")
_USERS_OWN_FIELDS = ("input", "input_schema", "input_examples", "schema")


def stand_in_for(sealed: str) -> str:
    """The same for the same value, on any machine. A stand-in is its own stand-in."""
    if len(sealed) < SHORTEST or is_stand_in(sealed):
        return sealed
    seed = sealed[:_OPENING] + _noise(sealed, SEED_LENGTH - _OPENING)
    return grown_from(seed, len(sealed))


def grown_from(seed: str, length: int) -> str:
    return seed + _noise(seed, length - len(seed))


def is_stand_in(text: str) -> bool:
    if len(text) < SHORTEST:
        return False
    seed = text[:SEED_LENGTH]
    # The first test spares nearly every other text the cost of the second.
    return text.startswith(grown_from(seed, SHORTEST)) and text == grown_from(seed, len(text))


def is_or_stands_for(recorded: str, live: str) -> bool:
    """An app that starts from a stored history sends the real signatures on every run."""
    if recorded == live:
        return True
    if len(recorded) != len(live) or not is_stand_in(recorded):
        return False
    return recorded == stand_in_for(live)


def holds_an_id(run: str) -> bool:
    """Whether some base64 is a real one by its content alone: a record that opens as the API's do, with an id in it."""
    if not run.startswith(("E", "CA")):
        return False
    header = run.rstrip("=")[:_HEADER_LENGTH]
    text = b64decode(header[: len(header) // 4 * 4]).decode("latin-1")
    return bool(re.search(UUID.pattern, text))


def _noise(source: str, length: int) -> str:
    return b64encode(shake_128(to_bytes(source)).digest(length)).decode()[:length]


def is_sealed_field(name: str, holder: Json) -> bool:
    """Whether this field of a block, a delta or a citation holds something that the API signed or encrypted."""
    if name == "data":
        return holder.get("type") == "redacted_thinking"
    return name in _SEALED_FIELDS or name.startswith("encrypted_")


def sealed_in(value: Any) -> list[str]:
    """Each signed or encrypted value in some JSON."""
    found: list[str] = []

    def note(sealed: str) -> str:
        found.append(sealed)
        return sealed

    map_sealed(value, note)
    return found


def map_sealed(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of some JSON, with each signed or encrypted value changed."""
    if isinstance(value, list):
        return [map_sealed(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    changed = dict(value)
    for name, item in value.items():
        if isinstance(item, str):
            if is_sealed_field(name, value):
                changed[name] = change(item)
        elif name not in _USERS_OWN_FIELDS:
            changed[name] = map_sealed(item, change)
    return changed
