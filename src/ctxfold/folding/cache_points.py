"""Where a request should be cached, when excerpts or context near its end will be gone from the next turn's."""

from __future__ import annotations

from ctxfold.folding.plan import PlanInput
from ctxfold.folding.planner import Outcome
from ctxfold.folding.recollect import uses_tools
from ctxfold.formats.markers import CachePoints
from ctxfold.history import Role


def cache_points(inputs: PlanInput, outcome: Outcome) -> CachePoints:
    log, request, messages = inputs.log, inputs.request, outcome.request.messages
    if request is None:
        return CachePoints()
    recalled = outcome.plan.recalled.get(request.number)
    openings = [(recalled and recalled.text) or inputs.context]
    # The provider looks back only 20 blocks from a marker, so after a tool loop it would miss the last turn's point.
    before = log.request_at(log.record(request.number).parent)
    if before and request.number == log.last and request.depth - before.depth > 2:
        excerpts, context = log.recalled.get(before.number), log.contexts.get(before.number)
        if (excerpts and excerpts.text) or (context and context.texts):
            openings.append(before.message.text)
    ends, place = [], len(messages) - (not openings[0])
    for text in filter(None, openings):
        places = (i for i in reversed(range(place)) if messages[i].role is Role.USER and text in messages[i].text)
        if place := next(places, 0):
            ends.append(place - 1)
    is_signed = inputs.limits.bound_thinking and not inputs.context and any(message.signed for message in messages)
    stays = not openings[0] or request.number != log.last or is_signed
    return CachePoints(tuple(ends), reuses_all=bool(ends and (stays or uses_tools(inputs))))
