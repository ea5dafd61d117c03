"""Conversations that a program stored: a request body, a list of messages, or an agent program's transcript.

Such a file holds one side of the traffic. A reader makes `Turn`s of it, and `stored.py` works out the exchanges that
must have taken place. To add a reader, write a function like those in `READERS`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from . import message_list, request_body, transcript
from .stored import Stored

# Each takes a document, and the line of each item if it is JSON Lines. It gives None for another layout.
READERS: list[Callable[[Any, Sequence[int]], Stored | None]] = [request_body.read, transcript.read, message_list.read]

NAMES = "a request body, a list of messages, or a transcript of Claude Code or the Agent SDK"


def read(document: Any, lines: Sequence[int] = ()) -> Stored | None:
    """Raises InvalidValue, naming the place and the cause."""
    for reader in READERS:
        stored = reader(document, lines)
        if stored:
            return stored
    return None
