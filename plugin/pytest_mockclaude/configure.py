"""Registering the marker, and the parts of the plugin that were asked for."""

import pytest

from .guard import LateRequests


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(LateRequests())
    if config.getoption("mockclaude_prune"):
        from .prune import Pruner

        config.pluginmanager.register(Pruner(config))
    config.addinivalue_line(
        "markers",
        "mockclaude(**arguments): arguments for MockClaude. Also cassette=True for a default path, and shake=False.",
    )
    watch = config.getoption("mockclaude_watch") or config.getini("mockclaude_watch") or "off"
    guard = config.getoption("mockclaude_guard") or config.getini("mockclaude_guard")
    if watch != "off" or guard:
        from .outside import Outside  # it imports the library

        config.pluginmanager.register(Outside(config, watch, guard))
