"""Giving a subprocess a server, where the double has none. It is started only when a subprocess is."""

import os
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any

from . import claims
from .environment import NOWHERE, proxy_exemption
from .patching import wrapped

_ARGUMENTS_AHEAD_OF_ENV = 10
_POPEN: Any = subprocess.Popen  # a test may have put a mock in its place


def _with_server(original: Callable[..., None]) -> Callable[..., None]:
    @wraps(original)
    def __init__(process: Any, *given: Any, **named: Any) -> None:
        claim = claims.current()
        variables = os.environ if named.get("env") is None else named["env"]
        if claim and claim.lend_server and len(given) <= _ARGUMENTS_AHEAD_OF_ENV:
            ours = {name: x for name, x in variables.items() if isinstance(x, str) and x.startswith(NOWHERE)}
            if ours and (url := claim.lend_server()):
                pointed = {name: url + value.removeprefix(NOWHERE) for name, value in ours.items()}
                named["env"] = {**variables, **pointed, **proxy_exemption(variables)}
        original(process, *given, **named)

    return __init__


def patch_subprocess(patches: ExitStack) -> None:
    if isinstance(_POPEN, type):
        popen: Any = _POPEN
        patches.callback(setattr, popen, "__init__", popen.__init__)
        popen.__init__ = wrapped(_with_server, popen.__init__)
