"""When a test's recording is saved: once no teardown is left that could fail the test.

One that replaces nothing is saved at the end of the test's own teardown. Any other also waits for the test's fixtures
of a wider scope. Until then it is kept aside.
"""

import inspect
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

if TYPE_CHECKING:
    from mockclaude.run import Run


class _Waiting(NamedTuple):
    run: "Run"
    fixtures: set[object]  # those that are still to be torn down


_WIDE_FIXTURES = pytest.StashKey[dict[object, str]]()  # that are set up and have a teardown, with their names
_ENDED = pytest.StashKey[set[object]]()  # since the last test's teardown
_WAITING = pytest.StashKey[list[_Waiting]]()


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef: Any, request: pytest.FixtureRequest) -> None:
    if fixturedef.scope != "function" and _may_have_a_teardown(fixturedef):
        request.config.stash.setdefault(_WIDE_FIXTURES, {})[fixturedef] = fixturedef.argname


def _may_have_a_teardown(fixturedef: Any) -> bool:
    function = inspect.unwrap(fixturedef.func)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return True
    return "addfinalizer" in getattr(getattr(function, "__code__", None), "co_names", ())


def pytest_fixture_post_finalizer(fixturedef: Any, request: pytest.FixtureRequest) -> None:
    if request.config.stash.get(_WIDE_FIXTURES, {}).pop(fixturedef, None):
        request.config.stash.setdefault(_ENDED, set()).add(fixturedef)


def save_or_wait(item: pytest.Item, run: "Run", *, passed: bool) -> str:
    """Returns what became of the recording, if that is known yet."""
    stash, recorder = item.config.stash, run.recorder
    names = getattr(item, "fixturenames", ())
    fixtures = {fixture for fixture, name in stash.get(_WIDE_FIXTURES, {}).items() if name in names}
    if passed and fixtures and recorder and recorder.would_replace_any():
        stash.setdefault(_WAITING, []).append(_Waiting(run, fixtures))
        return ""
    return _save(run, passed=passed)


def save_waiting(config: pytest.Config, *, passed: bool) -> list[str]:
    """After a teardown. If it failed, so have all the tests that were waiting for a fixture which it ended."""
    stash = config.stash
    ended, stash[_ENDED] = stash.get(_ENDED, set()), set()
    waiting, stash[_WAITING] = stash.get(_WAITING, []), []
    outcomes = []
    for run, fixtures in waiting:
        if fixtures <= ended or (fixtures & ended and not passed):
            outcomes.append(_save(run, passed=passed))
        else:
            stash[_WAITING].append(_Waiting(run, fixtures - ended))
    return outcomes


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    """A run that is interrupted tears its fixtures down only now."""
    save_waiting(session.config, passed=True)


def _save(run: "Run", *, passed: bool) -> str:
    recorder = run.recorder
    return run.save_recording(passed=passed) or recorder.outcome if recorder else ""
