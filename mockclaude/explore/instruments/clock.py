"""Simulated time, so that back-off, `retry-after` and stalls cost nothing.

Theory of operation
-------------------
While the clock `is_fast`, a wait in a thread that has sent a request does not take place. Its length is added to what
`time.monotonic` and `time.time` say, so deadlines are still met. An asyncio loop does the same when it has nothing left
to do but wait for a timer.

The stand-ins are plain functions that do nothing of their own outside a trial, since an app may keep one. They are also
put wherever the user's modules hold the real ones, as after `from time import sleep`.
"""

import asyncio
import datetime
import sys
import threading
import time
from asyncio import BaseEventLoop
from asyncio.selector_events import BaseSelectorEventLoop
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ...checks.user_code import OUR_THREADS, is_the_users, locate_caller, package_of

# How long real work is given to wake a wait, in seconds, before the wait is skipped.
_FOR_A_THREAD = 0.02
_FOR_KNOWN_WORK = 1.0
_MOST_WAITS_FOR_A_THREAD = 10  # after one request. A back-off that polls for cancellation makes thousands

_sleep = time.sleep
_monotonic = time.monotonic
_time = time.time
_event_wait = threading.Event.wait
_run_once = BaseEventLoop._run_once  # type: ignore[attr-defined]
_run_in_executor = BaseEventLoop.run_in_executor

_installed: list["Clock"] = []
_jobs: WeakKeyDictionary[Any, set[Any]] = WeakKeyDictionary()  # by loop: what its executors are working on


class Wait(NamedTuple):
    seconds: float
    line: str | None


class Clock:
    """The time of one trial."""

    def __init__(self) -> None:
        self.is_fast = False
        self.skipped = 0.0
        self.date_shift = 0.0  # only for the wall clock
        self.longest_wait = Wait(0, None)
        self.interruption: BaseException | None = None  # to be raised in place of the next sleep
        self._threads: set[int] = set()
        self._threads_at_the_start = threading.active_count()
        self._waits = 0  # that were skipped since the last request
        self._undoing = ExitStack()

    @contextmanager
    def installed(self) -> Iterator[None]:
        with self._undoing as undoing:
            _installed.append(self)
            undoing.callback(_installed.remove, self)
            for owner, name, real, stand_in in (*_STAND_INS, *_users_bindings(len(sys.modules))):
                if getattr(owner, name, None) is real:  # or else the test has put its own there
                    undoing.enter_context(_replaced(owner, name, stand_in))
            yield

    def note_request(self) -> None:
        self._waits = 0
        if threading.current_thread().name != OUR_THREADS:
            self._threads.add(threading.get_ident())

    def governs_this_thread(self) -> bool:
        if threading.get_ident() not in self._threads or time.sleep is not _fast_sleep:
            return False
        loop = asyncio._get_running_loop()
        if loop:
            return isinstance(loop, BaseSelectorEventLoop)
        trio = sys.modules.get("trio")
        return not (trio and trio.lowlevel.in_trio_run())

    def skip(self, seconds: float, line: str | None = None) -> None:
        self.skipped += seconds
        self._waits += 1
        if seconds > self.longest_wait.seconds:
            self.longest_wait = Wait(seconds, line)

    def change_the_date(self, seconds: float) -> None:
        """`date.today` asks `time.time`, but `datetime.now` must be replaced wherever the user's modules have it."""
        self.date_shift += seconds
        for module in _users_modules(len(sys.modules)):
            for name, value in list(vars(module).items()):
                if value is datetime.datetime:
                    self._undoing.enter_context(_replaced(module, name, _ShiftedDatetime))
                elif value is datetime:
                    self._undoing.enter_context(_replaced(module, name, _shifted_module()))

    def patience(self) -> float:
        if threading.active_count() > self._threads_at_the_start and self._waits < _MOST_WAITS_FOR_A_THREAD:
            return _FOR_A_THREAD
        return 0


@contextmanager
def _replaced(owner: Any, name: str, stand_in: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        if getattr(owner, name, None) is stand_in:
            setattr(owner, name, before)


def _fast_clock() -> Clock | None:
    """If this thread's waits are to be skipped."""
    for clock in _installed[-1:]:
        if clock.is_fast and threading.get_ident() in clock._threads:
            return clock
    return None


def _is_called_by_python_itself() -> bool:
    """As when `subprocess` polls, or a thread is started."""
    package = package_of(sys._getframe(2))
    return package in sys.stdlib_module_names


# The stand-ins


def _fast_sleep(seconds: float) -> None:
    clock = _fast_clock()
    if clock is None or not seconds > 0 or _is_called_by_python_itself():
        return _sleep(seconds)
    if interruption := clock.interruption:
        clock.interruption = None
        raise interruption
    clock.skip(seconds, locate_caller())
    return _sleep(0)


def _fast_monotonic() -> float:
    return _monotonic() + sum(clock.skipped for clock in _installed)


def _fast_time() -> float:
    return _time() + sum(clock.skipped + clock.date_shift for clock in _installed)


def _fast_event_wait(event: threading.Event, timeout: float | None = None) -> bool:
    """A sleep that can be interrupted is often written as one."""
    clock = _fast_clock()
    if clock is None or not timeout or _is_called_by_python_itself():
        return _event_wait(event, timeout)
    if _event_wait(event, min(timeout, clock.patience())):
        return True
    clock.skip(timeout, locate_caller())
    return False


def _fast_run_once(loop: Any) -> None:
    clock = _fast_clock()
    if clock and isinstance(loop, BaseSelectorEventLoop):
        _skip_to_the_next_timer(loop, clock)
    _run_once(loop)


def _skip_to_the_next_timer(loop: Any, clock: Clock) -> None:
    if loop._ready or loop._stopping:
        return
    times = [timer.when() for timer in loop._scheduled if not timer.cancelled()]
    if not times:
        return
    patience = clock.patience()
    has_sockets = len(loop._selector.get_map()) > 1  # beside the one that wakes it
    if has_sockets or _jobs.get(loop):
        patience = _FOR_KNOWN_WORK
    if loop._selector.select(min(patience, min(times) - loop.time())):  # it leaves what it finds for the loop
        return
    seconds = min(times) - loop.time()
    if seconds > clock.longest_wait.seconds:
        clock.skip(seconds, _waiting_line(loop))
    elif seconds > 0:
        clock.skip(seconds)


def _waiting_line(loop: Any) -> str | None:
    """The innermost line of the user's that any task is waiting in."""
    lines = []
    for task in asyncio.all_tasks(loop):
        waiting: Any = task.get_coro()
        depth = 0
        while frame := getattr(waiting, "cr_frame", None):
            depth += 1
            if is_the_users(frame.f_code.co_filename):
                lines.append((depth, locate_caller(frame)))
            waiting = waiting.cr_await
    return max(lines, default=(0, None))[1]


def _noting_jobs(loop: Any, *arguments: Any, **options: Any) -> Any:
    future = _run_in_executor(loop, *arguments, **options)
    jobs = _jobs.setdefault(loop, set())
    jobs.add(future)
    future.add_done_callback(jobs.discard)
    return future


_STAND_INS: tuple[tuple[Any, str, Any, Any], ...] = (
    (time, "sleep", _sleep, _fast_sleep),
    (time, "monotonic", _monotonic, _fast_monotonic),
    (time, "time", _time, _fast_time),
    (threading.Event, "wait", _event_wait, _fast_event_wait),
    (BaseEventLoop, "_run_once", _run_once, _fast_run_once),
    (BaseEventLoop, "run_in_executor", _run_in_executor, _noting_jobs),
)
_BY_ID = {id(real): stand_in for owner, _, real, stand_in in _STAND_INS if owner is time}


class _LikeDatetime(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, datetime.datetime)


class _ShiftedDatetime(datetime.datetime, metaclass=_LikeDatetime):
    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        return datetime.datetime(*arguments, **options)

    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> Any:
        return datetime.datetime.fromtimestamp(time.time(), tz)

    @classmethod
    def utcnow(cls) -> Any:
        return cls.now(datetime.UTC).replace(tzinfo=None)


def _shifted_module() -> ModuleType:
    module = ModuleType("datetime")
    vars(module).update(vars(datetime), datetime=_ShiftedDatetime)
    return module


# Where the user's code holds the real functions. It is searched again whenever the number of modules has changed.


@lru_cache(maxsize=1)
def _users_modules(count: int) -> list[ModuleType]:
    modules = []
    for module in list(sys.modules.values()):
        if type(module) is ModuleType:
            path = vars(module).get("__file__")
            if isinstance(path, str) and is_the_users(path):
                modules.append(module)
    return modules


@lru_cache(maxsize=1)
def _users_bindings(count: int) -> list[tuple[Any, str, Any, Any]]:
    """Globals, and the defaults of arguments, as in `def retry(call, sleep=time.sleep)`."""
    bindings: list[tuple[Any, str, Any, Any]] = []
    for module in _users_modules(count):
        for name, value in list(vars(module).items()):
            if id(value) in _BY_ID:
                bindings.append((module, name, value, _BY_ID[id(value)]))
        for function in _functions_in(module):
            defaults = function.__defaults__ or ()
            if any(id(value) in _BY_ID for value in defaults):
                fast = tuple(_BY_ID.get(id(value), value) for value in defaults)
                bindings.append((function, "__defaults__", defaults, fast))
            keywords = function.__kwdefaults__ or {}
            if any(id(value) in _BY_ID for value in keywords.values()):
                by_name = {name: _BY_ID.get(id(value), value) for name, value in keywords.items()}
                bindings.append((function, "__kwdefaults__", keywords, by_name))
    return bindings


def _functions_in(module: ModuleType) -> Iterator[FunctionType]:
    for value in list(vars(module).values()):
        members = [value]
        if issubclass(type(value), type):
            members = list(vars(value).values())
        yield from (member for member in members if type(member) is FunctionType)
