"""`watch`: the checks, over traffic that something else answers."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

from .api.models import ModelOverrides, ModelTable
from .checks.findings import Finding
from .checks.policy import Mode, Waiver, make_policy
from .checks.report import CheckFailed
from .core.settings import Settings
from .engine.engine import Engine
from .engine.observer import Observer
from .journal.received import ReceivedRequest
from .run import Run


class Watch:
    """What `watch()` returns."""

    def __init__(self, settings: Settings) -> None:
        self._engine = Engine(settings)
        self._observer, self._run, self._active = Observer(self._engine), Run(self._engine, serve=False), ExitStack()
        self._run.waiver = 'watch(allow=["{}"])'.format

    @property
    def requests(self) -> list[ReceivedRequest]:
        with self._engine.locked():
            self._observer.catch_up()
            return list(map(ReceivedRequest, self._engine.journal.entries))

    @property
    def findings(self) -> list[Finding]:
        with self._engine.locked():
            self._observer.catch_up()
            return list(self._engine.journal.findings)

    def verify(self) -> None:
        """Raises CheckFailed with the report if anything would fail a test, and warns of the rest."""
        __tracebackhide__ = True
        self._observer.catch_up()
        if report := self._run.report(again=True):
            raise CheckFailed(report)

    def __enter__(self) -> Self:
        from .adapters.tap import tapping  # the commands do not need it

        self._active.enter_context(tapping(self._observer))
        return self

    def __exit__(self, *exception: object) -> None:
        self._active.close()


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

    It keeps the last `history` requests, findings and replies.
    """
    if history < 1:
        raise ValueError(f"history is a number of requests, from 1; got {history!r}")
    return Watch(Settings(make_policy(check, allow, forbid), ModelTable(models), history=history, recorded=True))
