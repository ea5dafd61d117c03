"""The keys that have a meaning of their own in a cassette's values, and the places that they refer to."""

import re

SAME = "$same"  # the value at an earlier place
TEXT = "$text"  # a long text, in pieces
STAND_IN = "$stand_in"  # a stand-in's seed and length
KEYS = "$keys"  # an object's keys, in order

_LIKE_A_MARKER = re.compile(r"\$+(?:same|text|stand_in|keys)")

Place = tuple[str, ...]  # an exchange's name, then the keys and indexes that lead to a value, as the file has them


def escape(key: str) -> str:
    """A key of the user's own gains a `$` if it could be taken for a marker. `$ref` and its like stay as they are."""
    if key.startswith("$") and _LIKE_A_MARKER.fullmatch(key):
        return "$" + key
    return key


def unescape(key: str) -> str:
    if key.startswith("$$") and _LIKE_A_MARKER.fullmatch(key):
        return key[1:]
    return key


def pointer_to(place: Place) -> str:
    """The place as a JSON Pointer (RFC 6901) that starts with the exchange's name."""
    return "/".join(step.replace("~", "~0").replace("/", "~1") for step in place)


def place_of(pointer: str) -> Place:
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/"))
