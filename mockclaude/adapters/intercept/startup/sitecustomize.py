"""The start-up hook of a Python child. Its folder is first on the child's PYTHONPATH, so `site` runs it.

It waits for an HTTP library to be imported, and only then imports mockclaude. Any Python from 3.6 may run it, with or
without mockclaude, so it keeps to old syntax, imports nothing that is not loaded already, and never prints.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LIBRARIES = ("http.client", "httpx", "httpx2", "urllib3", "botocore", "aiohttp", "anthropic", "mockclaude")


class _Finder:
    """Finds the libraries as the other finders would, and sees that `_intercept` follows each."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _LIBRARIES or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if not hasattr(finder, "find_spec"):
                continue
            spec: Any = finder.find_spec(name, path, target)
            if spec is None:
                continue
            if hasattr(spec.loader, "exec_module"):
                spec.loader = _Loader(spec.loader)
            return spec
        return None


class _Loader:
    """Stands in for a library's loader until that has run."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if not _is_importing_a_library():
            _intercept()


def _is_importing_a_library() -> bool:
    """A module that is half imported can be neither used nor patched."""
    frame: Any = sys._getframe()
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_code.co_name == "<module>" and package in _LIBRARIES:
            return True
        frame = frame.f_back
    return False


def _intercept() -> None:
    if _finder not in sys.meta_path:
        return
    sys.meta_path.remove(_finder)
    try:
        from mockclaude.adapters.intercept import spawned

        spawned.intercept()
    except Exception:  # this Python has no mockclaude, or cannot run it
        return


def _run_the_hidden_one() -> None:
    """Python imports only the first `sitecustomize` on its path, and the user or the system may have one."""
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)  # the import that is running this file expects to find one


_finder = _Finder()
sys.meta_path.insert(0, _finder)
if any(name in sys.modules for name in _LIBRARIES):
    _intercept()
if __name__ == "sitecustomize":  # a child of `multiprocessing` runs this file by its path
    _run_the_hidden_one()
