"""The store over a SQL database. SQLite and PostgreSQL share all of this, and fill in the abstract methods."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime

from ctxfold.errors import StoreError
from ctxfold.stores import deadline, sql_rows
from ctxfold.stores.base import Listing
from ctxfold.stores.encoding import digest, escape
from ctxfold.stores.sql_conversation import SqlConversation
from ctxfold.stores.sql_editor import SqlEditor
from ctxfold.stores.sql_transaction import UNREADABLE, Transaction
from ctxfold.stores.sql_user import SqlUser


class SqlStore(ABC):
    name: str  # for messages

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Transaction]:
        """Commits at the end, and turns every failure into a StoreError. A reader sees one snapshot."""

    @abstractmethod
    def scrub(self) -> None:
        """Clear away what deleted rows have left on the disk, as far as the database lets us."""

    @abstractmethod
    def close(self) -> None: ...

    def conversation(self, namespace: str, conversation: str) -> SqlConversation:
        return SqlConversation(self, namespace, conversation)

    def user(self, namespace: str, user: str) -> SqlUser:
        return SqlUser(self, namespace, user)

    def conversations(self, namespace: str | None = None, user: str | None = None) -> list[Listing]:
        if user is None:
            return self._listings("TRUE") if namespace is None else self._listings("namespace = ?", escape(namespace))
        owners = "owner IN (SELECT serial FROM conversations WHERE is_user AND {} = ?)"
        if namespace is None:
            return self._listings(owners.format("id"), escape(user))
        return self._listings(owners.format("key"), sql_rows.user_key(namespace, user))

    def listing(self, namespace: str, conversation: str) -> Listing | None:
        return next(iter(self._listings("key = ?", digest(namespace, conversation))), None)

    def users_chats(self, before: datetime) -> list[Listing]:
        return self._listings("owner IS NOT NULL AND updated < ?", sql_rows.dump_time(before))

    @contextmanager
    def editing(self) -> Iterator[SqlEditor]:
        with self.transaction(write=True) as db:
            yield SqlEditor(self, db)

    def delete_user(self, namespace: str, user: str) -> list[Listing]:
        with deadline.shared_deadline():
            with self.transaction(write=True) as db:
                owner = sql_rows.head_of(db, sql_rows.user_key(namespace, user), lock=True).serial
                chats = sql_rows.listings(db, "owner = ?", owner)
                db.run(f"DELETE FROM {db.conversation_table} WHERE serial = ?", owner)  # the chats go by cascade
            self.scrub()
        return chats

    def prune(self, before: datetime) -> int:
        limit = sql_rows.dump_time(before)
        with self.transaction(write=False) as db:
            old = db.run("SELECT key FROM conversations WHERE updated < ? AND NOT is_user", limit)
        # One transaction each, so that other writers get their turns.
        deleted = sum(self.remove(key, before=limit) for (key,) in old)
        if deleted:
            self.scrub()
        return deleted

    def ping(self) -> None:
        with deadline.shared_deadline(deadline.PING_SECONDS), self.transaction(write=True) as db:
            db.run("SELECT 1 FROM conversations LIMIT 1")

    def remove(self, key: str, before: str | None = None) -> bool:
        """Delete a conversation. With `before`, only if it was last written to before that time."""
        with self.transaction(write=True) as db, self.decoding("its word index cannot be read"):
            head = sql_rows.head_with_owner_locked(db, key)
            if not head.serial or (before and not sql_rows.listings(db, "key = ? AND updated < ?", key, before)):
                return False
            sql_rows.revise(db, head)
            sql_rows.remove(db, head)
        return True

    def check_version(self, version: int, known: int) -> None:
        if version > known:
            raise StoreError(
                f"{self.name} was written by a newer ctxfold: its format is {version}, "
                f"and this version reads up to {known}. Upgrade ctxfold to open it."
            )

    def damaged(self, cause: object) -> StoreError:
        return StoreError(f"{self.name} is damaged ({cause}). Restore it from a backup, or start a new store.")

    @contextmanager
    def decoding(self, cause: str) -> Iterator[None]:
        """Report a failure to decode stored data as damage."""
        try:
            yield
        except UNREADABLE as error:
            raise self.damaged(cause) from error

    def _listings(self, condition: str, *parameters: object) -> list[Listing]:
        with self.transaction(write=False) as db, self.decoding("its list of conversations cannot be read"):
            return sql_rows.listings(db, condition, *parameters)
