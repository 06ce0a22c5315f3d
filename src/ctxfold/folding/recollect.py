"""Adding recalled excerpts to a planned request, in two steps with no I/O.

`plan_recall` says what should be looked up. The caller looks it up, and `add_excerpts` fits what was found.
"""

from __future__ import annotations

from dataclasses import replace

from ctxfold.folding import wording
from ctxfold.folding.allocation import Goal
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.planner import ATTEMPTS, LEAST_PROGRESS, Outcome, Planner
from ctxfold.folding.task import is_at_work
from ctxfold.history import Voice
from ctxfold.history.records import Recalled
from ctxfold.recall.excerpts import Recollection
from ctxfold.recall.lookup import Lookup

# The share of the budget that a request with excerpts may fill. An agent needs room for the tool loop that follows.
CHAT_SHARE, AGENT_SHARE = 1.0, 0.75
# An agent in the midst of work needs its latest results more than the past, which it can ask for or look up again.
WORKING_RECALL_SHARE = 0.1
# A fold breaks the cache, so one is made for excerpts only when they would otherwise get less than this of their due.
ENOUGH_SHARE = 0.75
FRAME_TOKENS = 32
RECENT_ENTRIES = 40


def plan_recall(planner: Planner, inputs: PlanInput, now: Outcome) -> tuple[Outcome, Lookup | None]:
    """The outcome with the excerpts that were chosen before, or else what to look up for new ones."""
    log, plan, request = inputs.log, now.plan, inputs.request
    if not (inputs.limits.preset.recalls and request):
        return now, None
    chosen = log.recalled.get(request.number)
    if not now.folded and (chosen or _is_answered(inputs, now) or request.depth < plan.fold.cut):
        return now, None
    shortened = tuple(number for number in plan.shortened if log.depth(number) < request.depth)
    if not (plan.fold.cut and request.depth) and not shortened:
        return now, None
    if chosen and (again := _with(planner, inputs, now, chosen)).tokens <= max(now.tokens, inputs.limits.trigger):
        return again, None
    always = inputs.settings.strategy == "retrieval"
    return now, Lookup(request, min(plan.fold.cut, request.depth), shortened, inputs.limits.budget, always)


def add_excerpts(
    planner: Planner, inputs: PlanInput, now: Outcome, lookup: Lookup, found: Recollection | None
) -> Outcome:
    """The outcome with as much of what was found as fits. It folds further only if that is worth it."""
    budget, request = inputs.limits.budget, lookup.request
    if found and not (found.tokens or lookup.shortened) and is_at_work(inputs):
        found = None  # a glance would cost the cache of the turn
    room = _largest_request(inputs) - now.tokens
    if found and not _is_answered(inputs, now):
        now, room = _make_room(planner, inputs, now, found.tokens)
    if is_at_work(inputs):
        room = min(room, int(budget * WORKING_RECALL_SHARE))
    words = wording.wording_for([request.message.text])
    for _ in range(ATTEMPTS):
        if not found or room <= FRAME_TOKENS:
            break
        text, refs = found.render(room - FRAME_TOKENS, now.plan.fold.cut, now.plan.fold.warm)
        text = text and wording.block("recalled", words.recalled, text)
        outcome = _with(planner, inputs, now, Recalled(entry=request.number, text=text, refs=refs))
        if outcome.tokens <= budget:
            return outcome
        room -= 2 * (outcome.tokens - budget) + 8
    return _with(planner, inputs, now, Recalled(entry=request.number))


def _make_room(planner: Planner, inputs: PlanInput, now: Outcome, wanted: int) -> tuple[Outcome, int]:
    """Folds for excerpts that are worth it, and returns the room that they have."""
    largest, budget = _largest_request(inputs), inputs.limits.budget
    if wanted and largest - now.tokens < wanted * ENOUGH_SHARE and not is_at_work(inputs):
        rest = max(largest - wanted - FRAME_TOKENS, 0)
        deeper = planner.fold(inputs, now.plan, Goal(rest, rest), forced=now.plan.fold.forced)
        if now.tokens - deeper.tokens > (0 if now.folded else budget * LEAST_PROGRESS):
            now = deeper
    # A little is recalled even when an agent's own room is in use.
    return now, max(largest - now.tokens, (budget - now.tokens) // 2)


def _with(planner: Planner, inputs: PlanInput, now: Outcome, recalled: Recalled) -> Outcome:
    plan = replace(now.plan, recalled={**now.plan.recalled, recalled.entry: recalled})
    return replace(planner.build(inputs, plan) if recalled.text else now, plan=plan, folded=now.folded)


def _is_answered(inputs: PlanInput, now: Outcome) -> bool:
    """Whether the assistant has begun on the request."""
    assert inputs.request
    since = max(inputs.request.depth, now.plan.fold.cut)
    return any(entry.voice is Voice.ASSISTANT for entry in inputs.log.entries(since))


def _largest_request(inputs: PlanInput) -> int:
    uses_tools = inputs.tool_tokens or any(entry.message.calls for entry in inputs.log.entries(-RECENT_ENTRIES))
    return int(inputs.limits.budget * (AGENT_SHARE if uses_tools else CHAT_SHARE))
