"""A comparison as plain values, for `--json` and for the page."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from typing import Any

from ctxfold.history import Json
from ctxfold.replay.advice import Outcome
from ctxfold.replay.comparison import Comparison
from ctxfold.replay.play import Run
from ctxfold.replay.quiz import Score
from ctxfold.replay.script import Script
from ctxfold.text.json_codec import dump_json

CAVEAT = "The cost is simulated. The replies are the recorded ones: a real agent might have acted differently."
# They play no part in a replay, and some hold keys or passwords.
_NOT_REPLAYED = ("summarizer", "embedder", "store", "namespace", "user", "redact", "warnings")
_NAME = re.compile(r"^.*: (?=Skipped |Left out |Undid )|^.*?: ")  # of the log
_PARTICULARS = re.compile(r"\w{0,40}\d[\w-]*|s\b")  # counts, places, ids and plurals


def to_json(comparison: Comparison, quiz: Sequence[Score]) -> Json:
    advice, larger, tariff = comparison.advice, comparison.larger, comparison.tariffs[0]
    recommendation = advice and {"settings": recommended_settings(comparison, advice.outcome), "basis": advice.basis}
    return {
        "note": CAVEAT,
        "cost_unit": "USD" if comparison.priced else "million input tokens",
        "cache": {"minutes": tariff.lifetime / 60, "min_tokens": tariff.min_tokens},
        "logs": [
            {"name": one.log.name, "model": one.log.model, "format": one.log.format, "agent": one.log.agent}
            | {"messages": len(one.history), "requests": len(one.steps), "prices": asdict(tariff.prices)}
            for one, tariff in zip(comparison.scripts, comparison.tariffs, strict=True)
        ],
        "reported": reported(comparison),
        "results": [
            _totals(outcome) | {"logs": [_run(*pair) for pair in zip(comparison.scripts, outcome.runs, strict=True)]}
            for outcome in comparison.outcomes
        ],
        "recommendation": recommendation,
        "larger_budget": larger and _totals(larger) | {"settings": recommended_settings(comparison, larger)},
        "quiz": [asdict(score) for score in quiz],
        "warnings": list(comparison.warnings),
    }


def reported(comparison: Comparison) -> Json | None:
    """What the logs say that the provider counted, and its price. Nothing here is simulated."""
    logs = zip((script.log for script in comparison.scripts), comparison.tariffs, strict=True)
    if not (replies := [(usage, tariff.of_reply(usage, log.model)) for log, tariff in logs for usage in log.usage]):
        return None
    return {
        "replies": len(replies),
        "input_tokens": sum(usage.input for usage, _ in replies),
        "cache_read_tokens": sum(usage.cache_read or 0 for usage, _ in replies),
        "output_tokens": sum(usage.output for usage, _ in replies),
        "cost": sum(cost for _, cost in replies),
    }


def _totals(outcome: Outcome) -> Json:
    totals = {field.name: getattr(outcome, field.name) for field in fields(outcome) if field.name != "runs"}
    return totals | {"bill": outcome.bill._asdict()}


def recommended_settings(comparison: Comparison, outcome: Outcome) -> dict[str, Any]:
    """The keywords that make a Conversation build the requests of this outcome."""
    settings, models = comparison.settings, {script.log.model for script in comparison.scripts}
    chosen: dict[str, Any] = {"strategy": outcome.strategy, "budget": outcome.budget}
    if len(models) == 1 and None not in models:
        chosen["model"] = models.pop()
    if settings.fold_on == "cost":
        chosen["cache_ttl"] = comparison.tariffs[0].lifetime
    return chosen | {
        field.name: value
        for field in fields(settings)
        if (value := getattr(settings, field.name)) != field.default
        and field.name not in chosen
        and not field.name.startswith(_NOT_REPLAYED)
    }


def as_code(settings: dict[str, Any]) -> str:
    def literal(value: Any) -> str:
        return repr(value) if isinstance(value, bool) else dump_json(value, spaced=True)

    return f"ctxfold.Conversation({', '.join(f'{name}={literal(value)}' for name, value in settings.items())})"


def alike(warnings: Iterable[str]) -> list[tuple[str, int]]:
    """The first warning of each kind, and how many more there are of it. A thousand logs give the same few."""
    kinds = defaultdict(list)
    for warning in warnings:
        kinds[_PARTICULARS.sub("", _NAME.sub("", warning, count=1))].append(warning)
    return [(first, len(rest)) for first, *rest in kinds.values()]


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
        "name": script.log.name,
        "cost": run.cost,
        "retention": run.retention,
        "user_retention": run.user_retention,
        "requests": requests,
        "missed": missed,
        "missed_user_messages": [{"text": need.text, "ref": script.refs[need.source]} for need in run.user_misses],
    }
