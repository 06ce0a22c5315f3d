"""Splitting English and Chinese text into sentences, each an unaltered slice of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from ctxfold.text.chunks import chunk_spans
from ctxfold.text.tokens import Tokenizer

_ABBREVIATIONS = "".join(
    rf"(?<!\b{re.escape(word)})" for word in ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "vs", "e.g", "i.e", "No", "approx")
)
# A full stop after an initial or a list's number ends nothing.
_END = re.compile(
    rf"(?=[\n。！？!?.])(?:\n|[。！？]+[”’」』）)]*|[!?][\"'”’)]?(?=\s|[\u4e00-\u9fff])"
    rf"|{_ABBREVIATIONS}(?<!\b[A-Z])(?<!^\d)(?<!^\d\d)(?<! \.\.)\.[\"'”’)]?(?=\s))",
    re.MULTILINE,
)
_HEADING = re.compile(r"[-* ]*[^\W\d_]{2,12}(?:: |：)")
FULL_STOP = re.compile(r"[a-z)][.!?](?:\s|$)|[。！？]")


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence, without the space around it. A line break always ends one."""
    start = 0
    ends = (match.end() for span in chunk_spans(text, after="\n ") for match in _END.finditer(text, *span))
    for end in (*ends, len(text)):
        piece = text[start:end]
        if stripped := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            yield first, first + len(stripped)
        start = end


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]


def whole_sentences(text: str, tokens: int, tokenizer: Tokenizer) -> str:
    """As many of the first sentences as fit."""
    if tokenizer.fits(text, tokens):
        return text
    limit = len(tokenizer.head(text, tokens))
    ends = [end for _, end in sentence_spans(text) if end <= limit and text[end - 1] not in ":："]
    return next((text[:end] for end in reversed(ends) if tokenizer.fits(text[:end], tokens)), "")


def without_sentences(text: str, goes: Callable[[str], bool]) -> str:
    """The text without the sentences that `goes` accepts. A line keeps its heading, such as "Found: "."""
    lines = []
    for line in text.splitlines():
        spans = list(sentence_spans(line))
        starts = [0, *(start for start, _ in spans[1:]), len(line)]
        kept = (line[starts[i] : starts[i + 1]] for i, (start, end) in enumerate(spans) if not goes(line[start:end]))
        rest, heading = "".join(kept).rstrip(), _HEADING.match(line)
        lines.append(heading[0] + rest if rest and heading and not rest.startswith(heading[0]) else rest)
    return "\n".join(filter(None, lines))


def is_prose(text: str) -> bool:
    """Whether it opens with sentences, and not with code, a log or a table."""
    sample = text[:2000]
    ends = len(FULL_STOP.findall(sample))
    return ends > 1 and ends * 300 > len(sample) and sum(map(sample.count, "{};=\t")) < 2 * ends
