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

    start, end, shorter = 0, 0, min(len(before), len(after))
    while start < shorter and same(before[start], after[start]):
        start += 1
    while start + end < shorter and same(before[-1 - end], after[-1 - end]):
        end += 1
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    if len(new) > len(old):
        size = next((i for i, item in enumerate(new) if same(old[0], item)), 0) if old else len(new)
        return Shift("added", start, size) if size else None
    if len(new) < len(old):
        size = next((i for i, item in enumerate(old) if same(item, new[0])), 0) if new else len(old)
        return Shift("removed", start, size) if size else None
    if not 1 < len(old) <= _MOST_ALIGNED:
        return None
    unpaired = list(new)
    for item in old:
        if (partner := next((i for i, other in enumerate(unpaired) if same(item, other)), None)) is None:
            return None
        del unpaired[partner]
    return Shift("reordered", start, len(old))


def shifted(shift: Shift, noun: str, path: str, before: Sequence[Any], after: Sequence[Any]) -> Change:
    verb, start, size = shift
    if verb == "reordered":
        sides = [items[start : start + size] for items in (before, after)]
        kinds = [list(map(_kind, items)) for items in sides]
        shown = kinds if noun == "block" and kinds[0] != kinds[1] else [list(map(_sketch, items)) for items in sides]
        return changed(f"{noun}s reordered", path, *(Words(f"[{', '.join(names)}]") for names in shown))
    items = (after if verb == "added" else before)[start : start + size]
    what = f"{size} {noun}s" if size > 1 else f"{_kind(items[0])} {noun}".strip()
    there, missing = Words(", ".join(map(_sketch, items))), Words(f"(no such {noun})")
    return changed(f"{what} {verb}", path, *((missing, there) if verb == "added" else (there, missing)))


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
    return f"{_kind(item)} {name!r}" if name else _kind(item)


class Comparer(NamedTuple):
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
        spacing = isinstance(before, str) and isinstance(after, str) and before.split() == after.split()
        return changed(f"{name} changed" + " in whitespace only" * spacing, path, before, after)

    def fields(self, before: Json, after: Json, path: str) -> Change | None:
        changes = (
            self.values(before.get(key, ABSENT), after.get(key, ABSENT), f"{path}.{key}" if path else key, key)
            for key in {**before, **after}
        )
        return next(filter(None, changes), None)

    def _objects(self, before: Json, after: Json, path: str) -> Change | None:
        old, new = as_str(before.get("type")), as_str(after.get("type"))
        if old and new and not self.same_text(old, new):
            return changed(f"type changed from {old} to {new}", f"{path}.type", old, new)
        failed, fails = bool(before.get("is_error")), bool(after.get("is_error"))
        if old.endswith("tool_result") and failed != fails:
            what = "the tool result became an error" if fails else "the tool result is no longer an error"
            shown = (self._said(result) for result in (before, after))
            return changed(what, f"{path}.is_error", *shown)
        return self.fields(before, after, path)

    @staticmethod
    def _said(result: Json) -> Words:
        content = result.get("content")
        said = " ".join(map(_sketch, content if isinstance(content, list) else [content])) or "(empty)"
        return Words("error: " * bool(result.get("is_error")) + said)

    def lists(self, before: list[Any], after: list[Any], noun: str, path_at: Callable[[int], str]) -> Change | None:
        if shift := shift_between(before, after, self.same_text):
            return shifted(shift, noun, path_at(shift.start), before, after)
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            if _kind(old) != _kind(new) and len(before) != len(after):  # and a later item changed as well
                shift = Shift("added" if len(after) > len(before) else "removed", index, 1)
                return shifted(shift, noun, path_at(index), before, after)
            if found := self.values(old, new, path_at(index), noun):
                return found
        return None
