"""`watch`: the checks, over traffic that something else answers."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, Self

from .api.catalog.models import ModelOverrides, ModelTable
from .api.exceptions import InvalidValue
from .checks.findings import Finding
from .checks.policy import Mode, Waiver, make_policy
from .checks.received import ReceivedRequest
from .checks.report import CheckFailed
from .checks.verdict import Reporter
from .double.double import Double
from .double.settings import Settings


class Watch:
    """What `watch()` returns. It looks on for as long as its `with` block lasts."""

    def __init__(self, settings: Settings) -> None:
        self._double = Double(settings)
        self._reporter = Reporter('watch(allow=["{}"])')
        self._tapping = ExitStack()

    @property
    def requests(self) -> list[ReceivedRequest]:
        """The requests that were seen, oldest first."""
        return self._double.requests()

    @property
    def findings(self) -> list[Finding]:
        """What was found in them."""
        return self._double.findings()

    @property
    def usage(self) -> dict[str, Any]:
        """Their tokens in all, with the keys of the API's `usage`."""
        return self._double.bill().usage

    @property
    def cost(self) -> float:
        """What they cost, in US dollars at list prices."""
        return self._double.bill().cost()

    def verify(self) -> None:
        """Raises CheckFailed with the report if anything would fail a test, and warns of the rest."""
        __tracebackhide__ = True
        if report := self._reporter.report(self._double.verdict(), again=True):
            raise CheckFailed(report)

    def __enter__(self) -> Self:
        from .adapters.intercept.tap import tapping  # the commands do not need it

        self._tapping.enter_context(tapping(self._double))
        return self

    def __exit__(self, *exception: object) -> None:
        self._tapping.close()


def watch(
    check: Mode = "strict",
    *,
    allow: Waiver | Iterable[Waiver] = (),
    forbid: str | Iterable[str] = (),
    models: ModelOverrides | None = None,
    history: int = 1000,
) -> Watch:
    """Checks every request to Claude in this process, whoever answers it. It changes no byte, and never raises.

    >>> with watch() as watched:
    ...     my_agent("What is the weather in Paris?")
    >>> watched.verify()

    Args:
        check: As for `MockClaude`.
        allow: As for `MockClaude`.
        forbid: As for `MockClaude`.
        models: As for `MockClaude`.
        history: How many of the latest requests, findings and replies it keeps.
    """
    if history < 1:
        raise InvalidValue(f"history is a number of requests, from 1; got {history!r}")
    policy = make_policy(check, allow, forbid)
    return Watch(Settings(policy=policy, models=ModelTable(models), history=history, recorded=True))
