"""Playing recordings under each strategy and budget, adding up, and recommending one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from ctxfold.prices import RELATIVE, Prices
from ctxfold.replay.advice import STRATEGIES, Advice, Outcome, advise, misses_much
from ctxfold.replay.billing import Terms
from ctxfold.replay.play import ReplayJob, Run, play_in_full
from ctxfold.replay.script import Script
from ctxfold.replay.workers import Progress, play_all
from ctxfold.settings import Settings, Strategy

_USE_ALL_THEIR_BUDGET = ("summary", "hybrid")  # the others send as little at any budget


@dataclass(frozen=True, slots=True)
class Comparison:
    scripts: Sequence[Script]
    settings: Settings
    terms: Terms
    prices: Sequence[Prices]  # one for each log
    outcomes: Sequence[Outcome]
    advice: Advice | None
    larger: Outcome | None  # at a budget that would do, where every strategy misses much
    warnings: Sequence[str]

    @property
    def priced(self) -> bool:
        return RELATIVE not in self.prices

    @property
    def lacks_frame(self) -> bool:
        """Whether the real requests were larger, by a system prompt or tool definitions that a log does not hold."""
        return any(script.recording.agent for script in self.scripts)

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
    processes: int = 1,
    progress: Progress = lambda done, total: None,
) -> Comparison:
    """`full` is always played, once, as the reference. `with_views` keeps what the page shows of each request."""
    terms = terms or Terms()
    prices, warnings = _prices(scripts, terms)
    folding = [strategy for strategy in STRATEGIES[1:] if strategy in strategies]
    budgets = sorted(set(budgets))
    logs = list(zip(scripts, prices, strict=True))
    reference = tuple(play_in_full(script, rates, terms) for script, rates in logs)

    def played(choices: Sequence[tuple[int, Strategy]], with_views: bool) -> list[Outcome]:
        jobs = [
            ReplayJob(script, replace(settings, strategy=strategy, budget=budget), rates, terms, with_views)
            for (budget, strategy), (script, rates) in product(choices, logs)
        ]
        runs = iter(play_all(jobs, processes, progress))
        return [_outcome(strategy, budget, tuple(islice(runs, len(logs))), reference) for budget, strategy in choices]

    outcomes = [_outcome("full", budget, reference, reference) for budget in budgets]
    outcomes = sorted(outcomes + played([*product(budgets, folding)], with_views), key=lambda one: one.budget)
    warnings = [*(warning for script in scripts for warning in script.warnings), *warnings, *_refusals(outcomes)]
    steps = [step for script in scripts for step in script.steps]
    asked = [outcome for outcome in outcomes if outcome.strategy in strategies]
    advice = advise(asked, steps)
    growing = [strategy for strategy in folding if strategy in _USE_ALL_THEIR_BUDGET]
    larger = None
    if growing and all(outcome.over_budget or misses_much(outcome) for outcome in asked):
        larger = _larger_budget(budgets[-1], reference, lambda budget: played([(budget, growing[-1])], False)[0])
    return Comparison(scripts, settings, terms, prices, outcomes, advice, larger, warnings)


def _larger_budget(budget: int, reference: tuple[Run, ...], play_at: Callable[[int], Outcome]) -> Outcome | None:
    """Doubles the budget until little is missed, or until the whole history fits it."""
    peak = max(request.tokens for run in reference for request in run.requests)
    if peak <= budget:
        return None
    while (budget := 2 * budget) < peak:
        if not (outcome := play_at(budget)).over_budget and not misses_much(outcome):
            return outcome
    step = 10 ** max(len(str(peak)) - 2, 0)  # rounded up to two digits
    return _outcome("full", -(-peak // step) * step, reference, reference)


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
        retention=_mean([run.retention for run in runs]),
        user_retention=_mean([run.user_retention for run in runs]),
        user_misses=sum(len(run.user_misses) for run in runs),
    )


def _mean(shares: Sequence[float | None]) -> float | None:
    known = [share for share in shares if share is not None]
    return sum(known) / len(known) if len(known) == len(shares) else None


def _refusals(outcomes: Sequence[Outcome]) -> Iterator[str]:
    for outcome in outcomes:
        if refusals := [request.refusal for run in outcome.runs for request in run.requests if request.refusal]:
            where = f"{outcome.strategy} at {outcome.budget:,}"
            yield f"{where} could not build {len(refusals):,} of the requests. The first: {refusals[0]}"
