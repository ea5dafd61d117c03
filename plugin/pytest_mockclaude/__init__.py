"""The pytest plugin. It imports only pytest and the standard library until a test uses a fixture."""

from .configure import pytest_configure, pytest_sessionfinish
from .fixtures import (
    claude,
    claude_server,
    pytest_itemcollected,
    pytest_runtest_call,
    pytest_runtest_makereport,
    pytest_runtest_setup,
    pytest_runtest_teardown,
)
from .options import pytest_addoption
from .saving import pytest_fixture_post_finalizer, pytest_fixture_setup
from .shake import _mockclaude_run, pytest_generate_tests
from .suite import pytest_make_collect_report
from .summary import pytest_terminal_summary

__all__ = [
    "_mockclaude_run",
    "claude",
    "claude_server",
    "pytest_addoption",
    "pytest_configure",
    "pytest_fixture_post_finalizer",
    "pytest_fixture_setup",
    "pytest_generate_tests",
    "pytest_itemcollected",
    "pytest_make_collect_report",
    "pytest_runtest_call",
    "pytest_runtest_makereport",
    "pytest_runtest_setup",
    "pytest_runtest_teardown",
    "pytest_sessionfinish",
    "pytest_terminal_summary",
]
