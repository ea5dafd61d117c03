"""What the user has chosen to waive, and what fails a test."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, get_args
from weakref import WeakKeyDictionary

from ..api.conversation.request import Request
from ..api.exceptions import InvalidValue
from .findings import Finding, describe
from .rule import Hit, message_index
from .table import RULES, rule_ids

Mode = Literal["strict", "api", "off"]
MODES: tuple[Mode, ...] = get_args(Mode)
Waiver = str | Callable[[Finding], object]
_PAST = ":past"


class _Decision(NamedTuple):
    waives: bool
    error: str | None = None  # what the function raised


class WaiverFunction:
    """A function in `allow`. It is asked once about a hit, however often the search for an echo weighs that hit."""

    def __init__(self, function: Callable[[Finding], object]) -> None:
        self._function = function
        self._decisions: WeakKeyDictionary[Hit, _Decision] = WeakKeyDictionary()

    def waives(self, found: Hit, number: int | None) -> bool:
        if found not in self._decisions:
            self._decisions[found] = self._ask(describe(found, number))
        return self._decisions[found].waives

    def error_about(self, found: Hit) -> str | None:
        if found not in self._decisions:
            return None
        return self._decisions[found].error

    def _ask(self, finding: Finding) -> _Decision:
        try:
            return _Decision(bool(self._function(finding)))
        except Exception as error:  # the user's own code; raising here would reach them as a connection error
            return _Decision(False, repr(error))


class Policy(NamedTuple):
    """The user's `check`, `allow` and `forbid`."""

    mode: Mode = "strict"
    allow: frozenset[str] = frozenset()  # rule ids, each with or without ":past"
    forbid: frozenset[str] = frozenset()
    functions: tuple[WaiverFunction, ...] = ()

    def waives(self, found: Hit, request: Request | None = None, number: int | None = None) -> bool:
        """`request` is the one that the hit is about, and `number` its place in the journal."""
        if found.rule in self.allow:
            return True
        if RULES[found.rule].optional and found.rule not in self.forbid:
            return True
        if request and found.rule + _PAST in self.allow and _is_in_a_finished_turn(found, request):
            return True
        return any(function.waives(found, number) for function in self.functions)

    def explained(self, found: Hit) -> Hit:
        """The hit as it is to be shown: if a function failed to judge it, the user is told."""
        for function in reversed(self.functions):
            if error := function.error_about(found):
                return found.with_remedy(f"A function in allow raised {error}, so it waives nothing here.")
        return found

    def refuses(self, found: Hit | Finding) -> bool:
        verdict = RULES[found.rule].verdict
        if isinstance(found, Finding):
            verdict = found.verdict
        if verdict == "altered":
            return self.mode == "strict"
        return verdict != "notice"

    def fails(self, finding: Finding) -> bool:
        return self.refuses(finding) or finding.rule in self.forbid


def _is_in_a_finished_turn(found: Hit, request: Request) -> bool:
    index = message_index(found.where)
    return index is not None and index + 1 < request.history.spoken


def waiver_ids(names: Iterable[str]) -> frozenset[str]:
    """Raises InvalidValue for a name that is neither RULE nor RULE:past."""
    ids = set()
    for name in names:
        for id in rule_ids(name.removesuffix(_PAST)):
            if name.endswith(_PAST):
                ids.add(id + _PAST)
            else:
                ids.add(id)
    return frozenset(ids)


def make_policy(mode: Mode, allow: Waiver | Iterable[Waiver], forbid: str | Iterable[str]) -> Policy:
    if mode not in MODES:
        raise InvalidValue(f"check must be one of {', '.join(MODES)}; got {mode!r}")
    if isinstance(allow, str) or callable(allow):
        allow = [allow]

    names = []
    functions = []
    for waiver in allow:
        if callable(waiver):
            functions.append(WaiverFunction(waiver))
        else:
            names.append(str(waiver))
    return Policy(mode, waiver_ids(names), rule_ids(forbid), tuple(functions))
