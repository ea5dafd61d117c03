from functools import partial

import pytest

from tests.cassette.test_nothing_is_lost import counting, texts

TESTS = """
import os, httpx, pytest

def ask(claude, text):
    with httpx.Client(transport=claude.transport()) as client:
        body = {"model": "claude-opus-4-8", "max_tokens": 99, "messages": [{"role": "user", "content": text}]}
        client.post("http://x/v1/messages", json=body, headers={"x-api-key": "k", "anthropic-version": "2023-06-01"})

@pytest.mark.mockclaude(cassette="shared.json")
@pytest.mark.parametrize("question", os.environ["QUESTIONS"])
def test_it(claude, question, request):
    ask(claude, question)
    if question == os.environ.get("SUBTEST"):
        with request.getfixturevalue("subtests").test():
            assert False
    assert question != os.environ.get("FAILS")
"""


@pytest.fixture
def run(project, upstream):
    project.write("test_it.py", TESTS)
    del upstream.answer  # the project's own
    counting(upstream)
    return partial(project.result, QUESTIONS="ABCD")


def test_a_run_replaces_only_what_it_recorded_again(run, project):
    path = project.path / "shared.json"
    run("--mockclaude-record=once", "-n2").assert_outcomes(passed=4)
    first = texts(path)
    assert [text[0] for text in first] == list("ABCD")
    result = run("--mockclaude-record=all", "-k", "it[A] or it[B]", FAILS="A")
    result.stdout.fnmatch_lines(["*left as it was: the run failed*", "*mockclaude keep *shared.json.partial"])
    assert texts(path) == [first[0], "B 6", *first[2:]]

    assert run("--mockclaude-prune", "-k", "A").ret == pytest.ExitCode.USAGE_ERROR
    run("--mockclaude-prune", "-n2", QUESTIONS="ABD").stdout.fnmatch_lines(["shared.json: spared 1, since *[[]C] did*"])
    result = run("--mockclaude-prune", "--mockclaude-gone=test_it[C]", "-n2", QUESTIONS="ABD")
    result.stdout.fnmatch_lines(["shared.json: removed 1 of 4 exchanges*"])
    assert texts(path) == [first[0], "B 6", first[3]]
    run(QUESTIONS="C").stdout.fnmatch_lines(["*: pytest 'test_it.py::test_it[[]C]' --mockclaude-record=changed"])


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_a_failed_subtest_replaces_nothing(run, project):
    run("--mockclaude-record=all", QUESTIONS="A")
    run("--mockclaude-record=all", QUESTIONS="A", SUBTEST="A")
    assert texts(project.path / "shared.json") == ["A 1"]


def test_a_miss_is_shown_beside_the_tests_own_recording(run, project):
    run("--mockclaude-record=once", QUESTIONS="AB")
    project.write("test_it.py", TESTS.replace("ask(claude, question)", "ask(claude, 'B?')"))
    run("-k", "it[A]", QUESTIONS="AB").stdout.fnmatch_lines(["*The nearest is exchange 1 of *"])
