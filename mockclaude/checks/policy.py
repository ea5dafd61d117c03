"""What the user has chosen to waive, and what fails a test."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, get_args

from ..api.conversation.request import Request
from ..api.exceptions import InvalidValue
from .findings import Finding, describe
from .rule import Hit, message_index
from .table import RULES, rule_ids

Mode = Literal["strict", "api", "off"]
MODES: tuple[Mode, ...] = get_args(Mode)
Waiver = str | Callable[[Finding], object]
_PAST = ":past"


class Policy(NamedTuple):
    mode: Mode = "strict"
    allow: frozenset[str] = frozenset()  # rule ids, each with or without ":past"
    forbid: frozenset[str] = frozenset()
    functions: tuple[Callable[[Finding], object], ...] = ()

    def waives(self, found: Hit, request: Request | None = None, number: int | None = None) -> bool:
        if found.rule in self.allow or (RULES[found.rule].optional and found.rule not in self.forbid):
            return True
        index = message_index(found.where) if request and found.rule + _PAST in self.allow else None
        if request and index is not None and index + 1 < request.history.spoken:
            return True
        if self.functions and "waived" not in found.values:  # a tie may ask about one hit several times
            found.values["waived"] = self._ask_functions(found, number)
        return bool(found.values.get("waived"))

    def _ask_functions(self, found: Hit, number: int | None) -> bool:
        finding = describe(found, number)
        for function in self.functions:
            try:
                if function(finding):
                    return True
            except Exception as error:  # the user's own code; raising here would reach them as a connection error
                found.values["remedy"] = f"A function in allow raised {error!r}, so it waives nothing here."
        return False

    def refuses(self, found: Hit | Finding) -> bool:
        verdict = found.verdict if isinstance(found, Finding) else RULES[found.rule].verdict
        return verdict != "notice" and (verdict != "altered" or self.mode == "strict")

    def fails(self, finding: Finding) -> bool:
        return self.refuses(finding) or finding.rule in self.forbid


def waiver_ids(names: Iterable[str]) -> frozenset[str]:
    """Raises ValueError for a name that is neither RULE nor RULE:past."""
    return frozenset(id + _PAST * name.endswith(_PAST) for name in names for id in rule_ids(name.removesuffix(_PAST)))


def make_policy(mode: Mode, allow: Waiver | Iterable[Waiver], forbid: str | Iterable[str]) -> Policy:
    if mode not in MODES:
        raise InvalidValue(f"check must be one of {', '.join(MODES)}; got {mode!r}")
    waivers = [allow] if isinstance(allow, str) or callable(allow) else list(allow)
    names = waiver_ids(str(waiver) for waiver in waivers if not callable(waiver))
    return Policy(mode, names, rule_ids(forbid), tuple(filter(callable, waivers)))
