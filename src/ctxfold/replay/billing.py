"""What requests cost at a provider that caches prefixes, and what a whole session costs with ctxfold and without.

Only the cache is simulated here. The session without ctxfold is priced by the core, as it is at the end of a run.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ctxfold.core import NOTES_TOKENS, Exchange, cost_of, input_without_ctxfold
from ctxfold.errors import ConfigError
from ctxfold.history.records import Reported, Sent
from ctxfold.inputs import Input
from ctxfold.prices import LONG_CACHE, MILLION, RELATIVE, Prices, Rates, prices_of, usual_lifetime
from ctxfold.replay.script import Script


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    """What the user says about prices and the cache."""

    input_price: float | None = None
    cache_read_price: float | None = None
    cache_write_price: float | None = None
    cache_minutes: float | None = None
    cache_min_tokens: int = 1024

    def tariff(self, log: Input, cache_ttl: float | None) -> Tariff:
        """The cache lasts as long as the user says, else as the log shows it was asked to, else as is usual."""
        asked = LONG_CACHE if any(usage.cache_write_1h for usage in log.usage) else usual_lifetime(log.model)
        lifetime = self.cache_minutes * 60 if self.cache_minutes is not None else cache_ttl
        lifetime = asked if lifetime is None else lifetime
        return Tariff(self._over(prices_of(log.model, lifetime)), lifetime, self.cache_min_tokens)

    def _over(self, listed: Prices) -> Prices:
        if (self.input_price, self.cache_read_price, self.cache_write_price) == (None, None, None):
            return listed
        if listed.source == RELATIVE.source and self.input_price is None:
            raise ConfigError("A cache price needs --input-price too, or a --model whose prices are known.")
        base = listed.tiers[0]
        price = base.input if self.input_price is None else self.input_price
        scale = price / base.input
        read = base.cache_read * scale if self.cache_read_price is None else self.cache_read_price
        write = base.cache_write * scale if self.cache_write_price is None else self.cache_write_price
        return Prices((Rates(price, read, write, base.output * scale),), "flags")


@dataclass(frozen=True, slots=True)
class Tariff:
    prices: Prices
    lifetime: float  # of an unused prefix, in seconds
    min_tokens: int  # of a prefix that is cached

    def charge(self, tokens: int, shared: int, idle: float, unmarked: int = 0) -> tuple[int, float]:
        """The tokens read from the cache, and the cost, of a request whose first `shared` tokens were stored.

        Its last `unmarked` tokens stand after every marker, and are not written.
        """
        is_cached = self.lifetime and tokens - unmarked >= self.min_tokens
        cached = shared if is_cached and shared >= self.min_tokens and idle <= self.lifetime else 0
        rates, unwritten = self.prices.rates(tokens), min(unmarked, tokens - cached) if is_cached else tokens
        spared = unwritten * (rates.cache_write - rates.input) / MILLION
        return cached, self.prices.of_request(tokens, cached) - spared

    def of_reply(self, usage: Reported, model: str | None) -> float:
        """Another model than the log's own, such as a subagent's, has its own prices where both are listed."""
        own = prices_of(usage.model, self.lifetime)
        return cost_of(usage, own if usage.model != model and own.source == self.prices.source else self.prices)


class MarkerCache:
    """Stores a prefix only where a request marks it. Lengths are in messages."""

    def __init__(self) -> None:
        self._stored: set[int] = set()

    def read(self, shared: int, marks: Iterable[int]) -> int | None:
        """The longest stored prefix of a request that shares so much with the one before it. Then stores its own."""
        found = {length for length in self._stored if length <= shared}
        self._stored = found.union(marks)
        return max(found, default=None)


class Bill(NamedTuple):
    """Of whole sessions, with their output and their side requests."""

    with_ctxfold: float
    without_ctxfold: float
    notes: float  # a part of the first


def bill(script: Script, tariff: Tariff, requests: Iterable[tuple[int, int, bool]]) -> Bill:
    """Each request is its tokens, those of them that are cached, and whether notes were written for it.

    What the first reply was billed for beyond the logged messages is the agent's prompt and tools, in every request.
    """
    replies = [usage for usage in script.log.usage if not usage.purpose]
    unlogged = max(replies[0].input - script.steps[0].tokens, 0) if replies else 0
    fixed = unlogged + round(sum(piece.tokens for piece in script.frame))
    exchanges, at, notes = list[Exchange](), datetime.min.replace(tzinfo=UTC), 0.0
    for step, (tokens, cached, has_notes) in zip(script.steps, requests, strict=True):
        at += timedelta(seconds=max(step.idle, 0))
        cached += unlogged if exchanges and step.idle <= tariff.lifetime else 0
        if has_notes and exchanges:  # the request before is sent again, while it is cached
            notes += tariff.prices.of_request(size := exchanges[-1].usage.input, size, NOTES_TOKENS)
        usage = Reported(at=at.isoformat(), input=tokens + unlogged, model=script.log.model or "", cache_read=cached)
        sent = Sent(last=step.end, tokens=tokens, before=step.tokens + unlogged, after=usage.input)
        exchanges.append(Exchange(sent, usage, fixed))
    written = sum(piece.tokens for step in script.steps for piece in script.history[step.end : step.reply_end])
    output = (sum(usage.output for usage in replies) or written) * tariff.prices.tiers[0].output / MILLION
    aside = sum(tariff.of_reply(usage, script.log.model) for usage in script.log.usage if usage.purpose)
    ours = sum(cost_of(exchange.usage, tariff.prices) for exchange in exchanges) + notes
    theirs = input_without_ctxfold(exchanges, tariff.prices, tariff.lifetime)
    return Bill(ours + output + aside, theirs + output + aside, notes)
