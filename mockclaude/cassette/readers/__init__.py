"""Other recorders' files.

A reader knows one layout, and nothing about Claude. It turns a document into `Interaction`s, which are plain HTTP, and
`double/exchanges.py` picks Claude's traffic out of those. To add a reader, write a module with the two functions of
`Reader`, and list it in `READERS`.
"""

from collections.abc import Collection, Iterator
from typing import Protocol

from ...api.values import Json
from . import vcrpy
from .interaction import Interaction


class Reader(Protocol):
    def recognises(self, keys: Collection[str]) -> bool:
        """Whether a document with these keys at its top is this recorder's."""

    def interactions(self, document: Json) -> Iterator[Interaction]:
        """All the traffic, to any host. Raises InvalidValue, naming the place and the cause."""


READERS: list[Reader] = [vcrpy]


def reader_for(keys: Collection[str]) -> Reader | None:
    for reader in READERS:
        if reader.recognises(keys):
            return reader
    return None
