"""What a model's tokens cost, and how long its provider's prompt cache lasts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from ctxfold.formats.catalog import claude_version, gpt_version, listings

MILLION = 1_000_000
SHORT_CACHE, LONG_CACHE = 300, 3600  # seconds
LONG_WRITE = 2.0  # times the input price, where a provider charges for keeping a prefix for an hour
# Prices are listed by date and by hour. A fixed moment gives the newest peak price, on whatever day it is asked for.
_PRICED_AT = datetime(2999, 1, 1, 8, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Rates:
    """Prices of a million tokens, for requests larger than `above`."""

    input: float
    cache_read: float
    cache_write: float
    output: float
    above: int = 0


@dataclass(frozen=True, slots=True)
class Prices:
    tiers: tuple[Rates, ...]  # ascending
    source: str

    def rates(self, tokens: float) -> Rates:
        return next((tier for tier in reversed(self.tiers) if tokens > tier.above), self.tiers[0])

    def of_request(self, tokens: float, cached: float = 0, output: float = 0) -> float:
        """The cost of a request whose first `cached` tokens are read from the cache, and whose rest is written."""
        rates = self.rates(tokens)
        return (cached * rates.cache_read + (tokens - cached) * rates.cache_write + output * rates.output) / MILLION


# Where nothing else is known, the usual multiples of the input price.
RELATIVE = Prices((Rates(input=1.0, cache_read=0.1, cache_write=1.25, output=5.0),), "relative")


@lru_cache(maxsize=256)
def prices_of(model: str | None, lifetime: float = SHORT_CACHE) -> Prices:
    """The model's listed prices in dollars, or else relative ones, with a cache that lasts so many seconds."""
    listed = _listed_tiers(model) if model else ()
    prices = Prices(listed, "genai-prices") if listed else RELATIVE
    tiers = prices.tiers
    if not lifetime:
        tiers = tuple(replace(tier, cache_read=tier.input, cache_write=tier.input) for tier in tiers)
    elif lifetime > usual_lifetime(model) and (not listed or _charges_for_an_hour(model or "")):
        tiers = tuple(replace(tier, cache_write=tier.input * LONG_WRITE) for tier in tiers)
    return replace(prices, tiers=tiers)


@lru_cache(maxsize=256)
def usual_lifetime(model: str | None) -> int:
    """The seconds for which an unused prefix stays cached, unless a request asks for longer."""
    name = (model or "").lower()
    if "deepseek" in name:
        return 12 * LONG_CACHE  # its documentation says hours to days
    if version := gpt_version(name):
        return 1800 if version >= (5, 6) else 600
    return SHORT_CACHE


def _charges_for_an_hour(model: str) -> bool:
    return claude_version(model.lower()) is not None or "kimi" in model.lower()


def _listed_tiers(model: str) -> tuple[Rates, ...]:
    for _, known in listings(model):
        listed = known.get_prices(_PRICED_AT)
        if not (price := listed.input_mtok):
            break
        read = price if listed.cache_read_mtok is None else listed.cache_read_mtok
        columns = (price, read, listed.cache_write_mtok or price, listed.output_mtok or price)
        starts = sorted({0, *(tier.start for column in columns for tier in getattr(column, "tiers", ()))})
        tiers = tuple(_rates_above(columns, start) for start in starts)
        return tiers if tiers[0].input else ()
    return ()


def _rates_above(columns: tuple[Any, ...], tokens: int) -> Rates:
    def price(listed: Any) -> float:
        reached = [tier.price for tier in getattr(listed, "tiers", ()) if tier.start <= tokens]
        return float(reached[-1] if reached else getattr(listed, "base", listed))

    input_price, read, write, output = map(price, columns)
    return Rates(input_price, read, write, output, above=tokens)
