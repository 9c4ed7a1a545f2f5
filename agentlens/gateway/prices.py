"""A call's tokens and its cost, by genai-prices or the suite's own prices. An unknown price is never zero."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from agentlens.gateway.wire.base import Usage
from agentlens.suite.model import Price

if TYPE_CHECKING:
    import genai_prices

_PER = 1_000_000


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
        if (counts := usage and _counts(usage, seller)) is None or usage is None:
            return Charge(cost_usd=0.0 if price and not (price.input or price.output) else None)
        used, made = (int(counts.reported_value(f"{side}_tokens")) for side in ("input", "output"))
        if price:
            cached = int(counts.reported_value("cache_read_tokens"))
            rate = price.input if price.cached_input is None else price.cached_input
            return Charge(used, made, ((used - cached) * price.input + cached * rate + made * price.output) / _PER)
        # On Bedrock, only the name that was asked for tells the region, and so the price.
        for name in names if seller == "aws" else (names[1], asked, names[2]):
            if (cost := _listed(counts, name, seller, usage.tier)) is not None:
                return Charge(used, made, cost)
        return Charge(used, made)


def load_price_list() -> None:
    _seller("")


def _counts(usage: Usage, seller: str | None) -> "genai_prices.Usage | None":
    """Read as the seller's own API means them, or else as the maker of the format does."""
    import genai_prices

    readers = (seller, usage.maker) if seller and usage.maker == "openai" else (usage.maker,)
    for reader in readers:
        try:
            counts = genai_prices.extract_usage(usage.data, provider_id=reader, api_flavor=usage.flavor).usage
        except (LookupError, ValueError, TypeError):
            continue
        used, made = counts.reported_value("input_tokens"), counts.reported_value("output_tokens")
        # Gemini and xAI count reasoning in the total, but not in the output.
        if (left := int((usage.total or 0) - int(used) - int(made))) > 0:
            counts.output_tokens = int(made) + left
        elif left < 0 and usage.total and reader != usage.maker:
            continue
        for unit, amount in usage.other.items():
            if amount:
                setattr(counts, unit, amount)
        return counts
    return None


def _listed(counts: "genai_prices.Usage", model: str, seller: str | None, tier: str | None) -> float | None:
    import genai_prices

    if provider := _provider(model, seller):
        with suppress(LookupError, ValueError):
            context = {"service_tier": tier} if tier and tier != "default" else None
            return float(
                genai_prices.calc_price(counts, model, provider_id=provider, price_context=context).total_price
            )
    return None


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
