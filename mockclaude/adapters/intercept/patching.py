"""Replacing functions of other libraries: now if they are loaded, or else as soon as they are."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from threading import RLock
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

Method = Callable[..., Any]
Wrap = Callable[[Method], Method]
Patch = tuple[str, str, Wrap]  # a class, or "" for the module itself; its function; and what wraps that

_lock = RLock()
_wrappers: WeakSet[Method] = WeakSet()


class Patches:
    """Patches by module, which are in force while anything needs them. No module is imported for their sake.

    Every wrapper must do nothing of its own when nobody is intercepting: someone else's patch may keep it in place.
    """

    def __init__(self, table: Mapping[str, Sequence[Patch]], is_still_needed: Callable[[], bool] = bool) -> None:
        self._table = table
        self._is_still_needed = is_still_needed
        self._users = 0
        self._is_in_force = False
        self._awaited: set[str] = set()
        self._replaced: dict[tuple[Any, str, Method], Any] = {}  # what each wrapper took the place of

    @contextmanager
    def in_force(self) -> Iterator[None]:
        with _lock:
            self._users += 1
            self._is_in_force = True
        try:
            self._apply_all()  # every time, since undoing a user's patch can take ours with it
            yield
        finally:
            with _lock:
                self._users -= 1
                if not self._users and not self._is_still_needed():
                    self._undo()

    def _apply_all(self) -> None:
        for name in self._table:
            module = sys.modules.get(name)
            if module is not None:
                self._apply(name, module)
            elif name not in self._awaited:
                self._await(name)
        if self._awaited:
            _keep_import_hooks()

    def _await(self, name: str) -> None:
        import wrapt

        def on_import(module: ModuleType) -> None:
            self._awaited.discard(name)
            self._apply(name, module)

        self._awaited.add(name)
        wrapt.register_post_import_hook(on_import, name)

    def _apply(self, module_name: str, module: ModuleType) -> None:
        with _lock:
            if not self._is_in_force:
                return
            for class_name, name, wrap in self._table[module_name]:
                owner = _owner(module, class_name)
                original = getattr(owner, name, None)  # versions differ in what they have
                if owner is None or original is None:
                    continue
                is_function = type(original) is FunctionType  # a tracer's proxy would pass for the function inside it
                if is_function and original in _wrappers:
                    continue
                wrapper = _wrapper_of(wrap, original) if is_function else wrap(original)
                _wrappers.add(wrapper)
                self._replaced[owner, name, wrapper] = vars(owner).get(name)
                setattr(owner, name, wrapper)

    def _undo(self) -> None:
        self._is_in_force = False
        for (owner, name, wrapper), own in reversed(list(self._replaced.items())):
            if vars(owner).get(name) is not wrapper:
                continue  # someone else's is on top, and will put ours back
            del self._replaced[owner, name, wrapper]
            if own is None:  # it was inherited
                delattr(owner, name)
            else:
                setattr(owner, name, own)


def _owner(module: ModuleType, class_name: str) -> Any:
    if not class_name:
        return module
    owner = getattr(module, class_name, None)
    if not isinstance(owner, type):  # a test may have put a mock in its place
        return None
    return getattr(owner, "_baseclass", owner)  # vcrpy's stand-in names the class that it hides


@lru_cache(maxsize=256)
def _wrapper_of(wrap: Wrap, original: Method) -> Method:
    """One wrapper serves every test."""
    return wrap(original)


def _keep_import_hooks() -> None:
    """wrapt installs its finder once, and pytester puts `sys.meta_path` back after a test."""
    from wrapt.importer import ImportHookFinder

    if not any(isinstance(finder, ImportHookFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, ImportHookFinder())
