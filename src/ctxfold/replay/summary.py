"""A comparison in words and a table, for the terminal. The caller makes the text safe to print."""

from __future__ import annotations

from collections.abc import Iterator

from ctxfold.prices import MILLION
from ctxfold.replay.advice import Outcome, misses_much
from ctxfold.replay.comparison import Comparison
from ctxfold.replay.figures import as_code, recommended_settings

_MOST_MISSES_SHOWN = 5
_LONGEST_QUOTE = 60
_HEADINGS = ("Strategy", "Budget", "Peak", "Total", "Over", "Folds", "Cost", "vs full", "Retention", "Misses", "User")
_REASONS = {
    "misses": "It fits, its misses are at or near the fewest, and nothing as good is much cheaper.",
    "retention": "Too few replies reuse anything to judge by misses. Nothing that retains as much is much cheaper.",
    "fits": "Nothing had to be folded. A smaller --budget would tell the strategies apart.",
}


def rows(comparison: Comparison) -> list[tuple[str, ...]]:
    places = 4 if max(outcome.cost for outcome in comparison.outcomes) < 1 else 2

    def row(one: Outcome) -> tuple[str, ...]:
        counts = (one.budget, one.peak_tokens, one.total_tokens, one.over_budget, one.folds)
        cost = f"${one.cost:,.{places}f}" if comparison.priced else f"{one.cost * MILLION:,.0f}"
        shares = (_percent(one.cost_share), _percent(one.retention))
        return (
            one.strategy,
            *(f"{count:,}" for count in counts),
            cost,
            *shares,
            f"{one.misses:,}",
            f"{one.user_misses:,}",
        )

    return [_HEADINGS, *map(row, comparison.outcomes)]


def legend(comparison: Comparison) -> Iterator[str]:
    yield "Peak, Total: input tokens. Over: requests over the budget. Retention: at the last request."
    yield "Misses: requests whose reply used a value or a line that would have been out of view."
    yield "User: the user's own messages that the last request does not show whole."
    if comparison.lacks_frame:
        yield "Not counted: the tool definitions and any system prompt that the agent did not log."
    if len(set(comparison.prices)) > 1:
        yield "Cost: at the prices of each log's model."
    elif comparison.priced:
        prices = comparison.prices[0]
        rates = prices.tiers[0]
        listed = f"${rates.input:g} input, ${rates.cache_read:g} cache read, ${rates.cache_write:g} cache write"
        higher = f", more above {prices.tiers[1].above:,}" if prices.tiers[1:] else ""
        yield f"Cost: {listed} per million tokens{higher} ({prices.source})."
    else:
        rates = comparison.prices[0].tiers[0]
        yield f"Cost: in input tokens; a cache read counts {rates.cache_read:g} and a write {rates.cache_write:g}."


def first_misses(comparison: Comparison, outcome: Outcome) -> list[tuple[str, ...]]:
    found = [
        (f"{script.name}, " * (len(comparison.scripts) > 1) + f"request {number}", script.refs[need.source], need.text)
        for script, run in zip(comparison.scripts, outcome.runs, strict=True)
        for number, request in enumerate(run.requests, 1)
        for need in request.missed[:1]
    ]
    return [(where, f"was in {ref}", _clipped(text)) for where, ref, text in found[:_MOST_MISSES_SHOWN]]


def recommendation(comparison: Comparison) -> Iterator[str]:
    advice, larger = comparison.advice, comparison.larger
    if advice is None or larger:
        cause = "Every strategy misses much." if advice else "No strategy fits every request."
        yield f"{cause} {'The cure is a larger budget.' if larger else 'Try a larger --budget.'}"
    if larger:
        cost = f"at {_percent(larger.cost_share)} of the cost of full"
        yield f"With --budget {larger.budget} and {larger.strategy}, {_losses(larger, comparison)}, {cost}."
    if advice is None:
        return
    best = advice.outcome
    yield "\n" * bool(larger) + f"Recommended: {best.strategy}, with a budget of {best.budget:,}."
    yield _REASONS[advice.basis]
    if misses_much(best):
        yield f"Still, {_losses(best, comparison)}." + " Try a larger --budget, or another --strategy." * (not larger)
    yield f"  {as_code(recommended_settings(comparison, best))}"


def _losses(outcome: Outcome, comparison: Comparison) -> str:
    if not (outcome.misses or outcome.user_misses):
        return "nothing is missed"
    of_user = f" and {outcome.user_misses:,} of the user's messages end out of view" * bool(outcome.user_misses)
    return f"{outcome.misses:,} of {comparison.requests:,} requests miss something{of_user}"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
