"""Keeping a log in step with its stored copy, which other threads, processes and machines may write to as well."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from ctxfold.errors import StoreError
from ctxfold.formats.reader import reader_for
from ctxfold.history.log import Log, MessageReader
from ctxfold.history.records import Record, decode, encode
from ctxfold.stores.base import DeletedError, StoredConversation


class WriteConflictError(Exception):
    """Someone else wrote first, and nothing was stored. Catch up and decide again."""


class Journal:
    def __init__(self, stored: StoredConversation, reader: MessageReader) -> None:
        self.stored = stored
        self.log = Log(reader)
        self._seen = 0

    def catch_up(self) -> Log:
        """The log with all that anyone has stored. After a deletion it is a new object."""
        try:
            unread = self.stored.read(self._seen)
        except DeletedError:
            self.forget()
            unread = self.stored.read(0)
        if unread:
            try:
                self.log.apply(decode(unread))
            except (msgspec.ValidationError, KeyError) as error:
                self.forget()
                raise StoreError(f"the store holds a record that cannot be read: {error}") from None
            self._seen += len(unread)
        return self.log

    def write(self, records: Sequence[Record]) -> None:
        if not self.try_write(records):
            raise WriteConflictError

    def try_write(self, records: Sequence[Record]) -> bool:
        """Stores the records and applies them to the log. False if someone else wrote first."""
        if not records:
            return True
        try:
            if not self.stored.append(self._seen, [encode(record) for record in records]):
                return False
        except DeletedError:
            self.forget()
            return False
        self.log.apply(records)
        self._seen += len(records)
        return True

    def forget(self) -> None:
        """Empties the log, so that the next `catch_up` reads everything."""
        self.log, self._seen = Log(self.log.reader), 0


def read_log(stored: StoredConversation) -> Log:
    """The log of a stored conversation as it is now."""
    return Journal(stored, reader_for(None)).catch_up()
