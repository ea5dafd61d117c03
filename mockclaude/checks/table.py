"""Every rule, and the order in which they are applied.

A `Rule` is a record: an id, a verdict, a trigger and the API's words. A check is a small function that yields a `Hit`
for each rule that a request breaks. A `Family` holds related rules with their checks, and each file of `rules/` holds
the families of one topic. The API reports one error for a request, so the first rejection is the answer: families run
in the API's order, as far as it is known, and the checks of a family in the order of their file.

A check names what it needs, and runs only for a request that has one of those things:

    "image"           a block of this type, anywhere in the conversation
    "role:system"     a message of this role
    "cache_control"   a marker in a message
    "cached"          a marker anywhere
    ".thinking"       this field of the body
    "built-in tool"   one in the body's `tools`
    "new tools"       a list of tools that has not passed before (see `Checkpoints`)
    "new tool.strict" a tool in such a list that has this key
    "new citations"   citations in an assistant turn that has not passed before

To add a rule: add its record and its check to a family, and its two cases to `tests/checks/cases.py`.
"""

from collections.abc import Iterable
from functools import lru_cache

from ..api.exceptions import InvalidValue
from ..api.values import did_you_mean
from .context import Context
from .rule import Check, Family, Hit, Rule
from .rules import (
    binding,
    caching,
    capabilities,
    echo,
    envelope,
    exploring,
    fields,
    files_and_batches,
    media,
    messages,
    parameters,
    platforms,
    server_tools,
    serving,
    strict_schemas,
    thinking,
    tools,
    watching,
)

FAMILIES: list[Family] = [
    echo.FAMILY,
    envelope.FAMILY,
    fields.FAMILY,
    messages.THREADS,
    messages.ROLES,
    parameters.SAMPLING,
    tools.DEFINITIONS,
    parameters.PARAMETERS,
    thinking.CONFIGURATION,
    messages.CONTENT,
    thinking.BLOCKS,
    capabilities.MODEL_SUPPORT,
    capabilities.ADVISOR,
    capabilities.WEB_SEARCH,
    capabilities.CONFLICTS,
    tools.CALLS,
    server_tools.CALLS_AND_SUMMARIES,
    server_tools.REFERENCES,
    binding.FAMILY,
    strict_schemas.LIMITS,
    strict_schemas.KEYWORDS,
    caching.IN_TOOL_RESULTS,
    caching.MARKERS,
    media.FAMILY,
    files_and_batches.FILES,
    files_and_batches.BATCHES,
    platforms.CLOUDS,
    platforms.CONVERSE,
    serving.FAMILY,
    watching.FAMILY,
    exploring.FAMILY,
]

RULES: dict[str, Rule] = {}
_CHECKS: list[tuple[frozenset[str], Check]] = []  # each with its needs
for _family in FAMILIES:
    RULES.update({rule.id: rule for rule in _family.rules})
    _CHECKS += _family.checks

# Other names under which the docs list a rule.
_ALIASES = {
    "sampling-both": "temperature-and-top-p",
    "tool-choice-forced-unsupported": "forced-tool-unsupported",
    "cache-on-thinking": "block-extra-field",
}


def rule_ids(names: str | Iterable[str]) -> frozenset[str]:
    """Raises InvalidValue for a name that is no rule, since a misspelt waiver would silently waive nothing."""
    if isinstance(names, str):
        names = [names]
    ids = set()
    for name in names:
        id = _ALIASES.get(name, name)
        if id not in RULES:
            raise InvalidValue(f"there is no rule {name!r}.{did_you_mean(name, RULES)}")
        ids.add(id)
    return frozenset(ids)


def apply_rules(context: Context) -> list[Hit]:
    """The hits of every check that applies to the request, in order."""
    hits: list[Hit] = []
    for check in _checks_for(_needs_met(context)):
        hits.extend(check(context))
    return hits


@lru_cache(maxsize=512)
def _checks_for(met: frozenset[str]) -> list[Check]:
    return [check for needs, check in _CHECKS if not needs or needs & met]


_NEEDS = frozenset[str]().union(*(needs for needs, _ in _CHECKS))
_NEEDED_FIELDS = frozenset(need[1:] for need in _NEEDS if need.startswith("."))


def _needs_met(context: Context) -> frozenset[str]:
    """What the request has, of all that any check needs."""
    request = context.request
    present = set(request.history.features)
    for name in _NEEDED_FIELDS.intersection(request.fields):
        present.add(f".{name}")
    if request.uses_cache:
        present.add("cached")
    if request.tools.built_in and "tools" in request.fields:
        present.add("built-in tool")
    if context.fresh_tools:
        present.add("new tools")
        for key in set[str]().union(*context.fresh_tools):
            present.add(f"new tool.{key}")
    if _has_new_citations(context):
        present.add("new citations")
    return _NEEDS & present


def _has_new_citations(context: Context) -> bool:
    for turn in context.turns:
        if turn.role != "assistant":
            continue
        for placed in turn.placed_blocks:
            if placed.block.get("citations"):
                return True
    return False
