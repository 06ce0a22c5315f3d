"""Changes to several conversations of a SQL database, in one transaction."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ctxfold.stores.base import Listing, Record
from ctxfold.stores.encoding import digest, dump_record, escape
from ctxfold.stores.sql import rows
from ctxfold.stores.sql.conversation import records_of
from ctxfold.stores.sql.database import Database, Transaction
from ctxfold.stores.sql.rows import Head


class SqlEditor:
    def __init__(self, store: Database, db: Transaction) -> None:
        self._store, self._db = store, db
        self._revised: set[int] = set()

    def lock(self, namespace: str, conversation: str) -> Listing | None:
        db, key = self._db, digest(namespace, conversation)
        if owner := rows.head_with_owner_locked(db, key).owner:
            db.run(f"SELECT 1 FROM {db.conversation_table} WHERE owner = ? {db.row_lock}", owner)
        return next(iter(rows.listings(db, "key = ?", key)), None)

    def read(self, chat: Listing) -> list[Record]:
        return records_of(self._store, self._db, self._head(chat))

    def holding(self, chat: Listing, text: str) -> list[Listing]:
        owner = self._head(chat).owner
        serials = sorted(self._db.chats_holding(owner, text)) if owner else []
        return [found for serial in serials for found in rows.listings(self._db, "serial = ?", serial)]

    def chat(self, namespace: str, user: str, number: int) -> Listing | None:
        owner = rows.head_of(self._db, rows.user_key(namespace, user)).serial
        return next(iter(rows.listings(self._db, "owner = ? AND number = ?", owner, number)), None)

    def rewrite(self, chat: Listing, replaced: Mapping[int, Record], added: Sequence[Record]) -> None:
        db, head = self._db, self._revise(chat)
        for position, record in replaced.items():
            db.replace_record(head.serial, position, record["kind"], dump_record(record))
        rows.add_records(db, head, added)
        shared = head.shared + len(added) * (head.shared == head.records)
        update = f"UPDATE {db.conversation_table} SET updated = ?, shared = ? WHERE serial = ?"
        db.run(update, rows.dump_time(chat.updated), shared, head.serial)  # erasing keeps no chat from expiring

    def unindex(self, chat: Listing, entries: Collection[int], part: int | None) -> None:
        db, head = self._db, self._revise(chat)
        select = "SELECT position, entry, part FROM passages WHERE conversation = ?"
        own = [at for at, entry, of in db.run(select, head.serial) if entry in entries and part in (None, of)]
        with self._store.decoding():
            db.clear_passages(head.serial, sorted(own))
            if head.owner and (shared := rows.shared_passages(db, head, entries)):
                found = db.run(f"{select} AND position >= ? AND position <= ?", head.owner, shared[0], shared[-1])
                db.clear_passages(head.owner, sorted({at for at, _, of in found if part in (None, of)} & set(shared)))

    def delete(self, chat: Listing) -> None:
        with self._store.decoding():
            rows.remove(self._db, self._revise(chat))

    def delete_user(self, namespace: str, user: str) -> list[Listing]:
        owner = rows.head_of(self._db, rows.user_key(namespace, user), lock=True).serial
        chats = rows.listings(self._db, "owner = ?", owner)
        self._db.run(f"DELETE FROM {self._db.conversation_table} WHERE serial = ?", owner)  # the chats go by cascade
        return chats

    def keep_out(self, namespace: str, user: str | None, hashes: Collection[str]) -> None:
        if hashes:
            head = rows.user_row(self._db, namespace, user or "")
            rows.add_records(self._db, head, [{"kind": "forgotten", "last": 0, "texts": sorted(hashes)}])

    def forgotten(self, namespace: str, user: str | None) -> set[str]:
        head = rows.head_of(self._db, rows.user_key(namespace, user or ""))
        return {text for record in records_of(self._store, self._db, head) for text in record["texts"]}

    def restore(self, chat: Listing, records: Sequence[Record]) -> int:
        db, key = self._db, digest(chat.namespace, chat.id)
        user = rows.joined_user(db, chat.namespace, records)
        if not self._head(chat).serial:
            db.insert_conversation(key, escape(chat.namespace), escape(chat.id), rows.dump_time(chat.created))
        head = rows.head_of(db, key, lock=True)
        rows.add_records(db, head, records)
        table = db.conversation_table
        db.run(f"UPDATE {table} SET updated = ? WHERE serial = ?", rows.dump_time(chat.updated), head.serial)
        if user:
            is_taken = db.run(f"SELECT 1 FROM {table} WHERE owner = ? AND number = ?", user.serial, chat.number)
            rows.enrol(db, head.serial, user, 0 if is_taken else chat.number)
        return self._head(chat).number

    def _head(self, chat: Listing) -> Head:
        return rows.head_of(self._db, digest(chat.namespace, chat.id))

    def _revise(self, chat: Listing) -> Head:
        head = self._head(chat)
        if (group := head.owner or head.serial) not in self._revised:
            self._revised.add(group)
            rows.revise(self._db, head)
        return head
