"""Writes the text that an application adds for one turn, reduced if the request has no room for all of it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, chain

from ctxfold.folding import wording
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.refs import context_ref
from ctxfold.folding.shorten import LEAST_TOKENS
from ctxfold.folding.task import question_of
from ctxfold.history import Entry
from ctxfold.reading.voices import words_of
from ctxfold.reducers import reduce
from ctxfold.text.tokens import fair_cap

TAG = "turn_context"
# Of the room beside the request, when the history needs room too. The second is beside a request that is too large.
SHARE, SHARE_BESIDE_REDUCED_REQUEST = 0.65, 0.15
JOINING_TOKENS = 12
# The room is rounded down to so many binary digits, so that a corrected token estimate seldom changes the text.
ROOM_DIGITS = 4


def written_context(inputs: PlanInput, texts: Sequence[str]) -> str:
    request, count = inputs.request, inputs.tokenizer.count
    if request is None or not texts:
        return ""
    heading = wording.wording_for([words_of(request)]).context

    def block(parts: Sequence[str]) -> str:
        return wording.block(TAG, heading, wording.as_data("\n\n".join(parts)))

    whole = block(texts)
    size = count(whole)
    if not inputs.settings.enabled or size <= (room := _room(inputs, request, size)):
        return whole
    sizes, room_for_texts = list(map(count, texts)), room - (size - count("\n\n".join(texts))) - 2 * len(texts)
    parts = {context_ref(request.number, place): text for place, text in enumerate(texts, 1)}
    if (cap := fair_cap(sizes, room_for_texts)) < LEAST_TOKENS:  # too many to keep a little of each
        parts, cap = {context_ref(request.number): "\n\n".join(texts)}, room_for_texts + 2 * len(texts)
    if cap < LEAST_TOKENS:
        inputs.warn(f"the context was left out: the request leaves no room for it; ref {context_ref(request.number)}")
        return ""
    inputs.warn("the context was reduced: it is too large for the budget")
    question = question_of(request)
    return block(
        [reduce(text, cap, ref=ref, tokenizer=inputs.tokenizer, question=question) for ref, text in parts.items()]
    )


def _room(inputs: PlanInput, request: Entry, size: int) -> int:
    log = inputs.log
    pins = inputs.tokenizer.count(inputs.pins + inputs.remembered)
    free = inputs.limits.budget - inputs.frame_tokens - pins - JOINING_TOKENS
    if request.message.tokens > free + JOINING_TOKENS:
        return _rounded(free * SHARE_BESIDE_REDUCED_REQUEST)
    everything = chain(inputs.documents, map(log.entry, reversed(log.line[log.dropped :])))
    if all(tokens + size <= free for tokens in accumulate(entry.message.tokens for entry in everything)):
        return size
    return _rounded((free - request.message.tokens) * SHARE)


def _rounded(room: float) -> int:
    tokens = max(int(room), 0)
    dropped = max(tokens.bit_length() - ROOM_DIGITS, 0)
    return tokens >> dropped << dropped
