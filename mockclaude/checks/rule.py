"""What a rule is, and what a check yields when one is broken."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from ..api.conversation.history import History, PlacedBlock

if TYPE_CHECKING:
    from .context import Context

Severity = Literal["rejected", "altered", "unmatched", "notice"]

RECORDED = "recorded"
DOCUMENTED = "documented"
INFERRED = "inferred"
OURS = "mockclaude's own check"


@dataclass(frozen=True)
class Rule:
    """In a message, {at} is the path as the API counts it, with each turn folded into one message."""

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
    return where if isinstance(where, str) else where.path


def message_index(where: Where) -> int | None:
    match = re.match(r"messages\.(\d+)", path_of(where))
    return int(match[1]) if match else None


class Transformation(NamedTuple):
    """What the API does to a block before the model reads it. A hit carries one as `transformation`."""

    type: str
    placed: PlacedBlock
    reason: str


class Hit(NamedTuple):
    rule: str
    where: Where
    values: dict[str, Any]


def hit(rule: str, where: Where = "", /, **values: Any) -> Hit:
    """`values` fill the message. `variant` picks another wording, and `change` is a Difference to show."""
    return Hit(rule, where, values)


Hits = Iterator[Hit]
Check = Callable[["Context"], Hits]
C = TypeVar("C", bound=Check)


class Family:
    """The rules of one file, and the checks that apply them."""

    def __init__(self, title: str, *rules: Rule) -> None:
        self.title = title
        self.rules = rules
        self.checks: list[tuple[frozenset[str], Check]] = []

    def check(self, *needs: str) -> Callable[[C], C]:
        """Runs the function on requests that hold any of `needs`: a block type, `role:NAME` or a `.field`."""

        def register(function: C) -> C:
            self.checks.append((frozenset(needs), function))
            return function

        return register
