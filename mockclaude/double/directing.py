"""What stands between a double's sources and its replies while a situation is tried. `explore` has the one there is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from ..checks.rule import Hit
from ..checks.verdict import Verdict
from .settings import Settings
from .sources import Offer
from .state import Call, Clock, Handled


class Director(Protocol):
    """Is told of each message that a double is asked for, in the order of these methods."""

    may_record: bool  # whether the double may go to the upstream

    def begin(self, settings: Settings, verdict: Callable[[], Verdict]) -> None:
        """The double has been made."""

    def open(self, call: Call, clock: Clock) -> None:
        """The call has been checked, and may yet be refused."""

    def admit(self, hits: Sequence[Hit]) -> list[Hit]:
        """Those that count against the client, and are not the situation's own doing."""

    def choose(self, call: Call, ask_the_sources: Callable[[], Offer | None]) -> Offer | None:
        """What is to answer the call."""

    def close(self, call: Call, handled: Handled) -> None:
        """The call has its reply."""


_in_force: list[Callable[[], Director]] = []


@contextmanager
def directing(make: Callable[[], Director]) -> Iterator[None]:
    """Inside, each new `MockClaude` gets a director, so a test need not be edited."""
    _in_force.append(make)
    try:
        yield
    finally:
        _in_force.remove(make)


def new_director() -> Director | None:
    if not _in_force:
        return None
    return _in_force[-1]()
