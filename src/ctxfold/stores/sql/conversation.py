"""One conversation in a SQL database, and one user: their chats, and the index that those share."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ctxfold.stores.base import Chat, DeletedError, Passage, Postings, Record, StoredConversation, check_vectors
from ctxfold.stores.encoding import digest, index_key, load_records, unescape
from ctxfold.stores.sql import index, rows
from ctxfold.stores.sql.database import Database, Transaction
from ctxfold.stores.sql.rows import Head

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_UNSEEN = (0, 0)


class _OvertakenError(Exception):
    """Rolls back a write that another came before."""


class SqlConversation:
    def __init__(self, store: Database, namespace: str, conversation: str, key: str | None = None) -> None:
        self._store, self._namespace, self._id = store, namespace, conversation
        self.key = key or digest(namespace, conversation)
        self._seen = _UNSEEN  # the serial and the revision that this object last saw

    def read(self, after: int) -> list[Record]:
        with self.opened(write=False) as (db, head):
            return rows.records(db, head, after)

    def read_kinds(self, kinds: Sequence[str]) -> list[Record]:
        among = f"conversation = ? AND kind IN ({', '.join('?' * len(kinds))})"
        with self.opened(write=False) as (db, head):
            found = db.run(f"SELECT body FROM records WHERE {among} ORDER BY position", head.serial, *kinds)
            return load_records(body for (body,) in found)

    def append(self, after: int, records: Sequence[Record]) -> bool:
        seen = self._seen
        try:
            with self._store.transaction(write=True) as db:
                user = rows.joined_user(db, self._namespace, records)
                head = self._checked(rows.head_of(db, self.key, lock=True), seen)
                if records and not (head.serial or after):
                    head = rows.made_head(db, self.key, self._namespace, self._id)
                if after != head.records:
                    raise _OvertakenError
                if records:
                    rows.add_records(db, head, records)
                if user:
                    rows.enrol(db, head.serial, user)
        except _OvertakenError:
            return False
        self._seen = head.serial, head.revision  # only now is it committed
        return True

    def passages(self, after: int) -> list[Passage]:
        with self.opened(write=False) as (db, head):
            found = rows.select(db, "entry, part, start, stop, length", "passages", head, range(after, head.passages))
        return list(map(Passage._make, found))

    def add_passages(self, after: int, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> bool:
        with self.opened(write=True) as (db, head):
            if not head.serial or after != head.passages:
                return False
            index.add_passages(db, head, passages)
        return True

    def postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        with self.opened(write=False) as (db, head):
            return index.postings(db, head, terms, after) if terms else {}

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        import numpy as np

        with self.opened(write=False) as (db, head):
            count, width = _vector_shape(db, head.serial, index_key(model))
            if after >= count:
                return np.empty((0, width), np.float32)
            return db.select_vectors(head.serial, index_key(model), after).reshape(count - after, width)

    def add_vectors(self, model: str, after: int, vectors: NDArray[np.float32]) -> bool:
        key = index_key(model)
        with self.opened(write=True) as (db, head):
            count, width = _vector_shape(db, head.serial, key)
            if not head.serial or after != count:
                return False
            check_vectors(model, vectors, width)
            if len(vectors):
                db.insert_vectors(head.serial, key, after, vectors)
                db.run(
                    "INSERT INTO embedders VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (conversation, model) DO UPDATE SET vectors = excluded.vectors",
                    *(head.serial, key, after + len(vectors), vectors.shape[1]),
                )
        return True

    @contextmanager
    def opened(self, *, write: bool, with_owner: bool = False) -> Iterator[tuple[Transaction, Head]]:
        """A transaction, and the conversation's row in it. A writer has that locked, and on request its user's."""
        seen = self._seen  # read first, or another thread might see a conversation that is newer than our snapshot
        with self._store.transaction(write=write) as db, self._store.decoding():
            head = rows.head_with_owner_locked(db, self.key) if with_owner else rows.head_of(db, self.key, lock=write)
            yield db, self._checked(head, seen)

    def _checked(self, head: Head, seen: tuple[int, int]) -> Head:
        if (head.serial, head.revision) != seen:
            self._seen = head.serial, head.revision
            if seen != _UNSEEN:
                raise DeletedError(f"The conversation {self._id!r} was deleted, in whole or in part.")
        return head


class SqlUser:
    def __init__(self, store: Database, namespace: str, user: str) -> None:
        self.index = SqlConversation(store, namespace, user, rows.user_key(namespace, user))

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
            user = rows.head_of(db, self.index.key)
            if (head.owner, head.shared) != (user.serial, records.start):
                return False
            if passages:
                index.add_passages(db, user, passages)
            update = f"UPDATE {db.conversation_table} SET shared = ?, branch = ? WHERE serial = ?"
            db.run(update, records.stop, branch, head.serial)
        return True

    def sources(self, passages: Mapping[int, int]) -> dict[int, tuple[Passage, Record]]:
        with self.index.opened(write=False) as (db, user):
            select = "SELECT position, entry, part, start, stop, length FROM passages WHERE conversation = ?"
            found = db.run(f"{select} AND position IN ({_listed(list(passages))})", user.serial)
            wanted = {(passages[position], entry) for position, entry, *_ in found}
            bodies = db.run(
                f"WITH wanted (number, position) AS (VALUES {', '.join(map(str, wanted or [(0, 0)]))}) "
                f"SELECT wanted.number, wanted.position, (SELECT body FROM records WHERE position = wanted.position "
                f"AND conversation = (SELECT serial FROM {db.conversation_table} WHERE owner = ? "
                "AND number = wanted.number)) FROM wanted",
                user.serial,
            )
            records = {(number, at): load_records([body])[0] for number, at, body in bodies}
        return {at: (Passage(entry, *rest), records[passages[at], entry]) for at, entry, *rest in found}


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(f"{number:d}" for number in numbers) or "NULL"


def _vector_shape(db: Transaction, serial: int, model: str) -> tuple[int, int]:
    db.require_vectors()
    found = db.run("SELECT vectors, width FROM embedders WHERE conversation = ? AND model = ?", serial, model)
    return found[0] if found else (0, 0)
