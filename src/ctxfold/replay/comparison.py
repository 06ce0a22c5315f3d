"""Playing recordings under each strategy and budget, adding up, and recommending one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product

from ctxfold.core import agent_budget, stated_budget
from ctxfold.errors import ConfigError
from ctxfold.formats.catalog import model_facts
from ctxfold.prices import RELATIVE, prices_of
from ctxfold.replay.advice import STRATEGIES, Advice, Outcome, advise, misses_much
from ctxfold.replay.billing import Bill, Tariff, Terms, bill
from ctxfold.replay.play import ReplayJob, Run, play_in_full
from ctxfold.replay.script import Script
from ctxfold.replay.workers import Progress, play_all
from ctxfold.settings import Settings, Strategy

_KEEP_A_RECORD = ("summary", "hybrid")  # and so use all their budget, and take notes


@dataclass(frozen=True, slots=True)
class Comparison:
    scripts: Sequence[Script]
    settings: Settings
    tariffs: Sequence[Tariff]  # one for each log
    outcomes: Sequence[Outcome] = ()
    advice: Advice | None = None
    larger: Outcome | None = None  # at a budget that would do, where every strategy misses much
    warnings: Sequence[str] = ()

    @property
    def priced(self) -> bool:
        return self.tariffs[0].prices.source != RELATIVE.source

    @property
    def requests(self) -> int:
        return sum(len(script.steps) for script in self.scripts)


def compare(
    scripts: Sequence[Script],
    settings: Settings,
    *,
    budgets: Sequence[int],
    strategies: Sequence[Strategy],
    terms: Terms,
    with_views: bool,
    processes: int,
    progress: Progress,
) -> Comparison:
    """`full` is always played, once, as the reference. With no budget, the limit is the ceiling of `run`."""
    strategies, has_budget = strategies or (STRATEGIES if budgets else [settings.strategy]), bool(budgets)
    budgets = sorted(set(budgets)) or [_window_budget(scripts, settings)]
    tariffs, warnings = _tariffs(scripts, terms, settings.cache_ttl)
    logs = list(zip(scripts, tariffs, strict=True))
    reference = tuple(play_in_full(*log) for log in logs)

    def outcome(strategy: Strategy, budget: int, runs: tuple[Run, ...] = reference) -> Outcome:
        takes_notes = strategy in _KEEP_A_RECORD and bool(settings.summarizer or settings.fold_on == "cost")
        charges = ([(one.tokens, one.cached, one.folded and takes_notes) for one in run.requests] for run in runs)
        total = Bill(*map(sum, zip(*map(bill, scripts, tariffs, charges), strict=True)))
        return _added_up(strategy, budget, runs, reference, total)

    def played(choices: Sequence[tuple[int, Strategy]]) -> list[Outcome]:
        jobs = [
            ReplayJob(script, replace(settings, strategy=strategy, budget=budget), tariff, with_views)
            for (budget, strategy), (script, tariff) in product(choices, logs)
        ]
        runs = iter(play_all(jobs, processes, progress))
        return [outcome(name, budget, tuple(islice(runs, len(logs)))) for budget, name in choices]

    folding = [strategy for strategy in STRATEGIES[1:] if strategy in strategies]
    in_full = partial(outcome, "full")
    outcomes = sorted([*map(in_full, budgets), *played([*product(budgets, folding)])], key=lambda one: one.budget)
    warnings = [*(warning for script in scripts for warning in script.log.warnings), *warnings, *_refusals(outcomes)]
    asked = [one for one in outcomes if one.strategy in strategies]
    if not has_budget and len(asked) == 1:
        return Comparison(scripts, settings, tariffs, outcomes, Advice(asked[0], "run"), None, warnings)
    advice, larger = advise(asked, [step for script in scripts for step in script.steps]), None
    growing = [strategy for strategy in folding if strategy in _KEEP_A_RECORD]
    if growing and all(one.over_budget or misses_much(one) for one in asked):
        larger = _larger_budget(budgets[-1], in_full, lambda budget: played([(budget, growing[-1])])[0])
    return Comparison(scripts, settings, tariffs, outcomes, advice, larger, warnings)


def _window_budget(scripts: Sequence[Script], settings: Settings) -> int:
    windows = (stated_budget(settings, model_facts(script.log.model, script.log.format)) for script in scripts)
    if not (budget := min(filter(None, windows), default=0)):
        raise ConfigError("The model's window is not known. Give --model, or a budget to try, such as --budget 32000.")
    return min(budget, *(agent_budget(script.log.model) for script in scripts if script.log.model))


def _larger_budget(budget: int, in_full: Callable[[int], Outcome], play_at: Callable[[int], Outcome]) -> Outcome | None:
    """Doubles the budget until little is missed, or until the whole history fits it."""
    peak = in_full(budget).peak_tokens
    if peak <= budget:
        return None
    while (budget := 2 * budget) < peak:
        if not (outcome := play_at(budget)).over_budget and not misses_much(outcome):
            return outcome
    step = 10 ** max(len(str(peak)) - 2, 0)  # rounded up to two digits
    return in_full(-(-peak // step) * step)


def _tariffs(scripts: Sequence[Script], terms: Terms, cache_ttl: float | None) -> tuple[list[Tariff], list[str]]:
    """Dollars and tokens cannot be added, so one log without prices leaves all without."""
    found = [terms.tariff(script.log, cache_ttl) for script in scripts]
    unpriced = (one.log for one, tariff in zip(scripts, found, strict=True) if tariff.prices.source == RELATIVE.source)
    if not (log := next(unpriced, None)):
        return found, []
    cause = f"No prices are known for {log.model!r}" if log.model else f"{log.name} names no model"
    warning = f"{cause}, so costs are in tokens. Give --model or --input-price for dollars."
    return [replace(tariff, prices=prices_of(None, tariff.lifetime)) for tariff in found], [warning]


def _added_up(strategy: Strategy, budget: int, runs: tuple[Run, ...], reference: Sequence[Run], total: Bill) -> Outcome:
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
        bill=total,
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
