"""Keeping a log in step with its stored copy, which other threads, processes and machines may write to as well."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from ctxfold.errors import ConfigError, StoreError
from ctxfold.formats.reader import reader_for
from ctxfold.history import Json
from ctxfold.history.log import Log, MessageReader
from ctxfold.history.records import Flagged, Joined, Record, decode, encode
from ctxfold.stores.base import DeletedError, StoredConversation

_COMPARED = 4  # records; enough to hold a message with its time of arrival


class WriteConflictError(Exception):
    """Someone else wrote first, and nothing was stored. Catch up and decide again."""


class Journal:
    def __init__(
        self, stored: StoredConversation, reader: MessageReader, user: str | None = None, *, is_private: bool = False
    ) -> None:
        """With a `user`, the first write makes the conversation theirs, and one that is another's is refused."""
        self._user, self._is_private = user, is_private
        self.stored = stored
        self.log = Log(reader)
        self._latest: list[Record] = []  # the last few that were seen

    def catch_up(self) -> Log:
        """The log with all that anyone has stored. After a deletion it is a new object."""
        try:
            unread = self.stored.read(self.log.length)
        except DeletedError:
            self.forget()
            unread = self.stored.read(0)
        if unread:
            try:
                self._note(_apply(self.log, unread))
            except StoreError:
                self.forget()
                raise
        if self._user and self.log.user not in (None, self._user):
            raise ConfigError(f"this conversation belongs to another user than {self._user!r}; give it another id")
        return self.log

    def join(self) -> None:
        """Makes the conversation its user's now, if it exists already."""
        if self._user and self.log.length and not self.log.user:
            self.write([Joined(user=self._user)])

    def write(self, records: Sequence[Record]) -> None:
        if not self.try_write(records):
            raise WriteConflictError

    def try_write(self, records: Sequence[Record]) -> bool:
        """Stores the records and applies them to the log. False if someone else wrote first."""
        if not records:
            return True
        is_joining = isinstance(records[0], Joined)
        if self._is_private and not self.log.private_from:
            records = [Flagged(state="private"), *records]
        if self._user and not self.log.user and not is_joining:
            records = [Joined(user=self._user), *records]
        try:
            if not self.stored.append(self.log.length, [encode(record) for record in records]):
                return False
        except DeletedError:
            self.forget()
            return False
        self.log.apply(records)
        self._note(records)
        return True

    def is_still_stored(self) -> bool:
        try:
            found = self.stored.read(self.log.length - len(self._latest))[: len(self._latest)]
        except DeletedError:
            return False
        return bool(found) and decoded(found) == self._latest

    def _note(self, records: Sequence[Record]) -> None:
        self._latest = [*self._latest, *records[-_COMPARED:]][-_COMPARED:]

    def forget(self) -> None:
        """Empties the log, so that the next `catch_up` reads everything."""
        self.log, self._latest = Log(self.log.reader), []


def read_log(stored: StoredConversation) -> Log:
    """The log of a stored conversation as it is now."""
    return Journal(stored, reader_for(None)).catch_up()


def log_of(stored: list[Json]) -> tuple[list[Record], Log]:
    """A whole journal as records, and the log that they make."""
    log = Log(reader_for(None))
    return _apply(log, stored), log


def decoded(stored: list[Json]) -> list[Record]:
    try:
        return decode(stored)
    except msgspec.ValidationError as error:
        raise StoreError(f"the store holds a record that cannot be read: {error}") from None


def _apply(log: Log, stored: list[Json]) -> list[Record]:
    try:
        log.apply(records := decoded(stored))
    except KeyError as error:
        raise StoreError(f"the store holds a record that cannot be read: {error}") from None
    return records
