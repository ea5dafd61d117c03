"""Reading the stack for whether a request comes from a worker.

A thread or a process that outlives its test may be a worker: a loop that takes jobs, which later tests may give it.
Nothing marks one, so it is told by the loops that its request is sent from. Any doubt counts for it, since to refuse a
worker would fail a correct program.

    a loop of a library, around the user's code     a worker: a server, a scheduler, a pool or an event loop
    `for`, over something that may never end        a worker
    `for`, over a range or a list                   only if it takes a job itself, as with `queue.get()`
    `while`                                         only if it, or a function that it calls, takes a job
"""

import ast
import gc
import linecache
import re
import sys
from collections.abc import Iterable, Iterator, Sized
from functools import lru_cache
from inspect import getattr_static
from types import FrameType

from ...checks.user_code import OUR_PACKAGES, is_the_users, package_of

Loop = ast.For | ast.AsyncFor | ast.While

# Their loops only retry, or follow a redirect.
_CLIENTS = ("anthropic", "httpx", "httpx2", "requests", "urllib3", "urllib", "aiohttp", "botocore")
_RETRIERS = ("tenacity", "backoff", "stamina")
_TAKES_JOBS = re.compile(
    r"(^|_)(get|pop|popleft|popitem|next|take|fetch|pull|recv|receive|read|readline|accept|select|poll|acquire|clear"
    r"|wait_for|notify|notify_all|set_result|q|(de)?queue|inbox|mailbox|channel|jobs?|tasks?|work|pending|todo)(_|$)",
    re.IGNORECASE,
)
_MAKE_A_COLLECTION = ("range", "list", "tuple", "sorted", "reversed", "items", "keys", "values", "split", "splitlines")
_PASS_ITEMS_ON = ("enumerate", "zip")


def is_a_worker(root: FrameType | None = None) -> bool:
    """Whether the caller is inside a loop that takes jobs. Frames further out than `root` do not count."""
    is_around_users_code = False
    callees_take_jobs = False  # as in `while True: self.step()`
    for frame in _frames_up_to(root):
        package = package_of(frame)
        if package in _RETRIERS:
            continue
        if package in (*OUR_PACKAGES, *_CLIENTS) and not is_around_users_code:
            continue

        is_users = is_the_users(frame.f_code.co_filename)
        for loop in _loops_around(frame):
            if is_around_users_code and not is_users:
                return True
            if _takes_jobs(loop, frame, callees_take_jobs):
                return True
        if is_users:
            is_around_users_code = True
            callees_take_jobs = callees_take_jobs or _speak_of_jobs(frame.f_code.co_names)
    return False


def _frames_up_to(root: FrameType | None) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        if frame is root:
            return
        frame = frame.f_back


def _loops_around(frame: FrameType) -> Iterator[Loop]:
    """The loops of the frame's function that are repeating its current line."""
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    for loop in _loops_in(source):
        first = loop.lineno
        if not isinstance(loop, ast.While):
            first = loop.body[0].lineno
        last = loop.body[-1].end_lineno or first
        if frame.f_code.co_firstlineno <= loop.lineno and first <= (frame.f_lineno or 0) <= last:
            yield loop


@lru_cache(maxsize=64)
def _loops_in(source: str) -> list[Loop]:
    # Python 3.11's parser fails if a finalizer, or a thread that one lets run, parses meanwhile.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # the file has been edited since it was imported
        return []
    finally:
        if was_collecting:
            gc.enable()
    return [node for node in ast.walk(tree) if isinstance(node, Loop)]


def _takes_jobs(loop: Loop, frame: FrameType, callees_take_jobs: bool) -> bool:
    if isinstance(loop, ast.While):
        return callees_take_jobs or _speak_of_jobs(_names_in(loop))
    if not _must_end(loop.iter, frame):
        return True
    return _speak_of_jobs(_methods_that_wait(loop))


def _speak_of_jobs(names: Iterable[str]) -> bool:
    return any(_TAKES_JOBS.search(name) for name in names)


def _names_in(loop: Loop) -> Iterator[str]:
    for node in ast.walk(loop):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield node.attr


def _methods_that_wait(loop: Loop) -> Iterator[str]:
    """Those with no positional argument, which tells `queue.get(timeout=1)` from `settings.get("model")`."""
    for node in ast.walk(loop):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not node.args:
            yield node.func.attr


def _must_end(iterable: ast.expr, frame: FrameType) -> bool:
    if isinstance(iterable, ast.List | ast.Tuple | ast.Set | ast.ListComp | ast.Constant):
        return True
    if isinstance(iterable, ast.Subscript):
        return isinstance(iterable.slice, ast.Slice)
    if isinstance(iterable, ast.Call):
        function = ast.unparse(iterable.func).rpartition(".")[2]
        if function in _PASS_ITEMS_ON:
            return any(_must_end(argument, frame) for argument in iterable.args)
        return function in _MAKE_A_COLLECTION
    return isinstance(_value_of(iterable, frame), Sized)


def _value_of(expression: ast.expr, frame: FrameType) -> object:
    """Of a name or an attribute, without running any of the user's code. None for anything else."""
    if isinstance(expression, ast.Name):
        return frame.f_locals.get(expression.id, frame.f_globals.get(expression.id))
    if isinstance(expression, ast.Attribute):
        return getattr_static(_value_of(expression.value, frame), expression.attr, None)
    return None
