"""Findings about the double's own side: replies that are missing, unused, or not what the request allows."""

from ..rule import OURS, Family, Rule, notice


def _unmatched(id: str, trigger: str, message: str = "{text}", status: int = 400) -> Rule:
    return Rule(id, trigger, message, OURS, "unmatched", status)


FAMILY = Family(
    "Replies and recordings",
    _unmatched("no-reply", "No queued reply, scenario or recording fits the request."),
    _unmatched("reply-unused", "A queued reply was never used."),
    _unmatched("reply-failed", "A function that chooses or computes a reply raised an exception."),
    _unmatched(
        "internal-error",
        "mockclaude itself raised an exception over a request.",
        "checking or answering a request raised {error}. This is a fault of mockclaude, and not of your code.",
        status=500,
    ),
    _unmatched(
        "tool-not-declared",
        "The reply calls a tool that the request does not declare.",
        "the reply calls the tool {name!r}, but the request declares {declared}",
    ),
    _unmatched(
        "route-unsupported",
        "A route that mockclaude does not serve, such as skills or agents.",
        "{route} is not served. Only messages, count_tokens, batches, files and models are; "
        "other routes can be recorded and replayed.",
        status=404,
    ),
    _unmatched("upstream-unreachable", "The upstream could not be reached while recording.", status=502),
    _unmatched(
        "double-ambiguous",
        "Several doubles are active side by side, and the request comes from a thread that belongs to none of them.",
        "{count} doubles are active at once, and this request comes from a thread that entered none of them. "
        "Send it with the client of the double that it is for: claude.client()",
    ),
    _unmatched(
        "nothing-checked",
        "A command, or a whole suite under the watch, sent no request.",
        "No request arrived, so nothing was checked. {advice}",
    ),
    _unmatched(
        "session-evicted",
        "A server's session was used again after it had been evicted.",
        "the session {name!r} was evicted by {limit} newer ones, and lost its queue and its earlier replies",
    ),
    _unmatched("expected-not-found", "A rule given to `expect` never fired."),
    _unmatched(
        "drift-refused",
        "The model, system prompt, tools, a tool result, a parameter or a turn that may be an example has changed "
        "since it was recorded.",
    ),
    _unmatched(
        "tool-result-changed",
        "A tool's result differs from the `result` that a scenario holds for the call.",
        "the result of {name!r} is not the stored one: {path} differs{since}",
    ),
    _unmatched("recording-unscrubbed", "A recording holds text that one of the `scrub` patterns matches."),
    notice("drift", 'The same as `drift-refused`, with `drift="notice"`.'),
    notice(
        "recording-unused",
        "A recording, or a reply of a scenario, was never used. A test's own recording then fails it.",
    ),
    notice(
        "recording-not-saved",
        "A recording was kept aside, since the run or the upstream failed.",
    ),
    notice("block-left-out", "The request's settings, or its platform, rule out a scripted block."),
    notice(
        "reply-unrealistic",
        "The script does what the live API would not, such as ignore a forced tool or break a schema, or it seems "
        "mistyped: a stop reason, a usage key or a name in `auto`.",
    ),
)
