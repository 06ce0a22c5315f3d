"""What a record is made of: slices of the texts in messages. Nothing else can get into it, so it says nothing false."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from ctxfold.history import Entry
from ctxfold.reading.outcome import Outcome
from ctxfold.text.values import Value, find_values

Span = tuple[int, int]

_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_PAUSE = re.compile(r".*(?:[，；、。,;:]|\w(?=\s))", re.DOTALL)


class Kind(Enum):
    SPEECH = auto()
    CALL = auto()
    RESULT = auto()
    DIGEST = auto()  # a model's, in place of a result


@dataclass(eq=False, slots=True)
class Source:
    """One text that a line of the record quotes from."""

    kind: Kind
    entry: Entry
    ref: str
    text: str
    name: str = ""  # of the speaker or the tool
    order: int = 0  # among the lines of its entry
    extent: Sequence[Span] = ()  # what could be quoted of the text, if not all of it
    unmarked: Sequence[Span] = ()  # the lines that a person typed; all others are marked as quoted
    attachments: tuple[str, ...] = ()
    call: Source | None = None  # of a result; the two share a line
    outcome: Outcome | None = None
    tokens: dict[Span, int] = field(default_factory=dict)  # a cache

    @property
    def line(self) -> Source:
        return self.call or self


@dataclass(eq=False, slots=True)
class Quote:
    """Slices of one source that are shown together or not at all."""

    source: Source
    spans: Sequence[Span]
    worth: float = 0.0  # apart from its values
    values: Sequence[Value] = ()
    needs: Sequence[Quote] = ()  # without these it would mislead

    @property
    def length(self) -> int:
        length = 0
        for start, end in self.spans:  # three times as fast as sum(), and asked for very often
            length += end - start
        return length


def quote_of(source: Source, spans: Sequence[Span], worth: float = 0.0, needs: Sequence[Quote] = ()) -> Quote:
    values = [value for start, end in spans for value in find_values(source.text[start:end])]
    return Quote(source, spans, worth, values, needs)


def lines_in(text: str, start: int = 0, end: int | None = None) -> Iterator[Span]:
    """The lines that are not blank, without the space around them."""
    return (line.span() for line in _LINE.finditer(text, start, len(text) if end is None else end))


def clipped(text: str, span: Span, length: int) -> Span:
    """The start of the span, to a pause within about `length` letters. A Chinese character counts as three."""
    start, end = span
    head = text[start : min(end, start + length)]
    if not head.isascii():
        length = length * len(head) // len(head.encode(errors="replace"))
    if end - start <= length * 1.2:
        return span
    pause = _PAUSE.match(text, start + length // 2, start + length + 1)
    return start, pause.end() if pause else start + length
