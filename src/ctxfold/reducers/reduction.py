"""What a reducer is given: the text, its limit and the query, with helpers for telling its kind and for the note."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from ctxfold.reducers.query import Query
from ctxfold.text.chunks import line_batches
from ctxfold.text.tokens import Tokenizer

# Shares of the lines, by which every kind is told.
SOME, MOST, NEARLY_ALL = 0.15, 0.5, 0.8
# The kind is told from so many characters of the start, middle and end, so that it takes the same time at any size.
SAMPLE = 2400
LINE = 400  # characters that a pattern reads of one line
# Under this limit in tokens, the note is short, and would otherwise crowd out the text.
FULL_NOTE_FROM = 100
# A line takes some hundred bytes beside its text, so a text with more lines than both of these allow is not split.
MOST_LINES = 500_000
CHARACTERS_PER_LINE = 20


@dataclass(frozen=True)
class Reduction:
    text: str
    tokens: int  # the limit
    ref: str  # empty if no note is wanted
    tokenizer: Tokenizer
    query: Query
    dispatch: Callable[[Reduction], str]  # reduces a text by its kind
    warn: Callable[[str], None]
    depth: int = 0  # how many tags, fences or JSON strings the text stands in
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
        text, middle = self.text, len(self.text) // 2
        if middle <= 2 * SAMPLE:
            lines = text.split("\n")
        else:
            lines = text[:SAMPLE].split("\n")
            lines += text[middle : middle + SAMPLE].split("\n")[1:-1] + text[-SAMPLE:].split("\n")[1:]
        return [line[:LINE] for line in lines if line.strip()]

    def has(self, share: float, test: Callable[[str], object]) -> bool:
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

    def part(self, text: str, tokens: int) -> str:
        """A text inside this one, reduced by its own kind."""
        if self.tokenizer.fits(text, tokens):
            return text
        return self.dispatch(replace(self, text=text, tokens=tokens, depth=self.depth + 1, removed_lines=0))

    def note(self, left_out: int, total: int, unit: str = "characters", remark: str = "", *, vital: str = "") -> str:
        """The line that leads a reduced text. `vital` stands in for a remark that has no room and must not be lost."""
        if not self.ref:
            return ""
        if unit == "lines":
            left_out, total = left_out + self.removed_lines, total + self.removed_lines
        amount = f"{min(max(100 * left_out // max(total, 1), 1), 99) if left_out > 0 else 0}%"
        if self.tokens < FULL_NOTE_FROM:
            remark = vital
        else:
            amount = f"{amount if unit == 'characters' else format(left_out, ',')} of {total:,} {unit}"
        return f"[{amount} left out{remark and f'; {remark}'}; ref {self.ref}]\n"

    def fitting(self, text: str) -> str | None:
        return text if self.tokenizer.fits(text, self.tokens) else None
