"""Other recorders' files.

A reader knows one layout, and nothing about Claude. It turns a document into `Interaction`s, which are plain HTTP, and
`double/exchanges.py` picks Claude's traffic out of those. To add a reader, write a module with the members of `Reader`,
and list it in `READERS` and `NAMES`.
"""

from collections.abc import Collection, Iterator
from typing import Protocol

from ...api.values import Json
from . import go_vcr, har, ruby_vcr, vcrpy
from .interaction import Interaction
from .yaml_tags import load_yaml as load_yaml


class Reader(Protocol):
    def may_have(self, keys: Collection[str]) -> bool:
        """Whether this recorder's documents have these keys at their top."""

    def recognises(self, document: Json) -> bool:
        """Whether it is this recorder's."""

    def interactions(self, document: Json) -> Iterator[Interaction]:
        """All the traffic, to any host, in the order it was sent. Raises InvalidValue, naming the place and cause."""


READERS: list[Reader] = [har, ruby_vcr, go_vcr, vcrpy]  # go-vcr has the same keys at the top as vcrpy
NAMES = "vcrpy, Ruby's VCR, go-vcr, HAR"  # for a message that says what we read


def may_be_a_recorders(keys: Collection[str]) -> bool:
    """By the keys at the top of a YAML file, which has yet to be read."""
    return any(reader.may_have(keys) for reader in READERS)


def reader_for(document: Json) -> Reader | None:
    for reader in READERS:
        if reader.recognises(document):
            return reader
    return None
