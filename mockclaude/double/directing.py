"""What stands between a double's sources and its replies while a situation is tried. `explore` has the one there is."""

from collections.abc import Callable, Sequence
from typing import Protocol

from ..checks.rule import Hit
from .sources import Offer
from .state import Call, Clock, Handled


class Director(Protocol):
    """Is told of each message that a double is asked for, in the order of these methods."""

    def open(self, call: Call, clock: Clock) -> None:
        """The call has been checked, and may yet be refused."""

    def admit(self, hits: Sequence[Hit]) -> list[Hit]:
        """Those that count against the client, and are not the situation's own doing."""

    def choose(self, call: Call, ask_the_sources: Callable[[], Offer | None]) -> Offer | None:
        """What is to answer the call."""

    def close(self, call: Call, handled: Handled) -> None:
        """The call has its reply."""
