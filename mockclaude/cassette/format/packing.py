"""Values as a cassette stores them: long text in pieces, and what came before as a reference.

A reference names the *place* of the first copy. A hash of the content would change with each edit of a shared prompt,
and a running number with each test that is added, and either would touch every exchange that refers to it.

The keys of an object are visited in sorted order, here and in `unpacking`. So "earlier" means the same to both, even
after a formatter has sorted the file.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...api.stand_ins import SEED_LENGTH, is_sealed_field, is_stand_in
from ...api.values import Json, as_dict, digest, dumps, freeze
from .layout import KEYS, SAME, STAND_IN, TEXT, Place, escape, pointer_to
from .pieces import fits_one_line, pieces_of

_SHORTEST_SHARED = 100  # characters of JSON. A shorter value reads better than a reference to it
_SHORTEST_RUN = 160  # characters of text
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]+=*")


class _Piece(NamedTuple):
    """Where a piece of text was seen."""

    place: Place
    pieces: list[str]  # of the whole text
    position: int


class _Run(NamedTuple):
    """Pieces in a row that an earlier text has too."""

    first: _Piece
    length: int  # in pieces


@dataclass
class _Seen:
    """What can be referred to."""

    values: dict[bytes, Place] = field(default_factory=dict)  # by `_key_of`
    pieces: dict[str, _Piece] = field(default_factory=dict)


class Packer:
    """Packs the requests and responses of one file, in order."""

    def __init__(self) -> None:
        self._in_file = _Seen()
        self._by_test: defaultdict[tuple[str, ...], _Seen] = defaultdict(_Seen)
        self._in_test = _Seen()  # of the test that is being packed

    def pack(self, side: Json, base: Json | None, place: Place, test: tuple[str, ...]) -> Json:
        """A request or a response, as it is stored.

        Args:
            base: What it inherits. Only the differences are stored.
            place: The exchange's name, and "request" or "response".
            test: The test that it belongs to.
        """
        self._in_test = self._by_test[test]
        return self._object(side, base or {}, place)

    def _value(self, value: Any, base: Any, place: Place) -> Any:
        if not isinstance(value, str | dict | list):
            return value
        if isinstance(value, str):
            if is_stand_in(value):
                seed = value[:SEED_LENGTH]
                return {STAND_IN: [seed, len(value)]}
            if fits_one_line(value):
                return value

        key = _key_of(value, place)
        if key:
            earlier = self._find(key, place)
            if earlier:
                return {SAME: pointer_to(earlier)}

        packed: Any
        if isinstance(value, str):
            packed = self._text(value, place)
        elif isinstance(value, dict):
            packed = self._object(value, as_dict(base), place)
        else:
            packed = []
            for index, item in enumerate(value):
                item_place = (*place, str(index))
                packed.append(self._value(item, None, item_place))

        if key:
            self._remember_value(key, place)
        return packed

    def _remember_value(self, key: bytes, place: Place) -> None:
        self._in_test.values.setdefault(key, place)
        if _is_common(place):
            self._in_file.values.setdefault(key, place)

    def _find(self, key: bytes, place: Place) -> Place | None:
        if not _is_common(place):
            return None
        return self._in_test.values.get(key) or self._in_file.values.get(key)

    def _object(self, value: Json, base: Json, place: Place) -> Json:
        changed = {}  # the keys that are not inherited, by their names in the file
        for key in value:
            is_inherited = key in base and _same(base[key], value[key])
            if not is_inherited:
                changed[escape(key)] = key

        # The members are written in their own order, though they are visited in sorted order.
        packed: Json = dict.fromkeys(changed)
        for name in sorted(changed):
            key = changed[name]
            packed[name] = self._value(value[key], base.get(key), (*place, name))

        keys = list(value)
        if keys != _implied_keys(changed, base, place):
            packed[KEYS] = keys
        return packed

    def _text(self, text: str, place: Place) -> Json | str:
        if _is_opaque(text, place):
            return text
        pieces = pieces_of(text)
        if not _is_request(place):
            return {TEXT: pieces}

        items = self._with_runs(pieces)
        self._remember_pieces(pieces, place)
        return {TEXT: items}

    def _remember_pieces(self, pieces: list[str], place: Place) -> None:
        # Within a test the latest text is the best guess, as a transcript grows with each call.
        # Going backwards leaves a piece that repeats with its first position.
        for position in reversed(range(len(pieces))):
            piece = pieces[position]
            self._in_test.pieces[piece] = _Piece(place, pieces, position)
        for piece in pieces:
            self._in_file.pieces.setdefault(piece, self._in_test.pieces[piece])

    def _with_runs(self, pieces: list[str]) -> list[str | Json]:
        """The pieces, with each long run that an earlier text has as a reference."""
        items: list[str | Json] = []
        start = 0
        while start < len(pieces):
            run = self._longest_run(pieces, start)
            if run and _is_worth_a_reference(run):
                items.append(_reference_to_run(run))
                start += run.length
            else:
                items.append(pieces[start])
                start += 1
        return items

    def _longest_run(self, pieces: list[str], start: int) -> _Run | None:
        longest: _Run | None = None
        for seen in (self._in_test, self._in_file):
            first = seen.pieces.get(pieces[start])
            if first is None:
                continue
            length = run_length(pieces, start, first.pieces, first.position)
            if longest is None or length > longest.length:
                longest = _Run(first, length)
        return longest


def _implied_keys(changed: dict[str, str], base: Json, place: Place) -> list[str]:
    """The keys that a reader gives an object that does not list them: the inherited ones, then the new ones."""
    names = list(changed)
    if _is_input(place):
        # A formatter may sort the file's keys, and a tool's input is streamed as text, in which their order shows.
        names.sort()
    keys = list(base)
    for name in names:
        key = changed[name]
        if key not in base:
            keys.append(key)
    return keys


def run_length(items: list[Any], start: int, earlier: list[Any], position: int) -> int:
    """For how many items two lists agree, from `start` in one and `position` in the other."""
    most = min(len(items) - start, len(earlier) - position)
    for count in range(most):
        if items[start + count] != earlier[position + count]:
            return count
    return most


def _is_worth_a_reference(run: _Run) -> bool:
    start = run.first.position
    pieces = run.first.pieces[start : start + run.length]
    characters = sum(len(piece) for piece in pieces)
    return characters >= _SHORTEST_RUN


def _reference_to_run(run: _Run) -> Json:
    start = run.first.position
    end = start + run.length
    total = len(run.first.pieces)
    reference: Json = {SAME: pointer_to(run.first.place)}
    if start > 0:
        reference["from"] = _from_nearer_end(start, total)
    if end < total:
        reference["to"] = _from_nearer_end(end, total)
    return reference


def _from_nearer_end(position: int, total: int) -> int:
    """So that an edit to the bulk of a template does not move the place where its endings differ."""
    if position > total // 2:
        return position - total
    return position


def _key_of(value: Any, place: Place) -> bytes | None:
    """What finds an equal value. None for one that is not worth sharing."""
    is_frame = len(place) == 3 and not isinstance(value, str)  # such as `body`, whose fields are shared one by one
    if is_frame:
        return None
    frozen = freeze([value, _is_input(place)])
    is_surely_long = len(frozen) > 10 * _SHORTEST_SHARED
    if is_surely_long or len(dumps(value)) >= _SHORTEST_SHARED:
        return digest(frozen)
    return None


def _same(first: Any, second: Any) -> bool:
    return first is second or freeze(first) == freeze(second)


def _is_request(place: Place) -> bool:
    _exchange, side, *_steps = place
    return side == "request"


def _is_common(place: Place) -> bool:
    """Whether tests share what is here. A reply keeps its own words, so it can be edited or recorded again alone."""
    return _is_request(place) or place[-1] == "data"


def _is_input(place: Place) -> bool:
    return "input" in place


def _is_opaque(text: str, place: Place) -> bool:
    """Whether the text is base64, which no one reads, so it stays on one line."""
    name = place[-1]
    if name != "data" and not is_sealed_field(name, {}):
        return False
    return _BASE64.fullmatch(text) is not None
