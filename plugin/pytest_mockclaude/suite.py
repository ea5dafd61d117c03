"""The whole suite: the tests that this run found, selected or not, and the files that it did not look into."""

import os
from collections.abc import Generator, Iterator, Sequence
from fnmatch import fnmatch
from functools import cached_property
from glob import glob
from pathlib import Path

import pytest

_SUITE = pytest.StashKey["Suite"]()
_USUAL_NAMES = ("test_*.py", "*_test.py")
_NOT_THE_PROJECTS = ("node_modules", "site-packages", "__pycache__")
_SELECTING = ("keyword", "markexpr", "deselect", "lf", "stepwise")


class Suite:
    """What collection has shown of the project's tests."""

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
        for path in _test_files(self._config.rootpath, patterns):
            if path not in self.seen_files:
                found[path] = source_of(path)
        return found


def selects_tests(config: pytest.Config) -> bool:
    """Whether an option or a node id picks among the tests of a file."""
    if any(config.getoption(name, None) for name in _SELECTING):
        return True
    return any("::" in argument for argument in config.args)


def asks_for_every_test(config: pytest.Config) -> bool:
    """Whether the command line runs all that a bare `pytest` in the root directory would."""
    if selects_tests(config) or config.getoption("setuponly", None):
        return False
    if any(str(argument).startswith("--ignore") for argument in config.invocation_params.args):
        return False
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        return True

    start = config.invocation_params.dir
    given = [(start / argument).resolve() for argument in config.args]
    for root in _roots_of_the_suite(config):
        files = [root.resolve()]
        if root.is_dir():
            files = list(_test_files(root, config.getini("python_files"), config.getini("norecursedirs")))
        for file in files:
            if not any(file.is_relative_to(path) for path in given):
                return False
    return True


def _roots_of_the_suite(config: pytest.Config) -> list[Path]:
    roots = []
    for pattern in config.getini("testpaths"):
        for name in glob(pattern, root_dir=config.rootpath, recursive=True):
            roots.append(config.rootpath / name)
    return roots or [config.rootpath]


def _test_files(root: Path, patterns: Sequence[str], skipped_folders: Sequence[str] = ()) -> Iterator[Path]:
    for parent, folders, names in os.walk(root):
        for name in list(folders):
            if _matches(name, skipped_folders) or not _is_the_projects(Path(parent, name)):
                folders.remove(name)
        for name in names:
            if _matches(name, patterns):
                yield Path(parent, name).resolve()


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _is_the_projects(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _NOT_THE_PROJECTS:
        return False
    return not os.path.exists(folder / "pyvenv.cfg")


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
