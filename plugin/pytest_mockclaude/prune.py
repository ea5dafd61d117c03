"""`--mockclaude-prune`: removing the recordings that no test used."""

from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from mockclaude.run import Run

_USE = pytest.StashKey[list[Any]]()
_SELECTING = ("keyword", "markexpr", "deselect", "lf", "stepwise")


def note_use(item: pytest.Item, run: "Run") -> None:
    source = run.engine.sources.cassette
    if source and item.config.getoption("mockclaude_prune"):
        used = [each.exchange.identity for each in source.replay.recordings if each.used]
        item.stash[_USE] = [source.file_names[0], used]


class Pruner:
    def __init__(self, config: pytest.Config) -> None:
        if any(config.getoption(name, None) for name in _SELECTING) or any("::" in name for name in config.args):
            raise pytest.UsageError("--mockclaude-prune must see every test of a file, so it takes no selection")
        if (config.getoption("mockclaude_record") or "none") != "none":
            raise pytest.UsageError("--mockclaude-prune judges by a replay. Record first, then prune")
        self._root = config.rootpath
        self._used: defaultdict[Path, set[str]] = defaultdict(set)
        self._ran: set[Path] = set()  # test files
        self._skipped: set[Path] = set()  # those with a test that did not show what it uses

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "teardown":  # xdist carries the attribute to the controller
            report.__dict__["mockclaude_use"] = item.stash.get(_USE, None)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        file = (self._root / report.nodeid.partition("::")[0]).resolve()
        self._ran.add(file)
        if report.skipped and "mockclaude" in report.keywords:
            self._skipped.add(file)
        if use := getattr(report, "mockclaude_use", None):
            self._used[Path(use[0])].update(use[1])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._skipped.add((self._root / report.nodeid.partition("::")[0]).resolve())

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int, config: pytest.Config) -> None:
        if hasattr(config, "workerinput"):
            return
        from mockclaude.cassette.prune import prune, unopened

        terminalreporter.section("mockclaude prune")
        if exitstatus != pytest.ExitCode.OK:
            terminalreporter.line("Nothing was pruned, since the run did not pass.")
            return

        def is_known(cassette: Path, tests: tuple[str, ...]) -> bool:
            """Whether this run shows all that these tests use. Without names, any test may be the one."""
            paths = [(cassette.parent / name.partition("::")[0]).resolve() for name in tests]
            return all(x in self._ran - self._skipped or not x.exists() for x in paths) if tests else not self._skipped

        lines = [line for path, used in sorted(self._used.items()) if (line := prune(path, used, is_known))]
        lines += [
            f"{path} was opened by no test of this run. Delete it if no other does." for path in unopened(self._used)
        ]
        terminalreporter.line("\n".join(lines) or "There was nothing to prune.")
