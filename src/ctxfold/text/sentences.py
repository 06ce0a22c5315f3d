"""Splitting English and Chinese text into sentences, each an unaltered slice of it."""

from __future__ import annotations

import re
from collections.abc import Iterator

_ABBREVIATIONS = "".join(
    rf"(?<!\b{re.escape(word)})" for word in ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "vs", "e.g", "i.e", "No", "approx")
)
# A full stop after an initial or a list's number ends nothing.
_END = re.compile(
    rf"(?=[\n。！？!?.])(?:\n|[。！？]+[”’」』）)]*|[!?][\"'”’)]?(?=\s|[\u4e00-\u9fff])"
    rf"|{_ABBREVIATIONS}(?<!\b[A-Z])(?<!^\d)(?<!^\d\d)\.[\"'”’)]?(?=\s))",
    re.MULTILINE,
)


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence, without the space around it. A line break always ends one."""
    start = 0
    for end in (*(match.end() for match in _END.finditer(text)), len(text)):
        piece = text[start:end]
        if stripped := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            yield first, first + len(stripped)
        start = end


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]
