"""What can be quoted of the assistant's replies."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

from ctxfold.folding.record import speech
from ctxfold.folding.record.quotes import Kind, Quote, Source, Span, clipped, lines_in, quote_of
from ctxfold.folding.record.speech import READ_OF_A_REPLY, READ_OF_ITS_END, SENTENCE, source_of
from ctxfold.history import Entry
from ctxfold.reading.once import once

# In bytes.
SHORTEST_OUTCOME = 24  # "Done!" says too little of how a request ended
SHORTEST_FINDING = 50
# In characters.
WHOLE_OUTCOME, LONGEST_CODE, SHORTEST_OUTLINED = 130, 2500, 800
MOST_POINTS = 4

# Against the worth of an exact value that came up again, which is about 1.
NARRATION_WORTH = 0.5  # of what an agent says between its calls
CODE_WORTH = 7  # for each sentence's length of it

_POINT = re.compile(
    r"^ *(?:(?P<number>\d\d?)[.、]|[-*]) *(?P<point>(?:\*\*(?P<lead>[^\n*]{3,60}?)[:：]?\*\*)?[^\n]*\S)", re.MULTILINE
)
_CONCLUDES = re.compile(r"^ *((?:(?:So|Therefore|Thus)[, ]|所以|因此|综上)(?=.*\d).*[^:：?？\s]) *$", re.MULTILINE)
_ANSWERS_THANKS = re.compile(r"\W*(?:you(?:['’]re| are) (?:\w+ )?welcome|my pleasure|不客气|不用谢)", re.IGNORECASE)
_DENIES = re.compile(r"n['’]t\b|\b(?:no|not|cannot|unable|unfortunately)\b|[不没无未]", re.IGNORECASE)


class Reply(NamedTuple):
    outcome: Quote | None  # its least line
    question: Quote | None  # the last that it asks
    close: Quote | None  # its last sentence
    is_advice: bool = False  # long, and quoted by its conclusion or its points
    answers_thanks: bool = False


@once
def reply_of(entry: Entry) -> Reply:
    source, text = source_of(entry), entry.message.text
    if not source.extent:
        return Reply(None, None, None)
    start, end = source.extent[0]
    closing = list(speech.prose_sentences(text, max(start, end - READ_OF_ITS_END), end))[
        end - start > READ_OF_ITS_END :
    ]
    asks = [span for span in closing if text[slice(*span)].rstrip("*_\"')”）").endswith(("?", "？"))]
    outline = []
    if _only_leads_up(text, start, end):
        outline = _conclusion(text, start, end) or _outline(text, start, end)
    spans = outline or _opening(text, start, end, may_be_empty=bool(entry.message.calls))
    spans += [heading for place, _ in spans for heading in speech.headings_over(text, place)]
    return Reply(
        Quote(source, spans, speech.SENTENCE_WORTH) if spans else None,
        Quote(source, [clipped(text, asks[-1], 2 * SENTENCE)]) if asks else None,
        Quote(source, [clipped(text, closing[-1], SENTENCE)]) if closing else None,
        is_advice=bool(outline),
        answers_thanks=not outline and _ANSWERS_THANKS.match(text, start) is not None,
    )


@once
def report_in(entry: Entry) -> list[Quote]:
    """What can be quoted of the reply that ended a turn. The first is its opening."""
    source, reply = source_of(entry), reply_of(entry)
    if reply.outcome is None or reply.answers_thanks:
        return []
    # Figures that are cut out of a worked example would seem to follow from one another.
    return [reply.outcome] if reply.is_advice else list(speech.sentences_of(source, speech.SENTENCE_WORTH))


@once
def finding_in(entry: Entry) -> list[Quote]:
    """Of what an agent says between its calls, the first full sentence that does not just announce the next step."""
    source = source_of(entry)
    for start, end in source.extent:
        for span in speech.prose_sentences(source.text, start, min(end, start + READ_OF_ITS_END)):
            sentence = source.text[slice(*span)]
            if speech.announces(sentence) or sentence.endswith((":", "：", "?", "？")):
                return []
            if _size(sentence) >= SHORTEST_FINDING and not speech.is_preamble(sentence):
                return [quote_of(source, [(start, clipped(source.text, span, SENTENCE)[1])], NARRATION_WORTH)]
    return []


@once
def code_in(entry: Entry) -> list[Quote]:
    """Code that a reply shows and that may be in no file."""
    source = source_of(entry)
    blocks = (block for start, end in source.extent for block in speech.code_blocks(source.text, start, end))
    sized = ((block, block[1] - block[0]) for block in blocks)
    return [Quote(source, [block], CODE_WORTH * size / SENTENCE) for block, size in sized if 0 < size <= LONGEST_CODE]


def refused_code_in(entry: Entry, notice: Entry) -> list[Quote]:
    """Code that a harness would not run. It is shown only with the harness's answer, or it would seem to have run."""
    text = notice.message.text
    source = Source(Kind.SPEECH, notice, notice.ref, text)
    answer = Quote(source, [clipped(text, line, WHOLE_OUTCOME) for line in islice(lines_in(text), 1)])
    return [replace(quote, worth=quote.worth / 2, needs=[answer]) for quote in code_in(entry)]


def _opening(text: str, start: int, end: int, *, may_be_empty: bool) -> list[Span]:
    """Its sentences up to the first of some length, without courtesies, exclamations and announcements."""
    opening = list(speech.prose_sentences(text, start, min(end, start + READ_OF_ITS_END)))
    telling = [span for span in opening if not speech.is_preamble(text[slice(*span)])]
    if not (telling or may_be_empty):
        telling = opening or [next(lines_in(text, start))]
    first = next((span for span in telling if _size(text[slice(*span)]) >= SHORTEST_OUTCOME), None)
    before = [span for span in telling if first is None or (span < first and text[span[1] - 1] not in "!！")]
    return [clipped(text, span, WHOLE_OUTCOME) for span in (*before[:2], *filter(None, [first]))]


def _only_leads_up(text: str, start: int, end: int) -> bool:
    """Whether a long reply's first paragraph only restates the question, or announces what follows."""
    opening = text[start : start + READ_OF_ITS_END].partition("\n")[0].rstrip()
    leads_up = opening.endswith((":", "：")) or speech.announces(opening)
    return leads_up and end - start >= SHORTEST_OUTLINED and not _DENIES.search(opening)


def _conclusion(text: str, start: int, end: int) -> list[Span]:
    """The first line that draws a conclusion with a figure in it."""
    found = _CONCLUDES.search(text, start, min(end, start + READ_OF_A_REPLY))
    return [clipped(text, found.span(1), SENTENCE)] if found else []


def _outline(text: str, start: int, end: int) -> list[Span]:
    """The first full point of its list, and the leading words of the points that are numbered on from it.

    Those name the other steps or choices. The leading words of any other point, such as "Purpose", would say nothing.
    """
    points = _POINT.finditer(text, start, min(end, start + READ_OF_A_REPLY))
    full = list(islice((point for point in points if _size(point["point"]) >= SHORTEST_FINDING), MOST_POINTS))
    if not full:
        return []
    spans = [clipped(text, full[0].span("point"), WHOLE_OUTCOME)]
    for last, point in pairwise(full):
        if not (last["number"] and point["lead"] and point["number"] == str(int(last["number"]) + 1)):
            break
        spans.append(point.span("lead"))
    return spans


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
