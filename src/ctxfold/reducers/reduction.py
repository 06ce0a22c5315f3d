"""What a reducer is given: the text, its limit and the query, with helpers for the limit and for the note."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from ctxfold.reducers.query import Query
from ctxfold.text.chunks import line_batches
from ctxfold.text.tokens import Tokenizer

# Limits in tokens, below which a longer note would crowd out the text.
COUNTS_FROM = 70
REMARKS_FROM = 140
# The kind is told from the start, middle and end, so that telling it takes the same time at any size.
SAMPLE_CHARACTERS = 2400
SAMPLE_LINE_CHARACTERS = 300
# A line takes some hundred bytes beside its text, so a text with more lines than both of these allow is not split.
MOST_LINES = 500_000
CHARACTERS_PER_LINE = 20
ATTEMPTS = 5  # at writing within the limit


@dataclass(frozen=True)
class Reduction:
    text: str
    tokens: int  # the limit
    ref: str
    tokenizer: Tokenizer
    query: Query
    dispatch: Callable[[Reduction], str]  # reduces a text by its kind
    warn: Callable[[str], None]
    depth: int = 0  # how many tags, fences or JSON strings the text stands in
    is_whole: bool = True  # all that the call printed, line for line
    removed_lines: int = 0  # as noise; the note counts them as left out

    @cached_property
    def lines(self) -> list[str]:
        """Each ends with "\\n". No other character breaks a line, so that line numbers agree with an editor's."""
        lines = [line + "\n" for batch in line_batches(self.text) for line in batch]
        if self.text.endswith("\n"):
            lines.pop()
        return lines

    @cached_property
    def has_too_many_lines(self) -> bool:
        return self.text.count("\n") > max(MOST_LINES, len(self.text) // CHARACTERS_PER_LINE)

    @cached_property
    def sample(self) -> list[str]:
        """Some of the lines that are not blank, in order."""
        text, size = self.text, SAMPLE_CHARACTERS
        if len(text) <= 3 * size:
            lines = text.split("\n")
        else:
            middle = len(text) // 2
            lines = text[:size].split("\n")
            lines += text[middle : middle + size].split("\n")[1:-1] + text[-size:].split("\n")[1:]
        return [line[:SAMPLE_LINE_CHARACTERS] for line in lines if line.strip()]

    def share(self, test: Callable[[str], object]) -> float:
        """The share of the sample's lines that pass the test."""
        return sum(map(bool, map(test, self.sample))) / max(len(self.sample), 1)

    def mostly(self, test: Callable[[str], object], share: float) -> bool:
        """Whether more than this share of the sample's lines pass the test. It stops as soon as that is known."""
        passes = int(share * len(self.sample)) + 1
        failures = len(self.sample) - passes
        for line in self.sample:
            if test(line):
                if (passes := passes - 1) == 0:
                    return True
            elif (failures := failures - 1) < 0:
                break
        return False

    def part(self, text: str, tokens: int, *, is_whole: bool = True) -> str:
        """A text inside this one, reduced by its own kind."""
        if self.tokenizer.fits(text, tokens):
            return text
        is_whole = is_whole and self.is_whole
        inner = replace(self, text=text, tokens=tokens, depth=self.depth + 1, is_whole=is_whole, removed_lines=0)
        return self.dispatch(inner)

    def note(self, left_out: int, total: int, unit: str, remark: str = "", *, short_remark: str = "") -> str:
        """`short_remark` stands in where the remark has no room, if the text would mislead without it."""
        if not self.ref:
            return ""
        if unit == "lines":
            left_out, total = left_out + self.removed_lines, total + self.removed_lines
        if self.tokens < COUNTS_FROM or unit == "characters":
            amount = f"{min(max(100 * left_out // max(total, 1), 1), 99)}%" if left_out else "0%"
            amount += f" of {total:,} {unit}" if self.tokens >= COUNTS_FROM else ""
        else:
            amount = f"{left_out:,} of {total:,} {unit}"
        remark = remark if self.tokens >= REMARKS_FROM else short_remark
        return f"[{amount} left out{remark and f'; {remark}'}; ref {self.ref}]"

    def within(self, write: Callable[[int], str | None], reserve: str = "") -> str | None:
        """Calls `write` with the tokens that `reserve` leaves, and again with fewer if the result is over the limit.

        That happens because a joined text can have more tokens than its parts.
        """
        room = self.tokens - self.tokenizer.count(reserve + "\n")
        for attempt in range(ATTEMPTS):
            if room <= 0 or (written := write(room)) is None:
                break
            if (excess := self.tokenizer.count(written) - self.tokens) <= 0:
                return written
            room -= excess + attempt * (2 + room // 20)
        return None
