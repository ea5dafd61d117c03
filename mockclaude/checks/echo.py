"""The echo check: each assistant turn comes back as it was sent."""

from collections import Counter

from ..api.blocks import token_of
from ..api.history import Spot, Turn, spots_of
from ..api.request import Request
from ..api.values import as_str
from .compare import compare
from .context import Context
from .ledger import Issued
from .rule import OURS, Family, Hit, Hits, Rule, hit
from .sealing import text_digest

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
        "thinking-config-changed",
        "The thinking type or budget changes inside a tool loop, on the same model.",
        "thinking went from {before} to {after} in the middle of a tool loop",
        "The live API accepts this, but the prompt cache misses, and the loop's thinking may be ignored.",
    ),
)


def check_echo(context: Context) -> list[Hit]:
    """Also ties the last assistant turn to its reply, which the other checks and the sources rely on."""
    hits: list[Hit] = []
    for turn in context.turns:
        if turn.role == "assistant":
            context.answers = context.ledger.exact(context.request, turn)
            if context.answers is None:
                context.answers, changes = _tie(context, turn)
                hits += changes
    hits += _missing_turns(context)
    request, issued = context.request, context.answers
    if issued and issued.request.model.id == request.model.id:
        before, after = _configuration(issued.request), _configuration(request)
        if before != after and request.in_tool_loop:
            hits.append(hit("thinking-config-changed", "thinking", before=before, after=after))
    return hits


def _configuration(request: Request) -> str:
    budget = request.thinking.get("budget_tokens")
    return f"{request.mode} with a budget of {budget}" if request.mode == "enabled" else request.mode


def _missing_turns(context: Context) -> Hits:
    """Where the user speaks twice in a row, the reply in between was empty, emptied or given up on."""
    for link in context.links[1:]:
        between = link.parent
        emptied = between.message.role == "assistant" and not between.message.blocks
        before = between.parent if emptied else between
        if link.message.role != "user" or before.message.role != "user":
            continue
        replies = context.ledger.at_place(context.request, before)
        if empty := [issued for issued in replies if not issued.blocks]:
            if link.length >= context.turns[-1].links[0].length and context.turns[-1].role == "user":
                context.answers = empty[-1]
        elif emptied and replies:
            # Leaving the turn out altogether is what a retry looks like, so only an emptied one is a change.
            yield from min((compare(issued, between, [], finished=True, final=False) for issued in replies), key=len)


def _tie(context: Context, turn: Turn) -> tuple[Issued | None, list[Hit]]:
    ledger, request = context.ledger, context.request
    final = turn is context.final_assistant_turn
    finished = request.turn_start().length > turn.links[0].length

    def closest(candidates: list[Issued], spots: list[Spot]) -> tuple[Issued, list[Hit]]:
        # The newest reply wins a tie.
        results = (
            (issued, compare(issued, turn.links[0], spots, finished=finished, final=final))
            for issued in reversed(candidates)
        )
        return min(results, key=lambda result: len(result[1]))

    anchored = ledger.by_anchor((spot.block for spot in turn.spots), turn.links[0].parent)
    candidates = anchored or ([] if final else ledger.by_place(request, turn))
    if not candidates:
        same = ledger.with_content(turn.links[-1].message.digest)
        return None if same and same.came_after(turn) else same, list(_edited_thinking(context, turn))
    issued, changes = closest(candidates, turn.spots)

    # Adjacent assistant messages may be separate turns: two replies, or a reply and the client's own words.
    if changes and len(turn.links) > 1:
        parts = []
        for link in turn.links:
            if whole := ledger.with_content(link.message.digest):
                parts.append((whole, list[Hit]()))
            elif own := ledger.by_anchor(link.message.blocks, link.parent):
                parts.append(closest(own, spots_of(link)))
        tied = Counter(part for reply in {reply for reply, _ in parts} for part in reply.digests)
        repeated = Counter(part for link in turn.links for part in link.message.digests if part in tied) - tied
        if parts and not repeated and not any(found for _, found in parts):
            return parts[-1]
    if anchored:
        context.resigned.update(found.values["block"] for found in changes if found.rule == "echo-signature-changed")
    return issued, changes


def _edited_thinking(context: Context, turn: Turn) -> Hits:
    """With the reply itself forgotten, the signature still tells whether the text is the same."""
    for spot in turn.of_type("thinking"):
        seal = context.ledger.seal(token_of(spot.block))
        if seal and any(seal.text) and seal.text != text_digest(as_str(spot.block.get("thinking"))):
            yield hit("echo-thinking-changed", f"{spot.path}.thinking")
