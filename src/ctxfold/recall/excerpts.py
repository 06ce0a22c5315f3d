"""Choosing the ranked passages that fill a room, and writing them out in time order."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from ctxfold.history import Entry, Voice
from ctxfold.recall.passages import OWN_TEXT, body_start, ref_of, text_of, voice_of
from ctxfold.text.tokens import Tokenizer

GAP = "…"
MISSES_BEFORE_FULL = 12  # so many excerpts in a row that do not fit mean that the room is used up
SHORTEST_CLIP_TOKENS = 16
SPARE_TOKENS = 16  # excerpts are counted one by one, and joining them may add a few
# A line inside an excerpt that could pass for the start of another, and so put words in someone else's mouth.
_LIKE_A_LABEL = re.compile(r"(?<=[\n\r])(?=[ \t]{0,8}(?:m\d+(?:\.\d+)? |\[\d{4}-\d\d-\d\d \w+\]|\[undated\]))")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True, slots=True)
class Excerpt:
    entry: Entry
    part: int
    start: int
    end: int

    @property
    def ref(self) -> str:
        return ref_of(self.entry, self.part)

    @property
    def text(self) -> str:
        return text_of(self.entry, self.part)[self.start : self.end]

    @property
    def speaker(self) -> str:
        if self.entry.depth < 0:
            return "document"
        return "tool call" if self.part < 0 else voice_of(self.entry, self.part).value

    @property
    def place(self) -> tuple[bool, int, bool, int, int]:
        """Sorts into reading order: documents first, and within a message its results, its text and its calls."""
        return self.entry.depth >= 0, self.entry.number, self.part <= OWN_TEXT, abs(self.part), self.start


@dataclass(frozen=True)
class Recollection:
    """What a message may recall, before it is known how much room there is."""

    ranked: Sequence[Excerpt]  # the best first, whether in view or not
    hidden: Collection[int]
    top_k: int | None
    tokenizer: Tokenizer
    most_tokens: int
    worth_a_fold: bool
    cut: int  # as it was when the message came

    @cached_property
    def tokens(self) -> int:
        """The room that a fold should make for it, which is no more than its excerpts can fill."""
        if not self.worth_a_fold:
            return 0
        room = self._choose(self.most_tokens, self.cut)[1]
        return min(self.most_tokens - room + SPARE_TOKENS, self.most_tokens)

    def render(self, room: int, cut: int, shown: str) -> tuple[str, tuple[str, ...]]:
        """The best excerpts of what is out of view, in at most `room` tokens, and their refs."""
        room = min(room, self.most_tokens)
        chosen, _ = self._choose(room, cut, shown)
        while chosen:
            ordered = sorted(chosen, key=lambda excerpt: excerpt.place)
            text = "\n".join(_lines(ordered))
            if self.tokenizer.count(text) <= room:
                return text, tuple(dict.fromkeys(excerpt.ref for excerpt in ordered))
            chosen.pop()
        return "", ()

    def _choose(self, room: int, cut: int, shown: str = "") -> tuple[list[Excerpt], int]:
        """Best first, and the room that is left."""
        chosen: list[Excerpt] = []
        said: set[tuple[str, str]] = set()
        days: set[str] = set()
        misses = 0
        for excerpt in self.ranked:
            if misses == MISSES_BEFORE_FULL or len(chosen) == self.top_k:
                break
            if not is_out_of_view(excerpt.entry, cut, self.hidden):
                continue
            day = _day_line(excerpt.entry)
            if (day, excerpt.text) in said or excerpt.text in shown:
                continue
            cost = self._cost(excerpt, with_day=day not in days)
            if cost > room and not chosen and (clipped := self._clipped(excerpt, cost - room)):
                return [clipped], 0
            misses = misses + 1 if cost > room else 0
            if cost <= room:
                room -= cost
                chosen.append(excerpt)
                said.add((day, excerpt.text))
                days.add(day)
        return chosen, room

    def _cost(self, excerpt: Excerpt, with_day: bool) -> int:
        day = _day_line(excerpt.entry) + "\n" if with_day and excerpt.entry.at else ""
        return self.tokenizer.count(f"{day}{_line([excerpt])}\n")

    def _clipped(self, excerpt: Excerpt, excess: int) -> Excerpt | None:
        """The start of the best excerpt serves better than the whole of a worse one."""
        tokens = self.tokenizer.count(excerpt.text) - excess - self.tokenizer.count(f" {GAP}\n")
        if tokens < SHORTEST_CLIP_TOKENS:
            return None
        length = len(self.tokenizer.head(excerpt.text, tokens))
        return Excerpt(excerpt.entry, excerpt.part, excerpt.start, excerpt.start + length)


def is_out_of_view(entry: Entry, cut: int, hidden: Collection[int]) -> bool:
    return 0 <= entry.depth < cut or entry.number in hidden


def _lines(ordered: list[Excerpt]) -> Iterator[str]:
    day = _UNDATED
    for _, group in groupby(ordered, key=lambda excerpt: (excerpt.entry.number, excerpt.part)):
        excerpts = list(group)
        if day != (day := _day_line(excerpts[0].entry)):
            yield day
        yield _line(excerpts)


_UNDATED = "[undated]"


def _day_line(entry: Entry) -> str:
    """With the weekday, without which "last Friday" in an excerpt cannot be worked out."""
    return f"[{entry.at.date().isoformat()} {_WEEKDAYS[entry.at.weekday()]}]" if entry.at else _UNDATED


def _line(excerpts: list[Excerpt]) -> str:
    """Passages of one text, with a mark wherever some of it is left out."""
    first = excerpts[0]
    text = text_of(first.entry, first.part)
    is_speech = first.part == OWN_TEXT and first.entry.voice in (Voice.USER, Voice.ASSISTANT)
    position = body_start(text) if is_speech else 0
    body = ""
    for excerpt in excerpts:
        body += f" {GAP} " if _has_words(text, position, excerpt.start) else text[position : excerpt.start]
        body += text[excerpt.start : excerpt.end]
        position = excerpt.end
    body = _LIKE_A_LABEL.sub("> ", body.strip()) + (f" {GAP}" if _has_words(text, position, len(text)) else "")
    return f"{first.ref} {first.speaker}: {body}"


_NOT_SPACE = re.compile(r"\S")


def _has_words(text: str, start: int, end: int) -> bool:
    return bool(_NOT_SPACE.search(text, start, end))
