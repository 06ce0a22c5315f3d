"""What planning asks of the cold layer, and the passages that it gets, as values."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ctxfold.history import Entry, Voice
from ctxfold.reading.voices import parts_of
from ctxfold.recall.passages import OWN_TEXT, ref_of, text_of, voice_of


@dataclass(frozen=True, slots=True)
class Lookup:
    """Asks for the passages that bear on a message and are not in view."""

    request: Entry
    cut: int  # the messages before this depth are folded
    shortened: Collection[int]  # entries that are sent, but not whole
    budget: int
    always: bool = False  # however well the past matches
    doubt: float = 0.0  # how much more evidence than usual it takes, in log-odds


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
    def voice(self) -> Voice:
        """What an agent added to a user's message is not the user's."""
        voice = voice_of(self.entry, self.part)
        if voice is not Voice.USER or self.part != OWN_TEXT:
            return voice
        voices = [part.voice for part in parts_of(self.entry) if part.start < self.end and self.start < part.end]
        return voice if voice in voices or not voices else voices[0]

    @property
    def speaker(self) -> str:
        if self.entry.depth < 0:
            return "document"
        return "tool call" if self.part < 0 else self.voice.value

    @property
    def place(self) -> tuple[bool, int, bool, int, int]:
        """Sorts into reading order: documents first, and within a message its results, its text and its calls."""
        return self.entry.depth >= 0, self.entry.number, self.part <= OWN_TEXT, abs(self.part), self.start


@dataclass(frozen=True, slots=True)
class Recollection:
    """What a message may recall, before it is known how much room there is."""

    ranked: Sequence[Excerpt]  # the best first. Some are in view, for the case that a fold takes them out of it.
    most_tokens: int
    is_worth_a_fold: bool
    is_worth_the_record: bool  # that fold may also cut the record down
    turns: Sequence[Excerpt] = ()  # for an overview. Their first lines come before all else.
    surroundings: Collection[Excerpt] = ()  # those of `ranked` that are not worth sending by themselves
