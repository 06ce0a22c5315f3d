"""One conversation in a SQL database."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ctxfold.stores import blocks, deadline, sql_rows
from ctxfold.stores.base import DeletedError, Passage, Postings, Record, check_vectors
from ctxfold.stores.encoding import digest, dump_record, escape, index_key, load_records
from ctxfold.stores.sql_rows import Head
from ctxfold.stores.sql_transaction import Transaction

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ctxfold.stores.sql import SqlStore

_UNSEEN = (0, 0)


class _OvertakenError(Exception):
    """Rolls back a write that another came before."""


class SqlConversation:
    def __init__(self, store: SqlStore, namespace: str, conversation: str, key: str | None = None) -> None:
        self._store = store
        self._namespace = namespace
        self._id = conversation
        self.key = key or digest(namespace, conversation)
        self._seen = _UNSEEN  # the serial and the revision that this object last saw

    def read(self, after: int) -> list[Record]:
        with self.opened(write=False) as (db, head):
            return records_of(self._store, db, head, after)

    def read_kinds(self, kinds: Sequence[str]) -> list[Record]:
        among = f"conversation = ? AND kind IN ({', '.join('?' * len(kinds))})"
        with self.opened(write=False) as (db, head):
            rows = db.run(f"SELECT body FROM records WHERE {among} ORDER BY position", head.serial, *kinds)
        with self._store.decoding("a record is not JSON"):
            return load_records(body for (body,) in rows)

    def append(self, after: int, records: Sequence[Record]) -> bool:
        bodies, seen = list(map(dump_record, records)), self._seen
        try:
            with self._store.transaction(write=True) as db:
                user = sql_rows.joined_user(db, self._namespace, records)
                head = self._checked(sql_rows.head_of(db, self.key, lock=True), seen)
                if records and not (head.serial or after):
                    now = sql_rows.dump_time(datetime.now(UTC))
                    db.insert_conversation(self.key, escape(self._namespace), escape(self._id), now)
                    head = sql_rows.head_of(db, self.key, lock=True)  # another writer may have made it just now
                if after != head.records:
                    raise _OvertakenError
                if records:
                    sql_rows.add_records(db, head, records, bodies)
                if user:
                    sql_rows.enrol(db, head.serial, user)
        except _OvertakenError:
            return False
        self._seen = head.serial, head.revision  # only now is it committed
        return True

    def passages(self, after: int) -> list[Passage]:
        with self.opened(write=False) as (db, head):
            columns = "entry, part, start, stop, length"
            rows = _rows(self._store, db, columns, "passages", head.serial, range(after, head.passages))
        return list(map(Passage._make, rows))

    def add_passages(self, after: int, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> bool:
        with self.opened(write=True) as (db, head), self._store.decoding("its word index cannot be read"):
            if not head.serial or after != head.passages:
                return False
            sql_rows.add_passages(db, head, passages)
        return True

    def postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        by_key = {index_key(term): term for term in terms}
        with self.opened(write=False) as (db, head), self._store.decoding("its word index cannot be read"):
            if not by_key or after >= head.passages:
                return {}
            pieces = db.select_postings(head.serial, list(by_key), range(after, head.passages))
            return blocks.unpack(((by_key[key], pairs) for key, pairs in pieces), after)

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        import numpy as np

        with self.opened(write=False) as (db, head):
            count, width = _vector_shape(db, head.serial, index_key(model))
            if after >= count:
                return np.empty((0, width), np.float32)
            with self._store.decoding("its vectors cannot be read"):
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

    def delete(self) -> bool:
        with deadline.shared_deadline():
            deleted = self._store.remove(self.key)
            self._seen = _UNSEEN
            self._store.scrub()  # even if nothing was there: an earlier deletion may have been cut short
        return deleted

    @contextmanager
    def opened(self, *, write: bool, with_owner: bool = False) -> Iterator[tuple[Transaction, Head]]:
        """A transaction, and the conversation's row in it. A writer has that locked, and on request its user's."""
        seen = self._seen  # read first, or another thread might see a conversation that is newer than our snapshot
        with self._store.transaction(write=write) as db:
            if with_owner:
                yield db, self._checked(sql_rows.head_with_owner_locked(db, self.key), seen)
            else:
                yield db, self._checked(sql_rows.head_of(db, self.key, lock=write), seen)

    def _checked(self, head: Head, seen: tuple[int, int]) -> Head:
        if (head.serial, head.revision) != seen:
            self._seen = head.serial, head.revision
            if seen != _UNSEEN:
                raise DeletedError(f"The conversation {self._id!r} was deleted, in whole or in part.")
        return head


def records_of(store: SqlStore, db: Transaction, head: Head, after: int = 0) -> list[Record]:
    rows = _rows(store, db, "body", "records", head.serial, range(after, head.records))
    with store.decoding("a record is not JSON"):
        return load_records(body for (body,) in rows)


def _rows(store: SqlStore, db: Transaction, columns: str, table: str, serial: int, positions: range) -> list[Any]:
    if not positions:
        return []
    rows = db.run(
        f"SELECT {columns} FROM {table} WHERE conversation = ? AND position >= ? AND position < ? ORDER BY position",
        *(serial, positions.start, positions.stop),
    )
    if len(rows) != len(positions):
        raise store.damaged(f"some of a conversation's {table} are missing")
    return rows


def _vector_shape(db: Transaction, serial: int, model: str) -> tuple[int, int]:
    db.require_vectors()
    rows = db.run("SELECT vectors, width FROM embedders WHERE conversation = ? AND model = ?", serial, model)
    return rows[0] if rows else (0, 0)
