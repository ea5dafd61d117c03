"""Saying what happened between a recorded value and a live one: added, removed, reordered or changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...api.values import ABSENT, Difference, Json, as_dict, as_str, first_difference

SameText = Callable[[str, str], bool]
_MOST_ALIGNED = 200  # items; looking for a new order is quadratic


class Change(Difference):
    """A difference, with `what` happened in words. Those hold names and types, and never a value."""

    what: str


def changed(what: str, path: str, before: Any, after: Any) -> Change:
    change = Change(path, before, after)
    change.what = what
    return change


@dataclass(frozen=True)
class Words:
    """Shown in place of a value, without quotes."""

    text: str

    def __repr__(self) -> str:
        return self.text


class Shift(NamedTuple):
    """Whole items that were `added`, `removed` or `reordered`."""

    verb: str
    start: int
    size: int


def shift_between(before: Sequence[Any], after: Sequence[Any], same_text: SameText) -> Shift | None:
    """None if the lists are the same, or the first item that differs was changed where it stands."""

    def same(old: Any, new: Any) -> bool:
        return not first_difference(old, new, "", same_text)

    # Leave out what is the same at both ends.
    shorter = min(len(before), len(after))
    start = 0
    while start < shorter and same(before[start], after[start]):
        start += 1
    end = 0
    while start + end < shorter and same(before[-1 - end], after[-1 - end]):
        end += 1
    old = before[start : len(before) - end]
    new = after[start : len(after) - end]

    if len(new) > len(old):
        verb = "added"
        size = _extra_at_start(new, old, lambda item: same(old[0], item))
    elif len(new) < len(old):
        verb = "removed"
        size = _extra_at_start(old, new, lambda item: same(item, new[0]))
    elif 1 < len(old) <= _MOST_ALIGNED and _is_reordering(old, new, same):
        verb = "reordered"
        size = len(old)
    else:
        return None
    if not size:
        return None
    return Shift(verb, start, size)


def _extra_at_start(longer: Sequence[Any], shorter: Sequence[Any], starts_shorter: Callable[[Any], bool]) -> int:
    """How many items the longer list has before the shorter one begins in it. 0 if it never does."""
    if not shorter:
        return len(longer)
    for index, item in enumerate(longer):
        if starts_shorter(item):
            return index
    return 0


def _is_reordering(old: Sequence[Any], new: Sequence[Any], same: Callable[[Any, Any], bool]) -> bool:
    unpaired = list(new)
    for item in old:
        for index, other in enumerate(unpaired):
            if same(item, other):
                del unpaired[index]
                break
        else:
            return False
    return True


def shifted(shift: Shift, noun: str, path: str, before: Sequence[Any], after: Sequence[Any]) -> Change:
    """A shift in words. `noun` is what one item is called."""
    old = before[shift.start : shift.start + shift.size]
    new = after[shift.start : shift.start + shift.size]
    missing = Words(f"(no such {noun})")
    if shift.verb == "added":
        return changed(f"{_counted(new, noun)} added", path, missing, Words(_listed(new, _sketch)))
    if shift.verb == "removed":
        return changed(f"{_counted(old, noun)} removed", path, Words(_listed(old, _sketch)), missing)

    name_of: Callable[[Any], str] = _sketch
    if noun == "block" and _listed(old, _kind) != _listed(new, _kind):  # their types are enough to show it
        name_of = _kind
    return changed(f"{noun}s reordered", path, Words(f"[{_listed(old, name_of)}]"), Words(f"[{_listed(new, name_of)}]"))


def _counted(items: Sequence[Any], noun: str) -> str:
    if len(items) > 1:
        return f"{len(items)} {noun}s"
    return f"{_kind(items[0])} {noun}".strip()


def _listed(items: Sequence[Any], name_of: Callable[[Any], str]) -> str:
    return ", ".join(map(name_of, items))


def _kind(item: Any) -> str:
    return as_str(as_dict(item).get("role") or as_dict(item).get("type"))


def _sketch(item: Any) -> str:
    if not _kind(item):
        return repr(item)
    if isinstance(item.get("content"), list) and "role" in item:
        return f"{_kind(item)}: {' '.join(map(_sketch, item['content']))}"
    if isinstance(item.get("text"), str):
        return repr(item["text"])
    name = as_str(item.get("name") or item.get("title"))
    if name:
        return f"{_kind(item)} {name!r}"
    return _kind(item)


class Comparer(NamedTuple):
    """Finds the first change between two JSON values, with its own test of whether two texts are the same."""

    same_text: SameText

    def values(self, before: Any, after: Any, path: str, name: str) -> Change | None:
        """The first change, exactly when `first_difference` finds one. `name` is what the value is called."""
        if not first_difference(before, after, path, self.same_text):
            return None
        if before is ABSENT:
            return changed(f"{name} added", path, Words("(not set)"), after)
        if after is ABSENT:
            return changed(f"{name} removed", path, before, Words("(not set)"))
        if isinstance(before, dict) and isinstance(after, dict):
            return self._objects(before, after, path)
        if isinstance(before, list) and isinstance(after, list):
            noun = "block" if name in ("content", "system") else "item"
            return self.lists(before, after, noun, lambda index: f"{path}.{index}")
        if isinstance(before, str) and isinstance(after, str) and before.split() == after.split():
            return changed(f"{name} changed in whitespace only", path, before, after)
        return changed(f"{name} changed", path, before, after)

    def fields(self, before: Json, after: Json, path: str) -> Change | None:
        for key in {**before, **after}:
            inner_path = f"{path}.{key}" if path else key
            change = self.values(before.get(key, ABSENT), after.get(key, ABSENT), inner_path, key)
            if change:
                return change
        return None

    def _objects(self, before: Json, after: Json, path: str) -> Change | None:
        old = as_str(before.get("type"))
        new = as_str(after.get("type"))
        if old and new and not self.same_text(old, new):
            return changed(f"type changed from {old} to {new}", f"{path}.type", old, new)

        was_error = bool(before.get("is_error"))
        is_error = bool(after.get("is_error"))
        if old.endswith("tool_result") and was_error != is_error:
            what = "the tool result became an error" if is_error else "the tool result is no longer an error"
            return changed(what, f"{path}.is_error", self._said(before), self._said(after))
        return self.fields(before, after, path)

    @staticmethod
    def _said(result: Json) -> Words:
        content = result.get("content")
        if not isinstance(content, list):
            content = [content]
        said = " ".join(map(_sketch, content)) or "(empty)"
        if result.get("is_error"):
            return Words(f"error: {said}")
        return Words(said)

    def lists(self, before: list[Any], after: list[Any], noun: str, path_at: Callable[[int], str]) -> Change | None:
        shift = shift_between(before, after, self.same_text)
        if shift:
            return shifted(shift, noun, path_at(shift.start), before, after)
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            if _kind(old) != _kind(new) and len(before) != len(after):  # and a later item changed as well
                shift = Shift("added" if len(after) > len(before) else "removed", index, 1)
                return shifted(shift, noun, path_at(index), before, after)
            found = self.values(old, new, path_at(index), noun)
            if found:
                return found
        return None
