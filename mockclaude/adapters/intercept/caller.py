"""Which line of the user's code sent a request."""

import os
import sys
import sysconfig
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import FrameType

_NOT_THE_USERS = (str(Path(__file__).parents[2]) + os.sep, sysconfig.get_path("stdlib") + os.sep, "<frozen")


def locate_caller() -> str | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if _is_the_users(name := frame.f_code.co_filename):
            with suppress(OSError):  # a test may have deleted its working directory
                name = _as_shown(name, os.getcwd())
            return f"{name}:{frame.f_lineno}, in {frame.f_code.co_name}"
        frame = frame.f_back
    return None


@lru_cache(maxsize=1024)
def _is_the_users(name: str) -> bool:
    return not name.startswith(_NOT_THE_USERS) and "-packages" not in name and Path(name).parent.name != "bin"


@lru_cache(maxsize=64)
def _as_shown(name: str, folder: str) -> str:
    return str(Path(name).relative_to(folder)) if Path(name).is_relative_to(folder) else name
