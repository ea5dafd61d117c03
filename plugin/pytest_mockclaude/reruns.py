"""Running one test again and again, with fresh fixtures, and with nothing reported until we say so."""

import warnings
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, cast

import pytest
from _pytest.nodes import Node
from _pytest.runner import runtestprotocol

from mockclaude.explore.endings import Stuck

# A test, or what holds one, whose fixtures stay. With None, none do.
Keeping = Node | None

_LET_THROUGH = (KeyboardInterrupt, pytest.exit.Exception)


@dataclass
class Rerun:
    """One run of a test: how it is to go, and then how it went."""

    is_quiet: bool = True  # nothing fails it, so pytest spends no time on a traceback and opens no debugger
    around_the_call: Callable[[], AbstractContextManager[object]] = nullcontext
    on_error: Callable[[BaseException], None] = lambda error: None  # is given what the test itself raised
    conclude: Callable[[BaseException | None], None] | None = None  # has the last word on the call

    reports: list[pytest.TestReport] = field(default_factory=list)
    failure: BaseException | None = None  # the first, of any phase
    compared: tuple[Any, ...] = ()  # the sides of the last comparison that failed
    has_subtests: bool = False

    @property
    def passed(self) -> bool:
        is_expected_to_fail = any(hasattr(report, "wasxfail") for report in self.reports)
        return self.failure is None and not is_expected_to_fail and all(report.passed for report in self.reports)


class Reruns:
    """Two plugins: one just around the test's function, and one around all that other plugins do with it."""

    def __init__(self, config: pytest.Config) -> None:
        self._inner = _Inner()
        self._outer = _Outer()
        config.pluginmanager.register(self._inner)
        config.pluginmanager.register(self._outer)

    def run(self, item: pytest.Function, rerun: Rerun, keeping: Keeping) -> Rerun:
        self._inner.rerun = self._outer.rerun = rerun
        properties = list(item.user_properties)
        try:
            with warnings.catch_warnings(record=True) if rerun.is_quiet else nullcontext():
                rerun.reports = runtestprotocol(item, log=False, nextitem=cast(Any, keeping))
        finally:
            self._inner.rerun = self._outer.rerun = None

        item.user_properties[:] = properties
        item._report_sections.clear()
        if item.cls and "_instance" in vars(item):  # a method gets a new instance
            del item._instance
            item._obj = None
        return rerun


def asks_for(item: pytest.Function, fixture: str) -> bool:
    """Itself or through its fixtures, and not because a plugin has added the name."""
    return fixture in item._fixtureinfo.name2fixturedefs


class _Inner:
    rerun: Rerun | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        rerun = self.rerun
        if rerun is None:
            return (yield)
        try:
            with rerun.around_the_call():
                result = yield
        except _LET_THROUGH:
            raise
        except BaseException as error:
            rerun.failure = error
            rerun.on_error(error)
            if rerun.is_quiet or isinstance(error, Stuck):
                return None
            raise

        for caught in getattr(item, "_excinfo", None) or ():  # unittest keeps its failures for the report
            rerun.failure = caught.value
            rerun.on_error(caught.value)
        if rerun.is_quiet or rerun.conclude:
            vars(item).pop("_excinfo", None)
        return result

    def pytest_assertrepr_compare(self, left: object, right: object) -> None:
        if self.rerun:
            self.rerun.compared = (left, right)

    def pytest_runtest_logreport(self) -> None:
        if self.rerun:
            self.rerun.has_subtests = True


class _Outer:
    rerun: Rerun | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, object, None]:
        __tracebackhide__ = True
        rerun = self.rerun
        if rerun is None or rerun.conclude is None:
            yield from self._quietly()
            return
        try:
            yield
        except _LET_THROUGH:
            raise
        except BaseException as error:
            rerun.conclude(error)
        else:
            rerun.conclude(rerun.failure)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, object, None]:
        __tracebackhide__ = True
        yield from self._quietly()

    def _quietly(self) -> Generator[None, object, None]:
        __tracebackhide__ = True
        rerun = self.rerun
        try:
            yield
        except _LET_THROUGH:
            raise
        except BaseException as error:
            if rerun is None or not rerun.is_quiet:
                raise
            rerun.failure = rerun.failure or error
