"""The time that cache entries and threads live by."""

import time

_FROZEN_AT = 1_767_225_600.0  # 2026-01-01: any fixed time gives the same bytes on every run


class Clock:
    """Stands still in tests, and runs in a standalone server. Either can be moved on."""

    def __init__(self, real_time: bool) -> None:
        self._real_time = real_time
        self._offset = 0.0

    def now(self) -> float:
        return (time.time() if self._real_time else _FROZEN_AT) + self._offset

    def advance(self, seconds: float) -> None:
        if not 0 <= seconds <= 1e9 - self._offset:
            raise ValueError(f"the clock moves forward, by at most a billion seconds in all; got {seconds!r}")
        self._offset += seconds
