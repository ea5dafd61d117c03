"""What requests used and cost, in a few words."""

from collections.abc import Sequence
from math import floor, log10

from ..api.secrets.hiding import hide_keys
from ..checks.cost import Bill
from ..checks.journal import Record
from .conversations import reply_of
from .markup import count

_MODELS_NAMED = 3


def spending(records: Sequence[Record]) -> str:
    """Tokens and cost together. Empty if no reply gave its usage."""
    bill = Bill.of(records)
    if not bill.charges:
        return ""
    words = f"{tokens(bill)}, {_amount(bill)}"
    if bill.is_estimated:
        words += " (estimated tokens)"
    uncounted = sum(1 for record in records if reply_of(record) and not record.usage)
    if uncounted:
        words += f"; leaves out {count(uncounted, 'request')} with no usage"
    return words


def tokens(bill: Bill) -> str:
    """The input includes what was read from the cache and written to it."""
    counts = bill.counts
    return f"{count(counts.input, 'token')} in ({_percent(bill.cache_share)} from the cache), {counts.output:,} out"


def cost(bill: Bill) -> str:
    if bill.is_estimated and bill.dollars is not None:
        return f"{_amount(bill)}, from estimated tokens"
    return _amount(bill)


def _percent(share: float) -> str:
    """Rounding never makes some into none or all."""
    if 0 < share < 0.01:
        return "under 1%"
    if 0.99 < share < 1:
        return "over 99%"
    return f"{share:.0%}"


def _amount(bill: Bill) -> str:
    dollars = bill.dollars
    if dollars is None:
        return _no_price(bill.unpriced)
    if dollars <= 0:
        return "$0"
    places = max(4, 1 - floor(log10(dollars)))  # two digits of even the smallest amount
    return f"${dollars:,.{places}f}"


def _no_price(models: list[str]) -> str:
    names = [hide_keys(model)[:100] or "an unnamed model" for model in models[:_MODELS_NAMED]]
    words = f"no price for {', '.join(names)}"
    if len(models) > _MODELS_NAMED:
        words += f" and {len(models) - _MODELS_NAMED} more"
    return words
