"""The planner: from the log and its stored decisions to a request that fits, and the new decisions that it took."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from msgspec import structs

from ctxfold.errors import BudgetError
from ctxfold.folding.allocation import Goal
from ctxfold.folding.costs import KEPT_TOKENS, fold_choice
from ctxfold.folding.essentials import over_budget
from ctxfold.folding.fold import FoldBuilder
from ctxfold.folding.fresh import with_fresh_results_reduced
from ctxfold.folding.layout import Layout, Request, text_in_view
from ctxfold.folding.limits import DEFAULT_TARGET, WORKING_TARGET
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.stored import NO_FOLD, stored_plan, under_fold
from ctxfold.folding.task import task_of
from ctxfold.folding.working import WorkingSet
from ctxfold.formats.context import excess_images, images_in
from ctxfold.history import Voice
from ctxfold.history.records import Fold, Record
from ctxfold.text.values import exact_values

# A fold breaks the cache. One that is not needed to fit must free this share of the budget, or it does not happen.
LEAST_PROGRESS = 0.1
LEAST_RECORD_TOKENS = 150  # a share of a short history would hold no sentence, so its record gets this much
EMPTY_RECORD_TOKENS = 70  # a smaller record would be all heading
# Joining and mending change a size by a few tokens, so a plan is measured, and made again with less if it is over.
ATTEMPTS = 6


@dataclass(frozen=True, slots=True)
class Outcome:
    plan: Plan
    request: Request
    folded: bool = False

    @property
    def tokens(self) -> int:
        return self.request.tokens


class Planner:
    """One for each conversation. What it keeps between requests is only a cache."""

    def __init__(self) -> None:
        self._layout = Layout()
        self._working = WorkingSet()

    def plan(self, inputs: PlanInput, *, forced: bool = False) -> Outcome:
        """The request, folded if that is due. `recollect` then adds excerpts to it."""
        self._layout.next_turn()
        plan = stored_plan(inputs)
        if not inputs.limits.preset.folds:
            return self._everything(inputs, plan)
        outcome = self.build(inputs, with_fresh_results_reduced(inputs, plan))
        return self._fold_if_due(inputs, outcome, forced=forced)

    def fold_again(self, inputs: PlanInput, plan: Plan) -> Outcome:
        """A fold with the usual room for each layer."""
        return self.fold(inputs, plan, self._goal(inputs, plan.fold, inputs.limits.trigger), forced=plan.fold.forced)

    def pass_through(self, inputs: PlanInput) -> Outcome:
        plan = Plan(Fold(cut=inputs.log.dropped))
        return Outcome(plan, self._layout.build(inputs, plan, mend=False))

    def last_request(self, inputs: PlanInput) -> Request:
        """What the stored decisions make of the log as it stands. After a fit, that is what the fit returned."""
        plan = stored_plan(inputs)
        placed = [place for place in plan.placed if inputs.log.placed.get(place.pin) == place]
        return self._layout.build(inputs, replace(plan, placed=placed))

    def _everything(self, inputs: PlanInput, plan: Plan) -> Outcome:
        outcome = self.build(inputs, plan)
        if outcome.tokens <= inputs.limits.budget and _is_stale(inputs, outcome):
            outcome = self.fold(inputs, plan, Goal(inputs.limits.budget, inputs.limits.budget))
        if outcome.tokens > inputs.limits.budget:
            raise _too_large(inputs, outcome.request, "history")
        return outcome

    def _fold_if_due(self, inputs: PlanInput, now: Outcome, *, forced: bool) -> Outcome:
        """`now` is the request under the stored decisions. A fold breaks the cache, so it must be needed or pay."""
        limits = inputs.limits
        # Excerpts are gone with the next user message, so they bring on no fold while they fit.
        size = now.tokens - (now.request.recalled_tokens if _has_only_live_excerpts(inputs, now.plan) else 0)
        is_large = now.tokens > limits.budget or size > limits.trigger or limits.slides
        is_needed = now.tokens > limits.budget or _is_stale(inputs, now)
        is_dear = inputs.settings.fold_on == "cost" and fold_choice(inputs, now.plan, now.request).pays
        is_large = is_large or is_dear
        if not (forced or is_needed or (is_large and not _is_settled(inputs, now.plan))):
            return now
        can_wait = not (forced or is_needed or limits.slides)
        if can_wait and inputs.awaits_notes and fold_choice(inputs, now.plan, now.request).is_cached:
            return now
        goal = Goal(limits.trigger, limits.trigger)  # a stale request is only written anew
        if forced or is_large:
            goal = self._goal(inputs, now.plan.fold, size if forced else max(size, limits.trigger))
        after = self.fold(inputs, now.plan, goal, forced=forced)
        least_progress = min(limits.budget * LEAST_PROGRESS, KEPT_TOKENS if is_dear else limits.budget)
        pays = _is_worth_forcing(now, after, size) if forced else size - after.tokens > least_progress
        if is_needed or pays or (limits.slides and _has_slid(inputs, now, after, size)):
            return after
        return self._fold_short_history(inputs, now, size) if forced else now

    def _fold_short_history(self, inputs: PlanInput, now: Outcome, size: int) -> Outcome:
        """For a forced fold whose record took all that it saved: fold the recent turns too, or only drop filler."""
        if not (now.plan.fold.cut or now.plan.fold.warm):
            bare = self.fold(inputs, now.plan, Goal(0, 0), forced=True)
            record = min(size - bare.tokens + bare.request.warm_tokens, LEAST_RECORD_TOKENS)
            after = self.fold(inputs, now.plan, Goal(0, 0, least_record=record), forced=True)
            if record < EMPTY_RECORD_TOKENS or not _is_worth_forcing(now, after, size):
                builder = FoldBuilder(inputs, now.plan, self._layout, self._working, inputs.limits.budget)
                after = self._under(inputs, now.plan, builder.drop_filler(), forced=True)
            if after.tokens < size:
                return after
        return now

    def _goal(self, inputs: PlanInput, fold: Fold, size: int) -> Goal:
        limits, target = inputs.limits, inputs.settings.target
        requests = sum(request.message.tokens for request in task_of(inputs, fold).open)
        fixed = min(inputs.frame_tokens + inputs.context_tokens + requests, limits.trigger)
        if target is None:
            working = self._working.full_size(inputs.log)
            target = min(DEFAULT_TARGET + working / limits.budget, WORKING_TARGET)
            tokens = fixed + int(max(min(size, limits.budget) - fixed, 0) * target)
        else:
            tokens = int(min(size, limits.budget) * target)
        # Halfway to the next fold: recent turns are worth a shallower fold, but not one that is due again at once.
        ceiling = limits.trigger if limits.slides else (max(tokens, fixed) + min(size, limits.trigger)) // 2
        return Goal(
            tokens,
            max(ceiling, tokens),
            slides=limits.slides,
            least_share=target,
            least_record=LEAST_RECORD_TOKENS,
            strict=inputs.settings.target is not None,
            room=KEPT_TOKENS if inputs.settings.fold_on == "cost" and inputs.settings.target is None else None,
        )

    def fold(self, inputs: PlanInput, plan: Plan, goal: Goal, *, forced: bool = False) -> Outcome:
        """The outcome has no excerpts: they are fitted into the room that it leaves."""
        budget = inputs.limits.budget
        outcome: Outcome | None = None
        for attempt in range(ATTEMPTS):
            try:
                fold = FoldBuilder(inputs, plan, self._layout, self._working, budget).fold(goal)
            except BudgetError:
                if outcome is None:
                    raise
                break  # its figures are against the lowered budget; the last attempt has the true ones
            _refuse_to_cut_on_a_guess(inputs, fold)
            outcome = self._under(inputs, plan, fold, forced=forced)
            if outcome.tokens <= inputs.limits.budget:
                return outcome
            budget -= (outcome.tokens - inputs.limits.budget + 4) * 2**attempt
        assert outcome
        raise _too_large(inputs, outcome.request, "latest messages")

    def _under(self, inputs: PlanInput, plan: Plan, fold: Fold, *, forced: bool) -> Outcome:
        folded = replace(under_fold(inputs, plan, structs.replace(fold, forced=forced)), recalled={})
        return replace(self.build(inputs, folded), folded=True)

    def build(self, inputs: PlanInput, plan: Plan) -> Outcome:
        return Outcome(plan, self._layout.build(inputs, plan))


def new_decisions(inputs: PlanInput, outcome: Outcome) -> list[Record]:
    """What must be stored for the same request to be built again."""
    log, plan = inputs.log, outcome.plan
    records: list[Record] = [short for key, short in plan.fresh.items() if log.fresh.get(key) != short]
    if plan.fold is not NO_FOLD and not any(fold is plan.fold for fold in reversed(log.folds)):
        records.append(plan.fold)
    records += (recalled for entry, recalled in plan.recalled.items() if log.recalled.get(entry) != recalled)
    records += (place for place in plan.placed if log.placed.get(place.pin) != place)
    if inputs.tools_folded != log.tools_folded:
        records.append(inputs.tools_folded)
    return records


def _refuse_to_cut_on_a_guess(inputs: PlanInput, fold: Fold) -> None:
    """The model may well take the whole message, and would answer a part of it as if that were all."""
    request, limits = inputs.request, inputs.limits
    is_cut = request and any(short.entry == request.number and short.result is None for short in fold.shortened)
    if request and is_cut and inputs.settings.is_budget_guessed:
        needed = math.ceil((inputs.frame_tokens + request.message.tokens) * limits.ratio)
        raise BudgetError(
            f"the message to be answered needs a request of {needed:,} tokens or more, and no budget is set: "
            f"set one (budget=, --budget), since it would be cut to fit the default of {limits.stated_budget:,}",
            "request",
            max(needed - limits.stated_budget, 1),
        )


def _is_stale(inputs: PlanInput, now: Outcome) -> bool:
    """Whether the request shows what the caller has taken away, or has more images than the provider takes."""
    log, fold = inputs.log, now.plan.fold
    if inputs.limits.images and excess_images(images_in(now.request.messages), inputs.limits.images):
        return True
    shows_dropped = fold.cut < log.dropped or any(log.depth(number) < log.dropped for number in fold.kept)
    unpinned = (log.pins[number] for number in log.unpinned[fold.unpins :])
    return shows_dropped or any(pin.number in fold.pins or (pin.entry and pin.text in fold.warm) for pin in unpinned)


def _is_worth_forcing(now: Outcome, after: Outcome, size: int) -> bool:
    """Any saving will do, but a first fold that saves next to nothing must not lose an exact value."""
    saving = size - after.tokens
    if now.plan.fold.cut or not 0 < saving < LEAST_RECORD_TOKENS:
        return saving > 0
    shown = text_in_view(after.request.messages)
    return all(value in shown for value in exact_values(text_in_view(now.request.messages)))


def _has_slid(inputs: PlanInput, now: Outcome, after: Outcome, size: int) -> bool:
    """Whether a sliding fold moved on. A first record that is larger than what it replaces does not count."""
    is_in_vain = inputs.limits.preset.keeps_record and not now.plan.fold.cut and after.tokens >= size
    return after.plan.fold.cut > now.plan.fold.cut and not is_in_vain


def _has_only_live_excerpts(inputs: PlanInput, plan: Plan) -> bool:
    return inputs.request is not None and plan.recalled.keys() <= {inputs.request.number}


def _is_settled(inputs: PlanInput, plan: Plan) -> bool:
    """A history that was folded as it is stays as it is, so that a retry sends the same request."""
    if plan.fold.last == inputs.log.last and plan.fold.budget == inputs.limits.stated_budget:
        return True
    return inputs.limits.slides and not _would_slide(inputs, plan)


def _would_slide(inputs: PlanInput, plan: Plan) -> bool:
    """Whether more is hot than the recent turns."""
    hot = inputs.log.entries(plan.fold.cut)
    turns = sum(entry.voice is Voice.USER for entry in hot)
    most = inputs.settings.max_hot_messages
    in_part = bool(hot) and hot[0].voice is not Voice.USER and turns == inputs.limits.keep_recent
    return turns > inputs.limits.keep_recent or in_part or (most is not None and len(hot) > most)


def _too_large(inputs: PlanInput, request: Request, name: str) -> Exception:
    parts = {"system prompt": inputs.system_tokens, "tool definitions": inputs.tool_tokens}
    parts |= {"documents": request.document_tokens, "pins": request.warm_tokens, "context": inputs.context_tokens}
    return over_budget(inputs, parts | {name: max(request.tokens - sum(parts.values()), 0)})
