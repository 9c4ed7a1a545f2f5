"""What a model call costs. An unknown price is unknown, never zero."""

from collections.abc import Mapping
from functools import lru_cache

from agentlens.gateway.wire.base import Usage
from agentlens.suite.model import Price

_PER = 1_000_000


class Prices:
    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._overrides = {**{name.partition(":")[2]: price for name, price in overrides.items()}, **overrides}

    def cost(self, usage: Usage | None, origin: str, *models: str | None) -> float | None:
        """`models` are the names that the call went by: the one asked for, and the one that answered."""
        if usage is None:
            return None
        names = list(filter(None, models))
        for price in filter(None, map(self._overrides.get, names)):
            cached = price.input if price.cached_input is None else price.cached_input
            fresh = usage.input - usage.cache_read
            return (fresh * price.input + usage.cache_read * cached + usage.output * price.output) / _PER
        return next((cost for name in reversed(names) if (cost := _listed(usage, origin, name)) is not None), None)


def load_price_list() -> None:
    _provider("", "")


def _listed(usage: Usage, origin: str, model: str) -> float | None:
    import genai_prices

    provider = _provider(origin, model)
    if provider is None:
        return None
    counted = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    try:
        return float(genai_prices.calc_price(counted, model, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return None


@lru_cache(maxsize=1024)
def _provider(origin: str, model: str) -> str | None:
    """By address; behind an unknown one, such as a proxy, by the model's name."""
    import genai_prices

    for url in (origin, None):
        try:
            return genai_prices.calc_price(genai_prices.Usage(), model, provider_api_url=url).provider.id
        except LookupError:
            continue
    return None
