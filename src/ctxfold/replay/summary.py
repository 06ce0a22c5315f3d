"""A comparison in words and a table, for the terminal. The caller makes the text safe to print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ctxfold.prices import MILLION
from ctxfold.replay.advice import Outcome, misses_much
from ctxfold.replay.comparison import Comparison
from ctxfold.replay.figures import as_code, recommended_settings, reported
from ctxfold.replay.quiz import Score

_MOST_MISSES_SHOWN = 5
_LONGEST_QUOTE = 60
_UNEXPLAINED = 1.25  # times the estimate
_HEADINGS = ("Strategy", "Budget", "Peak", "Total", "Over", "Folds", "Cost", "vs full", "Retention", "Misses", "User")
_REASONS = {
    "misses": "It fits, its misses are at or near the fewest, and nothing as good is much cheaper.",
    "retention": "Too few replies reuse anything to judge by misses. Nothing that retains as much is much cheaper.",
    "fits": "Nothing had to be folded. A smaller --budget would tell the strategies apart.",
}


def rows(comparison: Comparison) -> list[tuple[str, ...]]:
    def row(one: Outcome) -> tuple[str, ...]:
        counts = (one.budget, one.peak_tokens, one.total_tokens, one.over_budget, one.folds)
        shares = (_money(one.cost, comparison), _percent(one.cost_share), _percent(one.retention))
        return (one.strategy, *(f"{count:,}" for count in counts), *shares, f"{one.misses:,}", f"{one.user_misses:,}")

    return [_HEADINGS, *map(row, comparison.outcomes)]


def legend(comparison: Comparison) -> Iterator[str]:
    yield "Peak, Total: input tokens. Over: requests over the budget. Retention: at the last request."
    yield "Misses: requests whose reply used a value or a line that would have been out of view."
    yield "User: the user's own messages that the last request does not show whole."
    if any(script.log.agent for script in comparison.scripts):
        yield "Not in the table: the tool definitions and any system prompt that the agent did not log."
    prices = comparison.tariffs[0].prices
    if any(tariff.prices != prices for tariff in comparison.tariffs):
        yield "Cost: of the input, at the prices of each log's model."
    else:
        rates, unit = prices.tiers[0], f"dollars a million tokens ({prices.source})" if comparison.priced else "tokens"
        higher = f", more above {prices.tiers[1].above:,}" if prices.tiers[1:] else ""
        listed = f"{rates.input:g} plain, {rates.cache_read:g} cache read, {rates.cache_write:g} cache write"
        yield f"Cost: of the input, in {unit}: {listed}{higher}."


def whole_bill(comparison: Comparison, outcome: Outcome) -> Iterator[str]:
    yield f"The whole bill of {outcome.strategy} at {outcome.budget:,}, with output and side requests:"
    if paid := reported(comparison):
        read, cost = f"{paid['cache_read_tokens']:,} of them cached", _money(paid["cost"], comparison)
        yield f"  reported: {paid['input_tokens']:,} input tokens ({read}) and {paid['output_tokens']:,} output: {cost}"
    ours, theirs, notes = (_money(cost, comparison) for cost in outcome.bill)
    change = round(100 * (outcome.bill.with_ctxfold / outcome.bill.without_ctxfold - 1)) if any(outcome.bill) else 0
    verdict = f"cost {change}% more" if change > 0 else f"saved {-change}%"
    of_notes = f" ({notes} for notes)" if outcome.bill.notes else ""
    yield f"  estimated: {ours} with ctxfold{of_notes}, {theirs} without, so it would have {verdict}"
    if paid and paid["cost"] > _UNEXPLAINED * outcome.bill.without_ctxfold:
        yield "  Both estimates are low if the agent itself breaks its cache, as the reported cost suggests."


def quiz_rows(quiz: Sequence[Score]) -> Iterator[tuple[str, ...]]:
    yield "Answered from", "Budget", "Tokens", "Right"
    for one in quiz:
        budget = f"{one.budget:,}" if one.budget else "-"
        yield one.strategy, budget, f"{one.tokens:,}", f"{one.score:.2f} ± {one.error:.2f}"


def first_misses(comparison: Comparison, outcome: Outcome) -> list[tuple[str, ...]]:
    found = [
        (f"{script.log.name}, " if comparison.scripts[1:] else "", number, script.refs[need.source], need.text)
        for script, run in zip(comparison.scripts, outcome.runs, strict=True)
        for number, request in enumerate(run.requests, 1)
        for need in request.missed[:1]
    ]
    return [(f"{log}request {n}", f"was in {ref}", _clipped(text)) for log, n, ref, text in found[:_MOST_MISSES_SHOWN]]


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
    if advice.basis == "run":
        yield f"This is what `ctxfold run` would do: {_losses(best, comparison)}. Give --budget to compare strategies."
        return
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


def _money(cost: float, comparison: Comparison) -> str:
    places = 4 if max(outcome.cost for outcome in comparison.outcomes) < 1 else 2
    return f"${cost:,.{places}f}" if comparison.priced else f"{cost * MILLION:,.0f}"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
