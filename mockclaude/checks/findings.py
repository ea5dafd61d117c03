"""A finding: a hit, put into words."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any
from unicodedata import is_normalized

from ..api.conversation.history import History, PlacedBlock, folded_position
from ..api.secrets.credentials import CONVERSATION
from ..api.secrets.hiding import hide_credentials, hide_keys
from ..api.secrets.real_keys import map_texts
from ..api.values import ABSENT, Difference, Json, shared_length
from .edits import Edit, Span, edits_between
from .rule import Hit, Severity, Where, path_of
from .table import RULES

OWN_WORDS = " (mockclaude's wording)"
_SHOWN = 70  # characters of a value, around an edit
_MOST_EDITS_SHOWN = 30
_MOST_EDITS_COUNTED = 2000


@dataclass(frozen=True)
class Finding:
    """Something wrong with a request, or worth knowing. `rule` is stable; the wording of `message` is not.

    >>> [(finding.rule, finding.path) for finding in claude.findings]
    [('echo-thinking-dropped', 'messages.1.content.0')]
    """

    rule: str
    verdict: Severity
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
    block = f".content.{offset + where.position}" if isinstance(where, PlacedBlock) else ""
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
    head = (rule.id, values.get("verdict", rule.verdict), hide_keys(path), "\n".join(lines), request, origin)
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
    """Lines that show where the values part: a pair for each edit, one above the other, with these two labels."""
    width = max(len(before), len(after)) + 2

    def pair(old: str, new: str) -> list[str]:
        return [f"  {before:<{width}}{old}", f"  {after:<{width}}{new}"]

    if not (isinstance(change.before, str) and isinstance(change.after, str)):
        return pair(excerpt(change.before), excerpt(change.after))

    # Secrets are hidden first, since a cut could leave a part of one that is no longer recognised.
    old, new = hide_keys(change.before), hide_keys(change.after)
    edits = list(islice(edits_between(old, new), _MOST_EDITS_COUNTED))
    if not edits:  # only a secret differs
        end = Span(len(old), len(old))
        return pair(_around(old, end), _around(new, end))

    lines: list[str] = []
    places = _join_nearby(edits)
    for edit in places[:_MOST_EDITS_SHOWN]:
        lines += pair(_around(old, edit.old), _around(new, edit.new))
    if more := len(places[_MOST_EDITS_SHOWN:]):
        at_least = "at least " if len(edits) == _MOST_EDITS_COUNTED else ""
        noun = "edit" if more == 1 else "edits"
        lines.append(f"  and {at_least}{more} more {noun}")
    return lines


def _join_nearby(edits: list[Edit]) -> list[Edit]:
    """Edits that one excerpt shows whole become one."""
    joined = edits[:1]
    for edit in edits[1:]:
        last = joined[-1]
        both = Edit(Span(last.old.start, edit.old.end), Span(last.new.start, edit.new.end))
        if all(span.end <= _window(span).end for span in both):
            joined[-1] = both
        else:
            joined.append(edit)
    return joined


def _window(span: Span) -> Span:
    """What an excerpt shows of the start of a span, and of the text that leads up to it."""
    start = max(0, span.start - _SHOWN // 2)
    return Span(start, start + _SHOWN)


def _around(text: str, span: Span) -> str:
    """One side of an edit, with the text around it. A long one is shown by its start and its end."""
    head = _window(span)
    if span.end <= head.end:
        return _quoted(text, head)
    tail = _window(Span(span.end, span.end))
    if tail.start <= head.end:
        return _quoted(text, Span(head.start, tail.end))
    return _quoted(text, head) + _quoted(text, tail).removeprefix("...")


def excerpt(value: Any, start: int = 0) -> str:
    if not isinstance(value, str):
        text = hide_keys(repr(value))
        return text if len(text) <= 2 * _SHOWN else text[: 2 * _SHOWN] + "..."
    return _quoted(hide_keys(value), Span(start, start + _SHOWN))


def _quoted(text: str, span: Span) -> str:
    part = span.of(text)
    # Text that is not in normal form looks like text that is, so it is spelt out.
    quoted = repr(part) if is_normalized("NFC", part) else ascii(part)
    return ("..." if span.start else "") + quoted + ("..." if span.end < len(text) else "")
