"""What an oracle yields."""

from collections.abc import Iterator
from typing import NamedTuple

from ...checks.findings import Finding
from ..step import Step


class Sign(NamedTuple):
    """A fault, or what is only worth advice. Its rule says which."""

    rule: str
    text: str  # a sentence, in which {app} stands for the line
    step: Step | None  # the last request before it
    line: str | None = None
    finding: Finding | None = None  # where a request broke a rule, and in place of `text`


Signs = Iterator[Sign]
