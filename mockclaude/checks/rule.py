"""What a rule is, and what a check yields when one is broken."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar

from ..api.conversation.history import History, PlacedBlock
from ..api.values import Difference, Json

if TYPE_CHECKING:
    from .context import Context

Severity = Literal["rejected", "altered", "unmatched", "notice"]

RECORDED = "recorded"
DOCUMENTED = "documented"
INFERRED = "inferred"
OURS = "mockclaude's own check"


@dataclass(frozen=True)
class Rule:
    """One thing that can be wrong with a request, and the words for it.

    `message` is a template, which a hit's `values` fill. These words are always there:

        {path}      where the hit is
        {at}        the same as the API counts it, with each turn folded into one message
        {message}   the message that holds {at}
        {since}     the character from which two texts differ

    Outside the API's own refusals, a platform spells {path}, {to} and {location} as its paths, and {kind} as its name
    for a type of block.
    """

    id: str
    trigger: str
    message: str
    evidence: str = RECORDED
    verdict: Severity = "rejected"
    status: int = 400
    code: str | None = None
    own_words: bool = False  # the API's wording is unknown, wholly or in part
    variants: tuple[str, ...] = ()
    consequence: str = ""  # what the live API does with a request that it accepts
    optional: bool = False  # off, unless it is named in `forbid`


def worded_by_us(id: str, trigger: str, message: str, code: str | None = None) -> Rule:
    """A documented rejection whose wording is unknown."""
    return Rule(id, trigger, message, DOCUMENTED, code=code, own_words=True)


def notice(id: str, trigger: str, message: str = "{text}") -> Rule:
    return Rule(id, trigger, message, OURS, "notice")


Where = str | History | PlacedBlock


def path_of(where: Where) -> str:
    if isinstance(where, str):
        return where
    return where.path


def message_index(where: Where) -> int | None:
    match = re.match(r"messages\.(\d+)", path_of(where))
    if match is None:
        return None
    return int(match[1])


class Transformation(NamedTuple):
    """What the API does to a block before the model reads it."""

    type: str
    placed: PlacedBlock
    reason: str


class Mention(str):
    """A text that names a path. As one of a hit's `values`, its path is spelt in the platform's way."""

    before: str
    path: str
    after: str

    @classmethod
    def of(cls, before: str, path: str, after: str) -> Self:
        mention = cls(before + path + after)
        mention.before = before
        mention.path = path
        mention.after = after
        return mention


@dataclass(frozen=True, eq=False)
class Hit:
    """A rule that is broken at one place. It is data, until `findings.describe` puts it into words."""

    rule: str
    where: Where = ""
    values: Mapping[str, Any] = field(default_factory=dict)  # the words that fill the rule's message

    # In place of what the rule says
    variant: int = 0  # which of its `variants`, counted from 1
    verdict: Severity | None = None
    code: str | None = None
    api_at: Where | None = None  # the place that the API names, if it is not `where`

    # What is shown with the message
    change: Difference | None = None
    labels: tuple[str, str] = ("sent", "echoed")  # for the two sides of `change`
    edit: Difference | None = None  # a change elsewhere, which led to this hit
    remedy: str | None = None
    details: Json | None = None  # for the API's `error.details`

    # `Finding.sent` and `Finding.echoed`, where they are not the sides of `change`
    sent: Any = None
    echoed: Any = None

    # For the review
    transformation: Transformation | None = None
    rechecked: bool = False  # its check reads the whole request each time, so it holds back no checkpoint

    def with_remedy(self, remedy: str | None) -> Self:
        return replace(self, remedy=remedy)


def hit(
    rule: str,
    where: Where = "",
    /,
    *,
    variant: int = 0,
    verdict: Severity | None = None,
    code: str | None = None,
    api_at: Where | None = None,
    change: Difference | None = None,
    labels: tuple[str, str] = ("sent", "echoed"),
    edit: Difference | None = None,
    remedy: str | None = None,
    details: Json | None = None,
    sent: Any = None,
    echoed: Any = None,
    transformation: Transformation | None = None,
    rechecked: bool = False,
    **values: Any,
) -> Hit:
    """Makes a `Hit`. Any keyword that is not one of its fields is a word for the rule's message."""
    return Hit(
        rule,
        where,
        MappingProxyType(values),
        variant=variant,
        verdict=verdict,
        code=code,
        api_at=api_at,
        change=change,
        labels=labels,
        edit=edit,
        remedy=remedy,
        details=details,
        sent=sent,
        echoed=echoed,
        transformation=transformation,
        rechecked=rechecked,
    )


Hits = Iterator[Hit]
Check = Callable[["Context"], Hits]
C = TypeVar("C", bound=Check)


class Family:
    """Related rules, and the checks that apply them."""

    def __init__(self, title: str, *rules: Rule) -> None:
        self.title = title
        self.rules = rules
        self.checks: list[tuple[frozenset[str], Check]] = []

    def check(self, *needs: str) -> Callable[[C], C]:
        """Runs the function on requests that hold any of `needs`, which `table.py` lists."""

        def register(function: C) -> C:
            self.checks.append((frozenset(needs), function))
            return function

        return register
