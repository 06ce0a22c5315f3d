"""Which of the stored decisions hold for the history as it is now."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, dropwhile

from ctxfold.folding import links
from ctxfold.folding.limits import DEFAULT_TARGET
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.history import Round, entries_of
from ctxfold.history.records import Fold, Placed, Recalled, Shortened
from ctxfold.reading.rounds import rounds_of

NO_FOLD = Fold()


def stored_plan(inputs: PlanInput) -> Plan:
    fold = next((fold for fold in reversed(inputs.log.folds) if _holds(inputs, fold)), NO_FOLD)
    if (fold.cut or fold.shortened) and _is_outgrown(inputs, fold):
        fold = Fold(last=inputs.log.last, strategy=fold.strategy, budget=inputs.limits.stated_budget)
    return under_fold(inputs, Plan(fold, dict(_fresh(inputs, fold))), fold)


def under_fold(inputs: PlanInput, plan: Plan, fold: Fold) -> Plan:
    """The plan with this fold, and with what follows from it."""
    log = inputs.log
    fresh = {key: short for key, short in plan.fresh.items() if log.depth(key[0]) >= fold.cut or key[0] in fold.kept}
    plan = Plan(fold, fresh, placed=tuple(_placed(inputs, fold)), rewritten_at=log.rewritten_at)
    return replace(plan, recalled={recalled.entry: recalled for recalled in _recalled(inputs, plan)})


def _holds(inputs: PlanInput, fold: Fold) -> bool:
    log, request = inputs.log, inputs.request
    if fold.strategy != inputs.settings.strategy or (fold.anchor and not log.on_line(fold.anchor)):
        return False
    if fold.last == log.last:
        return True
    # Cut back to its anchor, the history ends in a message that the fold took for past.
    return fold.noted < len(log.line) and (not request or request.depth >= fold.cut or request.number in fold.kept)


def _is_outgrown(inputs: PlanInput, fold: Fold) -> bool:
    """Whether the reason for a fold has gone: the budget was raised, or an edit left a small history."""
    log, limits = inputs.log, inputs.limits
    if fold.forced or limits.slides or log.dropped:
        return False
    if limits.stated_budget > fold.budget:
        room = limits.trigger
    elif not log.on_line(fold.last):
        room = int(limits.budget * (inputs.settings.target or DEFAULT_TARGET))
    else:
        return False
    room -= inputs.frame_tokens + sum(entry.message.tokens for entry in inputs.documents)
    return all(total <= room for total in accumulate(log.entry(number).message.tokens for number in log.line))


def _fresh(inputs: PlanInput, fold: Fold) -> Iterator[tuple[tuple[int, int | None], Shortened]]:
    log = inputs.log
    if not log.fresh or not inputs.limits.preset.folds:
        return
    for entry in (*map(log.entry, fold.kept), *log.entries(fold.cut)):
        for result in range(len(entry.message.results)) or (None,):
            if short := log.fresh.get((entry.number, result)):
                yield (entry.number, result), short


def _recalled(inputs: PlanInput, plan: Plan) -> Iterator[Recalled]:
    """Excerpts stay through their message's tool loop, and after it for as long as thinking is signed for them."""
    log, live = inputs.log, inputs.request
    has_past = plan.fold.cut or plan.shortened or inputs.settings.user
    if not (inputs.limits.preset.recalls and log.recalled and has_past):
        return
    if live and live.number in log.recalled:
        yield log.recalled[live.number]
    if inputs.limits.bound_thinking:
        signed = (e for e in log.entries(plan.fold.cut) if e.message.signed and e.number > plan.unsigned_through)
        for request in dict.fromkeys(log.request_at(entry.number) for entry in signed):
            if request and request is not live and request.number in log.recalled:
                yield log.recalled[request.number]


def _placed(inputs: PlanInput, fold: Fold) -> Iterator[Placed]:
    """A given pin that no fold has taken in is appended like a message."""
    log = inputs.log
    for number in log.given:
        if number in fold.pins:
            continue
        place, sent = log.placed.get(number), _rounds_in_view(inputs, fold)
        if place and any(entry.number == place.entry for entry in entries_of(sent)):
            yield place
        else:
            yield _new_place(inputs, number, sent)


def _rounds_in_view(inputs: PlanInput, fold: Fold) -> list[Round]:
    entries = links.in_sending_order(inputs.log, fold)
    rounds = rounds_of([entry for entry in entries if entry.number not in fold.dropped])
    return rounds[links.last_restart(rounds) or 0 :]


def _new_place(inputs: PlanInput, pin: int, sent: list[Round]) -> Placed:
    log, request = inputs.log, inputs.request
    is_unsent = request is not None and (log.sent is None or log.sent.last < request.number)
    if request and is_unsent and request.depth >= len(log.line) - 2 and not request.message.restarts_context:
        return Placed(pin=pin, entry=request.number, inside=True)
    rounds = dropwhile(links.waits_for_code, reversed(sent))  # any text would end the code that is running
    entries = (entry for round_ in rounds for entry in reversed(round_.entries))
    ends = (entry.number for entry in entries if entry.message.role not in inputs.format.closing_roles)
    return Placed(pin=pin, entry=next(ends, 0))
