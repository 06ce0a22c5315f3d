"""One text to be reduced, and the two duties of every reducer: keep to the limit, and say what is missing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from ctxfold.reducers.query import Query
from ctxfold.text.tokens import Tokenizer

# Below this limit a full note would crowd out the text.
FULL_NOTE_FROM = 70
# The kind is told from the start, middle and end, so that telling it takes the same time at any size.
SAMPLE_CHARACTERS = 2400
SAMPLE_LINE_CHARACTERS = 300
ATTEMPTS = 5


@dataclass(frozen=True)
class Job:
    text: str
    tokens: int
    ref: str
    tokenizer: Tokenizer
    query: Query
    dispatch: Callable[[Job], str]
    warn: Callable[[str], None]
    depth: int = 0  # how many envelopes lie around the text
    is_whole: bool = True  # all that the call printed, line for line

    @cached_property
    def lines(self) -> list[str]:
        """Each ends with a line break. Only that breaks a line, so that numbers agree with an editor's."""
        return [line + "\n" for line in self.text.removesuffix("\n").split("\n")]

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

    def part(self, text: str, tokens: int, *, is_whole: bool = True) -> str:
        """A text inside this one, reduced by its own kind."""
        if self.tokenizer.fits(text, tokens):
            return text
        is_whole = is_whole and self.is_whole
        return self.dispatch(replace(self, text=text, tokens=tokens, depth=self.depth + 1, is_whole=is_whole))

    def note(self, left_out: int, total: int, unit: str, remark: str = "") -> str:
        if self.tokens < FULL_NOTE_FROM or unit == "characters":
            amount = f"{min(max(100 * left_out // max(total, 1), 1), 99)}%" if left_out else "0%"
            amount += f" of {total:,} {unit}" if self.tokens >= FULL_NOTE_FROM else ""
        else:
            amount = f"{left_out:,} of {total:,} {unit}"
        remark = f"; {remark}" if remark and self.tokens >= 2 * FULL_NOTE_FROM else ""
        return f"[{amount} left out{remark}; ref {self.ref}]"

    def within(self, write: Callable[[int], str | None], reserve: str = "") -> str | None:
        """What `write` makes of the room beside `reserve`. Parts need not add up, so it may be asked again for less."""
        room = self.tokens - self.tokenizer.count(reserve + "\n")
        for attempt in range(ATTEMPTS):
            if room <= 0 or (written := write(room)) is None:
                break
            if (excess := self.tokenizer.count(written) - self.tokens) <= 0:
                return written
            room -= excess + attempt * (2 + room // 20)
        return None
