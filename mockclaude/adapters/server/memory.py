"""Keeping all the sessions of a server under one cap in bytes.

Weighing a session takes time, so it is done seldom. In between, each request adds the most that it is likely to have
left behind. Only when that sum passes the cap are the sessions weighed. The heaviest then forgets its oldest requests,
again and again, until a quarter of the cap is free. So a busy session costs a quiet one nothing.
"""

from collections.abc import Iterable

from ...checks.journal import Record
from ...double.double import Double

_PER_REQUEST = 10_000  # bytes
_PER_BYTE_SENT = 10  # JSON of many short values grows about so much when it is parsed
_FILLED_TO = 0.75  # of the cap, after forgetting
_SHARE_FORGOTTEN = 0.125  # of a session's requests, at one step


class Memory:
    """What the sessions of a server hold, against its cap."""

    def __init__(self, cap: float) -> None:
        self._cap = cap
        self._at_most = 0.0

    def note_request(self, body: bytes) -> None:
        self._at_most += _PER_REQUEST + _PER_BYTE_SENT * len(body)

    def note_result(self, record: Record) -> None:
        self._at_most += record.own_weight

    @property
    def may_be_full(self) -> bool:
        return self._at_most > self._cap

    def make_room(self, doubles: Iterable[Double]) -> None:
        weights = {double: double.lighten(0) for double in doubles}
        total = sum(weights.values())
        goal = self._cap * _FILLED_TO
        while total > goal and weights:
            heaviest = max(weights, key=weights.__getitem__)
            before = weights.pop(heaviest)
            after = heaviest.lighten(_SHARE_FORGOTTEN)
            total += after - before
            if after < before:  # otherwise it has nothing left that it may forget
                weights[heaviest] = after
        # Where the goal is out of reach, weighing again at once would not bring it nearer.
        self._at_most = min(total, goal)
