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
    code = getattr(function, "__code__", None)
    return code is not None and "addfinalizer" in code.co_names


def pytest_fixture_post_finalizer(fixturedef: Any, request: pytest.FixtureRequest) -> None:
    if request.config.stash.get(_WIDE_FIXTURES, {}).pop(fixturedef, None):
        request.config.stash.setdefault(_ENDED, set()).add(fixturedef)


def save_or_wait(item: pytest.Item, run: "Run", *, passed: bool) -> str:
    """Returns what became of the recording, if that is known yet."""
    stash = item.config.stash
    names = getattr(item, "fixturenames", ())
    wide_fixtures = stash.get(_WIDE_FIXTURES, {})
    fixtures = {fixture for fixture, name in wide_fixtures.items() if name in names}
    if passed and fixtures and run.recorder and run.recorder.would_replace_any():
        stash.setdefault(_WAITING, []).append(_Waiting(run, fixtures))
        return ""
    return _save(run, passed=passed)


def save_waiting(config: pytest.Config, *, passed: bool) -> list[str]:
    """After a teardown. If it failed, so have all the tests that were waiting for a fixture which it ended."""
    stash = config.stash
    ended = stash.get(_ENDED, set())
    stash[_ENDED] = set()
    waiting = stash.get(_WAITING, [])
    stash[_WAITING] = []

    outcomes = []
    for run, fixtures in waiting:
        remaining = fixtures - ended
        has_failed = not passed and remaining != fixtures
        if remaining and not has_failed:
            stash[_WAITING].append(_Waiting(run, remaining))
        else:
            outcomes.append(_save(run, passed=passed))
    return outcomes


def _save(run: "Run", *, passed: bool) -> str:
    if run.recorder is None:
        return ""
    problem = run.save_recording(passed=passed)
    return problem or run.recorder.outcome
