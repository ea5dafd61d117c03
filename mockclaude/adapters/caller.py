"""Which line of the user's code sent a request."""

import os
import sys
import sysconfig
from pathlib import Path
from types import FrameType

_NOT_THE_USERS = (str(Path(__file__).parent.parent) + os.sep, sysconfig.get_path("stdlib") + os.sep, "<frozen")


def locate_caller() -> str | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        name = frame.f_code.co_filename
        if not name.startswith(_NOT_THE_USERS) and "-packages" not in name and Path(name).parent.name != "bin":
            path = Path(name)
            shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
            return f"{shown}:{frame.f_lineno}, in {frame.f_code.co_name}"
        frame = frame.f_back
    return None
