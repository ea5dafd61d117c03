"""A finding: a hit, put into words."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unicodedata import is_normalized

from ..common.credentials import CONVERSATION
from ..common.real_keys import map_texts
from ..common.secrets import hide_credentials, hide_keys
from ..common.values import ABSENT, Difference, Json, shared_length
from ..conversation.history import History, Spot, folded_position
from .rule import Hit, Verdict, Where, path_of
from .table import RULES

OWN_WORDS = " (mockclaude's wording)"
_SHOWN = 70  # characters of a value, around the first difference


@dataclass(frozen=True)
class Finding:
    """Something wrong with a request, or worth knowing. `rule` is stable; the wording of `message` is not.

    >>> [(finding.rule, finding.path) for finding in claude.findings]
    [('echo-thinking-dropped', 'messages.1.content.0')]
    """

    rule: str
    verdict: Verdict
    path: str
    message: str
    request: int | None = None  # counted from 1
    origin: str | None = None  # the code that sent the request
    summary: str = field(default="", repr=False)  # the message's first part: for a rejection, the API's own words
    changes: tuple[Difference, ...] = field(default=(), repr=False)
    causes: tuple[str, ...] = field(default=(), repr=False)  # the echo rules behind a rejection
    details: Json | None = field(default=None, repr=False)  # the API's `error.details`
    account: str = field(default="", repr=False)  # the message without its excerpts of the `changes`
    labels: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # the names of each change's two sides
    part: str = field(default="", repr=False)  # which entry of a batch it is about
    sides: tuple[Any, Any] = field(default=(None, None), repr=False)

    @property
    def sent(self) -> Any:
        """The value at `path` as the assistant sent it, or as it was recorded. None if there was none."""
        return deepcopy(self.sides[0])

    @property
    def echoed(self) -> Any:
        """The value at `path` in this request. None if there is none."""
        return deepcopy(self.sides[1])

    def to_json(self) -> Json:
        return {name: getattr(self, name) for name in ("rule", "verdict", "path", "message", "request")}


def _api_paths(where: Where) -> Json:
    if isinstance(where, str):
        return {}
    index, offset = folded_position(where if isinstance(where, History) else where.link)
    block = f".content.{offset + where.position}" if isinstance(where, Spot) else ""
    return {"message": f"messages.{index}", "at": f"messages.{index}{block}"}


def _merging(where: Where) -> str:
    sent, merged = path_of(where), _api_paths(where).get("at", path_of(where))
    note = f"The API merges adjacent messages of one role before it counts: its {merged} is {sent} as you sent it."
    return note if merged != sent else ""


def describe(found: Hit, request: int | None = None, origin: str | None = None) -> Finding:
    rule, values, path = RULES[found.rule], found.values, path_of(found.where)
    change, edit = values.get("change"), values.get("edit")
    template = (rule.message, *rule.variants)[values.get("variant", 0)]
    summary = template.format(
        path=path, since=_since(change), **_api_paths(values.get("api_at", found.where)), **values
    )
    summary = hide_keys(summary.rstrip()) + (OWN_WORDS if rule.own_words else "")

    # Each paragraph is a sentence, the change that it speaks of, and the names of that change's two sides.
    paragraphs = [(summary, change, values.get("labels", ("sent", "echoed")))]
    if ("{at}" in template or "{message}" in template) and (note := _merging(values.get("api_at", found.where))):
        paragraphs.append((note, None, ()))
    if edit:
        paragraphs.append((f"The edit: {edit.path} differs{_since(edit)}", edit, ("was", "now")))
    if remedy := values.get("remedy"):
        paragraphs.append((remedy, None, ()))
    lines = [line for text, shown, sides in paragraphs for line in (text, *(contrast(shown, *sides) if shown else ()))]
    account, changes = "\n".join(text for text, _, _ in paragraphs), tuple(filter(None, (change, edit)))
    labels = tuple(sides for _, shown, sides in paragraphs if shown)
    code = values.get("code", rule.code)
    details = {"error_code": code, **values.get("details", {})} if code else None
    head = (rule.id, rule.verdict, hide_keys(path), "\n".join(lines), request, origin)
    before, after = (None if side is ABSENT else side for side in (changes[0][1:3] if changes else (None, None)))
    sides = values.get("sent", before), values.get("echoed", after)
    # A test can reach these, and a snapshot would write them out. Only in a conversation may a short key be a word.
    hide = partial(hide_credentials, doubtful=path.partition(".")[0] not in CONVERSATION)
    changes = tuple(Difference(*map_texts(list(each), hide)) for each in changes)
    sides, details = map_texts(sides, hide), map_texts(details, hide)
    return Finding(*head, summary, changes, details=details, account=account, labels=labels, sides=sides)


def _first_differing(change: Difference | None) -> int | None:
    if change and isinstance(change.before, str) and isinstance(change.after, str):
        return shared_length(change.before, change.after)
    return None


def _since(change: Difference | None) -> str:
    index = _first_differing(change)
    return "" if index is None else f" from character {index}"


def contrast(change: Difference, before: str, after: str) -> list[str]:
    """Two lines, one above the other, that show where the values part."""
    shown = Difference(change.path, *(hide_keys(value) if isinstance(value, str) else value for value in change[1:]))
    start = max(0, (_first_differing(shown) or 0) - _SHOWN // 2)
    width = max(len(before), len(after)) + 2
    return [
        f"  {label:<{width}}{excerpt(value, start)}" for label, value in ((before, shown.before), (after, shown.after))
    ]


def excerpt(value: Any, start: int = 0) -> str:
    if not isinstance(value, str):
        text = hide_keys(repr(value))
        return text if len(text) <= 2 * _SHOWN else text[: 2 * _SHOWN] + "..."
    value = hide_keys(value)
    part = value[start : start + _SHOWN]
    # Text that is not in normal form looks like text that is, so it is spelt out.
    quoted = repr(part) if is_normalized("NFC", part) else ascii(part)
    return ("..." if start else "") + quoted + ("..." if start + _SHOWN < len(value) else "")
