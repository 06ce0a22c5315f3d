"""Which outcome to recommend, and why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ctxfold.replay.billing import Bill
from ctxfold.replay.play import Run
from ctxfold.replay.script import Step
from ctxfold.settings import Strategy

# Each strategy, from the reference to the default. Among equals the later wins, as it copes with more.
STRATEGIES: tuple[Strategy, ...] = ("full", "window", "summary", "retrieval", "hybrid")

# How far from the best a figure may be and still count as about the same.
MISS_TOLERANCE = 0.02  # a share of all requests
RETENTION_TOLERANCE = 0.05
COST_TOLERANCE = 0.1
# With fewer replies that reuse anything, no misses is no evidence, and retention decides.
FEWEST_TELLING_REPLIES = 5
# With more than this share of requests missing something, or of the user's messages missed, a budget is too small.
MANY_MISSES = 0.1

Basis = Literal["misses", "retention", "fits", "run"]  # the last if nothing was chosen: it is what `ctxfold run` does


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
    cost: float  # of the input
    cost_share: float | None  # of the full history's
    bill: Bill
    misses: int  # requests with at least one
    retention: float | None  # at the last request; the mean over the logs
    user_retention: float | None = 1.0  # the same, of the user's own messages
    user_misses: int = 0  # those that are out of view

    @property
    def all_misses(self) -> int:
        return self.misses + self.user_misses


@dataclass(frozen=True, slots=True)
class Advice:
    outcome: Outcome
    basis: Basis


def misses_much(outcome: Outcome) -> bool:
    requests = sum(len(run.requests) for run in outcome.runs)
    return outcome.misses > MANY_MISSES * requests or (outcome.user_retention or 0) < 1 - MANY_MISSES


def advise(outcomes: Sequence[Outcome], steps: Sequence[Step]) -> Advice | None:
    """What is lost counts first and the cost second, but a slight saving buys no miss."""
    if not (good := [outcome for outcome in outcomes if not outcome.over_budget]):
        return None
    most_misses = min(outcome.all_misses for outcome in good) + MISS_TOLERANCE * len(steps)
    good = [outcome for outcome in good if outcome.all_misses <= most_misses]
    basis: Basis = "misses" if sum(bool(step.needs) for step in steps) >= FEWEST_TELLING_REPLIES else "retention"
    if basis == "retention":
        least = max(outcome.retention or 0 for outcome in good) - RETENTION_TOLERANCE
        good = [outcome for outcome in good if (outcome.retention or 0) >= least]
    most_cost = min(outcome.cost for outcome in good) * (1 + COST_TOLERANCE)
    good = [outcome for outcome in good if outcome.cost <= most_cost]
    best = min(good, key=lambda one: (one.all_misses, -STRATEGIES.index(one.strategy), one.cost))
    untouched = best.total_tokens >= sum(step.tokens for step in steps)
    return Advice(best, "fits" if untouched and not best.folds else basis)
