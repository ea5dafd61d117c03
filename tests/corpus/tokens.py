"""Fits the token weights, and measures them on projects left out of the fit: `python -m tests.corpus.tokens`."""

import json
import statistics
import sys
from functools import cache
from operator import mul
from typing import NamedTuple

from mockclaude.api.blocks import Size
from mockclaude.api.catalog.models import ModelTable
from mockclaude.api.catalog.token_weights import TOKENIZERS, Settings, Tokenizer, row_for
from mockclaude.api.conversation import tokens
from mockclaude.api.conversation.history import History, with_nested
from mockclaude.api.conversation.request import Request
from tests.corpus import measure, reading

FIELDS = (*Size._fields, *Settings._fields)
# What a weight falls back to where few requests tell.
PRIOR = {
    "words": 0.9, "letters": 0.08, "capitals": 0.3, "numbers": 1, "digits": 0.3, "symbols": 0.8,
    "schema_symbols": 1, "newlines": 1, "other_characters": 1, "messages": 3, "calls": 40, "arguments": 15,
    "images": 4, "unseen_images": 200, "documents": 20,
    "request": 4, "manual_thinking": 30, "output_format": 130, "citations": 600,
}  # fmt: skip
PRIOR_PULL = 3
NOT_FITTED = {
    3.0: {"long_runs": 1.3, "thinking": 1.0, "unread": 1.1, "earlier_tokens": 1},
    4.7: {"long_runs": 1.5, "thinking": 1.4, "unread": 1.5, "newer_tokens": 1},
}

TEXT = "Text and custom tools"
INLINE_MEDIA = "Media that the request holds"
LINKED_MEDIA = "Media by URL or file id"
BUILT_IN = "Built-in tools"
ITERATED = "The server ran a tool or compacted"
GROUPS = {
    TEXT: {TEXT},
    "Any media": {INLINE_MEDIA, LINKED_MEDIA},
    INLINE_MEDIA: {INLINE_MEDIA},
    LINKED_MEDIA: {LINKED_MEDIA},
    BUILT_IN: {BUILT_IN},
    ITERATED: {ITERATED},
    "All": {TEXT, INLINE_MEDIA, LINKED_MEDIA, BUILT_IN, ITERATED},
}


class Sample(NamedTuple):
    project: str
    kind: str
    generation: float  # of its tokenizer
    terms: tuple  # in the order of PRIOR
    known: float  # the tokens that no fitted weight accounts for
    actual: int

    def error(self, weights):
        return (self.known + sum(map(mul, self.terms, weights))) / self.actual - 1


def kind_of(request, reply):
    if any(block["type"] in ("server_tool_use", "mcp_tool_use", "compaction") for block in reply):
        return ITERATED
    if request.tools.built_in or request.fields.get("mcp_servers"):
        return BUILT_IN
    blocks = [block for link in request.history.links() for block in with_nested(link.message.blocks)]
    sources = {block["source"]["type"] for block in blocks if block["type"] in ("image", "document")}
    return LINKED_MEDIA if sources & {"url", "file"} else INLINE_MEDIA if "base64" in sources else TEXT


def sample(project, request, reply, actual):
    size, settings = tokens.terms(request)
    found = dict(zip(FIELDS, (*size, *settings), strict=True))
    generation = row_for({start: start for start in TOKENIZERS}, request.model)
    known = tokens.tool_prompt_tokens(request) + sum(found[name] * n for name, n in NOT_FITTED[generation].items())
    return Sample(project, kind_of(request, reply), generation, tuple(found[name] for name in PRIOR), known, actual)


def recorded():
    """(project, request, the reply's blocks, the true count)"""
    for cassette, each in measure.with_status(200):
        names = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        if actual := sum(each.record.usage.get(name) or 0 for name in names):
            yield cassette.project, each.record.request, each.exchange.message["content"], actual
    for line in (reading.folder() / "live-2026-10.jsonl").read_text(encoding="utf-8").splitlines():
        if (entry := json.loads(line)).get("input_tokens"):
            yield "live", read(entry["body"]), [], entry["input_tokens"]


def read(body):
    return Request(body, {}, ModelTable(), History().extend(body["messages"]))


@cache
def samples():
    """Repeats count once."""
    found = {}
    for project, request, reply, actual in recorded():
        each = sample(project, request, reply, actual)
        found[request.model.id, each.kind, each.terms, each.known] = each
    return list(found.values())


def solve(matrix):
    for column, row in enumerate(matrix):
        row[:] = [value / row[column] for value in row]
        for other in matrix:
            if other is not row:
                other[:] = [value - other[column] * pivot for value, pivot in zip(other, row, strict=True)]
    return [row[-1] for row in matrix]


def fit(generation, without=None):
    """Least squares on the relative error, reweighted to discount outliers. No weight is below zero."""
    chosen = [
        each
        for each in samples()
        if each.generation == generation and each.project != without and each.kind not in (BUILT_IN, ITERATED)
    ]
    rows = [[(i, term / each.actual) for i, term in enumerate(each.terms) if term] for each in chosen]
    weights = list(PRIOR.values())
    for _ in range(10):
        matrix = [[0.0] * (len(PRIOR) + 1) for _ in PRIOR]
        for i, prior in enumerate(PRIOR.values()):
            matrix[i][i], matrix[i][-1] = PRIOR_PULL / prior**2, PRIOR_PULL / prior
        for each, row in zip(chosen, rows, strict=True):
            trust = 1 / (0.03 + each.error(weights) ** 2 / 0.03)
            for i, value in row:
                for j, other in row:
                    matrix[i][j] += trust * value * other
                matrix[i][-1] += trust * value * (1 - each.known / each.actual)
        weights = [max(0, weight) for weight in solve(matrix)]
    return [round(weight, 3) if weight < 10 else round(weight) for weight in weights]


def tokenizer(generation):
    weights = dict(zip(PRIOR, fit(generation), strict=True)) | NOT_FITTED[generation]
    return Tokenizer(*(part(*(weights.get(name, 0) for name in part._fields)) for part in (Size, Settings)))


def held_out():
    """Each sample with its error, from a fit that left its project out."""
    weights = cache(fit)
    return [(each, each.error(weights(each.generation, each.project))) for each in samples()]


def table():
    """The rows of the table in docs/reference/replies.md."""
    errors, rows = held_out(), []
    for name, kinds in GROUPS.items():
        values = [abs(error) for each, error in errors if each.kind in kinds]
        deciles = statistics.quantiles(values, n=10)
        rows.append(f"| {name} | {len(values):,} | {deciles[4]:.1%} | {deciles[8]:.1%} |")
    return rows


if __name__ == "__main__":
    if not reading.folder():
        sys.exit(f"Set {reading.VARIABLE} to the corpus folder.")
    print(*table(), "Weights fitted on every project:", sep="\n")
    for start in TOKENIZERS:
        print(f"    {start}: {tokenizer(start)},")
