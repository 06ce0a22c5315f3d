"""Playing recordings under each strategy and budget, adding up, and recommending one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ctxfold.replay.billing import RELATIVE, Prices, Terms
from ctxfold.replay.play import Run, play
from ctxfold.replay.script import Script
from ctxfold.settings import Settings, Strategy

STRATEGIES: tuple[Strategy, ...] = ("full", "window", "summary", "retrieval", "hybrid")

# How much worse than the best an outcome may be, and still be recommended for being cheaper.
MISS_TOLERANCE = 0.02  # a share of all requests
RETENTION_TOLERANCE = 0.05
# With fewer replies that reuse anything, no misses is no evidence, and retention decides.
FEWEST_TELLING_REPLIES = 5

Basis = Literal["misses", "retention"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """One strategy at one budget, over all the logs."""

    strategy: Strategy
    budget: int
    runs: tuple[Run, ...]  # one for each log
    peak_tokens: int
    total_tokens: int
    cached_tokens: int
    over_budget: int
    folds: int
    cost: float
    cost_share: float | None  # of the full history's
    misses: int  # requests with at least one
    retention: float | None  # at the last request; the mean over the logs


@dataclass(frozen=True, slots=True)
class Advice:
    outcome: Outcome
    basis: Basis


@dataclass(frozen=True, slots=True)
class Comparison:
    scripts: Sequence[Script]
    settings: Settings
    terms: Terms
    prices: Sequence[Prices]  # one for each log
    outcomes: Sequence[Outcome]
    advice: Advice | None
    warnings: Sequence[str]

    @property
    def priced(self) -> bool:
        return RELATIVE not in self.prices

    @property
    def requests(self) -> int:
        return sum(len(script.steps) for script in self.scripts)


def compare(
    scripts: Sequence[Script],
    settings: Settings,
    *,
    budgets: Sequence[int],
    strategies: Sequence[Strategy] = STRATEGIES,
    terms: Terms | None = None,
    with_views: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Comparison:
    """`full` is always played, once, as the reference. `with_views` keeps what the page shows of each request."""
    terms = terms or Terms()
    prices, warnings = _prices(scripts, terms)
    folding = [strategy for strategy in STRATEGIES[1:] if strategy in strategies]
    budgets = sorted(set(budgets))
    done, total = 0, sum(len(script.steps) for script in scripts) * (1 + len(folding) * len(budgets))

    def advance() -> None:
        nonlocal done
        done += 1
        progress(done, total)

    def runs(strategy: Strategy, budget: int) -> tuple[Run, ...]:
        chosen = replace(settings, strategy=strategy, budget=budget)
        pairs = zip(scripts, prices, strict=True)
        return tuple(play(script, chosen, rates, terms, with_views, advance) for script, rates in pairs)

    reference = runs("full", budgets[0])
    outcomes = []
    for budget in budgets:
        outcomes.append(_outcome("full", budget, reference, reference))
        outcomes += [_outcome(strategy, budget, runs(strategy, budget), reference) for strategy in folding]
    warnings += _run_warnings(scripts, outcomes)
    advice = _advice(scripts, [outcome for outcome in outcomes if outcome.strategy in strategies])
    return Comparison(scripts, settings, terms, prices, outcomes, advice, warnings)


def _prices(scripts: Sequence[Script], terms: Terms) -> tuple[list[Prices], list[str]]:
    """Dollars and tokens cannot be added, so one log without prices leaves all without."""
    found = [terms.prices(script.model) for script in scripts]
    if None not in found:
        return [prices for prices in found if prices], []
    script = scripts[found.index(None)]
    cause = f"No prices are known for {script.model!r}" if script.model else f"{script.name} names no model"
    return [RELATIVE] * len(scripts), [f"{cause}, so costs are in tokens. Give --model or --input-price for dollars."]


def _outcome(strategy: Strategy, budget: int, runs: tuple[Run, ...], reference: Sequence[Run]) -> Outcome:
    requests = [request for run in runs for request in run.requests]
    cost, full_cost = sum(run.cost for run in runs), sum(run.cost for run in reference)
    retentions = [run.retention for run in runs if run.retention is not None]
    return Outcome(
        strategy,
        budget,
        runs,
        peak_tokens=max(request.tokens for request in requests),
        total_tokens=sum(request.tokens for request in requests),
        cached_tokens=sum(request.cached for request in requests),
        over_budget=sum(request.tokens > budget for request in requests),
        folds=sum(request.folded for request in requests),
        cost=cost,
        cost_share=cost / full_cost if full_cost else None,
        misses=sum(bool(request.missed) for request in requests),
        retention=sum(retentions) / len(runs) if len(retentions) == len(runs) else None,
    )


def _run_warnings(scripts: Sequence[Script], outcomes: Sequence[Outcome]) -> list[str]:
    warnings = []
    for outcome in outcomes:
        if refusals := [request.refusal for run in outcome.runs for request in run.requests if request.refusal]:
            where = f"{outcome.strategy} at {outcome.budget:,}"
            warnings.append(f"{where} could not build {len(refusals):,} of the requests. The first: {refusals[0]}")
    for script, run in zip(scripts, outcomes[0].runs, strict=True):
        warnings += [f"{script.name}: {warning}" for warning in run.warnings]
    return warnings


def _advice(scripts: Sequence[Script], outcomes: Sequence[Outcome]) -> Advice | None:
    if not (fitting := [outcome for outcome in outcomes if not outcome.over_budget]):
        return None
    steps = [step for script in scripts for step in script.steps]
    most_misses = min(outcome.misses for outcome in fitting) + MISS_TOLERANCE * len(steps)
    good = [outcome for outcome in fitting if outcome.misses <= most_misses]
    basis: Basis = "misses" if sum(bool(step.needs) for step in steps) >= FEWEST_TELLING_REPLIES else "retention"
    if basis == "retention":
        least = max(outcome.retention or 0 for outcome in good) - RETENTION_TOLERANCE
        good = [outcome for outcome in good if (outcome.retention or 0) >= least]
    # Among equals the default strategy wins, as it also copes with a longer run.
    return Advice(min(good, key=lambda one: (one.cost, one.misses, -STRATEGIES.index(one.strategy))), basis)
