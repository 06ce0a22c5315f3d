"""The entries that an application or a model wrote of a user.

They are the documents of one conversation of that user. So they are indexed, exported and erased like the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from ctxfold.core.journal import Journal
from ctxfold.core.memory.erasing import ENTRIES_PREFIX
from ctxfold.core.memory.sharing import Sharing
from ctxfold.errors import StoreError
from ctxfold.formats import digest
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.formats.reader import reader_for
from ctxfold.history.log import Log
from ctxfold.history.records import Noted, Record
from ctxfold.settings import Settings
from ctxfold.stores.base import Store

Key = tuple[int, int]  # the number of a chat, and of a message in it


def entries_id(user: str) -> str:
    return ENTRIES_PREFIX + user


def key_of(ref: str) -> Key:
    """(3, 12) for c3.m12, and for a result of it."""
    chat, number, *_ = ref.split(".")
    return int(chat[1:]), int(number[1:])


def new_entry(number: int, text: str, at: datetime | None) -> Noted:
    return Noted(number=number, digest=digest({"content": text}), text=text, at=at.isoformat() if at else None)


class Entries:
    """As they stood at one moment. `chat` is the number of their conversation."""

    def __init__(self, chat: int = 0, log: Log | None = None) -> None:
        stored = [log.stored_form(number) for number in log.documents] if log else []
        self.chat, self.all = chat, {note.number: note for note in stored if isinstance(note, Noted)}
        self.replaced = {old for note in self.all.values() for old in note.replaces}
        self.voided = {number for number, note in self.all.items() if note.text == FORGOTTEN}
        batches = [(key_of(ref), batch.cited) for batch in (log.studied if log else ()) for ref in batch.sources]
        self.studied = dict(sorted(last for last, _ in batches))  # for each chat, the last message that was read
        self._cited = {(chat, number) for (chat, _), cited in batches for number in cited}

    def cited_by(self, number: int) -> list[Key]:
        return [key_of(ref) for ref in self.all[number].sources[: self.all[number].cites]]

    def void(self, is_gone: Callable[[Key], bool]) -> None:
        """Takes out the entries that draw on a message that is gone, or on such an entry."""
        for number, note in self.all.items():
            if any(key[1] in self.voided if key[0] == self.chat else is_gone(key) for key in map(key_of, note.sources)):
                self.voided.add(number)

    def orphans(self) -> set[Key]:
        """The messages that a model cited, and that have no entry now."""
        standing = (self.all.keys() - self.voided) | self.replaced
        return self._cited.difference(*map(self.cited_by, standing))


def journal_of(store: Store, settings: Settings, id: str) -> Journal:
    journal = Journal(store.conversation(settings.namespace, id), reader_for(None), settings.user)
    journal.catch_up()
    return journal


def write_to(store: Store, settings: Settings, id: str, make: Callable[[Log], Sequence[Record]]) -> Log:
    """Adds records to one of a user's chats. `make` runs again if someone wrote first."""
    journal = journal_of(store, settings, id)
    while not journal.try_write(make(journal.log)):
        journal.catch_up()
    share(store, settings, journal)
    return journal.log


def share(store: Store, settings: Settings, journal: Journal) -> None:
    """Lets the user's other chats find what was written. If that fails, the next of them to search does it."""
    with suppress(StoreError):
        if stored := store.user(settings.namespace, settings.user or ""):
            Sharing(stored, journal.stored, journal.log).update()
