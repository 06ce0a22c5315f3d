"""Reading along the line a round at a time, and how far back that reading starts."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from ctxfold.history import Round
from ctxfold.history.log import Log
from ctxfold.reading.rounds import rounds_of

# The warm layer holds a few thousand tokens, and recent things win them. So only the last stretch of a very long line
# is read for it, which bounds a first fold and one after a restart. The rest is left to recall.
LEAST_READ, STEP = 80_000, 120_000  # tokens
OPENING = 8  # messages; they say what it is all about


def horizon(log: Log, depth: int) -> int:
    """Where a reading up to this depth starts. It moves in steps, and depends on nothing but the line."""
    total = log.tokens_through(log.line[depth - 1]) if depth else 0
    skipped = max(total - LEAST_READ, 0) // STEP * STEP
    return bisect_left(log.line, skipped, hi=depth, key=log.tokens_through)


class Progress:
    """How far along the line something has been read."""

    def __init__(self, start: int = 0, *, with_opening: bool = False) -> None:
        self._start = self._depth = start
        self._opening = min(start, OPENING) if with_opening else 0
        self._last = 0  # the number of the last entry that was read

    def leads_to(self, log: Log, start: int, depth: int) -> bool:
        """Whether reading on gives what a new reading from `start` to `depth` would."""
        on_course = start == self._start and self._depth <= depth
        return on_course and (not self._last or log.on_line(self._last))

    def advance(self, log: Log, depth: int) -> Iterator[tuple[Round, list[str]]]:
        """Each new round with the sentences of it that are, or were, pins."""
        opening = [] if self._last else rounds_of(log.entries(0, self._opening))
        for round_ in (*opening, *rounds_of(log.entries(self._depth, depth))):
            yield round_, [pin.text for entry in round_.entries for pin in log.pins_of(entry.number)]
            self._depth, self._last = max(round_.end, self._start), round_.entries[-1].number
