"""Noting the values in what the user and the assistant say."""

from __future__ import annotations

from collections.abc import Collection

from ctxfold.folding.ledger import interest
from ctxfold.folding.ledger.changes import Changes
from ctxfold.folding.ledger.notes import RECORD, Note
from ctxfold.folding.ledger.phrases import lead_in
from ctxfold.folding.ledger.reading import SELF_EXPLAINING, Reading, clipped, is_position
from ctxfold.folding.ledger.unpinned import Unpinned
from ctxfold.history import Round, Voice
from ctxfold.reading.rounds import own_words
from ctxfold.text.sentences import sentences
from ctxfold.text.values import find_values

FEW_VALUES = 12  # a text with more is technical or pasted: its names are listed bare, and each value counts for less
LIST_ITEM_SLACK = 8  # characters beside its value up to which a line says nothing of its own


class Speech:
    def __init__(self) -> None:
        self._changes = Changes()
        self._unpinned = Unpinned()
        self._notes: dict[str, list[Note]] = {}  # by value

    def read(self, round_: Round, pinned: Collection[str], reading: Reading) -> None:
        command_in_text = any(not call.id for call in round_.calls)
        for entry in round_.entries:
            if entry.voice not in (Voice.USER, Voice.ASSISTANT) or not entry.message.text:
                continue
            by_user = entry.voice is Voice.USER
            text = clipped(
                self._unpinned.text(own_words(entry.message.text), pinned) if by_user else entry.message.text
            )
            source = reading.speaker(entry.ref, reading.wording.user if by_user else reading.wording.assistant)
            pieces = text.split("```")
            self._prose("\n".join(pieces[::2]), source, reading, by_user, in_passing=bool(round_.calls))
            blocks = pieces[1::2]
            for block in blocks[:-1] if command_in_text and not by_user else blocks:  # the last is read as a call
                reading.text(block, source, interest.WRITTEN)

    def keep_only(self, kept: set[Note]) -> None:
        notes = ((value, [note for note in notes if note in kept]) for value, notes in self._notes.items())
        self._notes = {value: remaining for value, remaining in notes if remaining}

    def _prose(self, text: str, source: Note, reading: Reading, by_user: bool, in_passing: bool) -> None:
        found = [(sentence, list(find_values(sentence))) for sentence in sentences(text)]
        crowded = sum(len(values) for _, values in found) > FEW_VALUES
        weight = interest.GIVEN if by_user and not crowded else interest.SAID
        banned = () if by_user else self._unpinned.values
        heading: Note | None = None
        for sentence, values in found:
            for replaced in self._changes.replaced_by(sentence, values):
                for note in self._notes.pop(replaced, ()):
                    note.superseded |= len(note.values) == 1 and note.root is not source
            if crowded or (in_passing and not by_user):
                names = (value.text for value in values if value.kind in SELF_EXPLAINING and value.text not in banned)
                reading.list_names(names, source, weight)
                values = [value for value in values if value.kind not in SELF_EXPLAINING]
            values = [value for value in values if by_user or not is_position(sentence, value)]
            bare = len(values) == 1 and len(sentence) - len(values[0].text) <= LIST_ITEM_SLACK
            for note in reading.phrases(sentence, values, heading if heading and bare else source, weight, banned):
                self._notes.setdefault(note.values[0], []).append(note)
            if not values and (label := lead_in(sentence)):
                heading = reading.add(Note(label, source, style=RECORD))
            elif not bare:
                heading = None
