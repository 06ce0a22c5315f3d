"""What requests cost at a provider that caches prefixes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from ctxfold.errors import ConfigError
from ctxfold.formats.catalog import claude_version
from ctxfold.prices import MILLION, RELATIVE, Prices, Rates, prices_of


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
        known = prices_of(model, self.cache_minutes * 60)
        listed = () if known.source == RELATIVE.source else known.tiers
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
        return Prices((Rates(price, read, write, base.output * scale),), "flags")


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
