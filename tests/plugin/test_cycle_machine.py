"""Any sequence of recording, editing, failing and pruning loses no recording that is in use, and writes no secret."""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from mockclaude.cassette.recording import aside
from tests.cassette.recordings import whole_text
from tests.plugin.project import NO_CREDIT, Project, ask
from tests.support import Upstream

SECRETS = {"APP_DB_PASSWORD": "plum-9Xq7-Vt3k-Lm82", "CUSTOMER": "ann@example.com"}
CASSETTES = {"a": "one.json", "b": "one.json", "c": "one.json", "d": "two.json", "e": "two.json"}
CONFTEST = """
def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.name[-1] not in os.environ["LEFT_OUT"]]

@pytest.fixture
def database(request):
    yield
    assert os.environ["FAULT"] != "teardown"
"""
TEST = """
@pytest.mark.mockclaude(cassette={cassette!r}, scrub=r"\\w+@example\\.com")
def test_{name}(database, claude):
    play(claude, {name!r}, {calls!r})
"""

heard = {}  # by each test of the last run
names = st.sampled_from(sorted(CASSETTES))
left_out = st.sets(names, max_size=3)
calls = st.lists(st.tuples(st.sampled_from(["rain", "sun", "snow"]), st.sampled_from(["Terse", "Kind"])), max_size=2)
modes = st.sampled_from(["all", "changed", "new_episodes", "once"])


def play(claude, name, calls):
    secrets = " and ".join(os.environ[variable] for variable in SECRETS)
    heard[name] = [ask(claude, f"{question} for {secrets}", system=system) for question, system in calls]
    if os.environ["FAULT"] == "kill":
        for recorder in filter(None, [claude._double.recorder]):
            recorder.finish = lambda **how: None  # nothing runs in a process that is killed
        pytest.exit("killed")
    assert os.environ["FAULT"] != "call"


@dataclass
class Case:
    calls: list
    uses: list = field(default_factory=list)  # the answers that it got when it last recorded
    is_current: bool = False  # it has not been edited since


class Cycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.upstream = Upstream().__enter__()
        self.project = Project(Path(tempfile.mkdtemp()).resolve(), self.upstream)
        self.project.write("conftest.py", CONFTEST)
        self.cases = {}

    def teardown(self):
        self.upstream.stop()
        shutil.rmtree(self.project.path)

    def run(self, *options, without=(), fault=""):
        tests = (
            TEST.format(name=name, cassette=CASSETTES[name], calls=case.calls) for name, case in self.cases.items()
        )
        self.project.write("test_it.py", f"from {__name__} import play\n" + "".join(tests))
        heard.clear()
        return self.project.run(*options, LEFT_OUT="".join(without), FAULT=fault, **SECRETS)

    def contents(self):
        return {name: self.project.answers(name) for name in CASSETTES.values()}

    @initialize(suite=st.tuples(*[calls] * len(CASSETTES)))
    def start(self, suite):
        self.cases = dict(zip(CASSETTES, map(Case, suite), strict=True))
        self.record("once", ())
        self.fail("all", {"b", "c", "e"})  # so that even a short run has failures, and something to keep

    @rule(name=names, calls=calls)
    def edit(self, name, calls):
        self.cases[name] = Case(calls)

    @rule(name=names)
    def delete(self, name):
        self.cases.pop(name, None)

    @rule(mode=modes, without=left_out)
    def record(self, mode, without):
        paid, was_empty = self.project.paid, not any(self.contents().values())
        code = self.run(f"--mockclaude-record={mode}", without=without)
        if mode == "once" and not was_empty:  # it records only some tests, and an edited one may fail
            return
        assert code in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED), self.project.output
        if mode != "all" and all(self.cases[name].is_current for name in heard):
            assert self.project.paid == paid
        for name, answers in heard.items():
            assert None not in answers
            self.cases[name].uses, self.cases[name].is_current = answers, True

    @rule(name=names, calls=calls, without=left_out)
    def edit_and_record(self, name, calls, without):
        self.edit(name, calls)
        self.record("changed", without - {name})

    @rule(mode=modes, without=left_out)
    def fail(self, mode, without):
        before, paid = self.contents(), self.project.paid
        for fault in ("call", "teardown", "kill"):
            self.run(f"--mockclaude-record={mode}", without=without, fault=fault)
            assert self.contents() == before
        kept = {
            int(text.rpartition("#")[2]) for path in self.project.kept_aside() for text in self.project.answers(path)
        }
        assert kept.issuperset(range(paid + 1, self.project.paid + 1))

    @rule(error=st.sampled_from([(400, NO_CREDIT), (401, "invalid x-api-key"), (529, "Overloaded")]))
    def fail_at_the_upstream(self, error):
        self.project.error = error
        self.run("--mockclaude-record=all")
        self.project.error = None

    @precondition(lambda self: self.project.kept_aside())
    @rule(index=st.integers(0, 5))
    def keep(self, index):
        paths = self.project.kept_aside()
        path = paths[index % len(paths)]
        answers, owners = self.project.answers(path), whole_text(path)
        cassette, _ = aside.keep(path)
        assert set(answers) <= set(self.project.answers(cassette))
        for name in self.cases:
            if f"::test_{name}'" in owners:  # its own recordings were replaced, as asked
                self.cases[name] = Case(self.cases[name].calls)

    @rule(without=left_out)
    def prune(self, without):
        without = without | {name for name, case in self.cases.items() if not case.is_current}
        code = self.run("--mockclaude-prune", without=without)
        if code == pytest.ExitCode.OK and without.isdisjoint(self.cases):
            for cassette in {CASSETTES[name] for name in heard}:
                used = {answer for name in heard if CASSETTES[name] == cassette for answer in heard[name]}
                assert set(self.project.answers(cassette)) == used

    @rule()
    def replay(self):
        current = {name for name, case in self.cases.items() if case.is_current and case.calls}
        if current:
            assert self.run(without=CASSETTES.keys() - current) == 0, self.project.output
            assert heard == {name: self.cases[name].uses for name in current}

    @invariant()
    def no_recording_in_use_is_lost(self):
        contents = self.contents()
        for name, case in self.cases.items():
            assert set(case.uses) <= set(contents[CASSETTES[name]])

    @invariant()
    def no_secret_is_in_any_file(self):
        for path in filter(Path.is_file, self.project.path.rglob("*")):
            text = path.read_text(encoding="utf-8") + (whole_text(path) if ".json" in path.name else "")
            assert not any(secret in text for secret in SECRETS.values())


TestCycle = Cycle.TestCase
TestCycle.settings = settings(
    max_examples=max(3, settings().max_examples // 20), stateful_step_count=12, phases=[Phase.generate]
)
