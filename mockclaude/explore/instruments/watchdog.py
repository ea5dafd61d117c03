"""Stopping an app that makes no headway, wherever it is."""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import perf_counter
from types import FrameType

from ...checks.user_code import OUR_THREADS, locate_caller, package_of
from ..endings import Stuck

_SIGNAL = getattr(signal, "SIGURG", None)  # by default it is ignored, and SIGALRM is pytest-timeout's
_SECONDS_TO_UNWIND = 1.0


class Watchdog:
    """Raises `Stuck` in the thread that it watches, after `patience` seconds with no request."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._deadline = 0.0
        self._is_watching = False
        self._first: Stuck | None = None

    def reset(self) -> None:
        self._deadline = perf_counter() + self._patience

    @contextmanager
    def watching(self) -> Iterator[None]:
        """An app may swallow the exception, or wrap it, so it is raised again at the end."""
        self.reset()
        self._first = None
        ended = threading.Lock()
        ended.acquire()
        with ExitStack() as stack:
            stop = self._raise_in_a_thread
            if _SIGNAL and threading.current_thread() is threading.main_thread():  # a signal also ends a blocking call
                stack.callback(signal.signal, _SIGNAL, signal.signal(_SIGNAL, self._on_signal))
                stop = self._send_signal
            stack.callback(ended.release)
            arguments = (ended, stop, threading.get_ident())
            threading.Thread(target=self._watch, args=arguments, name=OUR_THREADS, daemon=True).start()
            self._is_watching = True
            try:
                yield
            finally:
                self._is_watching = False
                if self._first:
                    raise self._first

    def _watch(self, ended: threading.Lock, stop: Callable[[int], None], thread: int) -> None:
        while not ended.acquire(timeout=max(0, self._deadline - perf_counter())):
            if perf_counter() >= self._deadline and self._is_watching:
                self._first = self._first or _stuck_in(sys._current_frames()[thread])
                self._deadline = perf_counter() + _SECONDS_TO_UNWIND
                stop(thread)

    def _send_signal(self, thread: int) -> None:
        assert _SIGNAL
        signal.pthread_kill(thread, _SIGNAL)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._is_watching and self._first:
            raise Stuck

    def _raise_in_a_thread(self, thread: int) -> None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Stuck))


def _stuck_in(frame: FrameType) -> Stuck:
    """A wait that has a limit, and that the clock could not skip, proves nothing."""
    package = package_of(frame)
    has_a_limit = package in ("threading", "selectors", "queue") and frame.f_locals.get("timeout") is not None
    is_foreign = package in ("trio", "uvloop") or frame.f_code.co_name == "run_until_complete"
    is_a_real_sleep = frame.f_code.co_name == "_fast_sleep" and frame.f_locals.get("clock") is None
    return Stuck(locate_caller(frame), has_a_limit=has_a_limit or is_foreign or is_a_real_sleep)
