"""How a command ended, read from its exit status and what it wrote. `endings.py` does the same for this process.

To exit with an error is to give up cleanly. It is a crash only if the output shows an error that nobody meant.
"""

import re
import signal
from itertools import pairwise
from pathlib import PurePath

from ..checks.user_code import is_the_users, line_of
from .endings import CLIENTS, LOOK_UPS, Ending, Nature, is_made_up
from .step import Step

_FATAL_SIGNALS = {128 + getattr(signal, name): name for name in ("SIGSEGV", "SIGILL", "SIGFPE")}
_PYTHON_FRAME = re.compile(r'^[ |]*File "(.+)", line (\d+), in (.+)\n(?:[ |]+(?!File ")(.*)\n)?', re.MULTILINE)
_PYTHON_ERROR = re.compile(r"^(?:[ |]*\| )?([A-Za-z_][\w.]*)(?:: (.*))?$", re.MULTILINE)
_PYTHON_ACCIDENTS = re.compile(
    r"(Attribute|Index|Key|Name|Recursion|Runtime|Type|UnboundLocal|Unicode\w+|Value|ZeroDivision)Error"
    r"|json\.decoder\.JSONDecodeError|StopIteration"
)
_STANDARD_LIBRARY = re.compile(r"(?!.*-packages)(<frozen|.*[/\\]([Ll]ib[/\\]python[\d.]+t?|Lib)[/\\])")
# What other runtimes write about such an error.
_ACCIDENTS = re.compile(
    "|".join(
        [
            r"TypeError: (Cannot (read|set|destructure|convert) |.* is not (a function|iterable)).*",  # JavaScript
            r"(ReferenceError: |RangeError: Maximum call|SyntaxError: .*JSON).*",
            r"panic: (runtime error|interface conversion): .*",  # Go
            r"(index out of bounds: |called `Option::unwrap\(\)` on a `None`).*",  # Rust
            r"java\.[\w.]+\.(NullPointer|\w*IndexOutOfBounds|ClassCast|NoSuchElement)Exception.*",
            r"System\.(NullReference|IndexOutOfRange|ArgumentOutOfRange|InvalidCast)Exception.*",
            r"[^:\n]{0,200}\((NoMethodError|JSON::ParserError)\)",  # Ruby
        ]
    )
)
_PLACE = re.compile(r"([^\s():]+\.(?:[cm]?[jt]sx?|go|rs|java|kt|cs|rb)):(?:line )?(\d+)")
_LONGEST_MESSAGE = 200
_FEW_ATTEMPTS = 10


def ending_in(status: int, errors: str, step: Step | None) -> Ending:
    """For a command that failed. `errors` is its standard error."""
    if status in _FATAL_SIGNALS:
        return Ending(Nature.CRASH, _FATAL_SIGNALS[status], None, step)
    errors = errors.replace("\r\n", "\n")
    found = _python_crash(errors, step) or _other_crash(errors, step)
    return found or Ending(Nature.GAVE_UP, f"the exit status {status}", None, step)


def _python_crash(errors: str, step: Step | None) -> Ending | None:
    _, _, last = errors.rpartition("Traceback (most recent call last):\n")
    frames = list(_PYTHON_FRAME.finditer(last))
    outside = [frame for frame in frames if not _STANDARD_LIBRARY.match(frame[1])]
    error = _PYTHON_ERROR.search(last, frames[-1].end(3)) if outside else None
    if error is None or not _PYTHON_ACCIDENTS.fullmatch(error[1]):
        return None
    while len(outside) > 1 and outside[-1][3] in LOOK_UPS:
        outside.pop()
    path, _, _, source = outside[-1].groups()
    is_meant = re.search(r"(^|: )raise\b", source or "")
    if is_meant or not CLIENTS.isdisjoint(PurePath(path.partition("-packages")[2]).parts):
        return None

    text = error[0].lstrip(" |").removeprefix("json.decoder.")[:_LONGEST_MESSAGE]
    apps = [frame for frame in outside if is_the_users(frame[1])] or outside
    line = line_of(apps[-1][1], int(apps[-1][2]), apps[-1][3])
    called = [call["name"] for call in step.calls] if step else []
    is_in_a_tool = any(frame[3] in called for frame in frames)
    if is_in_a_tool or (error[1] == "KeyError" and is_made_up([(error[2] or "").strip("'")], step)):
        return Ending(Nature.TOOL_ERROR, text, line, step)
    return Ending(Nature.CRASH, text, line, step)


def _other_crash(errors: str, step: Step | None) -> Ending | None:
    error = _ACCIDENTS.search(errors)
    if error is None or "Traceback (most recent call last)" in errors:
        return None
    places = [*_PLACE.finditer(errors, error.start()), *_PLACE.finditer(errors, 0, error.start())]
    if places and "anthropic" in places[0][1].lower() and "node_modules" in places[0][1]:
        return None
    line = None
    for place in places:
        if not re.search(r"node_modules|/src/runtime/|/rustc/|/gems/", place[1]):
            line = line_of(place[1].removeprefix("//"), int(place[2]), "").removesuffix(", in ")
            break
    return Ending(Nature.CRASH, error[0].strip()[:_LONGEST_MESSAGE], line, step)


def ending_at_the_timeout(step: Step | None) -> Ending:
    """A command that was still backing off may have had a limit which it had yet to reach."""
    times = []
    attempt = step
    while attempt and attempt.has_failed:
        times.append(attempt.arrived_at)
        attempt = attempt.after
    gaps = [later - earlier for later, earlier in pairwise(times)]
    is_backing_off = bool(gaps) and (len(gaps) < _FEW_ATTEMPTS or gaps[0] > 2 * gaps[len(gaps) // 2])
    return Ending(Nature.WAITING if is_backing_off else Nature.STUCK, "", None, step)
