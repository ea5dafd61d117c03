"""A forked child has a copy of each double, whose findings and recordings would die with it. So it asks its parent."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Lock, Thread, local
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

from ...api.http import Forward, HttpRequest, Progress, Response
from .stragglers import OUR_THREADS

_shared: "WeakValueDictionary[int, ForkSafe]" = WeakValueDictionary()
_forking = local()
forked_at: FrameType | None = None  # in a child, the frames from here outwards are its parent's


class ForkSafe(partial[Any]):
    """A function that runs in the process where it was made. Its arguments and its result must pickle.

    With `also_in_child`, a child runs its own copy too: a plugin may fork for each test, and judge it there.
    """

    also_in_child: bool

    def __new__(cls, function: Callable[..., Any], *, also_in_child: bool = False) -> "ForkSafe":
        self = super().__new__(cls, function)
        self.also_in_child = also_in_child
        _shared[id(self)] = self
        return self

    def redirect(self, function: Callable[..., Any]) -> None:
        self.__setstate__((function, (), {}, vars(self)))  # type: ignore[attr-defined]


class _Parent:
    """A child's end of the pipe."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe
        self._lock = Lock()

    def call(self, key: int, own_copy: Callable[..., Any] | None, *arguments: Any) -> Any:
        if own_copy:
            own_copy(*arguments)
        located = [each.located() if isinstance(each, HttpRequest) else each for each in arguments]
        with self._lock:
            self._pipe.send((key, located))
            result, ticket = self._pipe.recv()
        if ticket:
            result.on_progress = partial(self._report, ticket)
        return result

    def _report(self, ticket: int, progress: Progress) -> None:
        # The garbage collector may close a stream in the middle of another call, which holds the lock.
        if progress.closed and self._lock.locked():
            return
        with suppress(EOFError, OSError):  # the parent has ended
            self.call(ticket, None, progress)


def _answer_child(pipe: Any, functions: dict[int, Callable[..., Any]]) -> None:
    with pipe, suppress(EOFError, OSError):  # the child has ended
        while True:
            key, arguments = pipe.recv()
            result = functions[key](*arguments)
            if isinstance(result, Forward):
                from .. import relay

                result = relay.send(result, whole=True)
            ticket = None
            if isinstance(result, Response) and result.on_progress:
                ticket = id(result.on_progress)
                functions[ticket] = result.on_progress
                result.on_progress = None
            pipe.send((result, ticket))


def _before() -> None:
    _forking.functions = dict(_shared)
    if _forking.functions:
        from multiprocessing import Pipe

        _forking.ends = Pipe()


def _after_in_parent() -> None:
    functions = vars(_forking).pop("functions")
    if functions:
        ours, theirs = vars(_forking).pop("ends")
        theirs.close()
        Thread(target=_answer_child, args=(ours, functions), name=OUR_THREADS, daemon=True).start()


def _after_in_child() -> None:
    global forked_at
    forked_at = sys._getframe().f_back
    functions = vars(_forking).pop("functions")
    if functions:
        theirs, ours = vars(_forking).pop("ends")
        theirs.close()
        parent = _Parent(ours)
        for key, function in functions.items():
            own_copy = None
            if function.also_in_child:
                own_copy = partial(function.func, *function.args)
            function.redirect(partial(parent.call, key, own_copy))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child)
