"""A test's result is the same whichever others run, and a run that checked nothing does not pass."""

import os
import re

import pytest

APP = """
import httpx
HEADERS = {"x-api-key": "k", "anthropic-version": "2023-06-01"}

def say(*said, answer="Hi.\\n"):
    reply = {"content": [{"type": "text", "text": answer}], "stop_reason": "end_turn"}
    messages = [{"role": ["user", "assistant"][n % 2], "content": text} for n, text in enumerate(said)]
    body = {"model": "claude-opus-4-8", "max_tokens": 99, "messages": messages}
    with httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=reply))) as client:
        return client.post("http://mock/v1/messages", json=body, headers=HEADERS).json()["content"][0]["text"]

def faulty(question):
    say(question, say(question).strip(), "More")
"""
SUITE = """
from app import say, faulty
IMPORTED = say("At import")

@pytest.fixture(scope="session")
def reply(): return say("A")
@pytest.fixture(scope="module")
def spoilt(): faulty("B")
@pytest.fixture(scope="module")
def builds_on(request): say("A", request.getfixturevalue("reply").strip(), "More")

def test_exact(reply): say("A", reply, "More")
def test_strips(reply): say("A", reply.strip(), "More")
def test_strips_what_it_asked_for(request): say("A", request.getfixturevalue("reply").strip(), "More")
def test_strips_the_import(): say("At import", IMPORTED.strip(), "More")
def test_has_no_fixture(): say("A", "Hi.", "More")
def test_asks(): say("C")
def test_has_its_own_example(): say("C", "Hi.", "More")
def test_spoilt_first(spoilt): pass
def test_spoilt_second(spoilt): pass
def test_spoilt_by_its_base(builds_on): pass
@pytest.mark.skip
def test_skipped(spoilt): pass

class TestOverride:
    @pytest.fixture
    def reply(self): return "Hi."
    def test_overridden(self, reply): say("A", reply, "More")
"""
NAMES = re.findall(r"def (test_\w+)", SUITE)
FAILING = {name for name in NAMES if name.startswith(("test_strips", "test_spoilt"))}
WATCH = "--mockclaude-watch=fail"


@pytest.fixture
def project(project):
    project.write("app.py", APP)
    project.write("pytest.ini", "[pytest]\npythonpath = .\n")
    return project


def failed(project, *options):
    project.run(WATCH, "-rfE", *options)
    return set(re.findall(r"^(?:FAILED|ERROR) \S+::(\w+)", project.output, re.MULTILINE))


@pytest.mark.parametrize("options", [[], ["-n2"]], ids=["serial", "xdist"])
def test_together(project, options):
    project.write("test_it.py", SUITE)
    project.write("test_other.py", "from app import say\ndef test_other(): say('At import', 'Hi.', 'More')")
    assert failed(project, *options) == FAILING, project.output


def test_each_alone(project):
    project.write("test_it.py", SUITE)
    for name in NAMES:
        others = [f"--deselect=test_it.py::{other}" for other in NAMES if not name.startswith(other)]
        assert (name in failed(project, "-k", name, *others)) == (name in FAILING), project.output


@pytest.mark.parametrize("options", [[], ["-n2"]], ids=["serial", "xdist"])
def test_what_no_test_answers_for_fails_the_run(project, options):
    project.write("helper.py", "import app\napp.faulty('A')")
    project.write(
        "test_it.py",
        """
        import app, helper
        @pytest.fixture(scope="module")
        def chat():
            reply = app.say("B")
            yield
            app.say("B", reply + "And more.", "More")
        def test_a(chat): pass
        """,
    )
    assert project.run(WATCH, *options) == 1
    assert "1 passed" in project.output and "error" not in project.output
    assert project.output.count("If intended") == 2, project.output


def test_a_fixture_is_counted_once(project):
    project.write("test_it.py", SUITE)
    project.passes(WATCH, "-k", "test_exact or test_asks")
    assert "requests watched: 4, in tests: 2, with faults: 0, echoes compared: 1" in project.output


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ([], 1),
        (["suite"], 1),
        (["suite/test_a.py", "suite/test_b.py"], 1),
        (["-n2"], 1),
        (["--mockclaude-allow=nothing-checked"], 0),
        (["--mockclaude-watch=report"], 0),
        (["suite/test_a.py"], 0),
        (["suite/test_a.py::test_a", "suite/test_b.py"], 0),
        (["--ignore=suite/test_a.py"], 0),
        (["-k", "test"], 0),
        (["-m", "not slow"], 0),
        (["--deselect=suite/test_a.py"], 0),
        (["--collect-only"], 0),
        (["--setup-plan"], 0),
    ],
    ids=str,
)
def test_only_the_whole_suite_must_check_something(project, options, status):
    project.write("suite/test_a.py", "def test_a(): pass")
    project.write("suite/test_b.py", "def test_b(): pass")
    assert project.run(WATCH, *options) == status, project.output
    assert ("[nothing-checked]" in project.output) == bool(status)


def test_a_hook_that_leaves_tests_out_makes_it_a_part_of_the_suite(project):
    project.write("conftest.py", "def pytest_collection_modifyitems(items): del items[1:]")
    project.write("test_it.py", "def test_a(): pass\ndef test_b(): pass")
    project.passes(WATCH)


@pytest.mark.parametrize(
    ("test", "status"),
    [
        ("def test_a(claude): claude.reply('A #1'); ask(claude, 'A')", 0),
        ("def test_a():\n  with MockClaude() as claude: claude.reply('A #1'); ask(claude, 'A')", 0),
        ("def test_a(claude): pass", 1),
    ],
    ids=["fixture", "by hand", "idle"],
)
def test_what_a_double_checked_counts(project, test, status):
    project.write("test_it.py", test)
    assert project.run(WATCH) == status, project.output


def test_every_test_gets_its_warning(project):
    project.write(
        "test_it.py",
        """
        @pytest.fixture
        def warned(recwarn):
            yield
            assert "recording-unused" in str(recwarn.pop().message)

        @pytest.mark.parametrize("n", range(2))
        @pytest.mark.mockclaude(scenario={"replies": ["Hi."]})
        def test_a(warned, claude, n): pass
        """,
    )
    project.passes()


LATE = """
import threading
from concurrent.futures import ThreadPoolExecutor
from app import say, faulty
go, done, pool = threading.Event(), threading.Event(), ThreadPoolExecutor(1)

def test_leaves_a_thread():
    reply = say("A")
    def later():
        go.wait()
        say("A", reply.strip(), "More")
        done.set()
    threading.Thread(target=later, daemon=True).start()
    pool.submit(say, "B").result()

def test_is_running_when_it_calls():
    go.set()
    assert done.wait(30)

def test_gives_the_pool_a_faulty_job():
    pool.submit(faulty, "C").result()
"""


FORKED_POOL = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from app import faulty

@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        yield pool

def test_first(pool): pool.submit(faulty, "A").result()
def test_second(pool): pool.submit(faulty, "B").result()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_pool_works_for_whichever_test_is_running(project):
    project.write("test_it.py", FORKED_POOL)
    assert failed(project) == {"test_first", "test_second"}, project.output


def test_a_thread_that_outlives_its_test_fails_the_run_and_no_other_test(project):
    project.write("test_it.py", LATE)
    assert failed(project) == {"test_gives_the_pool_a_faulty_job"}, project.output
    assert "The run as a whole" in project.output
