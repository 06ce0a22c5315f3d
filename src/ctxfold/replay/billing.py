"""What requests cost at a provider that caches prefixes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from ctxfold.errors import ConfigError
from ctxfold.formats.catalog import claude_version

MILLION = 1_000_000
# Where nothing else is known, the usual multiples of the input price.
USUAL_READ = 0.1
USUAL_WRITE = 1.25
# Claude's cache lasts five minutes, or an hour for this multiple.
CLAUDE_MINUTES, CLAUDE_LONG_WRITE = 5, 2.0
# Prices are listed by date and by hour. A fixed moment gives the newest peak price, whenever the replay is run.
_PRICED_AT = datetime(2999, 1, 1, 8, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Rates:
    """Prices of a million tokens, for requests larger than `above`."""

    input: float
    cache_read: float
    cache_write: float
    above: int = 0


@dataclass(frozen=True, slots=True)
class Prices:
    tiers: tuple[Rates, ...]  # ascending
    source: str

    def rates(self, tokens: int) -> Rates:
        return next((tier for tier in reversed(self.tiers) if tokens > tier.above), self.tiers[0])


RELATIVE = Prices((Rates(1.0, USUAL_READ, USUAL_WRITE),), "relative")


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    """What the user says about prices and the cache."""

    input_price: float | None = None
    cache_read_price: float | None = None
    cache_write_price: float | None = None
    cache_minutes: float = 5.0
    cache_min_tokens: int = 1024

    def prices(self, model: str | None) -> Prices | None:
        """The model's listed prices under those that the user gave, or None if there is no input price at all."""
        listed = _listed_tiers(model) if model else ()
        if model and goes_by_markers(model) and self.cache_minutes > CLAUDE_MINUTES:
            listed = tuple(replace(tier, cache_write=tier.input * CLAUDE_LONG_WRITE) for tier in listed)
        given = (self.input_price, self.cache_read_price, self.cache_write_price)
        if given == (None, None, None):
            return Prices(listed, "genai-prices") if listed else None
        if not listed and self.input_price is None:
            raise ConfigError("A cache price needs --input-price too, or a --model whose prices are known.")
        base = (listed or RELATIVE.tiers)[0]
        price = base.input if self.input_price is None else self.input_price
        scale = price / base.input
        read = base.cache_read * scale if self.cache_read_price is None else self.cache_read_price
        write = base.cache_write * scale if self.cache_write_price is None else self.cache_write_price
        return Prices((Rates(price, read, write),), "flags")


class MarkerCache:
    """Stores a prefix only where a request marks it. Lengths are in messages."""

    def __init__(self) -> None:
        self._stored: set[int] = set()

    def read(self, shared: int, marks: Iterable[int]) -> int | None:
        """The longest stored prefix of a request that shares so much with the one before it. Then stores its own."""
        found = {length for length in self._stored if length <= shared}
        self._stored = found.union(marks)
        return max(found, default=None)


def goes_by_markers(model: str | None, format: str = "") -> bool:
    return claude_version(model.lower()) is not None if model else format == "anthropic"


class CostMeter:
    """Bills a run's requests in order."""

    def __init__(self, prices: Prices, terms: Terms) -> None:
        self._prices = prices
        self._terms = terms
        self._last_at: datetime | None = None

    def bill(self, tokens: int, shared: int, at: datetime | None, unmarked: int = 0) -> tuple[int, float]:
        """The tokens read from the cache, and the cost, of a request whose first `shared` tokens are stored.

        Its last `unmarked` tokens stand after every marker, and are not written.
        """
        idle_minutes = (at - self._last_at).total_seconds() / 60 if at and self._last_at else 0
        self._last_at = at
        rates = self._prices.rates(tokens)
        if tokens - unmarked < self._terms.cache_min_tokens or not self._terms.cache_minutes:
            return 0, tokens * rates.input / MILLION
        hit = shared >= self._terms.cache_min_tokens and idle_minutes <= self._terms.cache_minutes
        cached = shared if hit else 0
        plain = min(unmarked, tokens - cached)
        written = tokens - cached - plain
        return cached, (cached * rates.cache_read + written * rates.cache_write + plain * rates.input) / MILLION


def _listed_tiers(model: str) -> tuple[Rates, ...]:
    from genai_prices import Usage, calc_price

    for name in (model, model.rpartition("/")[2]):  # gateways put the provider in front
        try:
            listed = calc_price(Usage(), name, genai_request_timestamp=_PRICED_AT).model_price
        except LookupError:
            continue
        if not (price := listed.input_mtok):
            break
        read = price if listed.cache_read_mtok is None else listed.cache_read_mtok
        write = listed.cache_write_mtok or price
        starts = sorted({0, *(tier.start for column in (price, read, write) for tier in getattr(column, "tiers", ()))})
        tiers = tuple(
            Rates(_price_above(price, start), _price_above(read, start), _price_above(write, start), start)
            for start in starts
        )
        return tiers if tiers[0].input else ()
    return ()


def _price_above(listed: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(listed, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(listed, "base", listed))
