"""One request through every check, and what comes of the hits under the user's settings."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from textwrap import indent
from typing import NamedTuple

from ..api.blocks import token_of
from ..api.conversation.files import Files
from ..api.conversation.request import Request
from ..api.values import Json
from .checkpoints import Checkpoints, last_round
from .context import Context
from .echo.ledger import GivenReply, Ledger
from .echo.sealing import Seals, seal_reply
from .echo.ties import check_echo
from .findings import Finding, describe
from .policy import Policy
from .rule import Hit, Transformation, message_index
from .table import RULES, apply_rules

_MOST_OF_A_RULE = 10  # so that one kind of change cannot crowd out another


class Review(NamedTuple):
    """What the checks made of a request."""

    request: Request
    ledger: Ledger
    hits: Sequence[Hit] = ()  # the first rejection, if there is one, then the changes to the echo, then the notices
    answers: GivenReply | None = None  # the reply that the last assistant turn came from
    transformations: Sequence[Transformation] = ()

    def seal(self, content: list[Json], source: bytes) -> Seals:
        """What binds the thinking blocks of a reply to this request."""
        dropped = ("thinking_dropped", "prefix_binding_mismatch")
        unbound = {token_of(placed.block) for kind, placed, reason in self.transformations if (kind, reason) == dropped}
        return seal_reply(self.request, self.ledger, unbound, content, source)


class Reviewer:
    def __init__(self, policy: Policy, strict_models: bool, limit: int | None, files: Files) -> None:
        self._policy, self._strict_models, self.files = policy, strict_models, files
        self.ledger, self.checkpoints = Ledger(limit), Checkpoints(limit)

    def review(self, request: Request, number: int | None = None, objections: Sequence[Hit] = ()) -> Review:
        """`objections` are its platform's, which sees a request ahead of the API."""
        ledger, waives = self.ledger, partial(self._policy.waives, request=request, number=number)
        if self._policy.mode == "off":  # a scenario still needs to know which reply this request answers
            return Review(request, ledger, (), check_echo(request, ledger, last_round(request), waives).answers)
        part = self.checkpoints.unchecked(request)
        changes, answers, resigned, loose, ends_exactly = check_echo(request, ledger, part, waives)
        context = Context(
            request, ledger, part.links, part.turns, part.tools, answers, resigned, self._strict_models, self.files
        )
        found = [*objections, *apply_rules(context)]
        if not (found or changes):
            self.checkpoints.mark(request, part, loose, [])
            if ends_exactly:
                self.checkpoints.mark_the_end(request, part, loose)
            return Review(request, ledger, (), answers)
        transformations = [each.values["transformation"] for each in found if "transformation" in each.values]
        hits = [each for each in found if not waives(each)]
        faults = [each.where for each in hits if "rechecked" not in each.values]  # those need hold back no checkpoint
        faults += [each.placed for each in transformations]
        self.checkpoints.mark(request, part, loose, faults)
        rejections = [each for each in hits if RULES[each.rule].verdict == "rejected"]
        notices = [each for each in hits if RULES[each.rule].verdict == "notice"]
        counts: defaultdict[str, Iterator[int]] = defaultdict(count)
        hits = [each for each in (*rejections[:1], *changes, *notices) if next(counts[each.rule]) < _MOST_OF_A_RULE]
        return Review(request, ledger, hits, answers, transformations)


def to_findings(
    hits: Sequence[Hit], number: int | None, locate: Callable[[], str | None] | None = None
) -> list[Finding]:
    """A rejection takes in the changes that caused it, so that one fault is one finding."""
    origin = locate() if locate else None
    findings = [describe(found, number, origin) for found in hits]
    first = findings[0]
    if first.verdict != "rejected":
        return findings
    causes = [finding for found, finding in zip(hits, findings, strict=True) if _explains(found, hits[0])]
    for cause in causes:
        first = replace(
            first,
            message=f"{first.message}\nThe cause [{cause.rule}]:\n{indent(cause.message, '  ')}",
            account=f"{first.account}\nThe cause [{cause.rule}]:\n{indent(cause.account, '  ')}",
            changes=first.changes + cause.changes,
            labels=first.labels + cause.labels,
            causes=(*first.causes, cause.rule),
        )
    return [first, *(finding for finding in findings[1:] if finding not in causes)]


def _explains(change: Hit, rejection: Hit) -> bool:
    changed, rejected = (message_index(found.where) for found in (change, rejection))
    if RULES[change.rule].verdict != "altered" or changed is None or rejected is None:
        return False
    distance = rejected - changed
    # A changed call shows up in the next message, as a result without its call.
    return distance >= 0 if rejection.rule == "prefix-mismatch" else distance in (0, 1)
