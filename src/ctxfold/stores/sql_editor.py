"""Changes to several conversations of a SQL database, in one transaction."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from ctxfold.stores import sql_rows
from ctxfold.stores.base import Listing, Record
from ctxfold.stores.encoding import digest, dump_record, escape
from ctxfold.stores.sql_conversation import records_of
from ctxfold.stores.sql_rows import Head
from ctxfold.stores.sql_transaction import Transaction

if TYPE_CHECKING:
    from ctxfold.stores.sql import SqlStore


class SqlEditor:
    def __init__(self, store: SqlStore, db: Transaction) -> None:
        self._store, self._db = store, db
        self._revised: set[int] = set()

    def lock(self, namespace: str, conversation: str) -> Listing | None:
        db, key = self._db, digest(namespace, conversation)
        if owner := sql_rows.head_with_owner_locked(db, key).owner:
            db.run(f"SELECT 1 FROM {db.conversation_table} WHERE owner = ? {db.row_lock}", owner)
        return next(iter(sql_rows.listings(db, "key = ?", key)), None)

    def read(self, chat: Listing) -> list[Record]:
        return records_of(self._store, self._db, self._head(chat))

    def others_holding(self, chat: Listing, text: str) -> list[Listing]:
        head = self._head(chat)
        serials = set(self._db.chats_holding(head.owner, text) if head.owner else ()) - {head.serial}
        return [found for serial in sorted(serials) for found in sql_rows.listings(self._db, "serial = ?", serial)]

    def rewrite(self, chat: Listing, replaced: Mapping[int, Record], added: Sequence[Record]) -> None:
        db, head = self._db, self._revise(chat)
        for position, record in replaced.items():
            db.replace_record(head.serial, position, record["kind"], dump_record(record))
        sql_rows.add_records(db, head, added)
        shared = head.shared + len(added) * (head.shared == head.records)
        update = f"UPDATE {db.conversation_table} SET updated = ?, shared = ? WHERE serial = ?"
        db.run(update, sql_rows.dump_time(chat.updated), shared, head.serial)  # erasing keeps no chat from expiring

    def unindex(self, chat: Listing, entries: Collection[int], part: int | None) -> None:
        with self._store.decoding("its word index cannot be read"):
            self._unindex(self._revise(chat), entries, part)

    def delete(self, chat: Listing) -> None:
        with self._store.decoding("its word index cannot be read"):
            sql_rows.remove(self._db, self._revise(chat))

    def restore(self, chat: Listing, records: Sequence[Record]) -> int:
        db, key = self._db, digest(chat.namespace, chat.id)
        user = sql_rows.joined_user(db, chat.namespace, records)
        if not self._head(chat).serial:
            db.insert_conversation(key, escape(chat.namespace), escape(chat.id), sql_rows.dump_time(chat.created))
        head = sql_rows.head_of(db, key, lock=True)
        sql_rows.add_records(db, head, records)
        table = db.conversation_table
        db.run(f"UPDATE {table} SET updated = ? WHERE serial = ?", sql_rows.dump_time(chat.updated), head.serial)
        if user:
            is_taken = db.run(f"SELECT 1 FROM {table} WHERE owner = ? AND number = ?", user.serial, chat.number)
            sql_rows.enrol(db, head.serial, user, 0 if is_taken else chat.number)
        return self._head(chat).number

    def _unindex(self, head: Head, entries: Collection[int], part: int | None) -> None:
        db = self._db
        select = "SELECT position, entry, part FROM passages WHERE conversation = ?"
        rows = db.run(select, head.serial)
        db.clear_passages(head.serial, sorted(at for at, entry, of in rows if entry in entries and part in (None, of)))
        if head.owner and (shared := sql_rows.shared_passages(db, head, entries)):
            rows = db.run(f"{select} AND position >= ? AND position <= ?", head.owner, shared[0], shared[-1])
            db.clear_passages(head.owner, sorted({at for at, _, of in rows if part in (None, of)} & set(shared)))

    def _head(self, chat: Listing) -> Head:
        return sql_rows.head_of(self._db, digest(chat.namespace, chat.id))

    def _revise(self, chat: Listing) -> Head:
        head = self._head(chat)
        if (group := head.owner or head.serial) not in self._revised:
            self._revised.add(group)
            sql_rows.revise(self._db, head)
        return head
