"""What watches an app in this process, with no help from it: a clock, a profiler and a watchdog."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import current_thread
from types import CodeType, FrameType
from typing import Protocol

from ...checks.user_code import OUR_THREADS, is_the_users
from ..endings import Cast, Ending, ending_of
from ..kinds.kind import Effect
from ..step import Step
from .clock import Clock
from .profiler import Profiler
from .watchdog import Watchdog

_A_DAY = 86_400
_LEAST_PATIENCE = 3.0  # seconds
_PATIENCE_FOR_A_PLAIN_RUN = 120.0


class User(Protocol):
    """Whoever can cancel a turn."""

    def cancel_when_it_waits(self) -> None: ...

    def cancel_in_a_tool(self, frame: FrameType) -> bool:
        """Returns whether it could, unless it raises."""


class Instruments:
    """Those of one trial. `plain` are the plain run's, and `test` is the code of the test that drives the app."""

    def __init__(self, plain: "Instruments | None" = None, test: CodeType | None = None) -> None:
        self.cast = Cast(test)
        self.clock = Clock()
        self.profiler: Profiler = Profiler(self.cast, plain.profiler if plain else None, self._misfire)
        self.user: User | None = None
        self._seconds = 0.0
        self._is_installed = False
        self._has_had_a_detour = False
        self._waiting: list[Step] = []  # that have failed or been struck, and have no sequel yet
        patience = _PATIENCE_FOR_A_PLAIN_RUN
        if plain:
            patience = _LEAST_PATIENCE + 10 * plain._seconds
        self._watchdog = Watchdog(patience)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """For all of a run, with whatever sets it up."""
        self._is_installed = True
        try:
            with self.clock.installed(), self.profiler.installed():
                yield
        finally:
            self._is_installed = False

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """For the part of a run in which the app works. It is stopped with `Stuck` if it makes no headway."""
        start = time.perf_counter()
        try:
            with self._watchdog.watching():
                yield
        finally:
            self.profiler.rest()
            self.clock.is_fast = False
            self._seconds += time.perf_counter() - start

    def ending_of(self, error: BaseException, step: Step | None) -> Ending:
        self.cast.tools = self.profiler.tools
        return ending_of(error, step, self.cast)

    def note_request(self) -> None:
        self._watchdog.reset()
        self.profiler.rest()
        self.clock.note_request()

    def note_reply(self, step: Step) -> None:
        if not self._is_installed:  # the double has outlived its trial
            return
        # Only a wait that follows a failure is skipped. Any other may be for a thread, a child or a database.
        self._waiting = [each for each in self._waiting if each.sequel is None and not _is_mended(each, step)]
        if step.has_failed or step.is_diverted or (step.kind and step.kind.needs_a_tool_run):
            self._waiting.append(step)
        self.clock.is_fast = bool(self._waiting)

        if current_thread().name != OUR_THREADS:  # or else it came over a socket
            outermost = self._outermost_of_the_app()
            if self._has_had_a_detour and not step.is_diverted:  # no oracle can say what the outcome should be
                outermost = None
            self.profiler.note_reply(step, outermost)
        if step.kind and step.kind.effect is Effect.DETOUR:
            self._has_had_a_detour = True
        if step.kind and step.kind.days:
            self.clock.change_the_date(step.kind.days * _A_DAY)
        if step.kind and step.kind.cancels == "stream" and self.user:
            self.user.cancel_when_it_waits()

    def _outermost_of_the_app(self) -> FrameType | None:
        """Its return value is the outcome. On the way, this notes whose code is sending."""
        cast = self.cast
        users = []
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code is not cast.test:
            if is_the_users(frame.f_code.co_filename):
                users.append(frame)
            frame = frame.f_back
        codes = [each.f_code for each in users]
        cast.senders.update(codes)
        if codes and cast.is_beside_the_test(codes[0]) and not cast.is_the_test(codes[0]):
            cast.is_app_in_the_tests_file = True
        if cast.test is None:  # the host has the outcome itself
            return None
        for each in reversed(users):
            if cast.is_the_apps(each.f_code):
                return each
        return None

    def _misfire(self, step: Step, frame: FrameType) -> None:
        """A tool is about to start. What this raises, it raises there."""
        kind = step.kind
        if kind is None or step.has_misfired:
            return
        if kind.tool_raises and not _catches_everything(frame.f_code):
            step.has_misfired = True
            self.cast.injected.append(kind.tool_raises())
            raise self.cast.injected[-1]
        if kind.cancels == "tool" and self.user:
            step.has_misfired = True
            step.has_misfired = self.user.cancel_in_a_tool(frame)


def _is_mended(failed: Step, later: Step) -> bool:
    """Whether the later step has the reply that a scripted failure was in place of."""
    return failed.place._replace(attempt=1) == later.place._replace(attempt=1)


def _catches_everything(code: CodeType) -> bool:
    """An exception at its very start would be outside its `try`."""
    return "Exception" in code.co_names or "BaseException" in code.co_names
