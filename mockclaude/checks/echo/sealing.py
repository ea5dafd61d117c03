"""What each thinking block of a reply is bound to: its run, its prefix and the block before it.

A *run* is a series of adjacent thinking blocks. A `Seal` holds all of this, and goes into the block's signature.
"""

from collections.abc import Container, Iterator, Sequence

from ...api.blocks import THINKING, after_last, token_of
from ...api.catalog.models import Model, can_read
from ...api.conversation.history import History
from ...api.conversation.prefix import prefix_of
from ...api.conversation.request import Request
from ...api.signatures import FIRST, Seal
from ...api.values import Json, as_dict, as_str, digest, to_bytes
from .ledger import Ledger

Seals = dict[int, Seal]  # by the index of the thinking block


def text_digest(text: str) -> bytes:
    return digest(to_bytes(text))[:8]


def seal_reply(request: Request, ledger: Ledger, unbound: Container[str], content: list[Json], source: bytes) -> Seals:
    """`source` is unique to the reply. `unbound` are the signatures in the request that failed the prefix check."""
    seals: Seals = {}
    runs = _thinking_runs(content)
    if not runs:
        return seals

    # After a fallback block, another model is speaking.
    model = request.model
    served_from = after_last("fallback", content)
    if served_from:
        target = as_dict(content[served_from - 1].get("to"))
        model = request.models.get(as_str(target.get("model")))

    binds = model.prefix_check != "none"
    previous = FIRST
    if binds:
        previous = previous_block(request, ledger, unbound, model, request.history)

    for run in runs:
        for position, index in enumerate(run):
            is_served = index >= served_from
            seal = Seal(
                model=model.id if is_served else request.model.id,
                run=digest(source, b"%d" % run[0]),
                position=position,
                length=len(run),
                text=text_digest(as_str(content[index].get("thinking"))),
            )
            if binds and is_served:
                prefix = prefix_of(request, request.history, content[:index])
                seal = seal._replace(previous=previous, prefix=prefix)
                previous = seal.identity
            seals[index] = seal
    return seals


def _thinking_runs(content: list[Json]) -> list[list[int]]:
    """Each as the indexes of its blocks."""
    runs: list[list[int]] = []
    for index, block in enumerate(content):
        if block["type"] not in THINKING:
            continue
        if runs and runs[-1][-1] == index - 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs


def previous_block(
    request: Request, ledger: Ledger, unbound: Container[str], reader: Model, history: History, own: Sequence[Json] = ()
) -> bytes:
    """The identity of the last bound block that `reader` was shown, in `history` and then its `own` message."""
    for blocks in _newest_first(history, own):
        served = blocks[after_last("fallback", blocks) :]
        for block in reversed(served):
            if block["type"] == "compaction" and block.get("content"):
                return FIRST
            if block["type"] not in THINKING or token_of(block) in unbound:
                continue
            seal = ledger.seal(token_of(block))
            if seal and seal.prefix and can_read(reader, request.models.get(seal.model)):
                return seal.identity
    return FIRST


def _newest_first(history: History, own: Sequence[Json]) -> Iterator[Sequence[Json]]:
    yield own
    if not THINKING.isdisjoint(history.features):
        for link in history.backwards():
            yield link.message.blocks
