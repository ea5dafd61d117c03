"""Threads, tasks and a pool's jobs that are still running when their test has ended.

Each belongs to the `Span` in which it was started. Once that has ended, its requests are late, unless it is a worker,
which serves later tests. `callers` tells the two apart.
"""

import atexit
import os
import sys
import time
from collections.abc import Callable, Sized
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import partial, wraps
from threading import Thread, current_thread, local
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from ...checks.findings import Finding, describe
from ...checks.report import format_report
from ...checks.rule import hit
from ...checks.user_code import OUR_THREADS
from .callers import is_a_worker
from .environment import NOWHERE_HOST
from .patching import Method


class Span:
    """A test, or the `with` block of a double."""

    def __init__(self, name: str | None = None) -> None:
        running = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]
        self.name = name or running or "a double's `with` block"
        self.has_ended = False

    def end(self) -> None:
        self.has_ended = True
        _take_stock()


class _Backlog:
    """What a `ThreadPool` of multiprocessing has yet to finish. Its jobs have no futures."""

    def __init__(self, pool: Any) -> None:
        self._results = pool._cache
        self._threads = pool._pool

    def done(self) -> bool:
        if not any(thread.is_alive() for thread in self._threads):  # it was terminated
            return True
        return all(hasattr(result, "ready") and result.ready() for result in list(self._results.values()))


SpanOf = Callable[[], Span | None]
Work = Any  # a thread, a task, the future of an executor's job, or a `_Backlog`

outlived = False  # whether any work may have outlived its span
_spans: WeakKeyDictionary[Work, Span] = WeakKeyDictionary()
_job = local()  # of a pool's thread. A context variable would not do: `asyncio.to_thread` brings its own context
_submitting = ContextVar("submitting", default=False)
_late: list[Finding] = []


def current_task() -> Any:
    with suppress(KeyError, AttributeError, RuntimeError):  # asyncio is not imported, or not running
        return sys.modules["asyncio"].current_task()
    return None


def unfinished() -> list[Work]:
    """What is still running, of the spans that have ended."""
    found = []
    for reference in _spans.keyrefs():
        work = reference()
        if work is not None and _spans[work].has_ended and not _is_done(work):
            found.append(work)
    return found


def _take_stock() -> None:
    global outlived
    outlived = bool(unfinished())


def _is_done(work: Work) -> bool:
    if isinstance(work, Thread):
        return not work.is_alive()
    if isinstance(work, Future | _Backlog):
        return work.done()
    return bool(work.done() or work.get_loop().is_closed())


# Noting who started what


def noting_threads(span_of: SpanOf, original: Method) -> Method:
    @wraps(original)
    def start(thread: Thread, *arguments: Any, **options: Any) -> Any:
        if thread.name != OUR_THREADS and not _submitting.get():  # a pool's threads serve every test
            _note(thread, span_of())
        return original(thread, *arguments, **options)

    return start


def noting_tasks(span_of: SpanOf, original: Method) -> Method:
    @wraps(original)
    def create_task(*arguments: Any, **options: Any) -> Any:
        task = original(*arguments, **options)
        _note(task, span_of())
        return task

    return create_task


def noting_jobs(span_of: SpanOf, original: Method) -> Method:
    @wraps(original)
    def submit(pool: Any, function: Method, /, *arguments: Any, **options: Any) -> Any:
        span = span_of()
        if span is None or type(pool).__name__ == "InterpreterPoolExecutor":  # that one pickles its jobs
            return original(pool, function, *arguments, **options)

        token = _submitting.set(True)
        try:
            future = original(pool, partial(_run_job, span, function, *arguments, **options))
        finally:
            _submitting.reset(token)
        _note(future, span)
        return future

    return submit


def noting_pool_jobs(span_of: SpanOf, original: Method) -> Method:
    """For a method of multiprocessing's `ThreadPool`, whose first argument is `func`."""

    @wraps(original)
    def submit(pool: Any, func: Method, *arguments: Any, **options: Any) -> Any:
        span = span_of()
        if span is None:
            return original(pool, func, *arguments, **options)
        job = partial(_run_job, span, func)
        backlog = _Backlog(pool)
        vars(job)["backlog"] = backlog  # so it is remembered for as long as the pool holds the job
        _note(backlog, span)
        return original(pool, job, *arguments, **options)

    return submit


def noting_lazy_pool_jobs(span_of: SpanOf, original: Method) -> Method:
    """`imap` over something that may never end is a worker, which later tests may feed."""
    noting = noting_pool_jobs(span_of, original)

    @wraps(original)
    def imap(pool: Any, func: Method, iterable: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(iterable, Sized):
            return noting(pool, func, iterable, *arguments, **options)
        return original(pool, func, iterable, *arguments, **options)

    return imap


def _run_job(span: Span, function: Method, /, *arguments: Any, **options: Any) -> Any:
    _job.running = (span, sys._getframe())
    try:
        return function(*arguments, **options)
    finally:
        _job.running = None


def _note(work: Work, span: Span | None) -> None:
    if span is not None:
        with suppress(TypeError):  # a subclass may not be hashable
            _spans[work] = span


# Telling a late request


def ended_span() -> Span | None:
    """The span of the work that is running here, if it has ended and the work is not a worker."""
    span, root = _running_work()
    if span is None or not span.has_ended:
        return None
    if is_a_worker(root):
        return None
    return span


def _running_work() -> tuple[Span | None, FrameType | None]:
    """Its span, and its outermost frame where that is not the thread's."""
    task = current_task()
    if task is not None:
        return _spans.get(task), getattr(task.get_coro(), "cr_frame", None)
    running: tuple[Span, FrameType] | None = getattr(_job, "running", None)
    if running:
        return running
    with suppress(TypeError):
        return _spans.get(current_thread()), None
    return None, None


# Reporting


def report_late(span: Span, host: str, origin: str | None) -> Finding:
    if host == NOWHERE_HOST:  # the base URL that its test's double had set
        host = "Claude"
    finding = describe(hit("request-after-test", test=span.name, host=host), origin=origin)
    _late.append(finding)
    return finding


def take_late(patience: float = 0) -> list[Finding]:
    """The late requests so far. It first waits, up to `patience` seconds, for work that Python would wait for."""
    deadline = time.monotonic() + patience
    for work in unfinished():
        left = max(0, deadline - time.monotonic())
        if isinstance(work, Thread) and not work.daemon:
            work.join(left)
        elif isinstance(work, Future):
            with suppress(Exception):
                work.exception(left)
    taken = list(_late)
    del _late[: len(taken)]
    return taken


@atexit.register
def _tell_the_rest() -> None:
    if _late:
        print(format_report(_late), file=sys.stderr)
