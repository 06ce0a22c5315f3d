"""What can be quoted of the user's messages, and the sentences of any prose."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ctxfold.folding.record.quotes import Kind, Quote, Source, Span, clipped, lines_in, quote_of
from ctxfold.history import Entry
from ctxfold.reading.filler import carries_nothing, offers_more_help
from ctxfold.reading.once import once
from ctxfold.reading.typed import spoken_spans, typed_lines, typed_sentences
from ctxfold.text.sentences import sentence_spans

# In characters. Longer keeps more of one message, shorter keeps more messages.
WHOLE_MESSAGE, WHOLE_INSTRUCTION = 1000, 240
OPENING, CLOSE, OUTCOME, SENTENCE, HEADING = 280, 160, 90, 320, 50
LONGEST_ANNOUNCEMENT, LONGEST_COURTESY = 50, 110
READ_OF_A_REPLY, READ_OF_ITS_END = 3000, 600

# Against the worth of an exact value that came up again, which is about 1.
SENTENCE_WORTH = 1.0  # of the first sentence of a report; later ones have less and less

_SPEAKER = re.compile(r"\[[^\]\n]{1,30}\]|[^\W\d][\w .'-]{0,24}[:：]")
_FENCED = re.compile(r"^ *```[^`\n]*\n(.*?)(?:\n *```|\Z)", re.MULTILINE | re.DOTALL)
_LAYOUT = re.compile(r"#+ |[-=*_|: ]+$")  # a heading or a rule
_ITEM = re.compile(r"(?P<indent>[ \t]*)(?:(?P<number>\d\d?)(?:[.)] |、)|[-*•] )")
_HEADING = re.compile(r"#+ .*|\*\*[^*]+\*\*[:：]?|.{1,59}[:：]")
_COURTESY = re.compile(
    r"\b(?:you're (?:\w+ )?(?:welcome|right)|(?:happy|glad) (?:to|that)|can (?:\w+ )?(?:help|assist) you|great to hear"
    r"|(?:good|great) (?:catch|question|point)|thank you for|apologi[sz]e for)\b|不客气|很高兴|感谢您|好问题",
    re.I,
)
_ANNOUNCES = re.compile(
    r"\b(?:let me|let's|I(?:'ll| will| need to| should)|I'm going to)\b|^(?:\w+: )?(?:now|next)\b"
    r"|让我|我来|我先|我将|接下来",
    re.I,
)


@once
def source_of(entry: Entry) -> Source:
    message = entry.message
    return Source(
        Kind.SPEECH,
        entry,
        entry.ref,
        message.text,
        message.speaker,
        extent=spoken_spans(entry),
        unmarked=typed_lines(entry) if message.role == "user" and "\n" in message.text else (),
        attachments=message.attachments,
    )


def all_of(entry: Entry) -> Quote:
    return Quote(source_of(entry), spoken_spans(entry))


@once
def words_of(entry: Entry) -> Quote:
    """A user's message whole, or if it is long its opening and its close."""
    whole = all_of(entry)
    if whole.length <= WHOLE_MESSAGE:
        return whole
    text, spoken = entry.message.text, spoken_spans(entry)
    sentences = typed_sentences(entry)
    first = clipped(text, next(lines_in(text, *spoken[0])), OUTCOME)
    spans = [first, *_leading(text, sentences, OPENING), *_leading(text, sentences[::-1], CLOSE)]
    return Quote(whole.source, spans)


@once
def typed_of(entry: Entry) -> Quote:
    """All that was typed in a user's message."""
    brief = words_of(entry)
    return brief if brief.spans is spoken_spans(entry) else Quote(brief.source, typed_lines(entry), needs=[brief])


def instruction_of(entry: Entry, sentence: Span) -> Quote:
    """A short message whole, else this sentence, after who said it and after what was typed above a paste."""
    whole = all_of(entry)
    if whole.length <= WHOLE_INSTRUCTION:
        return whole
    text, start = entry.message.text, whole.spans[0][0]
    spans = [clipped(text, sentence, WHOLE_MESSAGE)]
    if speaker := _SPEAKER.match(text, start):
        spans.append(speaker.span())
    if text.find("\n", start, spans[0][0]) >= 0:
        spans.append(clipped(text, next(lines_in(text, start)), OUTCOME))
    return Quote(whole.source, spans)


def pasted_lines(entry: Entry) -> Iterator[Quote]:
    """The lines of a long message that hold exact values."""
    brief = words_of(entry)
    if brief.spans is not spoken_spans(entry):
        text, (start, end) = entry.message.text, spoken_spans(entry)[0]
        for line in lines_in(text, start, min(end, start + READ_OF_A_REPLY)):
            if (quote := quote_of(brief.source, [clipped(text, line, SENTENCE)], needs=[brief])).values:
                yield quote


def sentences_of(source: Source, worth: float, needs: Sequence[Quote] = ()) -> Iterator[Quote]:
    """The sentences of a text's opening and close. Earlier ones are worth more."""
    text = source.text
    for start, end in source.extent or [(0, len(text))]:
        spans = list(prose_sentences(text, start, min(end, start + READ_OF_A_REPLY)))
        if end - start > READ_OF_A_REPLY:
            spans[-1:] = list(prose_sentences(text, max(end - READ_OF_ITS_END, start + READ_OF_A_REPLY), end))[1:]
        seen: set[str] = set()
        for span in spans:
            sentence = text[slice(*span)]
            if sentence in seen or is_preamble(sentence):
                continue
            seen.add(sentence)
            length = min(len(sentence.encode(errors="replace")) / OUTCOME, 1.5)  # or the shortest would always win
            own = 0.0 if sentence.endswith((":", "：")) else worth * length / len(seen) ** 1.5
            if (quote := quote_of(source, [clipped(text, span, SENTENCE)], own, needs)).values or own:
                quote.spans = [*quote.spans, *headings_over(text, span[0])]
                yield quote


def headings_over(text: str, place: int) -> Iterator[Span]:
    """The items or the heading that a list's item stands under. Alone, it would seem to belong to an earlier one."""
    end, level = text.rfind("\n", 0, place) + 1, None
    if own := _ITEM.match(text, end):
        level = _level(own)
    while level is not None and end > max(place - READ_OF_A_REPLY, 0):
        start = text.rfind("\n", 0, end - 1) + 1
        line, item, end = next(lines_in(text, start, end), None), _ITEM.match(text, start), start
        if line and item and _level(item) < level:
            level = _level(item)
            yield clipped(text, line, HEADING)
        elif line and not item and line[0] == start:
            if _HEADING.fullmatch(text, *line):
                yield clipped(text, line, HEADING)
            return


def _level(item: re.Match[str]) -> tuple[int, bool]:
    """Dashes under a number are often not indented."""
    return len(item["indent"]), not item["number"]


def code_blocks(text: str, start: int, end: int) -> list[Span]:
    return [block.span(1) for block in _FENCED.finditer(text, start, end)] if "```" in text else []


def prose_sentences(text: str, start: int, end: int) -> Iterator[Span]:
    """Without code, headings, rules and offers of more help."""
    fenced = [block.span() for block in _FENCED.finditer(text, start, end)] if "```" in text else []
    for last, following in (*fenced, (end, end)):
        for a, b in sentence_spans(text[start:last]):
            if not _LAYOUT.match(text, start + a, start + b) and not offers_more_help(text[start + a : start + b]):
                yield start + a, start + b
        start = following


def announces(sentence: str) -> bool:
    return _ANNOUNCES.search(sentence) is not None


def is_preamble(sentence: str) -> bool:
    """Whether it is a courtesy, a bare acknowledgement, or a brief word on what comes next."""
    size = len(sentence.encode(errors="replace"))
    if size < LONGEST_COURTESY and _COURTESY.search(sentence) and not any(map(str.isdigit, sentence)):
        return True
    return size < LONGEST_ANNOUNCEMENT and (carries_nothing(sentence, "") or announces(sentence))


def _leading(text: str, sentences: Sequence[Span], length: int) -> Iterator[Span]:
    """The first sentence, and the next ones while they are within the length."""
    for index, span in enumerate(sentences):
        if (length := length - (span[1] - span[0])) < 0 and index:
            return
        yield clipped(text, span, SENTENCE)
