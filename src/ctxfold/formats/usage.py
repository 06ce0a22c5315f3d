"""What a provider reports that a reply used and cost, in the shapes of the APIs and of the frameworks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ctxfold.formats.catalog import input_tokens
from ctxfold.history.records import Reported

# Each is a list of the places where the figure may stand. The first that holds a number wins.
_CACHE_READS = (
    "prompt_tokens_details.cached_tokens",  # OpenAI chat
    "input_tokens_details.cached_tokens",  # Responses
    "cache_read_input_tokens",  # Anthropic
    "cachedContentTokenCount",  # Gemini
    "cached_content_token_count",
    "prompt_cache_hit_tokens",  # DeepSeek
    "cached_tokens",  # Kimi
    "input_token_details.cache_read",  # LangChain
    "cache_read_tokens",  # Pydantic AI
)
_CACHE_WRITES = (
    "prompt_tokens_details.cache_write_tokens",
    "input_tokens_details.cache_write_tokens",
    "cache_creation_input_tokens",
    "input_token_details.cache_creation",
    "cache_write_tokens",
)
_OUTPUT = ("completion_tokens", "output_tokens", "candidatesTokenCount", "candidates_token_count")
_THOUGHTS = ("thoughtsTokenCount", "thoughts_token_count")  # only Gemini counts them apart from the output
# With the dollars in one unit: OpenRouter, Perplexity, xAI. The `cost` of Pydantic AI is mostly its own estimate, and
# is passed over because it is a Decimal.
_COSTS = {"cost": 1, "cost.total_cost": 1, "cost_in_usd_ticks": 1e-10}
_MOST = 10**12  # no true figure is larger


def reported(usage: Any, model: str, at: str, cost: Any = None) -> Reported | None:
    """The record of one reply's usage, or None if it has no count of input tokens.

    `cost` is for a framework that keeps the provider's figure outside the usage.
    """
    if isinstance(entries := _at(usage, "request_usage_entries"), list) and entries:  # a sum over a run
        usage = entries[-1]
    passes = _at(usage, "iterations")  # Anthropic's totals leave out those that compacted
    passes = passes if isinstance(passes, list) and passes else [usage]
    tokens = sum(input_tokens(one) or 0 for one in passes)
    if not 0 < tokens < _MOST:
        return None

    def total(places: tuple[str, ...]) -> int | None:
        counts = [count for one in passes if (count := _first(one, places)) is not None]
        return int(sum(counts)) if counts else None

    costs = (amount * unit for place, unit in _COSTS.items() if (amount := _first(usage, (place,))) is not None)
    return Reported(
        at=at,
        model=model,
        input=tokens,
        cache_read=total(_CACHE_READS),
        cache_write=total(_CACHE_WRITES) or 0,
        output=(total(_OUTPUT) or 0) + (total(_THOUGHTS) or 0),
        cost=next(costs, cost if _is_amount(cost) else None),
    )


def _first(usage: Any, places: tuple[str, ...]) -> float | None:
    return next((value for place in places if _is_amount(value := _at(usage, place))), None)


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < _MOST


def _at(value: Any, place: str) -> Any:
    for name in place.split("."):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value
