"""Suites that were written with no thought of mockclaude."""

import pytest

SUITE = """
import asyncio, os, socket
import httpx, pytest, respx

URL = os.environ.get("ANTHROPIC_BASE_URL", "https://api.anthropic.com") + "/v1/messages"
REPLY = {"content": [{"type": "text", "text": "Hi.\\n"}], "stop_reason": "end_turn"}

def body(*said):
    messages = [{"role": ["user", "assistant"][n % 2], "content": text} for n, text in enumerate(said)]
    headers = {"x-api-key": "k", "anthropic-version": "2023-06-01"}
    return {"json": {"model": "claude-opus-4-1", "max_tokens": 99, "messages": messages}, "headers": headers}

@pytest.mark.parametrize("tidy", [str, str.strip], ids=["exact", "strips"])
def test_mocked(tidy):
    with respx.mock as router:
        router.post(URL).respond(json=REPLY)
        httpx.post(URL, **body("A", tidy(httpx.post(URL, **body("A")).json()["content"][0]["text"]), "B"))

@pytest.mark.parametrize("n", range(3))
def test_with_a_double(claude, n):
    claude.reply("Hi.", times=None)
    for _ in range(3):
        httpx.post(URL, **body("A"))
"""
FORGETFUL = """
def test_forgets():
    httpx.post(URL, **body("A"))

def test_forgets_async():
    async def main():
        async with httpx.AsyncClient() as client:
            await client.post(URL, **body("A"))
    asyncio.run(main())

def test_another_library():
    with pytest.raises(OSError, match="live-api-blocked"):
        socket.getaddrinfo("api.anthropic.com", 443, flags=socket.AI_NUMERICHOST)  # which asks no resolver

@pytest.fixture(scope="module")
def prepared():
    from mockclaude import MockClaude
    with MockClaude(auto=True, allow="model-retired"):
        return httpx.post(URL, **body("A")).status_code

def test_a_wider_fixture(prepared):
    assert prepared == 200
"""


@pytest.mark.parametrize("options", [[], ["-n2"]], ids=["serial", "xdist"])
def test_report_changes_no_outcome(project, options):
    project.write("test_it.py", SUITE)
    result = project.result("--mockclaude-watch=report", *options)
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines(
        [
            "test_it.py::test_mocked[[]strips]",
            "*[[]echo-text-changed]",
            "requests watched: 4, in tests: 2, with faults: 1, echoes compared: 2",
        ]
    )
    result.stdout.fnmatch_lines(
        ["    13  model-retired (notice) in 5 tests*", "     1  echo-text-changed (altered) in*"]
    )
    assert 1 <= result.parseoutcomes()["warnings"] <= 1 + len(options)


def test_fail_fails_the_tests_with_a_fault(project):
    project.write("test_it.py", SUITE)
    project.write("pytest.ini", "[pytest]\nmockclaude_watch = fail\nmockclaude_forbid = model-retired")
    result = project.result("--mockclaude-allow=model-retired")
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(["*If intended: --mockclaude-allow=echo-text-changed"])


def test_the_guard_stops_only_what_would_leave(project, upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", upstream.url)
    project.write("test_it.py", SUITE + FORGETFUL)
    result = project.result("--mockclaude-guard")
    result.assert_outcomes(passed=6, failed=3)
    result.stdout.fnmatch_lines(
        ["this test has no double, and would have reached 127.0.0.1*", "*test_it.py:*, in test_forgets"]
    )
    assert upstream.seen == []
