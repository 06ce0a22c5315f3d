"""The store over a SQL database, and changes to several of its conversations in one transaction."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime

from ctxfold.stores import deadline
from ctxfold.stores.base import Listing, Record
from ctxfold.stores.encoding import digest, dump_record, escape
from ctxfold.stores.sql import index, rows
from ctxfold.stores.sql.conversation import SqlConversation, SqlUser
from ctxfold.stores.sql.database import Database, Transaction
from ctxfold.stores.sql.rows import Head


class SqlStore(Database):
    def conversation(self, namespace: str, conversation: str) -> SqlConversation:
        return SqlConversation(self, namespace, conversation)

    def user(self, namespace: str, user: str) -> SqlUser:
        return SqlUser(self, namespace, user)

    def conversations(
        self, namespace: str | None = None, user: str | None = None, before: datetime | None = None
    ) -> list[Listing]:
        conditions: dict[str, str] = {"updated < ?": rows.dump_time(before)} if before else {}
        owners = "owner IN (SELECT serial FROM conversations WHERE is_user AND {} = ?)"
        if namespace is not None and user is not None:
            conditions[owners.format("key")] = rows.user_key(namespace, user)
        elif user is not None:
            conditions[owners.format("id")] = escape(user)
        elif namespace is not None:
            conditions["namespace = ?"] = escape(namespace)
        with self.transaction(write=False) as db, self.decoding():
            return rows.listings(db, " AND ".join(conditions) or "TRUE", *conditions.values())

    def listing(self, namespace: str, conversation: str) -> Listing | None:
        with self.transaction(write=False) as db, self.decoding():
            return next(iter(rows.listings(db, "key = ?", digest(namespace, conversation))), None)

    def forgotten(self, namespace: str, user: str | None) -> set[str]:
        with self.transaction(write=False) as db:
            return SqlEditor(self, db).forgotten(namespace, user)

    @contextmanager
    def editing(self) -> Iterator[SqlEditor]:
        with self.transaction(write=True) as db:
            yield SqlEditor(self, db)

    def ping(self) -> None:
        with deadline.shared_deadline(deadline.PING_SECONDS), self.transaction(write=True) as db:
            db.run("SELECT 1 FROM conversations LIMIT 1")


class SqlEditor:
    def __init__(self, store: Database, db: Transaction) -> None:
        self._store, self._db, self._table = store, db, db.conversation_table
        self._revised: set[int] = set()

    def lock(self, namespace: str, conversation: str) -> Listing | None:
        db, key = self._db, digest(namespace, conversation)
        if owner := rows.head_with_owner_locked(db, key).owner:
            db.run(f"SELECT 1 FROM {self._table} WHERE owner = ? {db.row_lock}", owner)
        return next(iter(rows.listings(db, "key = ?", key)), None)

    def read(self, chat: Listing) -> list[Record]:
        with self._store.decoding():
            return rows.records(self._db, self._head(chat))

    def holding(self, chat: Listing, text: str) -> list[Listing]:
        found = rows.listings(self._db, f"owner = ? AND {self._db.holds_text}", self._head(chat).owner or 0, text)
        return sorted(found, key=lambda listing: listing.number)

    def chat(self, namespace: str, user: str, number: int) -> Listing | None:
        owner = self._user(namespace, user).serial
        return next(iter(rows.listings(self._db, "owner = ? AND number = ?", owner, number)), None)

    def rewrite(self, chat: Listing, replaced: Mapping[int, Record], added: Sequence[Record]) -> None:
        db, head = self._db, self._revise(chat)
        for position, record in replaced.items():
            db.replace_record(head.serial, position, record["kind"], dump_record(record))
        rows.add_records(db, head, added, chat.updated)  # erasing keeps no chat from expiring
        if head.shared == head.records:
            db.run(f"UPDATE {self._table} SET shared = records WHERE serial = ?", head.serial)

    def unindex(self, chat: Listing, entries: Collection[int], part: int | None) -> None:
        db, head = self._db, self._revise(chat)
        select = "SELECT position, entry, part FROM passages WHERE conversation = ?"
        own = [at for at, entry, of in db.run(select, head.serial) if entry in entries and part in (None, of)]
        with self._store.decoding():
            index.clear(db, head, own)
            user = self._user(chat.namespace, chat.user) if chat.user else Head()
            if shared := index.shared_passages(db, user, head, entries):
                found = db.run(f"{select} AND position >= ? AND position <= ?", user.serial, shared[0], shared[-1])
                index.clear(db, user, sorted({at for at, _, of in found if part in (None, of)} & set(shared)))

    def delete(self, chat: Listing) -> None:
        """A user goes with their last chat and hash."""
        db, head = self._db, self._revise(chat)
        db.run(f"DELETE FROM {self._table} WHERE serial = ?", head.serial)  # the rest goes by cascade
        if chat.user:
            user = self._user(chat.namespace, chat.user)
            if user.records or db.run(f"SELECT 1 FROM {self._table} WHERE owner = ? LIMIT 1", user.serial):
                with self._store.decoding():
                    index.clear(db, user, index.shared_passages(db, user, head))
            else:
                self.delete_user(chat.namespace, chat.user)

    def delete_user(self, namespace: str, user: str) -> list[Listing]:
        owner = rows.head_of(self._db, rows.user_key(namespace, user), lock=True).serial
        chats = rows.listings(self._db, "owner = ?", owner)
        self._db.run(f"DELETE FROM {self._table} WHERE serial = ?", owner)  # the chats go by cascade
        return chats

    def keep_out(self, namespace: str, user: str | None, hashes: Collection[str]) -> None:
        if hashes:
            head = rows.user_row(self._db, namespace, user or "")
            rows.add_records(self._db, head, [{"kind": "forgotten", "last": 0, "texts": sorted(hashes)}])

    def forgotten(self, namespace: str, user: str | None) -> set[str]:
        with self._store.decoding():
            return {text for it in rows.records(self._db, self._user(namespace, user or "")) for text in it["texts"]}

    def restore(self, chat: Listing, records: Sequence[Record]) -> None:
        db, key = self._db, digest(chat.namespace, chat.id)
        user = rows.joined_user(db, chat.namespace, records)
        head = rows.made_head(db, key, chat.namespace, chat.id, chat.created)
        rows.add_records(db, head, records, chat.updated)
        if user:
            is_taken = db.run(f"SELECT 1 FROM {self._table} WHERE owner = ? AND number = ?", user.serial, chat.number)
            rows.enrol(db, head.serial, user, 0 if is_taken else chat.number)

    def _head(self, chat: Listing) -> Head:
        return rows.head_of(self._db, digest(chat.namespace, chat.id))

    def _user(self, namespace: str, user: str) -> Head:
        return rows.head_of(self._db, rows.user_key(namespace, user))

    def _revise(self, chat: Listing) -> Head:
        """Have all who hold the conversation open, or another chat of its user, read theirs again."""
        head = self._head(chat)
        if (group := head.owner or head.serial) not in self._revised:
            self._revised.add(group)
            update = f"UPDATE {self._table} SET revision = revision + 1 WHERE serial = ? OR owner = ?"
            self._db.run(update, group, group)
        return head
