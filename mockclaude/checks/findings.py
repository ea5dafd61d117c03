"""A finding: a hit, put into words.

Checks yield hits, which are data. `describe` chooses the words, once and last, in the `Vocabulary` of the platform that
the request was sent to. Nothing edits them afterwards. A message is a few paragraphs:

    messages.1.content.0.text differs from character 12      the summary, from the rule's template
      sent    'Let me check.\\n'                              the `contrast` of a change
      echoed  'Let me check.'
    ...                                                      notes on the place, an earlier edit, a remedy
"""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from textwrap import indent
from typing import Any, NamedTuple
from unicodedata import is_normalized

from ..api.conversation.history import History, PlacedBlock, folded_position
from ..api.secrets.credentials import CONVERSATION
from ..api.secrets.hiding import hide_credentials, hide_keys
from ..api.values import ABSENT, Difference, Json, map_strings, shared_length
from .edits import Edit, Span, edits_between
from .rule import Hit, Mention, Severity, Where, message_index, path_of
from .table import RULES

OWN_WORDS = " (mockclaude's wording)"
_PATH_WORDS = ("path", "to", "location")  # of a rule's message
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
        return {
            "rule": self.rule,
            "verdict": self.verdict,
            "path": self.path,
            "message": self.message,
            "request": self.request,
        }


def as_our_error(finding: Finding) -> str:
    """The text of an error that a client gets from us, and would not get from the API."""
    return f"mockclaude: {finding.message} [{finding.rule}]"


@dataclass(frozen=True)
class Vocabulary:
    """How a platform names what a finding speaks of. The defaults are the Messages API's."""

    spell_path: Callable[[str], str] = str
    block_types: Mapping[str, str] = field(default_factory=dict)  # by the Messages API's name
    # A refusal keeps the API's words, as the platform passes them on. This follows it, with the platform's {path}.
    place_note: str = ""
    messages: Mapping[str, str] = field(default_factory=dict)  # by rule: a template in place of its message
    own_rules: frozenset[str] = frozenset()  # whose hits are in the platform's words from the start

    def spell_type(self, kind: str) -> str:
        return self.block_types.get(kind, kind)

    def spell_word(self, name: str, value: Any) -> Any:
        """For one of the words that fill a rule's message."""
        if isinstance(value, Mention):
            return value.before + self.spell_path(value.path) + value.after
        if name in _PATH_WORDS:
            return self.spell_path(value)
        if name == "kind":
            return self.spell_type(value)
        return value

    def spell_change(self, change: Difference) -> Difference:
        path = self.spell_path(change.path)
        before = self._spell_side(change.before)
        after = self._spell_side(change.after)
        return Difference(path, before, after)

    def _spell_side(self, value: Any) -> Any:
        """JSON has no tuples, so one is a turn's blocks by type."""
        if self.block_types and isinstance(value, tuple):
            return type(value)(map(self.spell_type, value))
        return value


MESSAGES_API = Vocabulary()


class _Paragraph(NamedTuple):
    text: str
    change: Difference | None = None  # that the text speaks of
    labels: tuple[str, str] = ("", "")  # for its two sides


def to_findings(
    hits: Sequence[Hit],
    request: int | None,
    origin: str | None = None,
    vocabulary: Vocabulary = MESSAGES_API,
) -> list[Finding]:
    """A leading rejection takes in the changes that caused it, so that one fault is one finding."""
    findings = [describe(found, request, origin, vocabulary) for found in hits]
    first = findings[0]
    if first.verdict != "rejected":
        return findings

    others = []
    for found, finding in zip(hits[1:], findings[1:], strict=True):
        if _is_cause(found, hits[0]):
            first = _with_cause(first, finding)
        else:
            others.append(finding)
    return [first, *others]


def _is_cause(change: Hit, rejection: Hit) -> bool:
    if RULES[change.rule].verdict != "altered":
        return False
    changed = message_index(change.where)
    rejected = message_index(rejection.where)
    if changed is None or rejected is None:
        return False
    if rejection.rule == "prefix-mismatch":
        return changed <= rejected
    # A changed call shows up in the next message, as a result without its call.
    return rejected in (changed, changed + 1)


def _with_cause(rejection: Finding, cause: Finding) -> Finding:
    heading = f"\nThe cause [{cause.rule}]:\n"
    return replace(
        rejection,
        message=rejection.message + heading + indent(cause.message, "  "),
        account=rejection.account + heading + indent(cause.account, "  "),
        changes=rejection.changes + cause.changes,
        labels=rejection.labels + cause.labels,
        causes=(*rejection.causes, cause.rule),
    )


def describe(
    found: Hit,
    request: int | None = None,
    origin: str | None = None,
    vocabulary: Vocabulary = MESSAGES_API,
) -> Finding:
    """`request` is the number of the request, and `origin` the code that sent it."""
    if found.rule in vocabulary.own_rules:
        vocabulary = MESSAGES_API
    path = path_of(found.where)
    # A test can reach the values, and a snapshot would write them out. In a conversation, a short key may be a word.
    in_conversation = path.partition(".")[0] in CONVERSATION
    hide = partial(hide_credentials, doubtful=not in_conversation)

    paragraphs = _paragraphs(found, vocabulary)
    lines = []
    changes = []
    labels = []
    for paragraph in paragraphs:
        lines.append(paragraph.text)
        if paragraph.change:
            lines += contrast(paragraph.change, *paragraph.labels)
            hidden = map_strings(list(paragraph.change), hide, keys=True)
            changes.append(Difference(*hidden))
            labels.append(paragraph.labels)

    return Finding(
        rule=found.rule,
        verdict=_verdict(found),
        path=hide_keys(vocabulary.spell_path(path)),
        message="\n".join(lines),
        request=request,
        origin=origin,
        summary=paragraphs[0].text,
        changes=tuple(changes),
        details=map_strings(_details(found), hide, keys=True),
        account="\n".join(paragraph.text for paragraph in paragraphs),
        labels=tuple(labels),
        sides=map_strings(_sides(found), hide, keys=True),
    )


def _verdict(found: Hit) -> Severity:
    return found.verdict or RULES[found.rule].verdict


def _template(found: Hit) -> str:
    rule = RULES[found.rule]
    if found.variant:
        return rule.variants[found.variant - 1]
    return rule.message


def _paragraphs(found: Hit, vocabulary: Vocabulary) -> list[_Paragraph]:
    change = None
    if found.change:
        change = vocabulary.spell_change(found.change)
    paragraphs = [_Paragraph(_summary(found, vocabulary), change, found.labels)]

    notes = (
        _place_note(found, vocabulary),
        _merging_note(found, vocabulary),
    )
    for note in notes:
        if note:
            paragraphs.append(_Paragraph(note))
    if found.edit:
        edit = vocabulary.spell_change(found.edit)
        text = f"The edit: {edit.path} differs{_since(edit)}"
        paragraphs.append(_Paragraph(text, edit, ("was", "now")))
    if found.remedy:
        paragraphs.append(_Paragraph(found.remedy))
    return paragraphs


def _summary(found: Hit, vocabulary: Vocabulary) -> str:
    if found.rule in vocabulary.messages:
        return hide_keys(vocabulary.messages[found.rule].format_map(found.values))
    if _verdict(found) == "rejected":
        vocabulary = MESSAGES_API

    words = {
        "path": path_of(found.where),
        "since": _since(found.change),
        **_api_paths(_api_place(found)),
        **found.values,
    }
    spelt = {name: vocabulary.spell_word(name, value) for name, value in words.items()}
    summary = _template(found).format_map(spelt)
    summary = hide_keys(summary.rstrip())
    if RULES[found.rule].own_words:
        summary += OWN_WORDS
    return summary


def _api_place(found: Hit) -> Where:
    if found.api_at is None:
        return found.where
    return found.api_at


def _api_paths(where: Where) -> dict[str, str]:
    """The words {message} and {at}."""
    if isinstance(where, PlacedBlock):
        index, offset = folded_position(where.link)
        message = f"messages.{index}"
        return {"message": message, "at": f"{message}.content.{offset + where.position}"}
    if isinstance(where, History):
        index, _ = folded_position(where)
        message = f"messages.{index}"
        return {"message": message, "at": message}
    return {}


def _place_note(found: Hit, vocabulary: Vocabulary) -> str | None:
    path = path_of(found.where)
    spelt = vocabulary.spell_path(path)
    if _verdict(found) != "rejected" or spelt == path:
        return None
    return vocabulary.place_note.format(path=hide_keys(spelt))


def _merging_note(found: Hit, vocabulary: Vocabulary) -> str | None:
    template = vocabulary.messages.get(found.rule) or _template(found)
    if "{at}" not in template and "{message}" not in template:
        return None
    place = _api_place(found)
    sent = path_of(place)
    merged = _api_paths(place).get("at", sent)
    if merged == sent:
        return None
    sent = vocabulary.spell_path(sent)
    return f"The API merges adjacent messages of one role before it counts: its {merged} is {sent} as you sent it."


def _details(found: Hit) -> Json | None:
    code = found.code or RULES[found.rule].code
    if not code:
        return None
    details = found.details or {}
    return {"error_code": code, **details}


def _sides(found: Hit) -> tuple[Any, Any]:
    change = found.change or found.edit
    if change is None or found.sent is not None or found.echoed is not None:
        return found.sent, found.echoed
    return _or_none(change.before), _or_none(change.after)


def _or_none(value: Any) -> Any:
    if value is ABSENT:
        return None
    return value


def _since(change: Difference | None) -> str:
    if change and isinstance(change.before, str) and isinstance(change.after, str):
        return f" from character {shared_length(change.before, change.after)}"
    return ""


# Showing values


def contrast(change: Difference, before: str, after: str) -> list[str]:
    """Lines that show where the values part: a pair for each edit, one above the other, with these two labels."""
    width = max(len(before), len(after)) + 2

    def pair(old: str, new: str) -> list[str]:
        return [f"  {before:<{width}}{old}", f"  {after:<{width}}{new}"]

    if not (isinstance(change.before, str) and isinstance(change.after, str)):
        return pair(excerpt(change.before), excerpt(change.after))

    # Secrets are hidden first, since a cut could leave a part of one that is no longer recognised.
    old = hide_keys(change.before)
    new = hide_keys(change.after)
    edits = list(islice(edits_between(old, new), _MOST_EDITS_COUNTED))
    if not edits:  # only a secret differs
        end = Span(len(old), len(old))
        return pair(_around(old, end), _around(new, end))

    lines: list[str] = []
    places = _join_nearby(edits)
    for edit in places[:_MOST_EDITS_SHOWN]:
        lines += pair(_around(old, edit.old), _around(new, edit.new))

    more = len(places) - _MOST_EDITS_SHOWN
    if more > 0:
        count = f"{more} more edit"
        if more > 1:
            count += "s"
        if len(edits) == _MOST_EDITS_COUNTED:
            count = f"at least {count}"
        lines.append(f"  and {count}")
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
    if isinstance(value, str):
        return _quoted(hide_keys(value), Span(start, start + _SHOWN))
    text = hide_keys(repr(value))
    if len(text) > 2 * _SHOWN:
        return text[: 2 * _SHOWN] + "..."
    return text


def _quoted(text: str, span: Span) -> str:
    part = span.of(text)
    quoted = repr(part)
    if not is_normalized("NFC", part):  # it looks like text that is in normal form, so it is spelt out
        quoted = ascii(part)
    if span.start:
        quoted = "..." + quoted
    if span.end < len(text):
        quoted += "..."
    return quoted
