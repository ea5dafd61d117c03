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
)
