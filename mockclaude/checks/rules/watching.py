"""Findings about traffic that the double does not answer."""

from ..rule import OURS, Family, Rule, notice

FAMILY = Family(
    "Watching and guarding",
    notice(
        "watch-incomplete",
        "A watched request or its reply could not be read, so it was not checked.",
        "mockclaude could not check a request: {reason}",
    ),
    Rule(
        "live-api-blocked",
        "Under `--mockclaude-guard`, a test with no double would have reached Claude.",
        "this test has no double, and would have reached {host}. Nothing was sent. Add the claude fixture",
        OURS,
        "unmatched",
    ),
    Rule(
        "request-after-test",
        "A thread, a task or a child process called Claude after the test that started it had ended.",
        "{test} had ended when a thread, task or process that it started called {host}. Nothing was sent. "
        "Wait for that work, or stop it, before the test ends",
        OURS,
        "unmatched",
    ),
    Rule(
        "client-not-intercepted",
        "A client that the double cannot answer looked up a host of the API.",
        "a client that the double cannot answer would have reached {host}. Nothing was sent. "
        "Use the claude_server fixture, and give that client its url",
        OURS,
        "unmatched",
    ),
)
