"""Whether a fold is likely to lower the bill. For `fold_on="cost"`.

Nobody knows how long a conversation will go on, so the rule looks back: a fold is due once carrying the surplus since
the last fold has cost as much as folding does. For a history that grows steadily this gives the cheapest interval, and
a run that is still young does not fold. After a pause the whole request must be written to the cache again anyway, so
a fold saves at once. All of it is worked out from the messages and their own times.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ctxfold.folding.layout import Request
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.formats.markers import markers_in
from ctxfold.history import Entry, Role
from ctxfold.prices import LONG_CACHE, Prices, prices_of, usual_lifetime

# What a fold keeps beside the fixed parts. Less is always cheaper, but below this an agent reads too much again.
KEPT_TOKENS = 12_200
# A fold is charged for notes even without a summarizer, since the agent then has that much more to find again.
NOTES_TOKENS = 2000
READ_AGAIN_TOKENS = 3500  # more makes folds rarer, and the bill a little higher
MARKED_MESSAGES = 4  # a client marks its last few messages for caching


@dataclass(frozen=True, slots=True)
class FoldChoice:
    """A request, and what a fold would make of it. Sizes are in the model's tokens."""

    prices: Prices
    size: float
    folded_size: float
    fixed: float  # the front of the request, which a fold leaves in the cache
    new: float  # the newest round, which no request has held yet
    requests: int  # since the last fold
    is_cached: bool

    @property
    def pays(self) -> bool:
        cost, sent = self.prices.of_request, self.size - self.new
        as_it_is = cost(self.size, cached=sent if self.is_cached else 0)
        folded = cost(self.folded_size, cached=self.fixed if self.is_cached else 0)
        notes, read_again = cost(sent, cached=sent, output=NOTES_TOKENS), cost(READ_AGAIN_TOKENS)
        surplus = cost(self.size, cached=self.size) - cost(self.folded_size, cached=self.folded_size)
        carried = surplus * self.requests / 2  # it has grown from nothing
        return surplus > 0 and as_it_is + carried > folded + notes + read_again

    def later(self, requests: int, *, is_cached: bool = True) -> FoldChoice:
        """The same choice so many requests on, at the pace since the last fold."""
        growth = max(self.size - self.folded_size, 0) / self.requests
        size = self.size + growth * requests
        return replace(self, size=size, new=growth, requests=self.requests + requests, is_cached=is_cached)


def fold_choice(inputs: PlanInput, plan: Plan, request: Request) -> FoldChoice:
    log, ratio, lifetime = inputs.log, inputs.limits.ratio, cache_lifetime(inputs)
    size, fixed = request.tokens - request.recalled_tokens, _kept_by_every_fold(inputs, plan, request)
    since = log.entries(log.depth(plan.fold.last) if log.on_line(plan.fold.last) else plan.fold.cut)
    ends = [entry for entry in since[:-1] if entry.number in log.request_hashes]  # of the earlier requests
    answered = next((entry for entry in reversed(since) if entry.message.role is Role.ASSISTANT), None)
    new = log.tokens_through(log.last) - log.tokens_through(log.record(answered.number).parent) if answered else size
    new = min(new, max(size - fixed, 0))
    return FoldChoice(
        prices_of(inputs.settings.model, lifetime),
        size=size * ratio,
        folded_size=(fixed + max(KEPT_TOKENS, new + KEPT_TOKENS / 2)) * ratio,
        fixed=(inputs.system_tokens + inputs.tool_tokens) * ratio,
        new=new * ratio,
        requests=len(ends) + 1,
        is_cached=bool(ends) and _seconds_between(ends[-1], since[-1]) <= lifetime,
    )


def cache_lifetime(inputs: PlanInput) -> float:
    """In seconds: the setting, else what the request's markers ask for, else what the provider does by itself."""
    if inputs.settings.cache_ttl is not None:
        return inputs.settings.cache_ttl
    markers = markers_in([inputs.raw(entry) for entry in inputs.log.entries(-MARKED_MESSAGES)])
    asked = (value.get("ttl") for marker in markers for value in marker.values() if isinstance(value, dict))
    return LONG_CACHE if "1h" in asked else usual_lifetime(inputs.settings.model)


def _kept_by_every_fold(inputs: PlanInput, plan: Plan, request: Request) -> int:
    log = inputs.log
    standing = (number for number in log.marked("standing", len(log.line)) if log.depth(number) >= plan.fold.cut)
    whole = {*standing, *([inputs.request.number] if inputs.request else [])}
    beside = inputs.system_tokens + inputs.tool_tokens + inputs.context_tokens + request.document_tokens
    return beside + sum(log.entry(number).message.tokens for number in whole)


def _seconds_between(earlier: Entry, later: Entry) -> float:
    """0 if it is not known, as when only one of the times has a zone."""
    if earlier.at is None or later.at is None or (earlier.at.tzinfo is None) != (later.at.tzinfo is None):
        return 0
    return (later.at - earlier.at).total_seconds()
