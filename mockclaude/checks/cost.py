"""What requests would cost, at the list prices that genai-prices ships with. Nothing is fetched."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

from ..api.exceptions import MockClaudeError
from ..api.values import Json, as_dict, as_int, as_list, as_str
from .journal import Record

# The top level of a usage leaves these iterations out.
_BILLED_APART = ("compaction", "advisor_message")
_PROVIDERS = {"bedrock": "aws", "vertex": "google"}  # those with prices of their own, by genai-prices' names
_BATCH_SHARE = Decimal("0.5")  # of the price of tokens, on every model. A search costs the same


class NoPrice(MockClaudeError, LookupError):
    """A model that genai-prices does not know."""


class Dollars(float):
    """An amount. Its `repr`, which a failed assertion shows, says if it rests on estimated tokens."""

    is_estimated = False

    def __repr__(self) -> str:
        if self.is_estimated:
            return f"{self} (from estimated tokens)"
        return str(self)

    def __str__(self) -> str:
        return float.__repr__(self)


class Counts(NamedTuple):
    """What one pass of a model used."""

    uncached: int = 0
    written_5m: int = 0
    written_1h: int = 0
    read: int = 0
    output: int = 0
    thinking: int = 0  # a part of the output
    searches: int = 0
    fetches: int = 0

    @classmethod
    def of(cls, usage: Json) -> Self:
        """A script may give the tokens that were written as a total, by lifetime, or both."""
        for_5m = _count(usage, "cache_creation", "ephemeral_5m_input_tokens")
        for_1h = _count(usage, "cache_creation", "ephemeral_1h_input_tokens")
        written = _count(usage, "cache_creation_input_tokens") or for_5m + for_1h
        for_1h = min(for_1h, written)
        return cls(
            uncached=_count(usage, "input_tokens"),
            written_5m=written - for_1h,
            written_1h=for_1h,
            read=_count(usage, "cache_read_input_tokens"),
            output=_count(usage, "output_tokens"),
            thinking=_count(usage, "output_tokens_details", "thinking_tokens"),
            searches=_count(usage, "server_tool_use", "web_search_requests"),
            fetches=_count(usage, "server_tool_use", "web_fetch_requests"),
        )

    @property
    def written(self) -> int:
        return self.written_5m + self.written_1h

    @property
    def input(self) -> int:
        return self.uncached + self.written + self.read


def _count(usage: Json, *path: str) -> int:
    *groups, name = path
    for group in groups:
        usage = as_dict(usage.get(group))
    return max(0, as_int(usage.get(name)) or 0)


class Charge(NamedTuple):
    """One line of a bill."""

    counts: Counts
    model: str
    platform: str = "anthropic"
    cloud_model: str = ""  # as the cloud was asked for it, since a regional profile costs more
    is_batched: bool = False
    is_fast: bool = False


@dataclass(frozen=True)
class Bill:
    """The tokens and the cost of some requests."""

    charges: tuple[Charge, ...] = ()
    is_estimated: bool = False  # the double has counted some of the tokens itself

    @classmethod
    def of(cls, records: Iterable[Record]) -> Self:
        charges: list[Charge] = []
        is_estimated = False
        for record in records:
            if record.usage:
                charges += _charges_of(record)
                is_estimated = is_estimated or record.is_estimated
        return cls(tuple(charges), is_estimated)

    @cached_property
    def counts(self) -> Counts:
        columns = zip(*(charge.counts for charge in self.charges), strict=True)
        return Counts(*map(sum, columns))

    @property
    def usage(self) -> Json:
        counts = self.counts
        return {
            "input_tokens": counts.uncached,
            "cache_creation_input_tokens": counts.written,
            "cache_read_input_tokens": counts.read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": counts.written_5m,
                "ephemeral_1h_input_tokens": counts.written_1h,
            },
            "output_tokens": counts.output,
            "output_tokens_details": {"thinking_tokens": counts.thinking},
            "server_tool_use": {"web_search_requests": counts.searches, "web_fetch_requests": counts.fetches},
        }

    @property
    def cache_share(self) -> float:
        """Of the input, how much was read from the cache."""
        return self.counts.read / max(1, self.counts.input)

    @property
    def unpriced(self) -> list[str]:
        return sorted({charge.model for charge in self.charges if _price(charge) is None})

    @property
    def dollars(self) -> Dollars | None:
        """None if a model has no price."""
        total = Decimal(0)
        for charge in self.charges:
            price = _price(charge)
            if price is None:
                return None
            total += price
        dollars = Dollars(total)
        dollars.is_estimated = self.is_estimated
        return dollars

    def cost(self) -> Dollars:
        dollars = self.dollars
        if dollars is None:
            models = ", ".join(repr(name[:100]) for name in self.unpriced)
            raise NoPrice(f"there is no price for {models}. Upgrade genai-prices, or assert on `usage` in its place")
        return dollars


def _charges_of(record: Record) -> list[Charge]:
    usage = record.usage
    asked = record.request.model.id
    model = as_str(as_dict(record.response).get("model")) or asked
    whole = Charge(
        Counts.of(usage),
        model,
        record.platform,
        record.cloud_model if model == asked else "",  # after a fallback, another model has answered
        is_batched=record.request.batched or usage.get("service_tier") == "batch",
        is_fast=usage.get("speed") == "fast",
    )
    charges = [whole]
    for iteration in map(as_dict, as_list(usage.get("iterations"))):
        if iteration.get("type") in _BILLED_APART:
            charge = whole._replace(counts=Counts.of(iteration))
            if iteration.get("model") not in (None, model):
                charge = charge._replace(model=as_str(iteration["model"]), cloud_model="", is_fast=False)
            charges.append(charge)
    return charges


@lru_cache(maxsize=4096)  # the inspector asks again whenever a request arrives
def _price(charge: Charge) -> Decimal | None:
    from genai_prices import Usage, calc_price  # slow to import

    counts = charge.counts
    usage = Usage(
        input_tokens=counts.input,
        cache_write_tokens=counts.written,
        cache_write_1h_tokens=counts.written_1h,
        cache_read_tokens=counts.read,
        output_tokens=counts.output,
        web_searches=counts.searches,
    )
    listings = [("anthropic", charge.model)]
    if charge.cloud_model and charge.platform in _PROVIDERS:
        listings.insert(0, (_PROVIDERS[charge.platform], charge.cloud_model))
    context = {"speed": "fast"} if charge.is_fast else None

    for provider, model in listings:
        with suppress(LookupError):
            price = calc_price(usage, model, provider_id=provider, price_context=context)
            if not charge.is_batched:
                return price.total_price
            return price.total_price - (1 - _BATCH_SHARE) * (price.input_price + price.output_price)
    return None
