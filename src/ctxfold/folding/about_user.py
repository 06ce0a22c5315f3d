"""What a chat is told of its user: their entries, and whole messages from their other chats.

Scores only choose. Which statement replaces which cannot be known without a model, so later ones get room first, and
each comes with the words that frame, correct or answer it.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile

from ctxfold.folding import wording
from ctxfold.folding.plan import PlanInput
from ctxfold.history import Entry, Voice, in_order_of_time
from ctxfold.reading.instructions import MemoryScores, memory_scores_of
from ctxfold.reading.typed import spoken_spans, typed_sentences
from ctxfold.selection.picker import Picker
from ctxfold.selection.quotations import Quotation, Span, clipped, day_of, quoted, speech, write_quotations
from ctxfold.text.sentences import sentence_spans
from ctxfold.text.tokens import Tokenizer

# As a share of the budget, and in tokens. More keeps rarer facts in view, and every request pays for it.
USUAL_ROOM, ROOM_WHEN_ASKED = (0.2, 1250), (0.5, 6000)

# A message above SIGNAL crosses; it is also the mark for a frame, and for what a message asks. One above POSSIBLE may
# be a correction or news, and comes only after another. Lower values lose fewer changes, and let more requests cross.
LIKELY, SIGNAL, POSSIBLE = 0.5, 0.4, 0.28
FRAMED = 0.3  # the most that is given to a question, and to words which may be make-believe or another's
# What was given gets room first. A model's oldest entries give way to later messages, which may change the others.
GIVEN, OF_A_MODEL = 2, 0.45
RECENCY_WEIGHT = 0.2  # what the latest message gains over the oldest. More follows change, and loses old facts.
LATEST = 8  # so many of the last statements get room before all earlier ones, since news is often brief
# People explain their circumstances at more length than they ask. This is gained between the two sizes.
LENGTH_WEIGHT, SHORT, LONG = 0.25, 50, 150
# Sizes are in bytes of UTF-8, which are about as many to the token in English as in Chinese.
WHOLE = 500  # a longer message is quoted by its opening and its most telling sentences
FOR_A_MODEL = 3000  # of a long message, when entries are written
ANSWER = 80  # a longer message can be understood without the question before it
TERSE = 20  # a message as short as "*pecans" or "lol jk" cannot be scored, and costs little
FIRST_SENTENCES, LAST_SENTENCES = 35, 5  # that are scored of one message

NOTHING = MemoryScores(0, 0, 0, 0, 0)


@dataclass(eq=False)
class Remark:
    """A message or an entry that may cross."""

    entry: Entry
    worth: float = 0
    is_given: bool = False  # someone asked to have it remembered, or it is an entry
    needs: list[Remark] = field(default_factory=list)  # what it would mislead without
    sequel: Remark | None = None  # the user's next message, where there may be room for it
    spans: Sequence[Span] = ()  # what is quoted of it


def score(entries: Iterable[Entry]) -> None:
    """Scores the typed sentences of these messages together, which is faster."""
    typed = {entry: typed_sentences(entry) for entry in entries if score not in entry.readings}
    new = {entry: sorted({*spans[:FIRST_SENTENCES], *spans[-LAST_SENTENCES:]}) for entry, spans in typed.items()}
    scores = iter(memory_scores_of([entry.message.text[slice(*span)] for entry in new for span in new[entry]]))
    for entry, spans in new.items():
        entry.readings[score] = {span: next(scores) for span in spans}


def _scored(entry: Entry) -> dict[Span, MemoryScores]:
    if score not in entry.readings:
        score([entry])
    scored: dict[Span, MemoryScores] = entry.readings[score]
    return scored


def scores_of(entry: Entry) -> MemoryScores:
    """The highest of each among the sentences that were typed."""
    return MemoryScores._make(map(max, zip(NOTHING, *_scored(entry).values(), strict=True)))


def question_before(entry: Entry, previous: Entry | None) -> Span | None:
    """Where the reply before it asks what a short message answers."""
    if not previous or previous.voice is not Voice.ASSISTANT or _size(entry, spoken_spans(entry)) > ANSWER:
        return None
    text = previous.message.text
    start = max(len(text) - WHOLE, 0)
    spans = [(start + first, start + last) for first, last in sentence_spans(text[start:])]
    asked = [span for span in spans[-2:] if text[slice(*span)].rstrip("*_ ").endswith(("?", "？"))]
    return (asked[0][0], asked[-1][1]) if asked else None


def worth_of(entry: Entry, previous: Entry | None) -> float:
    """How likely a user's message is to tell something that lasts. What follows a frame is unlikely to."""
    own = list(takewhile(lambda scores: max(scores.frames, scores.limits) <= SIGNAL, _scored(entry).values()))
    tells, size = max((scores.tells for scores in own), default=0), _size(entry, _scored(entry))
    if len(own) < len(_scored(entry)):
        return max(tells, min(scores_of(entry).tells, FRAMED))
    if previous and size and (question := question_before(entry, previous)):
        exchange = f"{previous.message.text[slice(*question)]} {entry.message.text[slice(*spoken_spans(entry)[0])]}"
        if (answered := memory_scores_of([exchange])[0].tells) > SIGNAL:
            return max(tells, answered + LIKELY - SIGNAL)
    if not _may_tell(entry):
        return min(tells, FRAMED)
    return tells + LENGTH_WEIGHT * math.log(min(max(size, SHORT), LONG) / SHORT, LONG / SHORT)


def framing_of(entry: Entry) -> float:
    """How likely it says that what follows is make-believe or another's, or 0. A long one brings those words.

    Above SIGNAL it holds for the messages after it, and otherwise only comes with the next.
    """
    frames = scores_of(entry).frames
    return frames if frames > POSSIBLE and _size(entry, spoken_spans(entry)) <= WHOLE // 2 else 0


def may_correct(entry: Entry) -> bool:
    """Whether the message before it must not cross alone."""
    size = _size(entry, spoken_spans(entry))
    return 0 < size <= TERSE or (size <= LONG and _may_tell(entry))


def spans_of(entry: Entry, without: Collection[str] = ()) -> list[Span]:
    """What is quoted of a message: all of it, or its opening and the sentences that tell or frame the most.

    `without` are sentences that were taken back.
    """
    text, spoken = entry.message.text, spoken_spans(entry)
    is_short = _size(entry, spoken) <= WHOLE
    if not spoken or (is_short and not any(sentence in text for sentence in without)):
        return spoken
    scored = {span: it for span, it in _scored(entry).items() if text[slice(*span)] not in without}
    if is_short:
        return list(scored)
    order = list(scored) or [spoken[0]]
    before = dict(zip(order[1:], order, strict=False))
    picker = Picker[Span](WHOLE, lambda span: min(_size(entry, [span]), WHOLE // 3))
    picker.fill([order[0], order[-1], *(span for span, it in scored.items() if max(it.frames, it.limits) > SIGNAL)])
    for span in sorted((span for span, it in scored.items() if it.tells > LIKELY), key=lambda at: -scored[at].tells):
        picker.take(before.get(span, span), span)
    return [clipped(text, span, WHOLE // 2) for span in picker.picked]


def with_all_that_was_typed(remark: Remark) -> Remark:
    """For a model, which can tell for itself what matters. A paste stays out, since it is not the user's."""
    entry = remark.entry
    if _size(entry, spoken_spans(entry)) <= WHOLE:
        return remark
    picker = Picker[Span](FOR_A_MODEL, lambda span: _size(entry, [span]))
    picker.fill(span for span in typed_sentences(entry) if span[1] - span[0] <= WHOLE)
    return replace(remark, spans=[*remark.spans, *picker.picked])


def room_for(inputs: PlanInput, *, is_asked: bool) -> int:
    """What is remembered never takes room from what has to be sent whole."""
    limits, request = inputs.limits, inputs.request
    needed = sum(entry.message.tokens for entry in (*inputs.documents, *([request] if request else ())))
    spare = limits.trigger - inputs.frame_tokens - inputs.tokenizer.count(inputs.pins) - needed
    share, most = ROOM_WHEN_ASKED if is_asked else USUAL_ROOM
    return min(int(limits.budget * share), most, spare * 2 // 3 if is_asked else spare // 2)


def ranked(remarks: Sequence[Remark], *, wants_all: bool) -> list[Remark]:
    """Those that may cross, the first to get room first."""
    by_entry = {remark.entry: remark for remark in remarks}
    rank: dict[Remark, float] = {}
    for place, remark in enumerate(map(by_entry.__getitem__, in_order_of_time(by_entry))):
        is_sure = remark.is_given or (remark.worth > SIGNAL and not _is_only_long(remark))
        if remark.spans and (is_sure or wants_all or (rank and remark.worth > POSSIBLE)):
            is_models = remark.entry.depth < 0 and remark.entry.message.speaker == "model"
            worth = OF_A_MODEL if is_models else GIVEN if remark.is_given else remark.worth
            rank[remark] = worth + RECENCY_WEIGHT * place / len(remarks)
    for remark in [it for it in rank if it.worth > SIGNAL and not _is_only_long(it)][-LATEST:]:
        rank[remark] += LIKELY
    return sorted(rank, key=rank.__getitem__, reverse=True)


def chosen(remarks: Sequence[Remark], room: int, tokenizer: Tokenizer) -> list[Remark]:
    """Those that fit a block of `room` tokens, in their order, and with spare room the messages that followed them."""
    words = _wording(remarks)

    @cache
    def cost(unit: Remark | str) -> int:
        return tokenizer.count(f"{unit if isinstance(unit, str) else line_of(unit, words).text}\n")

    def needs(unit: Remark | str) -> Iterable[Remark | str]:
        if isinstance(unit, str):
            return ()
        return [day_of(unit.entry, words.undated), *(other for other in unit.needs if other.spans)]

    def picked() -> list[Remark]:
        return [unit for unit in picker.picked if isinstance(unit, Remark)]

    picker = Picker[Remark | str](room - cost(wording.block("other_chats", words.other_chats)), cost, needs)
    picker.fill(remarks, patience=len(remarks))
    picker.fill([remark.sequel for remark in picked() if remark.sequel and remark.sequel.spans])
    picker.written(lambda: written(picked()), tokenizer.count, room)
    return picked()


def written(remarks: Sequence[Remark]) -> str:
    return wording.block("other_chats", _wording(remarks).other_chats, dated_lines(remarks)) if remarks else ""


def dated_lines(remarks: Sequence[Remark]) -> str:
    words = _wording(remarks)
    lines = {remark.entry: line_of(remark, words) for remark in remarks}
    return write_quotations([lines[entry] for entry in in_order_of_time(lines)], words.undated)


def line_of(remark: Remark, words: wording.Wording) -> Quotation:
    entry = remark.entry
    if entry.depth < 0:  # an entry of a model or of the application
        return Quotation(entry, f"{entry.ref} {words.speakers[entry.message.speaker]}: {quoted(entry.message.text)}")
    return speech(entry, remark.spans, words.speakers[entry.voice])


def _may_tell(entry: Entry) -> bool:
    """A question must be likely to."""
    text, scored = entry.message.text, _scored(entry).items()
    return any(it.tells > (LIKELY if text[end - 1] in "?？" else POSSIBLE) for (_, end), it in scored)


def _is_only_long(remark: Remark) -> bool:
    return scores_of(remark.entry).tells <= SIGNAL and _size(remark.entry, remark.spans) > SHORT


def _wording(remarks: Iterable[Remark]) -> wording.Wording:
    return wording.wording_for(remark.entry.message.text for remark in remarks)


def _size(entry: Entry, spans: Iterable[Span]) -> int:
    text = entry.message.text
    return sum(len(text[start : min(end, start + 2 * WHOLE)].encode(errors="replace")) for start, end in spans)
