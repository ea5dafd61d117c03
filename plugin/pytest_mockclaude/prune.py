"""`--mockclaude-prune`: removing the recordings that no test uses.

Every double notes what it uses in a temporary folder, and every process that runs tests leaves there a list of the
suite, with the tests that passed. The one that pytest started reads them all at the end.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from mockclaude.cassette.files import shown
from mockclaude.cassette.recording import uses
from mockclaude.cassette.recording.prune import prune, unopened

from .cassettes import IS_OWN, OPENED, marked_path, name_in_file
from .proof import Proof, Test
from .suite import selects_tests, suite_of


class Pruner:
    """The plugin. It notes which tests passed, and prunes once they all have."""

    def __init__(self, config: pytest.Config) -> None:
        if selects_tests(config):
            raise pytest.UsageError("--mockclaude-prune must see every test of a file, so it takes no selection")
        if (config.getoption("mockclaude_record") or "none") != "none":
            raise pytest.UsageError("--mockclaude-prune judges by a replay. Record first, then prune")
        self._config = config
        self._is_worker = hasattr(config, "workerinput")
        self._passed: set[str] = set()
        self._cut_short: set[str] = set()
        patches = pytest.MonkeyPatch()
        config.add_cleanup(patches.undo)
        if not self._is_worker:
            folder = tempfile.mkdtemp(prefix="mockclaude-")
            patches.setenv(uses.VARIABLE, folder)
            config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        self._folder = Path(os.environ[uses.VARIABLE])
        patches.setattr(uses, "folder_in_force", str(self._folder))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not report.passed:  # of any phase, or of a subtest
            self._cut_short.add(item.nodeid)
        elif report.when == "call":
            self._passed.add(item.nodeid)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._session = session  # the watch may yet fail it, and the summary is told only of the tests' status
        suite = suite_of(self._config)
        if not suite.tests:
            return
        listing = {
            "tests": [self._describe(item) for item in suite.tests.values()],
            "seen": [str(path) for path in suite.seen_files],
            "unseen": [str(path) for path in suite.unseen_files],
        }
        path = self._folder / f"{os.getpid()}.json"
        path.write_text(json.dumps(listing), encoding="ascii")

    def _describe(self, item: pytest.Item) -> Test:
        marked = marked_path(item)
        path = item.stash.get(OPENED, marked)
        cassette = None
        if isinstance(path, Path):
            cassette = str(path)
        callspec = getattr(item, "callspec", None)
        return Test(
            file=str(item.path.resolve()),
            name=name_in_file(item),
            passed=item.nodeid in self._passed and item.nodeid not in self._cut_short,
            cassette=cassette,
            has_a_default=marked is True,
            owns_it=item.stash.get(IS_OWN, False),
            parameters=sorted(getattr(callspec, "params", ())),
        )

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        if self._is_worker:
            return
        terminalreporter.section("mockclaude prune")
        if exitstatus != pytest.ExitCode.OK or self._session.exitstatus != pytest.ExitCode.OK:
            terminalreporter.line("Nothing was pruned, since the run did not pass.")
            return
        lines = self._prune()
        terminalreporter.line("\n".join(lines) or "There was nothing to prune.")

    def _prune(self) -> list[str]:
        """Returns what there is to say of it."""
        start = self._config.invocation_params.dir
        used = uses.read(self._folder)
        proof = self._read_proof(start)
        lines: list[str] = []
        for path, identities in used.items():
            lines += prune(path, identities, proof.doubts, start)
        if proof.has_doubted:
            lines.append("If such a test is gone for good, or uses no cassette, name it: --mockclaude-gone=TEST")
        for path in unopened(used):
            lines.append(f"{shown(path, start)} was opened by no test of this run. Delete it if no other does.")
        return lines

    def _read_proof(self, start: Path) -> Proof:
        tests: list[Test] = []
        seen: set[Path] = set()
        unseen: set[Path] = set()
        for path in self._folder.glob("*.json"):
            listing = json.loads(path.read_bytes())
            tests += [Test(*test) for test in listing["tests"]]
            seen.update(map(Path, listing["seen"]))
            unseen.update(map(Path, listing["unseen"]))
        gone = self._config.getoption("mockclaude_gone")
        return Proof(tests, seen, unseen, gone, start, self._config.rootpath)
