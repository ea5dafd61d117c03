"""One request through every check, and what comes of the hits under the user's settings.

the checkpoints   say which part of the request is new
the echo          ties each new assistant turn to its reply, and finds what changed
the rules         find what the live API would refuse
the policy        drops the hits that the user has waived
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ..api.blocks import token_of
from ..api.conversation.files import Files
from ..api.conversation.request import Request
from ..api.values import Json
from .context import Checkpoints, Context, last_round
from .echo.check import check_echo
from .echo.ledger import GivenReply, Ledger
from .echo.sealing import Seals, seal_reply
from .policy import Policy
from .rule import Hit, Transformation, Where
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
        unbound = set()
        for each in self.transformations:
            if each.type == "thinking_dropped" and each.reason == "prefix_binding_mismatch":
                unbound.add(token_of(each.placed.block))
        return seal_reply(self.request, self.ledger, unbound, content, source)


class Reviewer:
    """Checks the requests of one double. It holds the replies that were given, and what has passed before."""

    def __init__(self, policy: Policy, strict_models: bool, limit: int | None, files: Files) -> None:
        self._policy = policy
        self._strict_models = strict_models
        self.files = files
        self.ledger = Ledger(limit)
        self.checkpoints = Checkpoints(limit)

    def review(self, request: Request, number: int | None = None, objections: Sequence[Hit] = ()) -> Review:
        """`objections` are its platform's, which sees a request ahead of the API."""
        ledger = self.ledger
        waives = partial(self._policy.waives, request=request, number=number)
        if self._policy.mode == "off":  # a scenario still needs to know which reply this request answers
            echo = check_echo(request, ledger, last_round(request), waives)
            return Review(request, ledger, (), echo.answers)

        part = self.checkpoints.unchecked(request)
        echo = check_echo(request, ledger, part, waives)
        context = Context(
            request=request,
            ledger=ledger,
            links=part.links,
            turns=part.turns,
            fresh_tools=part.tools,
            answers=echo.answers,
            resigned=echo.resigned,
            strict_models=self._strict_models,
            files=self.files,
        )
        found = [*objections, *apply_rules(context)]
        if not found and not echo.changes:
            self.checkpoints.mark(request, part, echo.unsettled, [])
            if echo.ends_exactly:
                self.checkpoints.mark_the_end(request, part, echo.unsettled)
            return Review(request, ledger, (), echo.answers)

        # The API transforms a block whether or not the user wants to hear of it.
        transformations = [each.transformation for each in found if each.transformation]
        hits = [each for each in found if not waives(each)]
        faults: list[Where] = [each.where for each in hits if not each.rechecked]
        faults += [each.placed for each in transformations]
        self.checkpoints.mark(request, part, echo.unsettled, faults)
        return Review(request, ledger, _to_report(hits, echo.changes), echo.answers, transformations)


def _to_report(hits: Sequence[Hit], changes: Sequence[Hit]) -> list[Hit]:
    """The API reports one error for a request, so only the first rejection is kept."""
    rejections = [each for each in hits if RULES[each.rule].verdict == "rejected"]
    notices = [each for each in hits if RULES[each.rule].verdict == "notice"]

    reported = []
    counts: Counter[str] = Counter()
    for found in [*rejections[:1], *changes, *notices]:
        counts[found.rule] += 1
        if counts[found.rule] <= _MOST_OF_A_RULE:
            reported.append(found)
    return reported
