"""Parsing a request's body, without parsing again the messages that it repeats from a recent one.

A body in a long conversation is nearly all old messages. So the parser walks down the tree of histories, comparing the
body's bytes with each message as an SDK would write it. What matches is cut out, a stand-in takes its place, and only
the remainder is parsed. Bytes that are written any other way match nothing, and are parsed in full.

To spare even the walk, it keeps a *trail* for each recent conversation: all the bytes that matched last time.
"""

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
_MOST_IN_TRAILS = 2 * 1024 * 1024  # bytes
_STAND_IN = os.urandom(8).hex()  # no client can send it


class _Trail(NamedTuple):
    """The messages that a recent body repeated. The next of its conversation is likely to begin with them all."""

    wire: bytes
    messages: list[Any]
    end: ref[History]


class BodyParser:
    """Parses the bodies whose messages go into the tree under `root`."""

    def __init__(self, root: History) -> None:
        self._root = root
        self._wire_forms: WeakKeyDictionary[Message, bytes] = WeakKeyDictionary()
        self._forks: WeakKeyDictionary[History, tuple[ref[History], ...]] = WeakKeyDictionary()  # earlier children
        self._trails: list[_Trail] = []  # the newest first

    def parse(self, body: bytes) -> Any:
        """The same value, or the same ValueError, as parsing all of it."""
        if len(body) > _SHORT_BODY:
            parsed = self._parse_what_is_new(body)
            if parsed is not None:
                return parsed
        return _parse(body)

    def _parse_what_is_new(self, body: bytes) -> Any:
        """None if the whole body has to be parsed."""
        opening = body.find(_OPENING)
        if opening < 0:
            return None
        start = opening + len(_OPENING)
        known, end = self._known_messages(body, start)
        if not known:
            return None

        shortened = b'%b"%b",%b' % (body[:start], _STAND_IN.encode(), body[end:])
        try:
            parsed = _parse(shortened)
        except ValueError:  # an error's position must come from the whole body
            return None

        messages = as_list(as_dict(parsed).get("messages"))
        if messages[:1] != [_STAND_IN]:  # the opening was some other list's
            return None
        messages[:1] = known
        return parsed

    def _known_messages(self, body: bytes, start: int) -> tuple[list[Any], int]:
        """Those that the body holds from `start` on, and where they end."""
        trail, link = self._trail_in(body, start)
        known = list(trail.messages)
        offset = start + len(trail.wire)
        while child := self._child_at(link, body, offset):
            known.append(child.message.raw)
            offset += len(self._wire_of(child.message))
            link = child

        self._root.expect(known, link)
        if known and offset - start <= _MOST_IN_TRAILS:
            longer = _Trail(body[start:offset], known, ref(link))
            self._keep(longer, in_place_of=trail)
        return known, offset

    def _child_at(self, link: History, body: bytes, offset: int) -> History | None:
        """The child whose message the body holds at `offset`."""
        latest = link.latest_child()
        if latest is None:
            return None
        if self._is_at(latest.message, body, offset):
            return latest
        return self._other_branch(link, body, offset)

    def _is_at(self, message: Message, body: bytes, offset: int) -> bool:
        wire = self._wire_of(message)
        return bool(wire) and body.startswith(wire, offset)

    def _keep(self, trail: _Trail, in_place_of: _Trail) -> None:
        trails = [trail]
        for other in self._trails:
            if other is not in_place_of and other.end():
                trails.append(other)

        del trails[_MOST_BRANCHES:]
        while sum(len(each.wire) for each in trails) > _MOST_IN_TRAILS:
            trails.pop()
        self._trails = trails

    def _trail_in(self, body: bytes, start: int) -> tuple[_Trail, History]:
        for trail in self._trails:
            if body.startswith(trail.wire, start):
                link = trail.end()
                if link:
                    return trail, link
        return _Trail(b"", [], ref(self._root)), self._root

    def _wire_of(self, message: Message) -> bytes:
        wire = self._wire_forms.get(message)
        if wire is None:
            wire = _wire(message)
            self._wire_forms[message] = wire
        return wire

    def _other_branch(self, fork: History, body: bytes, offset: int) -> History | None:
        children: list[History] = []
        earlier = [reference() for reference in self._forks.get(fork, ())]
        for child in (fork.latest_child(), *earlier):
            if child and child not in children:
                children.append(child)
        self._forks[fork] = tuple(map(ref, children[:_MOST_BRANCHES]))

        for child in children:
            if self._is_at(child.message, body, offset):
                fork.latest_child = ref(child)
                return child
        return None


def _parse(data: bytes) -> Any:
    """pydantic's parser words its errors as the API's does, and has the nesting limit built in."""
    return from_json(data, allow_inf_nan=False)


def _wire(message: Message) -> bytes:
    """The message as SDKs write it, with the comma after it. Empty for one from a file that no body can hold."""
    with suppress(ValueError):
        data = to_bytes(dumps(message.raw))
        [[read_back]] = _parse(b"[[%b]]" % data)  # nested as deeply as in a body
        if freeze(read_back) == message.key:
            return data + b","
    return b""
