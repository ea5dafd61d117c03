"""How a run of the app, or a turn of it, ended when it did not return.

Giving up cleanly is correct, so most exceptions are no fault. One is a crash only if nobody meant it: it is one of
Python's own, and the innermost line outside the standard library is no `raise`. The SDK's errors are never crashes.
"""

import dis
import os
import sysconfig
from asyncio import CancelledError
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from types import CodeType, TracebackType
from typing import Any, NamedTuple

from ..checks.user_code import OUR_PACKAGES, is_the_users, line_of, package_of
from .step import Step
from .values import leaves_of

# Their errors are how a failure of the API reaches the app.
CLIENTS = frozenset({"anthropic", "httpx", "httpx2", "httpcore", "httpcore2", "botocore", "aiobotocore"})
LOOK_UPS = ("__getitem__", "__getattr__", "__missing__")  # these raise for their caller, as a dict would
_ACCIDENTS = (ArithmeticError, AttributeError, LookupError, NameError, RuntimeError, TypeError, ValueError)
_RAN_OUT = (StopIteration, StopAsyncIteration)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_LONGEST_MESSAGE = 200


class Nature(Enum):
    CRASH = auto()
    GAVE_UP = auto()
    TOOL_ERROR = auto()  # a tool's exception got out
    ASSERTION = auto()  # the test's own code objected
    STUCK = auto()  # it was stopped, and would never have ended
    WAITING = auto()  # it was stopped in a wait that may have had an end


class Ending(NamedTuple):
    nature: Nature
    text: str  # such as "IndexError: list index out of range"
    line: str | None
    step: Step | None  # the last before it
    compared: Sequence[Any] = ()  # the two sides of a failed assertion


class Stuck(BaseException):
    """The watchdog's. It is no `Exception`, so that an app lets it through."""

    def __init__(self, line: str | None = None, *, has_a_limit: bool = False) -> None:
        self.line = line
        self.has_a_limit = has_a_limit


@dataclass
class Cast:
    """Whose code is whose."""

    test: CodeType | None = None
    senders: set[CodeType] = field(default_factory=set)  # all that was on the stack when a request was sent
    is_app_in_the_tests_file: bool = False
    tools: set[CodeType] = field(default_factory=set)
    injected: list[BaseException] = field(default_factory=list)

    def is_the_test(self, code: CodeType) -> bool:
        """With its comprehensions and lambdas."""
        if self.test is None or code.co_filename != self.test.co_filename:
            return False
        return code is self.test or code.co_qualname.startswith(f"{self.test.co_qualname}.<locals>.<")

    def is_beside_the_test(self, code: CodeType) -> bool:
        if self.test is None:
            return False
        return code.co_filename == self.test.co_filename or os.path.basename(code.co_filename) == "conftest.py"

    def is_the_apps(self, code: CodeType) -> bool:
        if not is_the_users(code.co_filename) or self.is_the_test(code):
            return False
        return self.is_app_in_the_tests_file or not self.is_beside_the_test(code)


def ending_of(error: BaseException, step: Step | None, cast: Cast) -> Ending:
    """Of a group of exceptions, the worst."""
    if isinstance(error, BaseExceptionGroup):
        endings = [ending_of(inner, step, cast) for inner in error.exceptions]
        return min(endings, key=lambda ending: ending.nature.value)
    if isinstance(error, Stuck):
        nature = Nature.WAITING if error.has_a_limit else Nature.STUCK
        return Ending(nature, "", error.line, step)
    trace = _entries(error.__traceback__)
    return Ending(_nature(error, trace, step, cast), _describe(error), _line(trace, cast), step, _compared(trace))


def _nature(error: BaseException, trace: list[TracebackType], step: Step | None, cast: Cast) -> Nature:
    if isinstance(error, CancelledError):  # it has to get out, even from a tool
        return Nature.GAVE_UP
    codes = [entry.tb_frame.f_code for entry in trace]
    if error in cast.injected or not cast.tools.isdisjoint(codes):
        return Nature.TOOL_ERROR
    outside = [entry for entry in trace if not _is_standard(entry.tb_frame.f_code)]
    if not outside:
        return Nature.GAVE_UP
    while len(outside) > 1 and outside[-1].tb_frame.f_code.co_name in LOOK_UPS:
        outside.pop()
    innermost = outside[-1]
    if _is_the_tests_own(error, innermost, codes, cast):
        return Nature.ASSERTION

    if not _is_an_accident(error) or _is_a_raise(innermost) or _is_a_clients_or_ours(innermost):
        return Nature.GAVE_UP
    if package_of(trace[-1].tb_frame) == "unittest":  # a mock has run out of what the test gave it
        return Nature.GAVE_UP
    if isinstance(error, KeyError) and is_made_up(error.args, step):
        return Nature.TOOL_ERROR
    return Nature.CRASH


def _is_the_tests_own(error: BaseException, innermost: TracebackType, codes: Collection[CodeType], cast: Cast) -> bool:
    if cast.test is None:
        return False
    code = innermost.tb_frame.f_code
    is_inside_the_app = any(each in cast.senders and cast.is_the_apps(each) for each in codes)
    if cast.is_the_test(code) or package_of(innermost.tb_frame) == "_pytest":
        return True
    if cast.is_beside_the_test(code):
        return not (cast.is_app_in_the_tests_file and is_inside_the_app)
    return isinstance(error, AssertionError) and not is_inside_the_app and not _is_a_clients_or_ours(innermost)


def _is_an_accident(error: BaseException) -> bool:
    """A library's own class, such as a validation error, is raised on purpose."""
    is_pythons = type(error).__module__ in ("builtins", "json.decoder")
    return is_pythons and isinstance(error, _ACCIDENTS + _RAN_OUT)


def is_made_up(keys: Sequence[object], step: Step | None) -> bool:
    """Whether a key is a value of a call that no script has, as the id of an order that does not exist."""
    if not (step and step.beat and step.beat.reply and step.beat.reply.automatic):
        return False
    values = list(leaves_of([call["input"] for call in step.calls]))
    return any(isinstance(key, str | int) and key in values for key in keys)


def _entries(trace: TracebackType | None) -> list[TracebackType]:
    entries = []
    while trace:
        entries.append(trace)
        trace = trace.tb_next
    return entries


def _is_standard(code: CodeType) -> bool:
    name = code.co_filename
    return name.startswith((_STANDARD_LIBRARY, "<frozen")) and "-packages" not in name


def _is_a_clients_or_ours(entry: TracebackType) -> bool:
    return package_of(entry.tb_frame) in CLIENTS | OUR_PACKAGES


def _is_a_raise(entry: TracebackType) -> bool:
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"


def _describe(error: BaseException) -> str:
    try:
        message, _, _ = str(error).partition("\n")
    except Exception:  # the app's own `__str__`
        message = ""
    return f"{type(error).__name__}: {message[:_LONGEST_MESSAGE]}".removesuffix(": ")


def _line(trace: list[TracebackType], cast: Cast) -> str | None:
    """The app's innermost, or else the innermost outside the standard library."""
    apps = [entry for entry in trace if cast.is_the_apps(entry.tb_frame.f_code)]
    others = [entry for entry in trace if not _is_standard(entry.tb_frame.f_code)]
    for entry in reversed(apps or others):
        code = entry.tb_frame.f_code
        return line_of(code.co_filename, entry.tb_lineno, code.co_name)
    return None


def _compared(trace: list[TracebackType]) -> Sequence[Any]:
    """The arguments of unittest's `assertEqual`. pytest gives those of an `assert` to the plugin."""
    for entry in trace:
        names = entry.tb_frame.f_locals
        if package_of(entry.tb_frame) == "unittest" and "first" in names and "second" in names:
            return names["first"], names["second"]
    return ()
