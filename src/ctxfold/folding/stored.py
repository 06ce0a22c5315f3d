"""Which of the stored decisions hold for the history as it is now."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from ctxfold.folding.limits import DEFAULT_TARGET
from ctxfold.folding.scene import Plan, Scene
from ctxfold.history.records import Fold, Placed, Recalled, Shortened

NO_FOLD = Fold()


def stored_plan(scene: Scene) -> Plan:
    fold = next((fold for fold in reversed(scene.log.folds) if _holds(scene, fold)), NO_FOLD)
    if (fold.cut or fold.shortened) and _is_outgrown(scene, fold):
        fold = Fold(last=scene.log.last, strategy=fold.strategy, budget=scene.limits.stated_budget)
    return under_fold(scene, Plan(fold, dict(_fresh(scene, fold))), fold)


def under_fold(scene: Scene, plan: Plan, fold: Fold) -> Plan:
    """The plan with this fold, and with what follows from it."""
    log = scene.log
    fresh = {key: short for key, short in plan.fresh.items() if log.depth(key[0]) >= fold.cut or key[0] in fold.kept}
    plan = Plan(fold, fresh, placed=tuple(_placed(scene, fold)))
    return replace(plan, recalled={recalled.entry: recalled for recalled in _recalled(scene, plan)})


def _holds(scene: Scene, fold: Fold) -> bool:
    log, request = scene.log, scene.request
    if fold.strategy != scene.settings.strategy or (fold.anchor and not log.on_line(fold.anchor)):
        return False
    if fold.last == log.last:
        return True
    # Cut back to its anchor, the history ends in a message that the fold took for past.
    return fold.noted < len(log.line) and (not request or request.depth >= fold.cut or request.number in fold.kept)


def _is_outgrown(scene: Scene, fold: Fold) -> bool:
    """Whether the reason for a fold has gone: the budget was raised, or an edit left a small history."""
    log, limits = scene.log, scene.limits
    if fold.forced or limits.slides or log.dropped:
        return False
    if limits.stated_budget > fold.budget:
        room = limits.trigger
    elif not log.on_line(fold.last):
        room = int(limits.budget * (scene.settings.target or DEFAULT_TARGET))
    else:
        return False
    room -= scene.system_tokens + scene.tool_tokens + sum(entry.message.tokens for entry in scene.documents)
    return all(total <= room for total in accumulate(log.entry(number).message.tokens for number in log.line))


def _fresh(scene: Scene, fold: Fold) -> Iterator[tuple[tuple[int, int | None], Shortened]]:
    log = scene.log
    if not log.fresh or not scene.limits.preset.folds:
        return
    for entry in (*map(log.entry, fold.kept), *log.entries(fold.cut)):
        for result in range(len(entry.message.results)) or (None,):
            if short := log.fresh.get((entry.number, result)):
                yield (entry.number, result), short


def _recalled(scene: Scene, plan: Plan) -> Iterator[Recalled]:
    """Excerpts stay through their message's tool loop, and after it for as long as thinking is signed for them."""
    log, live = scene.log, scene.request
    if not scene.limits.preset.recalls or not log.recalled or not (plan.fold.cut or plan.shortened):
        return
    if live and live.number in log.recalled:
        yield log.recalled[live.number]
    if scene.limits.bound_thinking:
        signed = (e for e in log.entries(plan.fold.cut) if e.message.signed and e.number > plan.unsigned_through)
        for request in dict.fromkeys(log.request_at(entry.number) for entry in signed):
            if request and request is not live and request.number in log.recalled:
                yield log.recalled[request.number]


def _placed(scene: Scene, fold: Fold) -> Iterator[Placed]:
    """A given pin that no fold has taken in is appended like a message."""
    log = scene.log
    for number in log.given:
        if number in fold.pins:
            continue
        place = log.placed.get(number)
        if place and log.on_line(place.entry) and log.depth(place.entry) >= fold.cut:
            yield place
        else:
            yield _new_place(scene, number)


def _new_place(scene: Scene, pin: int) -> Placed:
    log, request = scene.log, scene.request
    is_unsent = request is not None and (log.sent is None or log.sent.last < request.number)
    if request and is_unsent and request.depth >= len(log.line) - 2:
        return Placed(pin=pin, entry=request.number, inside=True)
    stay_last = scene.format.closing_roles
    ends = (entry.number for entry in reversed(log.entries(-8)) if entry.message.role not in stay_last)
    return Placed(pin=pin, entry=next(ends, log.last))
