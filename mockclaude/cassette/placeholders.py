"""What a cassette holds in place of a secret, and how a replay gets the secret back.

Theory of operation
-------------------
A placeholder such as `[scrubbed:token:1]` stands for one value. Its number is the same wherever that value was, and its
kind says what can take its place in a request that is replayed:

    token      a token in a well-known format: any word of 8 characters or more that is not all letters
    secret     a credential: any one word, or nothing, since CI often has a dummy or none
    value      what one of the user's patterns matched: any one word
    3-words    a value that had spaces in it: up to that many words
    3-parts    a value that had punctuation in it, but no space: up to that many words, with no space between
    number     a number in a tool's input
    text       any text. It has no number, and stands for a cloud's account, or comes from formats 1 and 2

A credential of several words or parts is a `secret-3-words` or a `secret-3-parts`, and nothing fits that too. Whatever
would itself be hidden if the request were recorded now also fits, whatever its shape.

A replay *binds* each number to what the request has in that place, and `restored` puts those values into the reply. A
value that only the model knew stays a placeholder, unless it was a number: a tool needs one, so it is made up.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import count
from typing import Any

from ..api.secrets.hiding import secrets_in_force

OPENING = "[scrubbed:"
_KINDS = "token|secret|value|number|(?:secret-)?[0-9]{1,6}-(?:words|parts)"
PLACEHOLDER = re.compile(rf"\[scrubbed:(?:text|(?P<kind>{_KINDS}):(?P<number>[0-9]{{1,9}}))\]")

Values = Mapping[int, str]  # by the number of their placeholder
_Bindings = list[tuple[int, str]]  # each placeholder's number and its value, in the order of the text

_PUNCTUATION = r""""'<>\\,;&|(){}\[\]"""
_DELIMITERS = rf"\s{_PUNCTUATION}"
_BREAK = re.compile(f"[{_DELIMITERS}]+")
_SHORTEST_TOKEN = 8
_FIRST_MADE_UP = 907_000
_CONTEXT = 12  # characters beside a value that are enough to say where it is
_MASKED = "\0"  # what a mask leaves of a value
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_QUOTED_NUMBER = re.compile(r'"\[scrubbed:number:(?P<number>[0-9]{1,9})\]"')


class Placeholders:
    """Gives each value that is scrubbed its number."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._taken: set[int] = set()
        self._counter = count(1)

    def reserve(self, text: str) -> None:
        """Keeps new values off the numbers that a recording has already."""
        for placeholder in PLACEHOLDER.finditer(text):
            if placeholder["number"]:
                self._taken.add(int(placeholder["number"]))

    def adopt(self, values: Values) -> None:
        """Takes over what a replay bound, so that the rest of its conversation is numbered alike."""
        in_use = set(self._numbers.values())
        for number, value in values.items():
            if number not in in_use:
                self._numbers.setdefault(value, number)
            self._taken.add(number)

    def for_value(self, value: str, kind: str) -> str:
        """The placeholder that stands for the value."""
        if PLACEHOLDER.fullmatch(value):
            return value
        if value not in self._numbers:
            self._numbers[value] = self._free_number()
        number = self._numbers[value]
        return f"{OPENING}{_kind_with_size(kind, value)}:{number}]"

    def _free_number(self) -> int:
        number = next(self._counter)
        while number in self._taken:
            number = next(self._counter)
        return number


def _kind_with_size(kind: str, value: str) -> str:
    """The kind as a placeholder spells it. For a value of several words or parts, it says how many."""
    words = 1 + len(_BREAK.findall(value))
    if words == 1 or kind == "token":
        return kind
    if re.search(r"\s", value):
        size = f"{words}-words"
    else:
        size = f"{words}-parts"
    if kind == "secret":
        return f"secret-{size}"
    return size


def known_parts(recorded: str) -> list[str]:
    """The text around the placeholders."""
    # After each part, `split` also gives the groups of the placeholder that follows it.
    step = 1 + PLACEHOLDER.groups
    return PLACEHOLDER.split(recorded)[::step]


def fits(recorded: str, live: str) -> bool:
    return recorded == live or bind(recorded, live) is not None


def bind(recorded: str, live: str) -> _Bindings | None:
    """What the live text has for each numbered placeholder. None if it differs elsewhere, or a value does not fit."""
    if OPENING not in recorded:
        if recorded == live:
            return []
        return None

    parts = known_parts(recorded)
    if not live.startswith(parts[0]) or not live.endswith(parts[-1]):
        return None
    values = _read(recorded, live, hidden={})
    may_be_misread = any(len(part) < _CONTEXT for part in parts[1:-1])  # one value may have taken part of the next
    secrets = secrets_in_force()
    if secrets and (values is None or may_be_misread):
        hidden = {found.start: found.end for found in secrets.find(live, any_length=True)}
        values = _read(recorded, live, hidden)
    return values


def _read(recorded: str, live: str, hidden: Mapping[int, int]) -> _Bindings | None:
    """`hidden` has the start and the end of each secret in the live text."""
    first, *following = known_parts(recorded)
    # A value may hold the text that follows it, so there can be several readings. Each is kept by where it has got to.
    readings: dict[int, _Bindings] = {len(first): []}
    for index, placeholder in enumerate(PLACEHOLDER.finditer(recorded)):
        kind = placeholder["kind"]
        number = placeholder["number"]
        part = following[index]
        is_last = index == len(following) - 1
        further: dict[int, _Bindings] = {}
        for start, values in readings.items():
            for end in _ends(kind, live, start, part, is_last, hidden):
                bound = list(values)
                if number:
                    bound.append((int(number), live[start:end]))
                further.setdefault(end + len(part), bound)
        readings = further
    return readings.get(len(live))


def _ends(
    kind: str | None, live: str, start: int, part: str, is_last: bool, hidden: Mapping[int, int]
) -> Iterator[int]:
    """Where a value that starts here may end, with `part` after it. The likeliest comes first."""
    if kind is None:  # any text
        if is_last:
            end = live.rfind(part, start)
        else:
            end = live.find(part, start)
        if end >= 0:
            yield end
        return

    # What would be hidden now fits, whatever its shape.
    if start in hidden and live.startswith(part, hidden[start]):
        yield hidden[start]

    # The app may send back a placeholder that a reply left unbound.
    echoed = PLACEHOLDER.match(live, start)
    if echoed and live.startswith(part, echoed.end()):
        yield echoed.end()

    longest = _shape(kind).match(live, start)
    assert longest  # every shape matches the empty text
    limit = longest.end() + len(part)
    latest_end = live.rfind(part, start, limit)
    if latest_end >= 0 and _is_enough(kind, live[start:latest_end]):
        yield latest_end
    earliest_end = live.find(part, start + 1, limit)
    if earliest_end >= 0 and _is_enough(kind, live[start:earliest_end]):
        yield earliest_end


@lru_cache(maxsize=64)
def _shape(kind: str) -> re.Pattern[str]:
    """A pattern for the longest value that a kind allows."""
    words = 1
    if "-" in kind:
        *_secret, size, _unit = kind.split("-")
        words = int(size)
    between = _DELIMITERS
    if kind.endswith("-parts"):
        between = _PUNCTUATION
    word = f"[^{_DELIMITERS}]*"
    most_breaks = max(0, words - 1)
    return re.compile(f"{word}(?:[{between}]+{word}){{0,{most_breaks}}}")


def _is_enough(kind: str, value: str) -> bool:
    if kind == "token":
        if _MASKED in value:
            return True
        return len(value) >= _SHORTEST_TOKEN and not value.isalpha()
    if kind.startswith("secret"):
        return True
    return value != ""


def with_placeholders(recorded: str, live: str) -> str:
    """A live text that differs elsewhere, with each placeholder of the recorded one where a value fits it."""
    parts = known_parts(recorded)
    pieces = []
    done = 0
    for index, placeholder in enumerate(PLACEHOLDER.finditer(recorded)):
        kind = placeholder["kind"]
        if not kind:  # any text would fit
            continue
        before = parts[index][-_CONTEXT:]
        after = parts[index + 1][:_CONTEXT]
        ends_the_text = placeholder.end() + len(after) == len(recorded)
        for start in _starts(live, before, done):
            ends = _ends(kind, live, start, after, is_last=False, hidden={})
            end = next(ends, None)
            if end is None:
                continue
            if ends_the_text and end + len(after) != len(live):
                continue
            pieces.append(live[done:start])
            pieces.append(placeholder.group())
            done = end
            break
    return "".join(pieces) + live[done:]


def _starts(live: str, before: str, offset: int) -> Iterator[int]:
    """Where a value may start, from `offset` on, with `before` ahead of it."""
    if not before:
        yield offset
        return
    found = live.find(before, offset)
    while found >= 0:
        yield found + len(before)
        found = live.find(before, found + 1)


def made_up_numbers(json_text: str) -> Values:
    """One for each placeholder of a number."""
    values = {}
    for placeholder in _QUOTED_NUMBER.finditer(json_text):
        number = int(placeholder["number"])
        values[number] = str(_FIRST_MADE_UP + number)
    return values


def restored(value: Any, values: Values) -> Any:
    """A copy of a reply or its events, with the values back in place of their placeholders."""
    if isinstance(value, str):
        return _restored_value(value, values)
    if isinstance(value, list):
        return [restored(item, values) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "input_json_delta" and isinstance(value.get("partial_json"), str):
        return {**value, "partial_json": restored_json(value["partial_json"], values)}
    return {_restored_text(name, values): restored(item, values) for name, item in value.items()}


def restored_json(text: str, values: Values) -> str:
    """The same for JSON as text, where a value needs escaping."""

    def unquoted(match: re.Match[str]) -> str:
        value = values.get(int(match["number"]), "")
        if _JSON_NUMBER.fullmatch(value):
            return value
        return match.group()

    escaped = {}
    for number, value in values.items():
        quoted = json.dumps(value, ensure_ascii=False)
        escaped[number] = quoted[1:-1]
    with_numbers = _QUOTED_NUMBER.sub(unquoted, text)
    return _restored_text(with_numbers, escaped)


def _restored_value(text: str, values: Values) -> Any:
    whole = _restored_text(text, values)
    if text.startswith(f"{OPENING}number:") and _JSON_NUMBER.fullmatch(whole):
        return json.loads(whole)
    return whole


def _restored_text(text: str, values: Values) -> str:
    if OPENING not in text:
        return text

    def value_for(placeholder: re.Match[str]) -> str:
        if not placeholder["number"]:
            return placeholder.group()
        number = int(placeholder["number"])
        return values.get(number, placeholder.group())

    return PLACEHOLDER.sub(value_for, text)
