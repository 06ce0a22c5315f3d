"""Reducing a tool result that is too large, once, before it is first sent."""

from __future__ import annotations

from dataclasses import replace

from msgspec import structs

from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.shorten import Piece, is_exempt, pieces_of, protected_tokens, shorten
from ctxfold.folding.task import question_of, task_of
from ctxfold.history import Entry, Voice
from ctxfold.reading.actions.calls import action_of
from ctxfold.reading.rounds import rounds_of
from ctxfold.settings import RECALL_TOOL

# A cut that saves less than this share of a result is not worth the call that fetches what it left out.
LEAST_SAVING = 0.1


def with_fresh_results_reduced(inputs: PlanInput, plan: Plan) -> Plan:
    cap = inputs.limits.fresh_result
    spared = min(int(cap / (1 - LEAST_SAVING)), inputs.limits.whole_result)
    entries = inputs.log.entries(plan.fold.cut)
    if not any(entry.message.tokens > spared and _has_new_output(entry, plan) for entry in entries):
        return plan
    fresh, room, signed_later = dict(plan.fresh), inputs.limits.budget, False
    for round_ in reversed(rounds_of(entries)):
        for piece in pieces_of(inputs, plan, round_):
            if piece.output and piece.tokens > spared and not _is_wanted_whole(inputs, piece):
                is_decided = piece.result in plan.shortened.get(piece.entry.number, ())
                # One that is large only by its images stays: they are yet to be seen.
                if is_decided or inputs.tokenizer.fits(piece.text, spared):
                    continue
                question = _question_for(inputs, plan, piece.entry)
                tokens = min(cap + protected_tokens(inputs, piece), max(cap, inputs.limits.budget // 2))
                short = shorten(inputs, piece, tokens, question, "large tool result")
                fresh[short.entry, short.result] = structs.replace(short, last=inputs.log.last if signed_later else 0)
        signed_later = signed_later or any(entry.message.signed for entry in round_.entries)
        room -= sum(min(entry.message.tokens, cap) for entry in round_.entries)
        if room < 0:  # what is older will be folded or reduced further in any case
            break
    return replace(plan, fresh=fresh)


def _is_wanted_whole(inputs: PlanInput, piece: Piece) -> bool:
    """An exempt tool's result, an answer of the recall tool, or a file that fits and that the model reads again."""
    if not (piece.output and (call := piece.call)):
        return False
    if is_exempt(inputs, piece) or call.name.endswith(RECALL_TOOL):  # an MCP client puts the server's name first
        return True
    if piece.tokens > inputs.limits.whole_result or not action_of(piece.output).only_reads:
        return False
    earlier = (other for entry in inputs.log.entries(0, piece.entry.depth) for other in entry.message.calls)
    return sum((other.name, other.arguments) == (call.name, call.arguments) for other in earlier) > 1


def _has_new_output(entry: Entry, plan: Plan) -> bool:
    outputs = len(entry.message.results) or entry.voice is Voice.TOOL
    return outputs > len(plan.shortened.get(entry.number, ()))


def _question_for(inputs: PlanInput, plan: Plan, entry: Entry) -> str:
    request = inputs.log.request_at(entry.number)
    return task_of(inputs, plan.fold).question if request is inputs.request else question_of(request)
