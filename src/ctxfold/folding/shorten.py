"""The texts of a round that may be shortened, and the shortening of one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ctxfold.folding import wording
from ctxfold.folding.folded_tools import FOUND, shorter_answer
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.history import Call, Entry, Message, Output, Result, Role, Round, Voice
from ctxfold.history.records import Shortened
from ctxfold.reading.typed import instructions_in, typed_lines
from ctxfold.reading.voices import answer_in, standing_in, standing_in_result
from ctxfold.reducers import reduce
from ctxfold.settings import RECALL_TOOL
from ctxfold.text.tokens import fair_cap

LEAST_TOKENS = 24  # a note of what is left out, with its ref


@dataclass(frozen=True, slots=True)
class Piece:
    entry: Entry
    result: int | None  # None for the message's own text
    text: str
    tokens: int  # as it is sent now
    output: Output | None = None

    @property
    def part(self) -> Message | Result:
        """What holds the text, with its attachments."""
        return self.entry.message if self.result is None else self.entry.message.results[self.result]

    @property
    def call(self) -> Call | None:
        return self.output.call if self.output else None

    @property
    def protected(self) -> list[tuple[int, int]]:
        """What stays word for word while the rest is reduced: standing text, and what a person typed."""
        if self.output:
            parts = (*standing_in_result(self.output), answer_in(self.output))
            return sorted((part.start, part.end) for part in parts if part)
        typed = typed_lines(self.entry) if self.entry.voice is Voice.USER else []
        return sorted([*typed, *((part.start, part.end) for part in standing_in(self.entry))])

    @property
    def ref(self) -> str:
        return self.entry.ref if self.result is None else self.entry.result_ref(self.result)


def pieces_of(inputs: PlanInput, plan: Plan, round_: Round) -> Iterator[Piece]:
    for output in round_.outputs:
        if output.call and output.call.from_code:  # code reads it, and it costs no tokens
            continue
        entry, index = output.entry, output.index
        whole = entry.message.tokens if index is None else entry.message.results[index].tokens
        yield Piece(entry, index, output.text, _tokens_now(inputs, plan, entry, index, whole), output)
    signed = any(entry.message.thinking for entry in round_.entries)
    for entry in round_.entries:
        message = entry.message
        is_output = entry.voice is Voice.TOOL and not message.results
        fixed = message.role is Role.STATE or (signed and entry.voice is Voice.ASSISTANT)
        if (message.text or message.attachments) and not is_output and not fixed:
            yield own_text(inputs, plan, entry)


def own_text(inputs: PlanInput, plan: Plan, entry: Entry) -> Piece:
    message = entry.message
    if message.calls or message.opaque:
        tokens = inputs.tokenizer.count(message.text)
    else:
        tokens = message.tokens - sum(result.tokens for result in message.results)
    return Piece(entry, None, message.text, _tokens_now(inputs, plan, entry, None, tokens))


def _tokens_now(inputs: PlanInput, plan: Plan, entry: Entry, result: int | None, whole: int) -> int:
    short = plan.shortened.get(entry.number, {}).get(result)
    return inputs.tokenizer.count(short.text) if short else whole


def is_exempt(inputs: PlanInput, piece: Piece) -> bool:
    return piece.call is not None and piece.call.name in inputs.settings.exempt_tools


def shorten(inputs: PlanInput, piece: Piece, tokens: int, question: str, reason: str) -> Shortened:
    """Always from the original, so that cuts and their notes do not pile up."""
    note = ""
    if attachments := piece.part.attachments:
        more = f" and {len(attachments) - 1} more" if len(attachments) > 1 else ""
        note = wording.left_out(attachments[0] + more, piece.ref)
    tokens -= inputs.tokenizer.count(note)
    stretches = _stretches(inputs, piece, tokens)
    others = [text for text, stays in stretches if not stays]
    room = tokens - sum(inputs.tokenizer.count(text) + 1 for text, stays in stretches if stays)
    cap = room if len(others) < 2 else fair_cap([inputs.tokenizer.count(text) for text in others], room - len(others))

    def reduced(text: str) -> str:
        if piece.call and piece.call.name == RECALL_TOOL and text.startswith(FOUND):
            return shorter_answer(text, cap, piece.ref, inputs.tokenizer)
        return reduce(
            text,
            max(cap, LEAST_TOKENS),
            ref=piece.ref,
            tokenizer=inputs.tokenizer,
            question=question,
            call=piece.call,
            custom=inputs.settings.reducers if piece.output else (),
            warn=inputs.warn,
        )

    text = "\n".join(filter(None, (*(text if stays else reduced(text) for text, stays in stretches), note)))
    return Shortened(entry=piece.entry.number, result=piece.result, text=text, reason=reason)


def protected_tokens(inputs: PlanInput, piece: Piece) -> int:
    return sum(inputs.tokenizer.count(piece.text[start:end]) + 1 for start, end in piece.protected)


def _stretches(inputs: PlanInput, piece: Piece, tokens: int) -> list[tuple[str, bool]]:
    """The text in order, and whether each stretch stays. If not all that is protected fits, instructions still do."""
    choices = [piece.protected]
    if piece.entry.voice is Voice.USER and not piece.output:
        choices.append([instruction.span for instruction in instructions_in([piece.entry])[0]])
    for spans in filter(None, choices):
        stretches, position = [], 0
        for start, end in (*spans, (len(piece.text), len(piece.text))):
            if (between := piece.text[position:start]).strip():
                stretches.append((between.strip("\r\n"), False))
            elif stretches and stretches[-1][1]:
                start = position - len(stretches.pop()[0])
            stretches.append((piece.text[start:end], True))
            position = end
        if sum(inputs.tokenizer.count(text) + 1 if stays else LEAST_TOKENS + 1 for text, stays in stretches) <= tokens:
            return stretches
    return [(piece.text, False)]
