"""Other recorders' files.

A reader knows one layout, and nothing about Claude. It turns a document into `Interaction`s, which are plain HTTP, and
`double/exchanges.py` picks Claude's traffic out of those. To add a reader, write a module with the two functions of
`Reader`, and list it in `READERS`.
"""

from collections.abc import Collection, Iterator
from typing import Any, Protocol

from ...api.values import Json
from . import vcrpy
from .interaction import Interaction


class Reader(Protocol):
    def recognises(self, keys: Collection[str]) -> bool:
        """Whether a document with these keys at its top is this recorder's."""

    def interactions(self, document: Json) -> Iterator[Interaction]:
        """All the traffic, to any host. Raises InvalidValue, naming the place and the cause."""


READERS: list[Reader] = [vcrpy]


NAMES = "vcrpy"  # for a message that says what we read


def may_be_a_recorders(keys: Collection[str]) -> bool:
    """By the keys at the top of a YAML file, which has yet to be read."""
    return any(reader.recognises(keys) for reader in READERS)


def load_yaml(text: str) -> Any:
    return vcrpy.load_yaml(text)


def reader_for(document: Json) -> Reader | None:
    for reader in READERS:
        if reader.recognises(document.keys()):
            return reader
    return None
