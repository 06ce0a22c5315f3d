"""Playing recordings under each strategy and budget, adding up, and recommending one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from ctxfold.replay.advice import STRATEGIES, Advice, Outcome, advise
from ctxfold.replay.billing import RELATIVE, Prices, Terms
from ctxfold.replay.play import ReplayJob, Run, play_in_full
from ctxfold.replay.script import Script
from ctxfold.replay.workers import Progress, play_all
from ctxfold.settings import Settings, Strategy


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
    jobs = [
        ReplayJob(script, replace(settings, strategy=strategy, budget=budget), rates, terms, with_views)
        for budget, strategy, (script, rates) in product(budgets, folding, logs)
    ]
    runs = iter(play_all(jobs, processes, progress))
    reference = tuple(play_in_full(script, rates, terms) for script, rates in logs)
    outcomes = []
    for budget in budgets:
        outcomes.append(_outcome("full", budget, reference, reference))
        outcomes += [_outcome(strategy, budget, tuple(islice(runs, len(logs))), reference) for strategy in folding]
    warnings = [*(warning for script in scripts for warning in script.warnings), *warnings, *_refusals(outcomes)]
    steps = [step for script in scripts for step in script.steps]
    advice = advise([outcome for outcome in outcomes if outcome.strategy in strategies], steps)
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


def _refusals(outcomes: Sequence[Outcome]) -> Iterator[str]:
    for outcome in outcomes:
        if refusals := [request.refusal for run in outcome.runs for request in run.requests if request.refusal]:
            where = f"{outcome.strategy} at {outcome.budget:,}"
            yield f"{where} could not build {len(refusals):,} of the requests. The first: {refusals[0]}"
