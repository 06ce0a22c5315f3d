"""A comparison as plain values, for `--json` and for the page."""

from __future__ import annotations

import json
from dataclasses import asdict, fields
from typing import Any

from ctxfold.history import Json
from ctxfold.replay.advice import Outcome
from ctxfold.replay.comparison import Comparison
from ctxfold.replay.play import Run
from ctxfold.replay.script import Script

CAVEAT = (
    "The cost is simulated, for input only. The replies are the recorded ones: a real agent might have acted "
    "differently."
)
# They play no part in a replay, and some hold keys or passwords.
_NOT_REPLAYED = ("summarizer", "embedder", "store", "namespace", "user", "redact", "warnings")


def to_json(comparison: Comparison) -> Json:
    advice, larger, terms = comparison.advice, comparison.larger, comparison.terms
    recommendation = advice and {"settings": recommended_settings(comparison, advice.outcome), "basis": advice.basis}
    return {
        "note": CAVEAT,
        "cost_unit": "USD" if comparison.priced else "million input tokens",
        "cache": {"minutes": terms.cache_minutes, "min_tokens": terms.cache_min_tokens},
        "logs": [
            {
                "name": script.name,
                "model": script.model,
                "format": script.format,
                "messages": len(script.history),
                "requests": len(script.steps),
                "prices": asdict(prices),
            }
            for script, prices in zip(comparison.scripts, comparison.prices, strict=True)
        ],
        "results": [
            totals(outcome) | {"logs": [_run(*pair) for pair in zip(comparison.scripts, outcome.runs, strict=True)]}
            for outcome in comparison.outcomes
        ],
        "recommendation": recommendation,
        "larger_budget": larger and totals(larger) | {"settings": recommended_settings(comparison, larger)},
        "warnings": list(comparison.warnings),
    }


def totals(outcome: Outcome) -> Json:
    return {field.name: getattr(outcome, field.name) for field in fields(outcome) if field.name != "runs"}


def recommended_settings(comparison: Comparison, outcome: Outcome) -> dict[str, Any]:
    """The keywords that make a Conversation build the requests of this outcome."""
    settings, models = comparison.settings, {script.model for script in comparison.scripts}
    chosen: dict[str, Any] = {"strategy": outcome.strategy, "budget": outcome.budget}
    if len(models) == 1 and None not in models:
        chosen["model"] = models.pop()
    return chosen | {
        field.name: value
        for field in fields(settings)
        if (value := getattr(settings, field.name)) != field.default
        and field.name not in chosen
        and not field.name.startswith(_NOT_REPLAYED)
    }


def as_code(settings: dict[str, Any]) -> str:
    def literal(value: Any) -> str:
        return repr(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)

    return f"ctxfold.Conversation({', '.join(f'{name}={literal(value)}' for name, value in settings.items())})"


def _run(script: Script, run: Run) -> Json:
    requests = [
        {"tokens": one.tokens, "cached_tokens": one.cached, "cost": one.cost, "folded": one.folded}
        | ({"error": one.refusal} if one.refusal else {})
        for one in run.requests
    ]
    missed = [
        {"request": number, "kind": need.kind, "text": need.text, "ref": script.refs[need.source]}
        for number, request in enumerate(run.requests, 1)
        for need in request.missed
    ]
    return {
        "name": script.name,
        "cost": run.cost,
        "retention": run.retention,
        "user_retention": run.user_retention,
        "requests": requests,
        "missed": missed,
        "missed_user_messages": [{"text": need.text, "ref": script.refs[need.source]} for need in run.user_misses],
    }
