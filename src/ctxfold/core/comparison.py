"""What a conversation's replies would have cost the other way: without ctxfold, or in shadow mode with it.

Each estimate starts from the tokens that the provider reported, so an unchanged request compares as equal.
Where the other way is not known, it errs against ctxfold: a cache miss within the cache's lifetime counts as ours.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

from ctxfold.folding.costs import NOTES_TOKENS
from ctxfold.formats.catalog import listings, model_facts
from ctxfold.history.records import Reported, Sent
from ctxfold.prices import LONG_CACHE, MILLION, Prices, prices_of, usual_lifetime

# Left to itself, an agent compacts near its window. Without that, a long history would look dearer than it can get.
COMPACTS_AT, USUAL_WINDOW = 0.85, 200_000
HIT_SHARE = 0.9  # a read of so much of the request before shows that the cache lasted, whatever its usual lifetime


class Exchange(NamedTuple):
    """A fitted request, and what the provider reported for it."""

    request: Sent
    usage: Reported
    fixed: int  # the tokens at its front that a fold leaves in the cache


def other_way(exchanges: Sequence[Exchange]) -> Iterator[float]:
    """For each exchange of one conversation, its cost the other way, as a multiple of what it did cost."""
    usages = [exchange.usage for exchange in exchanges]
    is_cached = any(usage.cache_read or usage.cache_write for usage in usages)
    asks_for_an_hour = any(usage.cache_write_1h for usage in usages)
    other = _OtherConversation()
    for exchange, following in zip_longest(exchanges, exchanges[1:]):
        usage = exchange.usage
        lifetime = LONG_CACHE if asks_for_an_hour else usual_lifetime(usage.model)
        prices = prices_of(usage.model, lifetime if is_cached else 0)
        only_looks_up = following is not None and following.request.lookups > 0
        output = 0 if only_looks_up else usage.output * prices.rates(usage.input).output / MILLION
        paid = cost_of(usage, prices)
        yield (other.input_cost(exchange, prices, lifetime) + output) / paid if paid else 1


def input_without_ctxfold(exchanges: Sequence[Exchange], prices: Prices, lifetime: float) -> float:
    """What the requests of one conversation would have cost, at prices and a cache's lifetime that are given."""
    other = _OtherConversation()
    return sum(other.input_cost(exchange, prices, lifetime) for exchange in exchanges)


def cost_of(usage: Reported, prices: Prices) -> float:
    return prices.of_request(usage.input, min(usage.cache_read or 0, usage.input), usage.output)


def list_price(usage: Reported) -> float | None:
    """In dollars, at the prices of its day. None for a model that is not listed."""
    from genai_prices import Usage

    tokens = Usage(
        input_tokens=usage.input,
        cache_read_tokens=usage.cache_read or 0,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
        output_tokens=usage.output,
    )
    for provider, listed in listings(usage.model) if usage.model else ():
        with suppress(ValueError):  # more cached tokens than input tokens
            price = listed.calc_price(tokens, provider, genai_request_timestamp=datetime.fromisoformat(usage.at))
            if price.model_price.input_mtok:
                return float(price.total_price)
    return None


class _OtherConversation:
    """Follows the size of the requests that were not sent, and what their cache would hold."""

    def __init__(self) -> None:
        self._previous: Exchange | None = None
        self._size = 0.0  # of the request before
        self._absent = 0.0  # of our count of the history: recall rounds, and what the agent would have compacted away

    def input_cost(self, exchange: Exchange, prices: Prices, lifetime: float) -> float:
        request, usage, fixed = exchange
        previous, self._previous = self._previous, exchange
        growth = request.before - previous.request.before if previous else -1
        if growth < 0:  # the client has begun its history anew
            self._absent = 0
        elif request.lookups:
            self._absent += growth
            return 0
        is_warm = previous is not None and growth >= 0 and _is_warm(previous, exchange, lifetime)
        held, front = self._size if is_warm else 0, usage.cache_read or 0
        if usage.purpose.startswith("shadow"):
            size, starts_anew = usage.input * request.after / request.before, request.folded
        else:
            scale = usage.input / request.after
            size = (request.before - self._absent) * scale
            window = model_facts(usage.model, None).window or USUAL_WINDOW
            if starts_anew := size > max(window * COMPACTS_AT, usage.input):
                self._absent, size = request.before - request.after, usage.input
        is_summarized = starts_anew and usage.purpose != "shadow"  # which is shadow mode with no summarizer
        summary = prices.of_request(self._size, self._size, NOTES_TOKENS) if is_summarized else 0
        if starts_anew:
            cached: float = min(front, fixed)
        else:
            cached = held if is_warm and (self._absent or request.before != request.after) else front
        self._size = size
        return summary + prices.of_request(size, min(cached, size))


def _is_warm(previous: Exchange, exchange: Exchange, lifetime: float) -> bool:
    start, end = (datetime.fromisoformat(each.request.at or each.usage.at) for each in (previous, exchange))
    was_read = (exchange.usage.cache_read or 0) >= previous.usage.input * HIT_SHARE
    return was_read or (end - start).total_seconds() <= lifetime
