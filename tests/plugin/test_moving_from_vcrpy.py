"""The steps of docs/how-to/existing-traffic.md, on a suite that pytest-recording has recorded."""

import pytest

from tests.support import Upstream

MARKER = "@pytest.mark.mockclaude(cassette=True)"
BOTH_MARKERS = f'@pytest.mark.vcr(ignore_hosts=["localhost"])\n{MARKER}'
SUITE = """
import os, urllib.request
import anthropic, pytest

def check_reply(question="Hi"):
    with anthropic.Anthropic(api_key="test", max_retries=0).messages.stream(
        model="claude-opus-4-8", max_tokens=99, messages=[{"role": "user", "content": question}]
    ) as stream:
        assert stream.get_final_text() == os.environ["EXPECTED"]

@pytest.mark.vcr
def test_plain():
    check_reply()

@pytest.mark.vcr
@pytest.mark.parametrize("question", ["a b/c: 'd'?", "é", pytest.param("Hi", id="long" * 80)])
def test_ids(question):
    check_reply(question)

class TestOuter:
    class TestInner:
        @pytest.mark.vcr
        def test_nested(self):
            check_reply()

@pytest.mark.default_cassette("named.yaml")
@pytest.mark.vcr
def test_named():
    check_reply()

@pytest.mark.vcr(serializer="json")
def test_json():
    check_reply()

@pytest.mark.vcr()
def test_other_host():
    assert urllib.request.urlopen(os.environ["SEARCH"]).read() == b"found"
    check_reply()
"""
TESTS = 8


def test_a_suite_passes_once_its_marker_is_replaced_and_can_be_recorded_again(project, monkeypatch, upstream):
    del upstream.answer  # the project's own, which does not stream
    url = upstream.url.replace("127.0.0.1", "localhost")  # a host of its own, for ignore_hosts
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)

    def run(suite, expected, *options, calls):
        upstream.seen.clear()
        for _ in range(calls):
            upstream.claude.reply(expected)
        monkeypatch.setenv("EXPECTED", expected)
        project.write("test_it.py", suite)
        project.result("-p", "recording", *options).assert_outcomes(passed=TESTS)
        assert len(upstream.seen) == calls

    with Upstream() as search:
        search.answers.append((200, {}, [b"found"]))
        monkeypatch.setenv("SEARCH", f"{search.url}/search")
        run(SUITE, "Old.", "--record-mode=once", calls=TESTS)
    recorded = {path: path.read_bytes() for path in project.path.glob("cassettes/test_it/*")}

    moved = SUITE.replace("@pytest.mark.vcr\n", f"{MARKER}\n").replace('@pytest.mark.vcr(serializer="json")', MARKER)
    moved = moved.replace("@pytest.mark.vcr()", BOTH_MARKERS)
    run(moved, "Old.", calls=0)
    run(moved, "New.", "--mockclaude-record=all", f"--mockclaude-upstream={url}", calls=TESTS)
    run(moved, "New.", calls=0)
    assert len(recorded) == TESTS
    assert {path: path.read_bytes() for path in recorded} == recorded


def fixture(name, value):
    return f"@pytest.fixture\ndef {name}(): return {value}\n"


@pytest.mark.parametrize(
    ("setup", "present"),
    [
        ("", ["cassettes/TestA.test_b[x:y].yaml"]),
        ("", ["cassettes/TestA.test_b[x:y].json"]),
        ("", ["cassettes/test_it/TestA.test_b[x-y].yaml.gz", "cassettes/TestA.test_b[x:y].yaml"]),
        ("", ["cassettes/test_it/TestA.test_b[x-y].mockclaude.json"]),
        (fixture("vcr_cassette_dir", "'tapes'"), ["tapes/TestA.test_b[x-y].yml"]),
        (fixture("vcr_config", "{'cassette_library_dir': 'tapes'}"), ["tapes/TestA.test_b[x-y].yaml"]),
        (fixture("vcr_cassette_name", "'mine'"), ["cassettes/mine.yaml"]),
        (fixture("default_cassette_name", "'mine.yaml'"), ["cassettes/test_it/mine.json"]),
        (fixture("vcr_config", "pytest.skip()"), ["cassettes/TestA.test_b[x-y].yaml"]),
    ],
)
def test_the_file_is_found_with_neither_plugin_installed(project, setup, present):
    for name in present:
        project.write(name, "")
    project.write(
        "test_it.py",
        f"""
import pytest
from pytest_mockclaude.default_cassette import default_cassette
{setup}
class TestA:
    @pytest.mark.parametrize("value", ["x:y"])
    def test_b(self, request, value):
        assert str(default_cassette(request.node, request)) == {str(project.path / present[0])!r}
""",
    )
    project.result().assert_outcomes(passed=1)


def test_the_marker_follows_a_folder_that_a_fixture_names(project):
    project.write(
        "test_it.py",
        f"import pytest\n{fixture('vcr_cassette_dir', repr('tapes'))}{MARKER}\ndef test_a(): ...",
    )
    project.write("tapes/test_a.yaml", "interactions: []")
    project.result().assert_outcomes(passed=1)
