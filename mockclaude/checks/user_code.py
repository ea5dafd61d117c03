"""Telling the user's code from a library's, so that a finding can name their line."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import FrameType

OUR_THREADS = "mockclaude"  # the name of every thread that we start
OUR_PACKAGES = frozenset({"mockclaude", "pytest_mockclaude"})

_NOT_THE_USERS = (
    str(Path(__file__).parents[1]) + os.sep,
    str(Path(__file__).parents[2] / "plugin" / "pytest_mockclaude") + os.sep,  # in a checkout
    sysconfig.get_path("stdlib") + os.sep,
    "<frozen",
)


@lru_cache(maxsize=4096)
def is_the_users(filename: str) -> bool:
    if filename.startswith(_NOT_THE_USERS) or "-packages" in filename:
        return False
    return Path(filename).parent.name != "bin"


def package_of(frame: FrameType) -> str:
    """The top-level package of the code that runs in the frame."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def users_frames(frame: FrameType | None = None) -> Iterator[FrameType]:
    """From `frame` outwards. By default, from the caller."""
    frame = frame or sys._getframe()
    while frame is not None:
        if is_the_users(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def locate_caller(frame: FrameType | None = None) -> str | None:
    """The innermost line of the user's code that is running."""
    for found in users_frames(frame):
        return line_of(found.f_code.co_filename, found.f_lineno, found.f_code.co_name)
    return None


def line_of(filename: str, number: int, function: str) -> str:
    """Such as "agent.py:93, in ask"."""
    with suppress(OSError):  # a test may have deleted its working directory
        filename = _as_shown(filename, os.getcwd())
    return f"{filename}:{number}, in {function}"


@lru_cache(maxsize=64)
def _as_shown(filename: str, folder: str) -> str:
    path = Path(filename)
    if path.is_relative_to(folder):
        return str(path.relative_to(folder))
    return filename
