"""The quotes that have been chosen so far, and the room that is left."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ctxfold.folding.record.quotes import Kind, Quote, Source, Span
from ctxfold.history.records import Pinned
from ctxfold.text.tokens import Tokenizer

# What the marks around a quotation take, in tokens.
LABEL_TOKENS = {Kind.SPEECH: 5, Kind.CALL: 5, Kind.RESULT: 4, Kind.DIGEST: 10}
DATE_TOKENS, ATTACHMENT_TOKENS = 8, 12
SHORTEST_CUT_SPAN = 8  # characters; a shorter one is a bracket


class Selection:
    def __init__(self, room: int, tokenizer: Tokenizer, withdrawn: Sequence[Pinned]) -> None:
        """`withdrawn` are the detected pins that the caller has unpinned. They are never quoted."""
        self.room = room
        self.used = 0
        self.taken: dict[Quote, None] = {}
        self.spans: dict[Source, set[Span]] = {}
        self.tokens: dict[Source, int] = {}
        self._tokenizer, self._withdrawn = tokenizer, withdrawn
        self._days: set[object] = {None}

    def cost(self, quotes: Iterable[Quote]) -> int:
        """What these would add, with all that they need."""
        return sum(self._costs(self.missing(quotes)).values())

    def take(self, *quotes: Quote | None, within: float | None = None) -> bool:
        """All of them or none. `within` is a limit on the tokens used so far that is lower than the room."""
        new = self.missing(filter(None, quotes))
        costs = self._costs(new)
        if self.used + sum(costs.values()) > min(self.room, self.room if within is None else within):
            return False
        for quote in new:
            self.taken[quote] = None
            self.spans.setdefault(quote.source, set()).update(self._spans_of(quote))
            self._days.add(_day(quote.source))
        for source, cost in costs.items():
            self.tokens[source] = self.tokens.get(source, 0) + cost
            self.used += cost
        return True

    def missing(self, quotes: Iterable[Quote]) -> list[Quote]:
        """Those not yet taken, each after what it needs."""
        found: dict[Quote, None] = {}
        for quote in quotes:
            if quote not in self.taken and quote not in found:
                if quote.needs:
                    found.update(dict.fromkeys(self.missing(quote.needs)))
                found[quote] = None
        return list(found)

    def give_back(self, tokens: int) -> None:
        """Drops the quotes that were taken last, until about so many tokens are free."""
        quotes, limit = list(self.taken), self.used - tokens
        self.used, self.taken, self.spans, self.tokens, self._days = 0, {}, {}, {}, {None}
        for quote in quotes[:-1]:
            if not self.take(quote, within=limit):
                break

    def _costs(self, quotes: Sequence[Quote]) -> dict[Source, int]:
        costs: dict[Source, int] = {}
        days = set()
        for quote in quotes:
            source = quote.source
            had = self.spans.get(source)
            if source not in costs:
                costs[source] = 0 if had is not None else _label_tokens(source)
                if (day := _day(source)) not in self._days and day not in days:
                    days.add(day)
                    costs[source] += DATE_TOKENS
            for span in self._spans_of(quote):
                if not had or not any(start <= span[0] and span[1] <= end for start, end in had):
                    costs[source] += self._count(source, span)
        return costs

    def _count(self, source: Source, span: Span) -> int:
        if span not in source.tokens:
            text = source.text[slice(*span)]
            source.tokens[span] = self._tokenizer.count(text) + text.count("\n") + (len(text) >= SHORTEST_CUT_SPAN)
        return source.tokens[span]

    def _spans_of(self, quote: Quote) -> Sequence[Span]:
        source = quote.source
        if not self._withdrawn or source.kind is not Kind.SPEECH:
            return quote.spans
        pins = (pin.text for pin in self._withdrawn if source.entry.number <= pin.entry + 1)  # the reply may repeat it
        holes = [(at, at + len(text)) for text in pins if (at := source.text.find(text)) >= 0]
        return [part for span in quote.spans for part in _without(span, holes)] if holes else quote.spans


def _label_tokens(source: Source) -> int:
    return LABEL_TOKENS[source.kind] + len(source.name) // 6 + ATTACHMENT_TOKENS * len(source.attachments)


def _day(source: Source) -> object:
    return source.entry.at and source.entry.at.date()


def _without(span: Span, holes: Sequence[Span]) -> Iterator[Span]:
    start, end = span
    for first, last in (*sorted(holes), (end, end)):
        if start < min(first, end):
            yield start, min(first, end)
        start = max(start, last)
