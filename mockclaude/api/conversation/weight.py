"""Estimating the memory that requests hold. What several of them share is counted once."""

from ..values import freeze
from .history import History, Message
from .request import Request, Tools

_REQUEST = 6000  # bytes: its record, and its reply's keys in the ledger
_LINK = 1000  # with its message's digests
_VALUE = 100  # what Python adds to a short string, a number or a list
_COPIES = 3  # a message is kept parsed, frozen, and as its client wrote it
_END_OF_A_SMALL_NUMBER = b"\0\0\0"  # in the frozen form, each short value has one, as its length or as itself


def weight_of(value: object) -> int:
    """Of JSON, or bytes."""
    if isinstance(value, bytes):
        return len(value)
    return _thawed(freeze(value))


def _thawed(frozen: bytes) -> int:
    return len(frozen) + _VALUE * frozen.count(_END_OF_A_SMALL_NUMBER)


class Scale:
    """The requests that have been put on it, the parts that they hold, and the `total` in bytes."""

    def __init__(self) -> None:
        self.total = 0
        self._parts: set[Request | History | Message | Tools] = set()

    def __contains__(self, part: object) -> bool:
        return part in self._parts

    def add(self, request: Request) -> None:
        if request in self._parts:
            return
        self._parts.add(request)
        self.total += _REQUEST + weight_of(request.small_fields())

        if request.tools not in self._parts:
            self._parts.add(request.tools)
            self.total += _COPIES * weight_of(request.tools.raw)
        self._add_message(request.system)
        for link in request.history.backwards():
            if link in self._parts:
                break
            self._parts.add(link)
            self.total += _LINK
            self._add_message(link.message)

    def _add_message(self, message: Message) -> None:
        if message not in self._parts:
            self._parts.add(message)
            self.total += _thawed(message.key) + (_COPIES - 1) * len(message.key)
