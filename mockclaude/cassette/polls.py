"""A real batch is polled for minutes. Only the last poll of a run says anything that a replay needs."""

from collections.abc import Sequence

from ..api.endpoints import BATCHES
from ..common.values import as_dict
from .exchange import Exchange


def needless_polls(exchanges: Sequence[Exchange]) -> set[int]:
    """The indexes of those that found a batch unfinished, and were followed by another with nothing done in between."""
    needless, pending = set(), dict[str, int]()
    for index, exchange in enumerate(exchanges):
        if exchange.route.startswith(f"{BATCHES}/"):
            id, _, action = exchange.route.removeprefix(f"{BATCHES}/").partition("/")
            earlier, is_poll = pending.pop(id, None), (exchange.method, action, exchange.status) == ("GET", "", 200)
            if is_poll and earlier is not None:
                needless.add(earlier)
            if is_poll and as_dict(exchange.response).get("processing_status") != "ended":
                pending[id] = index
    return needless
