"""One user's chats in a SQL database, and the index that they share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ctxfold.stores import sql_rows
from ctxfold.stores.base import Chat, Passage, Record, StoredConversation
from ctxfold.stores.encoding import load_records, unescape
from ctxfold.stores.sql_conversation import SqlConversation

if TYPE_CHECKING:
    from ctxfold.stores.sql import SqlStore


class SqlUser:
    def __init__(self, store: SqlStore, namespace: str, user: str) -> None:
        self._store = store
        self.index = SqlConversation(store, namespace, user, sql_rows.user_key(namespace, user))

    def chats(self) -> list[Chat]:
        with self.index.opened(write=False) as (db, user):
            select = f"SELECT number, records, shared, branch FROM {db.conversation_table}"
            return list(map(Chat._make, db.run(f"{select} WHERE owner = ? ORDER BY number", user.serial)))

    def ids(self, numbers: Sequence[int]) -> dict[int, str]:
        with self.index.opened(write=False) as (db, user):
            select = f"SELECT number, id FROM conversations WHERE owner = ? AND number IN ({_listed(numbers)})"
            return {number: unescape(id) for number, id in db.run(select, user.serial)}

    def place_of(self, chat: StoredConversation) -> tuple[int, int]:
        assert isinstance(chat, SqlConversation)
        with chat.opened(write=False) as (_, head):
            return head.number, head.shared

    def share(
        self,
        chat: StoredConversation,
        records: range,
        branch: str,
        passages: Sequence[tuple[Passage, Mapping[str, int]]],
    ) -> bool:
        assert isinstance(chat, SqlConversation)
        with chat.opened(write=True, with_owner=True) as (db, head):
            user = sql_rows.head_of(db, self.index.key)
            if (head.owner, head.shared) != (user.serial, records.start):
                return False
            if passages:
                with self._store.decoding("its word index cannot be read"):
                    sql_rows.add_passages(db, user, passages)
            update = f"UPDATE {db.conversation_table} SET shared = ?, branch = ? WHERE serial = ?"
            db.run(update, records.stop, branch, head.serial)
        return True

    def sources(self, passages: Mapping[int, int]) -> dict[int, tuple[Passage, Record]]:
        with self.index.opened(write=False) as (db, user), self._store.decoding("a record cannot be read"):
            select = "SELECT position, entry, part, start, stop, length FROM passages WHERE conversation = ?"
            rows = db.run(f"{select} AND position IN ({_listed(list(passages))})", user.serial)
            wanted = {(passages[position], entry) for position, entry, *_ in rows}
            bodies = db.run(
                f"WITH wanted (number, position) AS (VALUES {', '.join(map(str, wanted or [(0, 0)]))}) "
                f"SELECT wanted.number, wanted.position, (SELECT body FROM records WHERE position = wanted.position "
                f"AND conversation = (SELECT serial FROM {db.conversation_table} WHERE owner = ? "
                "AND number = wanted.number)) FROM wanted",
                user.serial,
            )
            records = {(number, at): load_records([body])[0] for number, at, body in bodies if body}
        if len(records) != len(wanted):
            raise self._store.damaged("a user's index names records that are missing")
        return {at: (Passage(entry, *rest), records[passages[at], entry]) for at, entry, *rest in rows}


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(f"{number:d}" for number in numbers) or "NULL"
