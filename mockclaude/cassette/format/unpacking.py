"""Values as they were before `packing`. What the file stores once is one object in memory."""

from typing import Any

from ...api.documents import Budget
from ...api.exceptions import InvalidValue
from ...api.stand_ins import SEED_LENGTH, grown_from
from ...api.values import Json, as_dict, as_int
from .layout import KEYS, SAME, STAND_IN, TEXT, place_of, unescape

_SLOT_BYTES = 8  # what one more member costs a list or an object


class Unpacker:
    """Unpacks the entries of one file, in order. Damage raises ValueError."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._entries: dict[str, Json] = {}
        # Both by the identity of what is stored, which `_entries` keeps alive.
        self._values: dict[int, Any] = {}
        self._pieces: dict[int, list[str]] = {}

    def unpack(self, name: str, entry: Json, base: Json) -> Json:
        """The request and the response of an entry. `base` is what it inherits."""
        self._entries[name] = entry
        return self._object(entry, base)

    def _value(self, stored: Any, base: Any) -> Any:
        value: Any
        if isinstance(stored, list):
            value = []
            for item in stored:
                value.append(self._value(item, None))
        elif not isinstance(stored, dict):
            return stored
        elif SAME in stored:
            value = self._earlier_value(_sole(stored, SAME))
        elif TEXT in stored:
            value = self._text(stored)
        elif STAND_IN in stored:
            value = self._stand_in(_sole(stored, STAND_IN))
        else:
            value = self._object(stored, as_dict(base))
        self._values[id(stored)] = value
        return value

    def _object(self, stored: Json, base: Json) -> Json:
        names = {}  # as the file has them, by the key that each stands for
        for name in stored:
            if name != KEYS:
                names[unescape(name)] = name

        self._budget.spend(len(base) * _SLOT_BYTES)
        # The members keep the file's order, though they are visited in sorted order.
        value = base | dict.fromkeys(names)
        for name in sorted(names.values()):
            key = unescape(name)
            value[key] = self._value(stored[name], base.get(key))
        if KEYS not in stored:
            return value

        listed = stored[KEYS]
        if not isinstance(listed, list) or not all(isinstance(key, str) for key in listed):
            raise InvalidValue(f"{KEYS} must be a list of strings")
        # A key may have been added or deleted by hand.
        ordered = {}
        for key in [*listed, *names]:
            if key in value:
                ordered[key] = value[key]
        return ordered

    def _stand_in(self, stored: Any) -> str:
        match stored:
            case [str(seed), int(length)] if len(seed) == SEED_LENGTH and length >= SEED_LENGTH:
                self._budget.spend(length)
                return grown_from(seed, length)
        raise InvalidValue(f"{STAND_IN} must be a seed of {SEED_LENGTH} characters and a length, not {stored!r:.60}")

    def _text(self, stored: Json) -> str:
        items = _sole(stored, TEXT)
        if not isinstance(items, list):
            raise InvalidValue(f"{TEXT} must be a list of pieces")
        pieces: list[str] = []
        for item in items:
            if isinstance(item, str):
                pieces.append(item)
            else:
                pieces += self._run(item)
        self._pieces[id(stored)] = pieces
        return "".join(pieces)

    def _run(self, item: Any) -> list[str]:
        """The pieces of an earlier text that a reference stands for."""
        is_reference = SAME in as_dict(item) and item.keys() <= {SAME, "from", "to"}
        if not is_reference:
            raise InvalidValue(f"a piece of {TEXT} must be a string or a reference, not {item!r:.60}")

        pointer = item[SAME]
        earlier_text = self._stored_at(pointer)
        pieces = self._pieces.get(id(earlier_text))
        if pieces is None:
            raise InvalidValue(f"it refers to pieces of {pointer!r:.100}, which is not an earlier {TEXT}")

        start = item.get("from", 0)
        end = item.get("to", len(pieces))
        for bound in (start, end):
            if as_int(bound) is None or abs(bound) > len(pieces):
                raise InvalidValue(f"it refers to pieces that {pointer!r:.100} does not have")

        run = pieces[start:end]
        characters = sum(len(piece) for piece in run)
        self._budget.spend(characters + len(run) * _SLOT_BYTES)
        return run

    def _earlier_value(self, pointer: Any) -> Any:
        stored = self._stored_at(pointer)
        if not isinstance(stored, dict | list):
            return stored
        if id(stored) not in self._values:
            raise InvalidValue(f"it refers to {pointer!r:.100}, which does not come before it")
        return self._values[id(stored)]

    def _stored_at(self, pointer: Any) -> Any:
        if not isinstance(pointer, str):
            raise InvalidValue(f"{SAME} must be a string, not {pointer!r:.60}")
        stored: Any = self._entries
        try:
            for step in place_of(pointer):
                if isinstance(stored, list):
                    stored = stored[int(step)]
                else:
                    stored = stored[step]
        except (LookupError, TypeError, ValueError):
            raise InvalidValue(f"it refers to {pointer!r:.100}, which does not come before it") from None
        return stored


def _sole(stored: Json, marker: str) -> Any:
    """What the marker holds. It must be the object's only key."""
    if len(stored) > 1:
        raise InvalidValue(f"an object with {marker} can have no other key")
    return stored[marker]
