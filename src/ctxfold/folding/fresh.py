"""Reducing a tool result that is too large, once, before it is first sent."""

from __future__ import annotations

from dataclasses import replace

from msgspec import structs

from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.shorten import Piece, is_exempt, pieces_of, protected_tokens, shorten
from ctxfold.folding.task import question_of, task_of
from ctxfold.history import Entry, Voice
from ctxfold.reading.rounds import rounds_of
from ctxfold.settings import RECALL_TOOL


def with_fresh_results_reduced(inputs: PlanInput, plan: Plan) -> Plan:
    cap = inputs.limits.fresh_result
    entries = inputs.log.entries(plan.fold.cut)
    if not any(entry.message.tokens > cap and _has_new_output(entry, plan) for entry in entries):
        return plan
    fresh, room, signed_later = dict(plan.fresh), inputs.limits.budget, False
    for round_ in reversed(rounds_of(entries)):
        for piece in pieces_of(inputs, plan, round_):
            if piece.is_output and piece.tokens > cap and not is_exempt(inputs, piece) and not _is_recall(piece):
                if piece.result in plan.shortened.get(piece.entry.number, ()) or inputs.tokenizer.fits(piece.text, cap):
                    continue  # decided before, or large by its images, which the model has yet to see
                question = _question_for(inputs, plan, piece.entry)
                tokens = min(cap + protected_tokens(inputs, piece), max(cap, inputs.limits.budget // 2))
                short = shorten(inputs, piece, tokens, question, "large tool result")
                fresh[short.entry, short.result] = structs.replace(short, last=inputs.log.last if signed_later else 0)
        signed_later = signed_later or any(entry.message.signed for entry in round_.entries)
        room -= sum(min(entry.message.tokens, cap) for entry in round_.entries)
        if room < 0:  # what is older will be folded or reduced further in any case
            break
    return replace(plan, fresh=fresh)


def _is_recall(piece: Piece) -> bool:
    """An MCP client puts the server's name before a tool's."""
    return piece.call is not None and piece.call.name.endswith(RECALL_TOOL)


def _has_new_output(entry: Entry, plan: Plan) -> bool:
    outputs = len(entry.message.results) or entry.voice is Voice.TOOL
    return outputs > len(plan.shortened.get(entry.number, ()))


def _question_for(inputs: PlanInput, plan: Plan, entry: Entry) -> str:
    request = inputs.log.request_at(entry.number)
    return task_of(inputs, plan.fold).question if request is inputs.request else question_of(request)
