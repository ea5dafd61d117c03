"""What each thinking block of a reply is tied to: its run, its prefix and the block before it."""

from collections.abc import Container, Sequence
from itertools import chain, groupby

from ...api.blocks import THINKING, after_last, token_of
from ...api.conversation.history import History
from ...api.conversation.prefix import prefix_of
from ...api.conversation.request import Request
from ...api.models import Model, can_read
from ...api.signatures import FIRST, Seal
from ...api.values import Json, as_dict, as_str, digest, to_bytes
from .ledger import Ledger

Seals = dict[int, Seal]  # by the index of the thinking block


def text_digest(text: str) -> bytes:
    return digest(to_bytes(text))[:8]


def seal_reply(request: Request, ledger: Ledger, unbound: Container[str], content: list[Json], source: bytes) -> Seals:
    """`source` is unique to the reply. `unbound` are the signatures in the request that failed the prefix check."""
    seals: Seals = {}
    if not any(block["type"] in THINKING for block in content):
        return seals
    served_from = after_last("fallback", content)
    model = request.model
    if served_from:
        model = request.models.get(as_str(as_dict(content[served_from - 1].get("to")).get("model")))
    binds = model.prefix_check != "none"
    previous = previous_block(request, ledger, unbound, model, request.history) if binds else FIRST

    for is_thinking, group in groupby(range(len(content)), key=lambda index: content[index]["type"] in THINKING):
        run = list(group) if is_thinking else []
        for position, index in enumerate(run):
            seal = Seal(
                model=model.id if index >= served_from else request.model.id,
                run=digest(source, b"%d" % run[0]),
                position=position,
                length=len(run),
                text=text_digest(as_str(content[index].get("thinking"))),
            )
            if binds and index >= served_from:
                seal = seal._replace(previous=previous, prefix=prefix_of(request, request.history, content[:index]))
                previous = seal.identity
            seals[index] = seal
    return seals


def previous_block(
    request: Request, ledger: Ledger, unbound: Container[str], reader: Model, history: History, own: Sequence[Json] = ()
) -> bytes:
    """The identity of the last bound block that `reader` was shown, in `history` and then its `own` message."""
    earlier = history.backwards() if not THINKING.isdisjoint(history.features) else ()
    for blocks in chain([own], (link.message.blocks for link in earlier)):
        for block in reversed(blocks[after_last("fallback", blocks) :]):
            if block["type"] == "compaction" and block.get("content"):
                return FIRST
            if block["type"] in THINKING and token_of(block) not in unbound:
                seal = ledger.seal(token_of(block))
                if seal and seal.prefix and can_read(reader, request.models.get(seal.model)):
                    return seal.identity
    return FIRST
