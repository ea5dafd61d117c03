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

from mockclaude.cassette.location import shown
from mockclaude.cassette.recording import uses
from mockclaude.cassette.recording.prune import prune, unopened

from .cassettes import IS_OWN, OPENED, marked_path, name_in_file
from .proof import Proof, Test
from .suite import selects_tests, suite_of


class Pruner:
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
    def pytest_sessionfinish(self) -> None:
        suite = suite_of(self._config)
        if suite.tests:
            tests = [self._describe(item) for item in suite.tests.values()]
            seen, unseen = list(map(str, suite.seen_files)), list(map(str, suite.unseen_files))
            listing = {"tests": tests, "seen": seen, "unseen": unseen}
            (self._folder / f"{os.getpid()}.json").write_text(json.dumps(listing), encoding="ascii")

    def _describe(self, item: pytest.Item) -> Test:
        marked = marked_path(item)
        cassette = item.stash.get(OPENED, marked)
        return Test(
            file=str(item.path.resolve()),
            name=name_in_file(item),
            passed=item.nodeid in self._passed and item.nodeid not in self._cut_short,
            cassette=str(cassette) if isinstance(cassette, Path) else None,
            has_a_default=marked is True,
            owns_it=item.stash.get(IS_OWN, False),
            parameters=sorted(getattr(getattr(item, "callspec", None), "params", ())),
        )

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        if self._is_worker:
            return
        terminalreporter.section("mockclaude prune")
        if exitstatus != pytest.ExitCode.OK:
            terminalreporter.line("Nothing was pruned, since the run did not pass.")
            return
        start, used = self._config.invocation_params.dir, uses.read(self._folder)
        listings = [json.loads(path.read_bytes()) for path in self._folder.glob("*.json")]
        tests = [Test(*test) for listing in listings for test in listing["tests"]]
        seen, unseen = ({Path(path) for listing in listings for path in listing[key]} for key in ("seen", "unseen"))
        proof = Proof(tests, seen, unseen, self._config.getoption("mockclaude_gone"), start, self._config.rootpath)
        lines = [line for path, identities in used.items() for line in prune(path, identities, proof.doubts, start)]
        if proof.has_doubted:
            lines.append("If such a test is gone for good, or uses no cassette, name it: --mockclaude-gone=TEST")
        for path in unopened(used):
            lines.append(f"{shown(path, start)} was opened by no test of this run. Delete it if no other does.")
        terminalreporter.line("\n".join(lines) or "There was nothing to prune.")
