"""Rules on the echo: each assistant turn comes back as it was sent. `checks/echo/` applies them."""

from ..rule import OURS, Family, Rule, notice

_LOST = "The live API accepts this, and the model loses that reasoning."
_MISREAD = "The live API accepts this, and the model then reads words it did not write."
_REWRITTEN = "The live API accepts this, and the model then sees a turn that it did not produce."


def _altered(id: str, trigger: str, message: str, consequence: str) -> Rule:
    return Rule(id, trigger, message, OURS, "altered", consequence=consequence)


_DROPPED = "{path}: the {kind} block was dropped"
_DIFFERS = "{path} differs{since}"

FAMILY = Family(
    "The echo",
    _altered("echo-thinking-dropped", "A thinking block is left out while its tool loop is open.", _DROPPED, _LOST),
    _altered(
        "echo-redacted-thinking-dropped",
        "A redacted_thinking block is left out while its tool loop is open.",
        _DROPPED,
        _LOST,
    ),
    _altered(
        "echo-past-thinking-dropped",
        "A thinking or redacted_thinking block is left out of a finished turn.",
        "{path}: the {kind} block of a finished turn was dropped",
        "The live API accepts this. Models that keep earlier thinking lose it, and the prompt cache misses.",
    ),
    _altered(
        "echo-thinking-changed",
        "The text of a thinking block differs.",
        _DIFFERS,
        "The API's documentation forbids this, although the live API has been seen to accept it.",
    ),
    _altered(
        "echo-signature-changed",
        "A block carries another signature, or other `data`, than it was sent with.",
        _DIFFERS,
        "The live API accepts any genuine signature, and the model then reads the reasoning of another reply.",
    ),
    _altered("echo-text-changed", "The text of a text block differs.", _DIFFERS, _MISREAD),
    _altered("echo-text-dropped", "A text block is left out.", _DROPPED, _REWRITTEN),
    _altered(
        "echo-text-regrouped",
        "The same text comes back in more or fewer blocks.",
        "{path}: text blocks were joined or split",
        _REWRITTEN,
    ),
    _altered("echo-citations-changed", "The citations of a text block differ.", _DIFFERS, _REWRITTEN),
    _altered("echo-tool-input-changed", "A tool call's input differs as JSON.", _DIFFERS, _REWRITTEN),
    _altered("echo-tool-call-changed", "A tool call's id, name or another field differs.", _DIFFERS, _REWRITTEN),
    _altered("echo-tool-call-dropped", "A tool call is left out.", _DROPPED, _REWRITTEN),
    _altered(
        "echo-block-changed", "A block's type differs, or a field that no other rule covers.", _DIFFERS, _REWRITTEN
    ),
    _altered("echo-block-dropped", "A block of any other type is left out.", _DROPPED, _REWRITTEN),
    _altered("echo-block-added", "A block is added or repeated.", "{path}: a {kind} block was added", _REWRITTEN),
    _altered(
        "echo-blocks-reordered", "Blocks come back in another order.", "{path}: blocks were reordered", _REWRITTEN
    ),
    _altered(
        "echo-block-moved",
        "A block comes back in another turn, as when parallel calls are split.",
        "{path}: the {kind} block was moved to another turn, at {to}",
        _REWRITTEN,
    ),
    notice(
        "echo-turn-dropped",
        "A reply that called a tool is left out, and the user speaks again in its place.",
        "{path}: the reply [{layout}] that belongs before this message was left out, so the model does not see its "
        "own call. That is right only if the user interrupted it.",
    ),
    Rule(
        "echo-loop-trimmed",
        "Calls and their results are removed from a tool loop that is still open.",
        "{path}: the open tool loop lost {count} before this turn ({names})",
        OURS,
        "altered",
        consequence="The live API accepts this, and the model forgets what it has tried.",
        optional=True,
    ),
    _altered(
        "thinking-config-changed",
        "The thinking type or budget changes inside a tool loop, on the same model.",
        "thinking went from {before} to {after} in the middle of a tool loop",
        "The live API accepts this, but the prompt cache misses, and the loop's thinking may be ignored.",
    ),
)
