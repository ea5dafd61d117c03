"""The whole suite: the tests that this run found, selected or not, and the files that it did not look into."""

import os
from collections.abc import Generator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

import pytest

_SUITE = pytest.StashKey["Suite"]()
_USUAL_NAMES = ("test_*.py", "*_test.py")
_NOT_THE_PROJECTS = ("node_modules", "site-packages", "__pycache__")


class Suite:
    def __init__(self, config: pytest.Config) -> None:
        self.tests: dict[str, pytest.Item] = {}  # by node id
        self._config = config
        self._opened: set[Path] = set()  # the files that were collected
        self._unopened: dict[str, Path] = {}  # collectors, such as classes, that were found and not looked into

    def note(self, collector: pytest.Collector, report: pytest.CollectReport) -> None:
        if not report.passed:  # a module that skips itself shows none of its tests
            return
        self._unopened.pop(collector.nodeid, None)
        if isinstance(collector, pytest.File):
            self._opened.add(collector.path)
        for node in report.result:
            if isinstance(node, pytest.Item):
                self.tests[node.nodeid] = node
            elif isinstance(node, pytest.Class):
                self._unopened[node.nodeid] = node.path

    @cached_property
    def seen_files(self) -> set[Path]:
        """Those of which every test is in `tests`."""
        return {path.resolve() for path in self._opened - set(self._unopened.values())}

    @cached_property
    def seen_sources(self) -> list[str]:
        return list(map(source_of, self.seen_files))

    @cached_property
    def unseen_files(self) -> dict[Path, str]:
        """The other test files under the root directory, with their text."""
        patterns = (*_USUAL_NAMES, *self._config.getini("python_files"))
        found: dict[Path, str] = {}
        for parent, folders, names in os.walk(self._config.rootpath):
            folders[:] = [name for name in folders if _is_the_projects(Path(parent, name))]
            paths = (Path(parent, name).resolve() for name in names if any(fnmatch(name, each) for each in patterns))
            found |= {path: source_of(path) for path in paths if path not in self.seen_files}
        return found


def _is_the_projects(folder: Path) -> bool:
    is_environment = os.path.exists(folder / "pyvenv.cfg")
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_PROJECTS or is_environment)


def source_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def suite_of(config: pytest.Config) -> Suite:
    if _SUITE not in config.stash:
        config.stash[_SUITE] = Suite(config)
    return config.stash[_SUITE]


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """It sees a module's tests before any option, hook or plugin leaves some out."""
    report = yield
    suite_of(collector.config).note(collector, report)
    return report
