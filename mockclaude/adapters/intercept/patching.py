"""Replacing methods of other libraries: now if they are loaded, or else as soon as they are."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

Method = Callable[..., Any]
Patch = tuple[str, str, Callable[[Method], Method]]  # a class, its method, and what wraps that


def patch_modules(patches: ExitStack, table: Mapping[str, Sequence[Patch]]) -> None:
    """`table` has the patches for each module. None is imported, and all are undone with `patches`."""
    waiting = {}
    for name, entries in table.items():
        if (module := sys.modules.get(name)) is None:
            waiting[name] = entries
        else:
            _apply(patches, module, entries)
    if waiting:
        finder = _Finder(waiting, patches)
        sys.meta_path.insert(0, finder)
        patches.callback(finder.stop)


def wrapped(wrap: Callable[[Method], Method], original: Method) -> Method:
    """One wrapper serves every test. A proxy, as tracing libraries install, would pass for the function inside it."""
    return _wrapped_function(wrap, original) if type(original) is FunctionType else wrap(original)


@lru_cache(maxsize=256)
def _wrapped_function(wrap: Callable[[Method], Method], original: Method) -> Method:
    return wrap(original)


def _apply(patches: ExitStack, module: ModuleType, entries: Iterable[Patch]) -> None:
    """Every test pays for dozens of these, and `unittest.mock.patch` takes several times as long over each."""
    replaced: list[tuple[type, str, Any]] = []
    patches.callback(_undo, replaced)
    for class_name, name, wrap in entries:
        owner = getattr(module, class_name, None)
        if isinstance(owner, type) and (original := getattr(owner, name, None)):  # versions differ in what they have
            replaced.append((owner, name, vars(owner).get(name)))
            setattr(owner, name, wrapped(wrap, original))


def _undo(replaced: list[tuple[type, str, Any]]) -> None:
    for owner, name, own in reversed(replaced):
        if own is None:  # it was inherited
            delattr(owner, name)
        else:
            setattr(owner, name, own)


class _Finder:
    def __init__(self, waiting: dict[str, Sequence[Patch]], patches: ExitStack) -> None:
        self._waiting, self._patches = waiting, patches

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in self._waiting and self in sys.meta_path:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) and spec.loader:
                    spec.loader = _Loader(spec.loader, self._loaded)  # type: ignore[assignment]
                    return spec
        return None

    def _loaded(self, module: ModuleType) -> None:
        _apply(self._patches, module, self._waiting.pop(module.__name__, ()))

    def stop(self) -> None:
        self._waiting.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)


class _Loader:
    def __init__(self, loader: Any, loaded: Callable[[ModuleType], None]) -> None:
        self._loader, self._loaded = loader, loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._loaded(module)
