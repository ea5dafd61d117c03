"""One request through every check, and what comes of the hits under the user's settings."""

import re
from collections.abc import Callable
from dataclasses import replace
from textwrap import indent
from typing import Literal, NamedTuple, get_args

from .context import Context
from .echo import check_echo
from .findings import Finding, describe, path_of
from .rule import Hit
from .table import RULES, apply_rules

Mode = Literal["strict", "api", "off"]
MODES: tuple[Mode, ...] = get_args(Mode)
_MOST_PER_REQUEST = 50
_MESSAGE_INDEX = re.compile(r"messages\.(\d+)")


class Policy(NamedTuple):
    mode: Mode = "strict"
    allow: frozenset[str] = frozenset()

    def fails(self, finding: Finding) -> bool:
        return finding.verdict != "notice" and (finding.verdict != "altered" or self.mode == "strict")


def review(context: Context, policy: Policy) -> list[Hit]:
    """The first rejection, if there is one, then the changes to the echo, then the notices."""
    changes = check_echo(context)
    if policy.mode == "off":
        return []
    hits = apply_rules(context)
    if not hits and not changes:
        context.settle()
        return hits
    if not changes and not context.transformations and all(RULES[found.rule].verdict == "notice" for found in hits):
        context.settle()
    hits = [found for found in hits if found.rule not in policy.allow]
    rejections = [found for found in hits if RULES[found.rule].verdict == "rejected"]
    notices = [found for found in hits if RULES[found.rule].verdict == "notice"]
    changes = [found for found in changes if found.rule not in policy.allow]
    return [*rejections[:1], *changes, *notices][:_MOST_PER_REQUEST]


def to_findings(hits: list[Hit], number: int | None, locate: Callable[[], str | None] | None = None) -> list[Finding]:
    """A rejection takes in the changes that caused it, so that one fault is one finding."""
    if not hits:
        return []
    origin = locate() if locate else None
    findings = [describe(found, number, origin) for found in hits]
    first = findings[0]
    if first.verdict != "rejected":
        return findings
    causes = [finding for found, finding in zip(hits, findings, strict=True) if _explains(found, hits[0])]
    lines = [first.message, *(f"The cause [{cause.rule}]:\n{indent(cause.message, '  ')}" for cause in causes)]
    changes = (*first.changes, *(change for cause in causes for change in cause.changes))
    first = replace(first, message="\n".join(lines), changes=changes, causes=tuple(cause.rule for cause in causes))
    return [first, *(finding for finding in findings[1:] if finding not in causes)]


def _explains(change: Hit, rejection: Hit) -> bool:
    changed, rejected = (_MESSAGE_INDEX.match(path_of(found.where)) for found in (change, rejection))
    if RULES[change.rule].verdict != "altered" or not changed or not rejected:
        return False
    distance = int(rejected[1]) - int(changed[1])
    # A changed call shows up in the next message, as a result without its call.
    return distance >= 0 if rejection.rule == "prefix-mismatch" else distance in (0, 1)
