"""Seeing tools run, and what the app returns, through `sys.setprofile`.

Theory of operation
-------------------
A function is taken for a tool if it has the tool's name and is given the call's values. Failing that, the plain run
shows which it is: the innermost of the user's functions that is given those values, and returns the result that the app
then sends. Such a function may serve all tools, and may turn a call down, so it counts as a run only if it returns the
same again.

An exception from the profiler lands inside the function that is starting, which is how a tool is made to fail.

A profiler slows everything, so it is on only from a reply that needs watching until the next request.
"""

import dis
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import CO_GENERATOR, getargvalues
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ...api.blocks import text_of
from ...api.values import Json, read_json
from ...checks.user_code import OUR_PACKAGES, is_the_users, locate_caller, package_of
from ..endings import CLIENTS, Cast
from ..step import Step, ToolRun
from ..values import leaves_of, words_of

_CONSTANTS = {"true", "false", "null", "none"}  # JSON spells them out

_installed: list["Profiler"] = []


class _Returned(NamedTuple):
    """A function that was given a call's values, and the words of what it returned."""

    call: Json
    code: CodeType
    words: set[str]


class Profiler:
    """That of one trial. `misfire` is called as a tool starts, and may raise."""

    def __init__(self, cast: Cast, plain: "Profiler | None", misfire: Callable[[Step, FrameType], None]) -> None:
        self._cast = cast
        self._misfire = misfire
        self._is_learning = plain is None
        self._named: dict[CodeType, str] = plain._named if plain else {}
        self._learnt: list[_Returned] = plain._learnt if plain else []

        self._step: Step | None = None  # whose reply the app is working on
        self._calls: list[Json] = []
        self._names: set[str] = set()
        self._codes: set[int] = set()
        self._outermost: FrameType | None = None
        self._candidates: list[_Returned] = []

    @property
    def tools(self) -> set[CodeType]:
        """Those with a tool's name. One that serves all tools may itself fail on a call that it does not expect."""
        return set(self._named)

    def recognises(self, name: str) -> bool:
        return name in self._named.values() or any(each.call["name"] == name for each in self._learnt)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """New threads always have the profiler, since a pool keeps them from one reply to the next."""
        is_free = threading.getprofile() is None
        if is_free:
            threading.setprofile(_on_event_in_a_thread)
        _installed.append(self)
        try:
            yield
        finally:
            _installed.remove(self)
            self.rest()
            if is_free:
                threading.setprofile(None)

    def rest(self) -> None:
        self._step = None
        self._outermost = None
        if sys.getprofile() == self._on_event and threading.current_thread() is threading.main_thread():
            sys.setprofile(None)

    def note_reply(self, step: Step, outermost: FrameType | None) -> None:
        if self._is_learning and step.parent:
            self._learn(step.parent)
        self._calls = step.calls
        needs_tools = self._calls and (self._is_learning or _may_run_twice(step) or _is_in_trouble(step))
        needs_outcome = outermost and not self._calls and step.blocks
        if not (needs_tools or needs_outcome):
            return

        self._step = step
        self._outermost = outermost
        self._names = {call["name"] for call in self._calls}
        self._codes = {id(each.code) for each in self._learnt if each.call["name"] in self._names}
        if sys.getprofile() is None:  # or else the user is profiling
            sys.setprofile(self._on_event)

    def _learn(self, step: Step) -> None:
        for call in step.calls:
            result = step.result_for(call)
            if result is None or result.get("is_error") or call["name"] in self._named.values():
                continue
            text = text_of(result.get("content"))
            sent = [words_of(text) - _CONSTANTS, words_of(read_json(text), keys=True) - _CONSTANTS]
            for returned in self._candidates:  # the innermost is the first to return
                if returned.call["id"] == call["id"] and returned.words in sent:
                    self._learnt.append(returned)
                    break
        self._candidates = []

    def _on_event(self, frame: FrameType, event: str, value: Any) -> None:
        """This runs for every call of every function, so the cheapest tests come first."""
        if event == "call":
            if self._calls and self._step and (frame.f_code.co_name in self._names or self._is_learnt(frame)):
                self._on_start(self._step, frame)
        elif event == "return" and self._step:
            if frame is self._outermost:
                self._on_outcome(self._step, frame, value)
            elif self._calls and (self._is_learning or self._is_learnt(frame)):
                self._on_return(self._step, frame, value)

    def _is_learnt(self, frame: FrameType) -> bool:
        return id(frame.f_code) in self._codes  # to hash a code object is slow

    def _on_start(self, step: Step, frame: FrameType) -> None:
        code = frame.f_code
        is_resumed = frame.f_lineno != code.co_firstlineno
        if is_resumed or not _may_be_a_tool(frame):
            return
        if frame.f_back and self._cast.is_the_test(frame.f_back.f_code) and self._cast.senders - {self._cast.test}:
            return  # the test works out what to expect

        if call := self._call_by_name(frame):
            self._named[code] = call["name"]
            self._misfire(step, frame)
            step.tool_runs.append(ToolRun(call, locate_caller(frame.f_back) or step.line))
        elif self._learnt_for(step, frame):
            self._misfire(step, frame)

    def _call_by_name(self, frame: FrameType) -> Json | None:
        assert self._step
        calls = [call for call in self._calls if call["name"] == frame.f_code.co_name]
        given = _values_in(frame)
        fitting = [call for call in calls if set(leaves_of(call["input"])) <= given]
        if frame.f_code not in self._named:
            fitting = [call for call in fitting if call["input"] or self._cast.is_the_apps(frame.f_code)]
        elif len(calls) == 1:  # an app may put anything in place of input that it cannot read
            fitting = calls

        done = [run.call["id"] for run in self._step.tool_runs]
        fitting.sort(key=lambda call: (call["id"] in done, -len(call["input"])))
        return next(iter(fitting), None)

    def _learnt_for(self, step: Step, frame: FrameType) -> list[tuple[Json, _Returned]]:
        """The calls that this frame may be running, each with what the function did in the plain run."""
        given = _values_in(frame)
        found = []
        for learnt in self._learnt:
            if learnt.code is frame.f_code and set(leaves_of(learnt.call["input"])) <= given:
                found += [(call, learnt) for call in self._calls if call["name"] == learnt.call["name"]]
        return found

    def _on_return(self, step: Step, frame: FrameType, value: Any) -> None:
        if value is None or not is_the_users(frame.f_code.co_filename):
            return
        if frame.f_code in self._named or not _is_returning(frame):
            return
        if not self._is_learning:
            done = [run.call["id"] for run in step.tool_runs]
            for call, learnt in self._learnt_for(step, frame):
                if call["id"] not in done and call["input"] == learnt.call["input"] and _words(value) == learnt.words:
                    step.tool_runs.append(ToolRun(call, locate_caller(frame.f_back) or step.line))
                    return
        elif self._cast.is_the_apps(frame.f_code) or self._cast.is_beside_the_test(frame.f_code):
            given = _values_in(frame)
            for call in self._calls:
                if set(leaves_of(call["input"])) <= given and (words := _words(value)):
                    self._candidates.append(_Returned(call, frame.f_code, words))

    def _on_outcome(self, step: Step, frame: FrameType, value: Any) -> None:
        if _is_returning(frame) and not frame.f_code.co_flags & CO_GENERATOR:
            step.outcome = value
            step.returned_at = locate_caller(frame)
            self.rest()


def _on_event_in_a_thread(frame: FrameType, event: str, value: Any) -> None:
    """A pool's thread may outlive the trial that started it, so it reports to the one in hand."""
    for profiler in _installed[-1:]:
        profiler._on_event(frame, event, value)


def _is_in_trouble(step: Step) -> bool:
    kind = step.kind
    return step.has_failed or bool(kind and (kind.needs_a_tool_run or kind.leaves_call_unfinished))


def _may_run_twice(step: Step) -> bool:
    """Whether an earlier attempt had these calls too."""
    has_gone_back = step.entry.is_added and not step.is_diverted
    return has_gone_back or bool(step.after and step.after.calls)


def _words(value: object) -> set[str]:
    return words_of(value, keys=True) - _CONSTANTS


def _may_be_a_tool(frame: FrameType) -> bool:
    package = package_of(frame)
    return package not in sys.stdlib_module_names and package not in CLIENTS | OUR_PACKAGES


def _is_returning(frame: FrameType) -> bool:
    """The same event comes when a frame raises, yields or awaits."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("RETURN_VALUE", "RETURN_CONST")


def _values_in(frame: FrameType) -> set[str | float]:
    """Of its arguments. Its `self` may hold the whole conversation."""
    info = getargvalues(frame)
    names = [name for name in (*info.args, info.varargs, info.keywords) if name and name not in ("self", "cls")]
    return set(leaves_of([info.locals.get(name) for name in names]))
