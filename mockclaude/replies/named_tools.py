"""The tools that automatic replies were told to call, and whether any request has declared them."""

from collections.abc import Iterable

from ..api.conversation.request import Request
from .realism import did_you_mean
from .server_tools.samples import usable

_MOST_REMEMBERED = 1000


class NamedTools:
    """There is one for a whole run: a server's sessions share it, and so does a double after a reset."""

    def __init__(self, names: Iterable[str]) -> None:
        self.undeclared = set(names)
        self._declared: set[str] = set()
        self._any_request = False

    def note(self, request: Request) -> None:
        if self.undeclared:
            self._any_request = True
            declared = [*request.declared_tools(), *usable(request)]
            self.undeclared.difference_update(declared)
            if len(self._declared) < _MOST_REMEMBERED:
                self._declared.update(declared)

    def mistyped(self) -> list[str]:
        return [
            f"automatic replies were to call {name!r}, but no request declared that tool"
            + did_you_mean(name, sorted(self._declared))
            for name in (sorted(self.undeclared) if self._any_request else ())
        ]
