"""Collecting notes round by round, within a bound, and retiring those that a later one supersedes."""

from __future__ import annotations

from collections.abc import Collection

from ctxfold.folding.ledger.choice import Choice, rates
from ctxfold.folding.ledger.interest import Interest
from ctxfold.folding.ledger.notes import CALLS, Note
from ctxfold.folding.ledger.reading import Reading
from ctxfold.folding.ledger.speech import Speech
from ctxfold.folding.ledger.wording import Language
from ctxfold.folding.view import View
from ctxfold.history import Round, Voice
from ctxfold.reading.rounds import own_words

# Past MOST_NOTES the best KEPT_NOTES stay. That is more than the largest room holds, and bounds the cost of a render.
MOST_NOTES = 6500
KEPT_NOTES = 4500


class Ledger:
    def __init__(self) -> None:
        self._now = 0  # rounds absorbed
        self._order = 0
        self._notes: list[Note] = []  # parents first
        self._interest = Interest()
        self._language = Language()
        self._speech = Speech()
        self._files: dict[str, Note] = {}
        self._names: dict[str, Note] = {}
        self._latest: dict[tuple[str, str], Note] = {}

    def absorb(self, round_: Round, pinned: Collection[str]) -> None:
        """Takes in the next round. `pinned` are its sentences that are or were pins, and so not ours to repeat."""
        self._now += 1
        if round_.voice is Voice.USER:
            self._language.hear(own_words(round_.entries[0].message.text))
        reading = Reading(self._language.wording)
        self._speech.read(round_, pinned, reading)
        for output in round_.outputs:
            reading.call(output.call, output.ref, output)
        answered = {id(output.call) for output in round_.outputs}
        for call in round_.calls:
            if id(call) not in answered:
                reading.call(call, round_.entries[0].ref, None)
        self._file_away(reading, round_.start)
        if len(self._notes) > MOST_NOTES or len(self._interest) > 3 * MOST_NOTES:
            self._prune()

    def render(self, room: int, view: View) -> str:
        """The notes most likely to be needed, oldest first, in at most `room` tokens."""
        if room <= 0 or not self._notes:
            return ""
        return Choice(self._interest.scores(self._now), self._now, view).written(self._notes, room)

    def _file_away(self, reading: Reading, depth: int) -> None:
        self._interest.add(reading.sightings, self._now)
        for key, note in reading.latest:
            if earlier := self._latest.get(key):
                earlier.superseded = True
            self._latest[key] = note
        needed = {parent for _, parent in reading.names} | {note.parent for note in reading.notes}
        for note in reading.notes:
            if not (note.values or note.worth or note in needed):
                continue
            if note.parent and note.parent.style is CALLS:
                note.parent = file = self._files[note.parent.text]
                file.order = self._order = self._order + 1  # its line moves to where the file was last used
                file.newest = note if note.worth else file.newest
            if note.style is not CALLS or self._files.setdefault(note.text, note) is note:
                self._keep(note, depth)
        for name, parent in reading.names:
            if not (known := self._names.get(name)) or _moves(known, parent):
                if known:
                    known.superseded = True
                self._names[name] = note = Note(name, parent, (name,))
                self._keep(note, depth)

    def _keep(self, note: Note, depth: int) -> None:
        self._order += 1
        note.order, note.seen, note.depth = self._order, self._now, depth
        if note.parent:
            note.parent.has_children = True
        self._notes.append(note)

    def _prune(self) -> None:
        scores = self._interest.scores(self._now)
        kept: set[Note] = set()
        values: set[str] = set()
        for _, _, note in sorted(rates(self._notes, scores, self._now, set()), key=lambda rated: -rated[0]):
            if len(kept) >= KEPT_NOTES:
                break
            if note.worth or not values.issuperset(note.values):
                kept.update(note.lineage())
                values.update(note.values)
        self._notes = [note for note in self._notes if note in kept]
        self._interest.keep_only(values)
        self._files = {path: note for path, note in self._files.items() if note in kept}
        self._names = {name: note for name, note in self._names.items() if note in kept}
        self._latest = {key: note for key, note in self._latest.items() if note in kept}
        self._speech.keep_only(kept)


def _moves(name: Note, seen_under: Note) -> bool:
    """A name is noted once: where it was first seen, unless that is superseded or it turns up in a file."""
    return not name.current or (seen_under.root.style is CALLS and name.root.style is not CALLS)
