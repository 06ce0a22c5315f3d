"""What is quoted of the assistant's words: whole sentences under their headings, without those that carry nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctxfold.history import Entry
from ctxfold.reading.filler import carries_nothing, offers_more_help
from ctxfold.reading.once import once
from ctxfold.reading.typed import spoken_spans
from ctxfold.selection.quotations import Span, clipped, size_of
from ctxfold.text.sentences import sentence_spans

# In bytes, so that a Chinese character counts as three letters.
LEAST_TELLING = 24  # "Done!" says too little of how a request ended
LONGEST_EMPTY = 110  # a longer courtesy or announcement also gives a reason
LONGEST_SENTENCE = 400
READ_OF_THE_END = 600  # characters

_FENCED = re.compile(r"^ *```[^`\n]*\n.*?(?:\n *```|\Z)", re.MULTILINE | re.DOTALL)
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
LEADS_UP = re.compile(r"#+ .*|.*[:：]\**|(?:\d+\. )?\*\*[^*]*\*\*|\|.*-\|")  # a heading, or the head of a list or table


@once
def question_in(entry: Entry) -> tuple[Span, ...]:
    """The last question that the reply asks, near its end."""
    text = entry.message.text
    return tuple(span for span in close_of(entry) if text[slice(*span)].rstrip("*_\"')”）").endswith(("?", "？")))[-1:]


@once
def close_of(entry: Entry) -> tuple[Span, ...]:
    """Its last sentences."""
    for start, end in spoken_spans(entry)[:1]:
        first = max(start, end - READ_OF_THE_END)
        return tuple(sentences_in(entry.message.text, first, end, with_code=False))[first > start :]
    return ()


@once
def opening_of(entry: Entry, length: int, beside_calls: bool) -> tuple[Span, ...]:
    """About `length` bytes. It runs on from its start, so no item loses its heading, and never ends at a heading."""
    text, size, ready = entry.message.text, 0, 0
    spans: list[Span] = []
    for start, end in spoken_spans(entry)[:1]:
        end = min(end, start + 2 * length + READ_OF_THE_END)
        for span in sentences_in(text, start, end, with_code=not beside_calls):
            sentence = text[slice(*span)]
            is_code = sentence.lstrip().startswith("```")
            if not is_code and _carries_nothing(sentence, may_announce=beside_calls or not spans):
                continue
            if size + size_of(sentence) > length and ready and size >= LEAST_TELLING:
                return tuple(spans[:ready])
            spans.append(clipped(text, span, max(length, LONGEST_SENTENCE)))
            size += size_of(sentence)
            ready = ready if LEADS_UP.fullmatch(sentence) else len(spans)
    return () if beside_calls and size < LEAST_TELLING else tuple(spans)


def sentences_in(text: str, start: int, end: int, *, with_code: bool) -> Iterator[Span]:
    """A block of code counts as one."""
    blocks = [block.span() for block in _FENCED.finditer(text, start, end)] if "```" in text else []
    for first, last in (*blocks, (end, end)):
        spans = ((start + a, start + b) for a, b in sentence_spans(text[start:first]))
        yield from (span for span in spans if not offers_more_help(text[slice(*span)]))
        if with_code and first < last:
            yield first, last
        start = last


def _carries_nothing(sentence: str, *, may_announce: bool) -> bool:
    if size_of(sentence) > LONGEST_EMPTY:
        return False
    if _COURTESY.search(sentence) and not any(map(str.isdigit, sentence)):
        return True
    return may_announce and (_ANNOUNCES.search(sentence) is not None or carries_nothing(sentence, ""))
