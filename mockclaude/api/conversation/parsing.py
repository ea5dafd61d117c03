"""Parsing a request's body, without parsing again the messages that it repeats from a recent one."""

import os
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

from pydantic_core import from_json

from ..values import as_dict, as_list, dumps, freeze, to_bytes
from .history import History, Message

_OPENING = b'"messages":['
_MOST_BRANCHES = 32  # conversations that take turns
_SHORT_BODY = 4096  # parsed sooner than searched
_MOST_IN_TRAILS = 2 << 20  # bytes
_STAND_IN = os.urandom(8).hex()  # no client can send it


class _Trail(NamedTuple):
    """The messages that a recent body repeated. The next of its conversation is likely to begin with them all."""

    wire: bytes
    messages: list[Any]
    end: ref[History]


class BodyParser:
    def __init__(self, root: History) -> None:
        self._root = root
        self._wire_forms: WeakKeyDictionary[Message, bytes] = WeakKeyDictionary()
        self._forks: WeakKeyDictionary[History, tuple[ref[History], ...]] = WeakKeyDictionary()  # earlier children
        self._trails: list[_Trail] = []  # the newest first

    def parse(self, body: bytes) -> Any:
        """The same value, or the same ValueError, as parsing all of it."""
        start = body.find(_OPENING) if len(body) > _SHORT_BODY else -1
        if start >= 0:
            start += len(_OPENING)
            known, end = self._known_messages(body, start)
            with suppress(ValueError):  # an error's position must come from the whole body
                parsed = _parse(b'%b"%b",%b' % (body[:start], _STAND_IN.encode(), body[end:])) if known else None
                messages = as_list(as_dict(parsed).get("messages"))
                if messages[:1] == [_STAND_IN]:  # otherwise the opening was some other list's
                    messages[:1] = known
                    return parsed
        return _parse(body)

    def _known_messages(self, body: bytes, start: int) -> tuple[list[Any], int]:
        """Those that the body holds from `start` on, and where they end."""
        trail, link = self._trail_in(body, start)
        known, offset = list(trail.messages), start + len(trail.wire)
        while child := link.latest_child():
            wire = self._wire_of(child.message)
            if not (wire and body.startswith(wire, offset)):
                if not (child := self._other_branch(link, body, offset)):
                    break
                wire = self._wire_of(child.message)
            known.append(child.message.raw)
            offset, link = offset + len(wire), child
        self._root.expect(known, link)
        if known and offset - start <= _MOST_IN_TRAILS:
            self._keep(_Trail(body[start:offset], known, ref(link)), in_place_of=trail)
        return known, offset

    def _keep(self, trail: _Trail, in_place_of: _Trail) -> None:
        trails = [trail, *(each for each in self._trails if each is not in_place_of and each.end())][:_MOST_BRANCHES]
        while sum(len(each.wire) for each in trails) > _MOST_IN_TRAILS:
            trails.pop()
        self._trails = trails

    def _trail_in(self, body: bytes, start: int) -> tuple[_Trail, History]:
        for trail in self._trails:
            if body.startswith(trail.wire, start) and (link := trail.end()):
                return trail, link
        return _Trail(b"", [], ref(self._root)), self._root

    def _wire_of(self, message: Message) -> bytes:
        return self._wire_forms.get(message) or self._wire_forms.setdefault(message, _wire(message))

    def _other_branch(self, fork: History, body: bytes, offset: int) -> History | None:
        earlier = [each() for each in self._forks.get(fork, ())]
        children = dict.fromkeys(child for child in (fork.latest_child(), *earlier) if child)
        self._forks[fork] = tuple(map(ref, children))[:_MOST_BRANCHES]
        for child in children:
            if (wire := self._wire_of(child.message)) and body.startswith(wire, offset):
                fork.latest_child = ref(child)
                return child
        return None


def _parse(data: bytes) -> Any:
    """pydantic's parser words its errors as the API's does, and has the nesting limit built in."""
    return from_json(data, allow_inf_nan=False)


def _wire(message: Message) -> bytes:
    """The message as SDKs write it, with the comma after it. One from a file may be what no body can hold."""
    with suppress(ValueError):
        data = to_bytes(dumps(message.raw))
        if freeze(_parse(b"[[%b]]" % data)[0][0]) == message.key:  # nested as deeply as in a body
            return data + b","
    return b""
