"""The entries that an application or a model wrote of a user.

They are the documents of one conversation of that user. So they are indexed, exported and erased like the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from ctxfold.core.journal import Journal
from ctxfold.core.memory.sharing import Sharing
from ctxfold.errors import StoreError
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.formats.reader import reader_for
from ctxfold.history.log import Log
from ctxfold.history.records import Noted, Record
from ctxfold.stores.base import Store

Key = tuple[int, int]  # the number of a chat, and of a message in it


def entries_id(user: str) -> str:
    return f"ctxfold-memory:{user}"


def key_of(ref: str) -> Key:
    """(3, 12) for c3.m12, and for a result of it."""
    chat, number, *_ = ref.split(".")
    return int(chat[1:]), int(number[1:])


class Entries:
    """As they stood at one moment. `chat` is the number of their conversation."""

    def __init__(self, chat: int = 0, log: Log | None = None) -> None:
        stored = [log.stored_form(number) for number in log.documents] if log else []
        self.chat, self.all = chat, {note.number: note for note in stored if isinstance(note, Noted)}
        self.replaced = {old: note.number for note in self.all.values() for old in note.replaces}
        self.voided = {number for number, note in self.all.items() if note.text == FORGOTTEN}
        batches = log.studied if log else []
        self.studied = {chat: number for batch in batches for chat, number in batch.through.items()}
        self._cited = {key_of(ref) for batch in batches for ref in batch.cited}

    def sources(self, number: int) -> list[Key]:
        return [key_of(ref) for ref in self.all[number].sources]

    def void(self, is_gone: Callable[[Key], bool]) -> None:
        """Takes out the entries that draw on a message that is gone, or on such an entry."""
        for number in self.all:
            if any(key[1] in self.voided if key[0] == self.chat else is_gone(key) for key in self.sources(number)):
                self.voided.add(number)

    def orphans(self) -> set[Key]:
        """The messages that have lost all of their entries."""
        return self._cited - {key for number in self.all.keys() - self.voided for key in self.sources(number)}


def journal_of(store: Store, namespace: str, user: str, id: str) -> Journal:
    journal = Journal(store.conversation(namespace, id), reader_for(None), user)
    journal.catch_up()
    return journal


def write_to(store: Store, namespace: str, user: str, id: str, make: Callable[[Log], Sequence[Record]]) -> Log:
    """Adds records to one of a user's chats, and lets the others know. `make` runs again if someone wrote first."""
    journal = journal_of(store, namespace, user, id)
    while not journal.try_write(make(journal.log)):
        journal.catch_up()
    with suppress(StoreError):  # then the next chat to search does it
        if stored := store.user(namespace, user):
            Sharing(stored, journal.stored, journal.log).update()
    return journal.log
