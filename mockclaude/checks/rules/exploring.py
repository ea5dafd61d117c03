"""What shake and probe judge a run by, beside the rules for its requests. The checks are in `explore/oracles/`."""

from ..rule import OURS, Family, Rule, notice


def _fault(id: str, trigger: str) -> Rule:
    return Rule(id, trigger, "{text}", OURS, "unmatched")


FAMILY = Family(
    "Shake and probe",
    _fault("crash", "An exception escapes that nobody meant, such as `IndexError` or `JSONDecodeError`."),
    _fault("hang", "The app waits without a limit, sleeps for hours, or asks again without end."),
    _fault("side-effect-unfinished", "A tool runs from a call that was cut, or never finished."),
    _fault("side-effect-repeated", "A tool runs again, because a retry went back behind its result."),
    _fault("pause-abandoned", "A paused turn is never continued, and no error says so."),
    _fault("failed-reply-used", "The start of a stream that failed is returned as if it were the answer."),
    _fault(
        "outcome-wrong",
        "The app got the whole answer, but its outcome lacks it, or holds text from an attempt that failed.",
    ),
    _fault("session-broken", "After a passing fault, no later turn of a chat sends a request."),
    _fault("situation-not-reached", "A situation that was asked for never came about."),
    Rule("nothing-shaken", "`probe` could try no situation.", "Nothing was shaken, since {reason}", OURS, "unmatched"),
    notice("no-retry", "An overload is not retried."),
    notice("retry-after-ignored", "A retry comes sooner than `retry-after` says."),
    notice("long-wait", "The SDK obeys a `retry-after` of hours, or a run was stopped while the app was waiting."),
    notice("request-repeated", "The same request is sent again after a whole reply, and so is paid for twice."),
    notice("read-repeated", "A retry runs a tool again whose name says that it only reads, such as `get_order`."),
    notice("loop-unbounded", "Nothing ends a loop of 30 rounds of tools."),
    notice("cache-never-read", "The prompt cache is written on every turn, and never read."),
    notice("cut-reply-used", "A reply that was cut or refused part-way is returned as if it were whole."),
    notice("tool-error-escaped", "An exception from a tool ends the turn, and the model is not told."),
    notice("interrupt-not-handled", "A sync chat with no handler for Ctrl-C would be broken if it went on after one."),
    notice("assertion-failed", "A test's assertion fails after a retry or under a shape, with no sign of a fault."),
)
