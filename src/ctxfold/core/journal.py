"""Keeping a log in step with its stored copy, which other threads, processes and machines may write to as well."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from ctxfold.errors import StoreError
from ctxfold.history.log import Log, MessageReader
from ctxfold.history.records import Record, decode, encode
from ctxfold.stores.base import DeletedError, StoredConversation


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

    def write(self, records: Sequence[Record]) -> bool:
        """False if someone else wrote first. Then nothing is stored: catch up and decide again."""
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
        self.log, self._seen = Log(self.log.reader), 0
