"""A call's tokens and its cost, by genai-prices or the suite's own prices. An unknown price is never zero."""

import time
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from agentlens.core.price import Price
from agentlens.gateway.wire.base import Usage

if TYPE_CHECKING:
    import genai_prices.types

Counts = dict[str, int]
"""By the units of genai-prices, without those that are zero."""

_PER = 1_000_000
_PLAIN = {
    "input_tokens": "input_tokens",
    "cache_read_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "output_reasoning_tokens": "output_tokens",
}
"""The units that most calls have, each with the one that it is a part of."""
_PRICES_HOLD_S = 900
"""Some change with the time of day."""


class Charge(NamedTuple):
    input_tokens: int | None = None
    """Cached ones included."""
    output_tokens: int | None = None
    """Reasoning included."""
    cost_usd: float | None = None


class Prices:
    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._overrides = {**{name.partition(":")[2]: price for name, price in overrides.items()}, **overrides}

    def charge(self, usage: Usage | None, address: str, asked: str, answered: str | None = None) -> Charge:
        """The model is priced by the name that answered, or else by the one that was asked for."""
        names = [asked, answered or asked, asked.removeprefix("google/")]
        price = next(filter(None, map(self._overrides.get, names)), None)
        seller = _seller(address)
        counts = _counts(usage, seller) if usage else None
        if usage is None or counts is None:
            return Charge(cost_usd=0.0 if price and not (price.input or price.output) else None)
        used, made = int(counts.get("input_tokens", 0)), int(counts.get("output_tokens", 0))
        if price:
            cached = counts.get("cache_read_tokens", 0)
            rate = price.input if price.cached_input is None else price.cached_input
            return Charge(used, made, ((used - cached) * price.input + cached * rate + made * price.output) / _PER)
        # On Bedrock, only the name that was asked for tells the region, and so the price.
        for name in names if seller == "aws" else (names[1], asked, names[2]):
            if (cost := _listed(counts, name, seller, usage.tier and str(usage.tier))) is not None:
                return Charge(used, made, cost)
        return Charge(used, made)


def load_price_list() -> None:
    _seller("")


def _counts(usage: Usage, seller: str | None) -> Counts | None:
    """Read as the seller's own API means them, or else as the maker of the format does."""
    import genai_prices

    readers = (seller, usage.maker) if seller and usage.maker == "openai" else (usage.maker,)
    for reader in readers:
        try:
            counts = vars(genai_prices.extract_usage(usage.data, provider_id=reader, api_flavor=usage.flavor).usage)
            left = usage.total - counts["input_tokens"] - counts["output_tokens"] if usage.total else 0
        except (LookupError, ValueError, TypeError):
            continue
        if left > 0:  # Gemini and xAI count reasoning in the total, but not in the output.
            counts["output_tokens"] += left
        if left >= 0 or reader == usage.maker:
            return {unit: amount for unit, amount in {**counts, **usage.other}.items() if amount}
    return None


def _listed(counts: Counts, model: str, seller: str | None, tier: str | None) -> float | None:
    if (provider := _provider(model, seller)) is None:
        return None
    with suppress(LookupError, ValueError):
        is_plain = all(unit in _PLAIN and amount <= counts.get(_PLAIN[unit], 0) for unit, amount in counts.items())
        if is_plain and (rates := _rates(model, provider, tier, int(time.time() // _PRICES_HOLD_S))):
            return float(sum(rates[unit] * int(amount) for unit, amount in counts.items()))
        return float(_calculate(counts, model, provider, tier).total_price)
    return None


@lru_cache(maxsize=1024)
def _rates(model: str, provider: str, tier: str | None, period: int) -> dict[str, Decimal] | None:
    """What one more token of each plain kind costs, since a whole calculation would be most of the gateway's work.

    None if the price depends on the call's size, or has a part for each call.
    """
    from genai_prices.types import TieredPrices

    nothing = _calculate({}, model, provider, tier)
    if nothing.total_price or any(isinstance(price, TieredPrices) for price in vars(nothing.model_price).values()):
        return None
    one = {unit: _calculate({whole: 1, unit: 1}, model, provider, tier).total_price for unit, whole in _PLAIN.items()}
    return {unit: one[unit] - (one[whole] if whole != unit else 0) for unit, whole in _PLAIN.items()}


def _calculate(counts: Counts, model: str, provider: str, tier: str | None) -> "genai_prices.types.PriceCalculation":
    import genai_prices

    usage = genai_prices.Usage(**{"input_tokens": 0, "output_tokens": 0, **counts})
    context = {"service_tier": tier} if tier and tier != "default" else None
    return genai_prices.calc_price(usage, model, provider_id=provider, price_context=context)


@lru_cache(maxsize=1024)
def _seller(address: str) -> str | None:
    """By its host. Behind a proxy or a private endpoint, a cloud is still known by its paths."""
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider(None, None, address).id
    return "aws" if "/model/" in address else "google" if "/publishers/" in address else None


@lru_cache(maxsize=1024)
def _provider(model: str, seller: str | None) -> str | None:
    """The seller, if it lists the model. Otherwise the model's maker."""
    import genai_prices

    for provider in (seller, None, "openai" if model.startswith("text-embedding-") else None):
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider).provider.id
    return None
