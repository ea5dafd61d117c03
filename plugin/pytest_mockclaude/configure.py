"""The start and the end of a run.

Pruning, the guard and the watch import the library, so each is imported only if it was asked for.
"""

import pytest

from .guard import LateRequests
from .saving import save_waiting
from .shaker import Shaker
from .summary import hide_repeated_warnings


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(LateRequests())
    config.pluginmanager.register(Shaker(config))
    if config.getoption("mockclaude_prune"):
        from .prune import Pruner

        config.pluginmanager.register(Pruner(config))
    config.addinivalue_line(
        "markers",
        "mockclaude(**arguments): arguments for MockClaude. Also cassette=True for a default path, and shake=False.",
    )

    if config.getoption("mockclaude_guard") or config.getini("mockclaude_guard"):
        from .guard import Guard

        config.pluginmanager.register(Guard(config))

    watch = config.getoption("mockclaude_watch") or config.getini("mockclaude_watch") or "off"
    if watch not in ("report", "fail", "off"):
        raise pytest.UsageError(f"mockclaude_watch must be report, fail or off; got {watch!r}")
    if watch != "off":
        from .watch import Watch

        config.pluginmanager.register(Watch(config, fails=watch == "fail"))


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    save_waiting(session.config, passed=True)  # a run that is interrupted tears its fixtures down only now
    hide_repeated_warnings(session.config)
