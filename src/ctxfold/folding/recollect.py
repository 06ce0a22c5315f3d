"""Adding recalled excerpts to a planned request, in two steps with no I/O.

`plan_recall` says what should be looked up. The caller looks it up, and `add_excerpts` fits what was found.
"""

from __future__ import annotations

from dataclasses import replace

from msgspec import structs

from ctxfold.folding import wording
from ctxfold.folding.allocation import Goal
from ctxfold.folding.excerpts import ExcerptWriter
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.planner import ATTEMPTS, LEAST_PROGRESS, LEAST_RECORD_TOKENS, Outcome, Planner
from ctxfold.folding.task import is_at_work
from ctxfold.history import Voice
from ctxfold.history.records import Recalled
from ctxfold.reading.voices import is_summary, words_of
from ctxfold.recall.excerpts import Lookup, Recollection

# Of what the system prompt and the tools leave. An agent keeps this much free for the tool loop that follows.
TOOL_LOOP_SHARE = 0.25
# An agent in the midst of work needs its latest results more than the past, which it can ask for or look up again.
WORKING_RECALL_SHARE, MOST_WORKING_RECALL_TOKENS = 0.1, 3000
# When excerpts go, the cache of the tool loop after them goes too. So an agent needs more evidence, in log-odds.
TOOL_LOOP_DOUBT = 2.0
SEEN_DOUBT = 2.0  # on top, if it began on the request with all in view. Excerpts would refill what a fold just freed.
# A fold breaks the cache, so one is made for excerpts only when they would otherwise get less than this of their due.
ENOUGH_SHARE = 0.75
LEAST_RECORD_SHARE = 0.1  # of the budget, that such a fold leaves to the record
JOINING_TOKENS = 4
RECENT_ENTRIES = 40


def plan_recall(planner: Planner, inputs: PlanInput, now: Outcome) -> tuple[Outcome, Lookup | None]:
    """The outcome with the excerpts that were chosen before, or else what to look up for new ones."""
    log, plan, request = inputs.log, now.plan, inputs.request
    if not (inputs.limits.preset.recalls and request) or _is_summarized(inputs, request.depth):
        return now, None
    chosen = log.recalled.get(request.number)
    if not now.folded and (chosen or _is_answered(inputs, now) or request.depth < plan.fold.cut):
        return now, None
    shortened = tuple(number for number in plan.shortened if log.depth(number) < request.depth)
    if not ((plan.fold.cut and request.depth) or shortened or inputs.settings.user):
        return now, None
    if chosen and (again := _with(planner, inputs, now, chosen)).tokens <= max(now.tokens, inputs.limits.trigger):
        return again, None
    always = inputs.settings.strategy == "retrieval"
    doubt = TOOL_LOOP_DOUBT if is_at_work(inputs) or _has_called(inputs) else 0
    if not chosen and log.sent and log.on_line(log.sent.last) and log.sent.last >= request.number:
        doubt += SEEN_DOUBT
    return now, Lookup(request, min(plan.fold.cut, request.depth), shortened, inputs.limits.budget, always, doubt)


def add_excerpts(
    planner: Planner, inputs: PlanInput, now: Outcome, lookup: Lookup, found: Recollection | None
) -> Outcome:
    """The outcome with as much of what was found as fits. It folds further only if that is worth it."""
    budget, request = inputs.limits.budget, lookup.request
    if now.plan.fold.cut_down and not (_is_answered(inputs, now) or (found and found.is_worth_a_fold)):
        now = planner.fold_again(inputs, now.plan)  # the record gets its room back
    if not found:
        return _with(planner, inputs, now, Recalled(entry=request.number))
    words = wording.wording_for([words_of(request)])
    writer = ExcerptWriter(inputs, now.plan, found, words)
    may_lack_room = _room(inputs, now) < found.most_tokens * ENOUGH_SHARE  # spares writing them twice
    if may_lack_room and found.is_worth_a_fold and not (_is_answered(inputs, now) or is_at_work(inputs)):
        wanted = inputs.tokenizer.count(writer.write(budget)[0])
        if _room(inputs, now) < wanted * ENOUGH_SHARE:
            now = _with_room(planner, inputs, now, wanted, cuts_record=found.is_worth_the_record)
            writer = ExcerptWriter(inputs, now.plan, found, words)
    room = _room(inputs, now)
    for _ in range(ATTEMPTS):
        text, refs = writer.write(room)
        outcome = _with(planner, inputs, now, Recalled(entry=request.number, text=text, refs=refs))
        if outcome.tokens <= budget:
            return outcome
        room -= 2 * (outcome.tokens - budget) + 8
    return _with(planner, inputs, now, Recalled(entry=request.number))


def _room(inputs: PlanInput, now: Outcome) -> int:
    """What excerpts may take beside this request. A little is recalled even when an agent's own room is in use."""
    budget = inputs.limits.budget
    room = max(_largest_request(inputs) - now.tokens, (budget - now.tokens) // 2) - JOINING_TOKENS
    return min(room, int(budget * WORKING_RECALL_SHARE), MOST_WORKING_RECALL_TOKENS) if is_at_work(inputs) else room


def _with_room(planner: Planner, inputs: PlanInput, now: Outcome, wanted: int, *, cuts_record: bool) -> Outcome:
    """A deeper fold that keeps the last exchange, if it frees enough."""
    rest, record = max(_largest_request(inputs) - wanted - JOINING_TOKENS, 0), now.request.warm_tokens
    if cuts_record:
        record = min(record, max(int(inputs.limits.budget * LEAST_RECORD_SHARE), LEAST_RECORD_TOKENS))
    goal = Goal(rest, rest, least_record=record, keeps_from=_last_exchange(inputs))
    deeper = planner.fold(inputs, now.plan, goal, forced=now.plan.fold.forced)
    least = 0 if now.folded else inputs.limits.budget * LEAST_PROGRESS
    if now.tokens - deeper.tokens <= least:
        return now
    is_cut_down = now.plan.fold.cut_down or deeper.request.warm_tokens < now.request.warm_tokens * ENOUGH_SHARE
    return replace(deeper, plan=replace(deeper.plan, fold=structs.replace(deeper.plan.fold, cut_down=is_cut_down)))


def _last_exchange(inputs: PlanInput) -> int:
    """The depth at which the turn before the request begins."""
    log, request = inputs.log, inputs.request
    assert request
    before = log.request_at(log.record(request.number).parent)
    return before.depth if before else request.depth


def _with(planner: Planner, inputs: PlanInput, now: Outcome, recalled: Recalled) -> Outcome:
    plan = replace(now.plan, recalled={**now.plan.recalled, recalled.entry: recalled})
    return replace(planner.build(inputs, plan) if recalled.text else now, plan=plan, folded=now.folded)


def _is_answered(inputs: PlanInput, now: Outcome) -> bool:
    """Whether the assistant has begun on the request."""
    assert inputs.request
    since = max(inputs.request.depth, now.plan.fold.cut)
    return any(entry.voice is Voice.ASSISTANT for entry in inputs.log.entries(since))


def _is_summarized(inputs: PlanInput, depth: int) -> bool:
    """Whether a client's summary follows the request. It has just made room, which excerpts would fill again."""
    following = (entry.message for entry in inputs.log.entries(depth + 1, depth + 2))
    return any(is_summary(message) or inputs.format.marks_compaction(message.raw) for message in following)


def _largest_request(inputs: PlanInput) -> int:
    free = inputs.limits.budget - inputs.frame_tokens
    return inputs.limits.budget - int(free * TOOL_LOOP_SHARE) * uses_tools(inputs)


def uses_tools(inputs: PlanInput) -> bool:
    return bool(inputs.tool_tokens) or _has_called(inputs)


def _has_called(inputs: PlanInput) -> bool:
    return any(entry.message.calls for entry in inputs.log.entries(-RECENT_ENTRIES))
