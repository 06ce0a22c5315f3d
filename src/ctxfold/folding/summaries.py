"""A model's notes and digests as a fold uses them, and the digests that a fold would have liked to have."""

from __future__ import annotations

from dataclasses import dataclass

from ctxfold.folding import wording
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.shorten import Piece, pieces_of
from ctxfold.history import Entry
from ctxfold.history.log import Log
from ctxfold.history.records import Shortened, Summarized
from ctxfold.reading.rounds import rounds_of, start_of_last
from ctxfold.text.outline import shortened_outline
from ctxfold.text.sentences import whole_sentences, without_sentences
from ctxfold.text.words import terms

NOTES_TOKENS, NOTES_SHARE = 2000, 0.2  # the share is of a small budget, or of half of `warm_tokens`
LEAST_TOKENS = 30  # of notes or a digest
RESULT_TOKENS, LAST_RESULTS = 300, 3  # the folded results that the record shows by their digests
READ_BUDGETS = 10  # how far before the cut those are looked for
SAME_RULE = 0.6  # the share of a pin's words that a sentence must have to restate it
THINNED = ("older tool result", "long message")  # the reasons for shortening a text that a digest may serve


@dataclass(frozen=True, slots=True)
class WantedDigest:
    piece: Piece
    tokens: int


def latest_notes(inputs: PlanInput) -> Summarized | None:
    """Those that reach furthest along the line. They may reach past a fold's cut, which must then be anchored there."""
    log = inputs.log
    return log.summaries.get(max(filter(log.on_line, log.summaries), default=0)) if inputs.settings.summarizer else None


def notes_tokens(inputs: PlanInput) -> int:
    """The room that notes are written for."""
    settings = inputs.settings
    if settings.summary_tokens is not None:
        return settings.summary_tokens
    room = inputs.limits.budget * NOTES_SHARE if settings.warm_tokens is None else settings.warm_tokens / 2
    return min(NOTES_TOKENS, int(room))


def has_room_for_notes(inputs: PlanInput) -> bool:
    return inputs.limits.preset.keeps_record and notes_tokens(inputs) >= LEAST_TOKENS


def written_notes(inputs: PlanInput, room: int, words: wording.Wording) -> str:
    """The notes under their heading, within the room. Each line is set off, so that none passes for a quotation."""
    if not (notes := latest_notes(inputs)):
        return ""
    heading = words.summary.format(f"m{inputs.log.line[0]}–m{notes.through}")
    text = _without_withdrawn_pins(inputs.log, notes.text)
    tokens = min(notes_tokens(inputs), room - inputs.tokenizer.count(heading))
    while tokens >= LEAST_TOKENS and (text := shortened_outline(text, tokens, inputs.tokenizer)):
        written = "\n> ".join((heading, *filter(str.strip, text.splitlines())))
        if (excess := inputs.tokenizer.count(written) - room) <= 0:
            return written
        tokens = inputs.tokenizer.count(text) - excess
    return ""


def digest(inputs: PlanInput, entry: Entry, result: int | None, tokens: int) -> str:
    """The written digest of a message's own text or of one of its results, or nothing."""
    found = inputs.log.digested.get((entry.number, result))
    if not (found and inputs.settings.summarizer and inputs.settings.summarizer_digests and tokens >= LEAST_TOKENS):
        return ""
    return whole_sentences(found.text, tokens, inputs.tokenizer)


def shortened(inputs: PlanInput, piece: Piece, tokens: int, reason: str) -> Shortened | None:
    """The written digest in place of a long text, if there is one."""
    note = wording.left_out("A model's digest; the full text is", piece.ref)
    text = digest(inputs, piece.entry, piece.result, tokens - inputs.tokenizer.count(note) - 1)
    if not text or piece.part.attachments:
        return None
    return Shortened(entry=piece.entry.number, result=piece.result, text=f"{text}\n{note}", reason=reason)


def wanted_digests(inputs: PlanInput, plan: Plan) -> list[WantedDigest]:
    """Of the texts that the plan's fold thinned out, and of the last results that it took. The newest comes first."""
    log, settings, fold = inputs.log, inputs.settings, plan.fold
    if not settings.summarizer_digests:
        return []
    rounds = rounds_of(log.entries(start_of_last(log, fold.cut, READ_BUDGETS * inputs.limits.budget)))
    pieces = [piece for round_ in reversed(rounds) for piece in pieces_of(inputs, plan, round_)]
    thinned = {(short.entry, short.result) for short in fold.shortened if short.reason in THINNED}
    wanted = [WantedDigest(p, p.tokens) for p in pieces if (p.entry.number, p.result) in thinned and not p.protected]
    if not settings.summary_only:
        folded = [piece for piece in pieces if piece.output and piece.entry.depth < fold.cut]
        count = LAST_RESULTS if settings.max_tool_results is None else settings.max_tool_results
        wanted += (WantedDigest(piece, settings.tool_result_tokens or RESULT_TOKENS) for piece in folded[:count])
    return [
        each
        for each in wanted
        if (each.piece.entry.number, each.piece.result) not in log.digested
        and each.tokens >= LEAST_TOKENS
        and not inputs.tokenizer.fits(each.piece.text, each.tokens)
    ]


def _without_withdrawn_pins(log: Log, text: str) -> str:
    """A rule that the caller has unpinned must not live on in the notes."""
    rules = [words for pin in log.withdrawn if (words := frozenset(terms(pin.text)))]

    def restates_one(sentence: str) -> bool:
        words = frozenset(terms(sentence))
        return any(len(rule & words) >= SAME_RULE * len(rule) for rule in rules)

    return without_sentences(text, restates_one) if rules else text
