"""What a provider reports that a reply used and cost, in the shapes of the APIs and of the frameworks."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Any

from ctxfold.formats.api import UsageFields
from ctxfold.formats.registry import APIS
from ctxfold.history.records import Reported

_OF_FRAMEWORKS = UsageFields(  # LangChain's, and Pydantic AI's
    cache_read=("input_token_details.cache_read", "cache_read_tokens"),
    cache_write=("input_token_details.cache_creation", "cache_write_tokens"),
    cache_write_1h=("input_token_details.ephemeral_1h_input_tokens",),
)
_IN_AGENTS_LOGS = UsageFields(  # of pi, opencode, Gemini CLI and Codex
    input_parts=("input", "cacheRead", "cacheWrite", "cache.read", "cache.write"),
    cache_read=("cacheRead", "cache.read", "cached", "cached_input_tokens"),
    cache_write=("cacheWrite", "cache.write"),
    output=("output",),
    other_output=("reasoning", "thoughts"),
)
_SHAPES = (*(api.usage_fields for api in APIS.values()), _OF_FRAMEWORKS, _IN_AGENTS_LOGS)
# A usage does not say whose it is, so each figure is looked for in the places of all. The first that has a number wins.
_FIELDS = UsageFields(*(tuple(dict.fromkeys(chain(*places))) for places in zip(*_SHAPES, strict=True)))
# With the dollars in one unit: OpenRouter, Perplexity, xAI. The `cost` of Pydantic AI is mostly its own estimate, and
# is passed over because it is a Decimal.
_COSTS = {"cost": 1, "cost.total_cost": 1, "cost_in_usd_ticks": 1e-10}
_BY_OTHER_MODELS = ("advisor_message", "fallback_message")
_MOST = 10**12  # no true figure is larger


def input_tokens(usage: Any) -> int | None:
    """All the input tokens of a request, cached ones too. None if the usage does not say."""
    return _input_of(_passes(usage)[0]) or None


def request_tokens(usage: Any) -> int | None:
    """The same, unless the provider compacted the request first: then no figure is its size."""
    return None if _at(_passes(usage)[0], "type") == "compaction" else input_tokens(usage)


def reported(usage: Any, model: str, at: str, cost: Any = None) -> Reported | None:
    """The record of one reply's usage, or None if it has no count of input tokens.

    `cost` is for a framework that keeps the provider's figure outside the usage.
    """
    usage, passes = _last_request(usage), _passes(usage)

    def total(*figures: tuple[str, ...]) -> int | None:
        counts = [count for one in passes for places in figures if (count := _first(one, places)) is not None]
        return int(sum(counts)) if counts else None

    tokens = sum(map(_input_of, passes))
    if not 0 < tokens < _MOST:
        return None
    costs = (amount * unit for place, unit in _COSTS.items() if (amount := _first(usage, (place,))) is not None)
    return Reported(
        at=at,
        model=model,
        input=tokens + (total(_FIELDS.other_input) or 0),
        cache_read=total(_FIELDS.cache_read),
        cache_write=total(_FIELDS.cache_write) or 0,
        cache_write_1h=total(_FIELDS.cache_write_1h) or 0,
        output=total(_FIELDS.output, _FIELDS.other_output) or 0,
        cost=next(costs, cost if _is_amount(cost) else None),
    )


def reported_by_model(usage: Any, model: str, at: str, cost: Any = None) -> list[Reported]:
    """A record for each model that had a part in the reply, since an advisor or a fallback has its own prices."""
    passes: dict[str, list[Any]] = {}
    for one in _passes(usage):
        passes.setdefault(_at(one, "model") if _at(one, "type") in _BY_OTHER_MODELS else model, []).append(one)
    if list(passes) == [model]:
        return list(filter(None, [reported(usage, model, at, cost)]))
    return list(filter(None, (reported({"iterations": own}, str(name), at) for name, own in passes.items())))


def _last_request(usage: Any) -> Any:
    """A framework's sum over a run says nothing of one request, but may list them."""
    if isinstance(listed := _at(usage, "request_usage_entries"), list) and listed:
        return listed[-1]
    return None if (_first(usage, ("requests",)) or 0) > 1 else usage


def _passes(usage: Any) -> list[Any]:
    """With server tools or compaction a model makes several, of which the first reads the request as sent."""
    passes = _at(usage := _last_request(usage), "iterations")
    return passes if isinstance(passes, list) and passes else [usage]


def _input_of(usage: Any) -> int:
    if type(usage) is int:
        return max(usage, 0)
    return int(_first(usage, _FIELDS.input) or sum(_first(usage, (place,)) or 0 for place in _FIELDS.input_parts))


def _first(usage: Any, places: tuple[str, ...]) -> float | None:
    return next((value for place in places if _is_amount(value := _at(usage, place))), None)


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < _MOST


def _at(value: Any, place: str) -> Any:
    for name in place.split("."):
        if isinstance(value, list):  # of entries, one of which bears the name
            value = next((entry for entry in value if isinstance(entry, Mapping) and name in entry.values()), None)
        else:
            value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value
