"""Every rule, and the order in which they are applied.

A `Rule` is a record: an id, a verdict, a trigger and the API's words. A check is a small function that yields a `Hit`
for each rule that a request breaks. Each file of `rules/` holds one family of both. The API reports one error for a
request, so the first rejection is the answer: families run in the API's order, as far as it is known, and checks in the
order of their file. A check names what it needs, and is skipped for requests without it.

To add a rule: add its record and its check to a family, and its two cases to `tests/checks/cases.py`.
"""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from importlib import import_module

from ..api.exceptions import InvalidValue
from .context import Context
from .rule import Check, Family, Hit

_IN_ORDER = """
    echo envelope fields threads roles sampling tool_definitions parameters thinking_config content thinking_blocks
    capabilities advisor_model search_settings conflicts tool_calls server_tools references binding strict_schemas
    strict_keywords result_markers cache_markers media files batches platforms converse serving watching
"""
FAMILIES: list[Family] = [import_module(f".rules.{name}", __package__).FAMILY for name in _IN_ORDER.split()]
RULES = {rule.id: rule for family in FAMILIES for rule in family.rules}

# Other names under which a rule is known.
_ALIASES = {
    "sampling-both": "temperature-and-top-p",
    "tool-choice-forced-unsupported": "forced-tool-unsupported",
    "cache-on-thinking": "block-extra-field",
}


def rule_ids(names: str | Iterable[str]) -> frozenset[str]:
    """Raises ValueError for a name that is no rule, since a misspelt waiver would silently waive nothing."""
    ids = frozenset(_ALIASES.get(name, name) for name in ([names] if isinstance(names, str) else names))
    for name in ids.difference(RULES):
        close = get_close_matches(str(name), RULES, n=1)
        raise InvalidValue(f"there is no rule {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
    return ids


@lru_cache(maxsize=512)
def _checks_for(features: frozenset[str], fields: frozenset[str], new_tools: bool, cached: bool) -> list[Check]:
    present = {*features, *(f".{name}" for name in fields), new_tools and "new tools", cached and "cached"}
    return [check for family in FAMILIES for needs, check in family.checks if not needs or needs & present]


_NEEDS = frozenset(need for family in FAMILIES for needs, _ in family.checks for need in needs)
_NEEDED_FIELDS = frozenset(need[1:] for need in _NEEDS if need.startswith("."))


def apply_rules(context: Context) -> list[Hit]:
    request = context.request
    features, fields = _NEEDS & request.history.features, _NEEDED_FIELDS.intersection(request.fields)
    checks = _checks_for(features, fields, bool(context.fresh_tools), request.uses_cache)
    return [found for check in checks for found in check(context)]
