"""What the summarizer has written, as a fold uses it, and what a fold would have liked it to write."""

from __future__ import annotations

from ctxfold.folding import wording
from ctxfold.folding.plan import PlanInput, WantedDigest
from ctxfold.folding.shorten import Piece
from ctxfold.history.log import Log
from ctxfold.history.records import Shortened, Summarized
from ctxfold.text.sentences import whole_sentences, without_sentences
from ctxfold.text.words import terms

LEAST_DIGEST_TOKENS = 30
SAME_RULE = 0.6  # the share of a pin's words that a sentence must have to restate it


def latest_summary(log: Log, cut: int) -> Summarized | None:
    """The one that reaches furthest along the line without passing the cut."""
    usable = (number for number in log.summaries if log.on_line(number) and log.depth(number) < cut)
    return log.summaries.get(max(usable, default=0))


def summary(inputs: PlanInput, cut: int, tokens: int) -> tuple[str, int]:
    """The written summary for a fold, and how many messages it covers."""
    if inputs.wanted is None:
        return "", 0
    log = inputs.log
    inputs.wanted.summary_tokens[cut] = tokens
    if not (found := latest_summary(log, cut)):
        return "", 0
    text = whole_sentences(_without_withdrawn_pins(log, found.text), tokens, inputs.tokenizer)
    return text, log.depth(found.through) + 1


def digest(inputs: PlanInput, wanted: WantedDigest) -> str:
    """The written digest of a text that is over its tokens, or nothing."""
    if inputs.wanted is None or not inputs.settings.summarizer_digests or wanted.tokens < LEAST_DIGEST_TOKENS:
        return ""
    if inputs.tokenizer.fits(wanted.text, wanted.tokens):
        return ""
    key = (wanted.entry.number, wanted.result)
    if found := inputs.log.digested.get(key):
        return whole_sentences(found.text, wanted.tokens, inputs.tokenizer)
    inputs.wanted.digests[key] = wanted
    return ""


def shortened(inputs: PlanInput, piece: Piece, tokens: int, reason: str) -> Shortened | None:
    """The written digest in place of a long text, if there is one."""
    if inputs.wanted is None or piece.attachments:
        return None
    note = wording.left_out("A model's digest; the full text is", piece.ref)
    room = tokens - inputs.tokenizer.count(note) - 1
    text = digest(inputs, WantedDigest(piece.entry, piece.result, piece.text, piece.call, room))
    if not text:
        return None
    return Shortened(entry=piece.entry.number, result=piece.result, text=f"{text}\n{note}", reason=reason)


def _without_withdrawn_pins(log: Log, text: str) -> str:
    """A rule that the caller has unpinned must not live on in the summary."""
    rules = [words for pin in log.withdrawn if (words := frozenset(terms(pin.text)))]

    def restates_one(sentence: str) -> bool:
        words = frozenset(terms(sentence))
        return any(len(rule & words) >= SAME_RULE * len(rule) for rule in rules)

    return without_sentences(text, restates_one) if rules else text
