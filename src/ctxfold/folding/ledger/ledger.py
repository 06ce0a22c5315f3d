"""Collecting notes round by round, within a bound, and retiring those that a later one supersedes."""

from __future__ import annotations

from collections.abc import Collection

from ctxfold.folding.ledger import interest
from ctxfold.folding.ledger.changes import Changes
from ctxfold.folding.ledger.choice import Choice, estimate, gain
from ctxfold.folding.ledger.notes import CALLS, Note
from ctxfold.folding.ledger.reading import Reading, clipped
from ctxfold.folding.ledger.wording import Language
from ctxfold.folding.view import View
from ctxfold.history import Entry, Round, Voice
from ctxfold.rounds import own_words
from ctxfold.text.sentences import sentences
from ctxfold.text.values import Kind, find_values

# Past MOST_NOTES the best KEPT_NOTES stay. That is more than the largest room holds, and bounds the cost of a render.
MOST_NOTES = 6000
KEPT_NOTES = 3500
MOST_PINNED_VALUES = 500


class Ledger:
    def __init__(self) -> None:
        self._now = 0  # rounds absorbed
        self._order = 0
        self._notes: list[Note] = []
        self._interest = interest.Interest()
        self._language = Language()
        self._changes = Changes()
        self._pinned: dict[str, None] = {}
        self._files: dict[str, Note] = {}
        self._names: dict[str, Note] = {}
        self._latest: dict[tuple[str, str], Note] = {}
        self._spoken: dict[str, list[Note]] = {}  # the phrases of the user and the assistant, by value

    def absorb(self, round_: Round, pinned: Collection[str]) -> None:
        """Takes in the next round. `pinned` are its sentences that are or were pins, and so not ours to repeat."""
        self._now += 1
        if round_.voice is Voice.USER:
            self._language.hear(own_words(round_.entries[0].message.text))
        reading = Reading(self._language.wording)
        for entry in round_.entries:
            if entry.voice in (Voice.USER, Voice.ASSISTANT):
                self._read_speech(entry, pinned, reading, has_command=any(not call.id for call in round_.calls))
        for output in round_.outputs:
            reading.call(output.call, output.ref, output)
        answered = {id(output.call) for output in round_.outputs}
        for call in round_.calls:
            if id(call) not in answered:
                reading.call(call, round_.entries[0].ref, None)
        self._file_away(reading)
        if len(self._notes) > MOST_NOTES or len(self._interest) > 2 * MOST_NOTES:
            self._prune()

    def render(self, room: int, view: View) -> str:
        """The notes most likely to be needed, oldest first, in at most `room` tokens."""
        if room <= 0:
            return ""
        choice = Choice(self._interest.scores(self._now), self._now, view)
        return choice.written([note for note in self._notes if note.current], room)

    def _read_speech(self, entry: Entry, pinned: Collection[str], reading: Reading, has_command: bool) -> None:
        by_user = entry.voice is Voice.USER
        text = clipped(own_words(entry.message.text) if by_user else entry.message.text)
        for pin in pinned:
            if pin in text:
                text = text.replace(pin, "\n")
                self._pinned |= {value.text: None for value in find_values(pin) if value.kind is not Kind.PATH}
        source = reading.speaker(entry.ref, reading.wording.user if by_user else reading.wording.assistant)
        pieces = text.split("```")
        for index, piece in enumerate(pieces):
            if index % 2 == 0:
                self._read_prose(piece, source, by_user, reading)
            elif by_user or not (has_command and index == len(pieces) - 2):  # that one is read as a call
                reading.text(piece, source, interest.WRITTEN)

    def _read_prose(self, text: str, source: Note, by_user: bool, reading: Reading) -> None:
        weight, banned = (interest.GIVEN, ()) if by_user else (interest.SAID, self._pinned)
        for sentence in sentences(text):
            if not (values := list(find_values(sentence))):
                continue
            for replaced in self._changes.replaced_by(sentence, values):
                for note in self._spoken.pop(replaced, ()):
                    note.superseded = note.superseded or (len(note.values) == 1 and note.parent is not source)
            first = len(reading.notes)
            reading.prose(sentence, values, source, weight, banned)
            for note in reading.notes[first:]:
                self._spoken.setdefault(note.values[0], []).append(note)

    def _file_away(self, reading: Reading) -> None:
        self._interest.add(reading.sightings, self._now)
        for key, note in reading.latest:
            if (earlier := self._latest.get(key)) and earlier.seen:
                earlier.superseded = True
            self._latest[key] = note
        for note in reading.notes:
            if note.style is CALLS:
                if (known := self._files.setdefault(note.text, note)) is not note:
                    self._order += 1
                    known.order = self._order
                    continue
            elif note.parent and note.parent.style is CALLS:
                note.parent = self._files[note.parent.text]
            self._keep(note)
        for note in reading.names:  # a name is noted once, where it was first seen
            if not ((known_name := self._names.get(note.text)) and known_name.current):
                self._names[note.text] = note
                self._keep(note)

    def _keep(self, note: Note) -> None:
        self._order += 1
        note.order, note.seen = self._order, self._now
        self._notes.append(note)

    def _prune(self) -> None:
        scores = self._interest.scores(self._now)
        current = [note for note in self._notes if note.current]
        kept: set[Note] = set()
        for note in sorted(current, key=lambda note: -gain(note, scores, self._now) / estimate(note)):
            if len(kept) >= KEPT_NOTES:
                break
            kept.update(note.lineage())
            for value in note.values:
                scores.pop(value, None)
        self._notes = [note for note in current if note in kept]
        self._interest.keep_only({value for note in self._notes for value in note.values})
        self._files = {path: note for path, note in self._files.items() if note in kept}
        self._names = {name: note for name, note in self._names.items() if note in kept}
        self._latest = {key: note for key, note in self._latest.items() if note in kept}
        spoken = ((value, [note for note in notes if note in kept]) for value, notes in self._spoken.items())
        self._spoken = {value: notes for value, notes in spoken if notes}
        self._pinned = dict.fromkeys(list(self._pinned)[-MOST_PINNED_VALUES:])
