"""The store over a SQL database. SQLite and PostgreSQL share all of this, and fill in the abstract methods.

A conversation's row says how many records and passages it has. Every write locks that row and compares.
"""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from ctxfold.errors import StoreError
from ctxfold.stores import blocks, deadline
from ctxfold.stores.base import DeletedError, Listing, Passage, Postings, Record, check_vectors, count_messages
from ctxfold.stores.encoding import digest, dump_record, escape, index_key, index_keys, load_records, unescape

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

UNREADABLE = (TypeError, ValueError, IndexError, struct.error, msgspec.DecodeError)  # what decoding damaged data raises


class Transaction(ABC):
    conversation_table: str  # where a conversation's row is changed; it is read from `conversations`
    row_lock: str  # what a SELECT needs in order to keep other writers from the row

    @abstractmethod
    def run(self, statement: str, *parameters: object) -> list[Any]:
        """The rows that a statement gives. Its parameters are written as `?`."""

    @abstractmethod
    def insert_conversation(self, key: str, namespace: str, id: str, now: str) -> None:
        """Add its row. If another writer has just done so, lock that row."""

    @abstractmethod
    def insert_records(self, serial: int, first: int, records: Iterable[tuple[str, str]]) -> None:
        """Add records, each given as its kind and its JSON."""

    @abstractmethod
    def insert_passages(self, serial: int, first: int, passages: Sequence[tuple[Passage, blocks.Counts]]) -> None:
        """Add passages, and pack those that are due."""

    @abstractmethod
    def select_postings(self, serial: int, terms: Sequence[str], wanted: range) -> Iterable[tuple[str, bytes]]:
        """The terms' packed postings, oldest first. They may start before `wanted`, which runs to the last passage."""

    @abstractmethod
    def select_vectors(self, serial: int, model: str, first: int) -> NDArray[np.float32]:
        """The vectors from `first` on, of which there is at least one."""

    @abstractmethod
    def insert_vectors(self, serial: int, model: str, first: int, vectors: NDArray[np.float32]) -> None: ...

    @abstractmethod
    def require_vectors(self) -> None:
        """Raise if this database cannot keep vectors."""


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

    def conversations(self, namespace: str | None = None) -> list[Listing]:
        return self._listings("TRUE") if namespace is None else self._listings("namespace = ?", escape(namespace))

    def listing(self, namespace: str, conversation: str) -> Listing | None:
        return next(iter(self._listings("key = ?", digest(namespace, conversation))), None)

    def prune(self, before: datetime) -> int:
        limit = _dump_time(before)
        with self.transaction(write=False) as db:
            old = db.run("SELECT key FROM conversations WHERE updated < ?", limit)
        # One transaction each, so that other writers get their turns.
        deleted = sum(self.remove("key = ? AND updated < ?", key, limit) for (key,) in old)
        if deleted:
            self.scrub()
        return deleted

    def ping(self) -> None:
        with deadline.shared_deadline(deadline.PING_SECONDS), self.transaction(write=True) as db:
            db.run("SELECT 1 FROM conversations LIMIT 1")

    def remove(self, condition: str, *parameters: object) -> bool:
        with self.transaction(write=True) as db:
            found = db.run(f"SELECT serial FROM conversations WHERE {condition} {db.row_lock}", *parameters)
            for (serial,) in found:
                db.run(f"DELETE FROM {db.conversation_table} WHERE serial = ?", serial)  # the rest goes by cascade
        return bool(found)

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
        with self.transaction(write=False) as db:
            rows = db.run(
                f"SELECT namespace, id, messages, created, updated FROM conversations WHERE {condition} "
                "ORDER BY updated DESC, serial DESC",
                *parameters,
            )
        with self.decoding("its list of conversations cannot be read"):
            return [
                Listing(unescape(space), unescape(name), messages, _load_time(created), _load_time(updated))
                for space, name, messages, created, updated in rows
            ]


class _Head(NamedTuple):
    serial: int = 0  # never used twice, so it tells a conversation from a deleted one of its name; 0 if there is none
    records: int = 0
    passages: int = 0


class SqlConversation:
    def __init__(self, store: SqlStore, namespace: str, conversation: str) -> None:
        self._store = store
        self._namespace = namespace
        self._id = conversation
        self._key = digest(namespace, conversation)
        self._seen = 0  # the serial that this object last saw

    def read(self, after: int) -> list[Record]:
        with self._open(write=False) as (db, head):
            rows = self._rows(db, "body", "records", head.serial, range(after, head.records))
        with self._store.decoding("a record is not JSON"):
            return load_records(body for (body,) in rows)

    def append(self, after: int, records: Sequence[Record]) -> bool:
        bodies = [(record["kind"], dump_record(record)) for record in records]
        with self._open(write=True) as (db, head):
            if after != head.records or not records:
                return after == head.records
            now = _dump_time(datetime.now(UTC))
            if not head.serial:
                db.insert_conversation(self._key, escape(self._namespace), escape(self._id), now)
                if (head := self._head(db, write=True)).records:  # another writer has just made it
                    return False
            db.insert_records(head.serial, after, bodies)
            db.run(
                f"UPDATE {db.conversation_table} SET records = ?, messages = messages + ?, updated = ? "
                "WHERE serial = ?",
                *(after + len(records), count_messages(records), now, head.serial),
            )
        self._seen = head.serial  # only now is it committed
        return True

    def passages(self, after: int) -> list[Passage]:
        with self._open(write=False) as (db, head):
            columns = "entry, part, start, stop, length"
            rows = self._rows(db, columns, "passages", head.serial, range(after, head.passages))
        return list(map(Passage._make, rows))

    def add_passages(self, after: int, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> bool:
        keyed = [(passage, index_keys(counts)) for passage, counts in passages]
        with self._open(write=True) as (db, head), self._store.decoding("its word index cannot be read"):
            if not head.serial or after != head.passages:
                return False
            db.insert_passages(head.serial, after, keyed)
            db.run(f"UPDATE {db.conversation_table} SET passages = ? WHERE serial = ?", after + len(keyed), head.serial)
        return True

    def postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        by_key = {index_key(term): term for term in terms}
        with self._open(write=False) as (db, head), self._store.decoding("its word index cannot be read"):
            if not by_key or after >= head.passages:
                return {}
            pieces = db.select_postings(head.serial, list(by_key), range(after, head.passages))
            return blocks.unpack(((by_key[key], pairs) for key, pairs in pieces), after)

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        import numpy as np

        with self._open(write=False) as (db, head):
            count, width = _vector_shape(db, head.serial, index_key(model))
            if after >= count:
                return np.empty((0, width), np.float32)
            with self._store.decoding("its vectors cannot be read"):
                return db.select_vectors(head.serial, index_key(model), after).reshape(count - after, width)

    def add_vectors(self, model: str, after: int, vectors: NDArray[np.float32]) -> bool:
        key = index_key(model)
        with self._open(write=True) as (db, head):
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
            deleted = self._store.remove("key = ?", self._key)
            self._seen = 0
            self._store.scrub()  # even if nothing was there: an earlier deletion may have been cut short
        return deleted

    @contextmanager
    def _open(self, *, write: bool) -> Iterator[tuple[Transaction, _Head]]:
        seen = self._seen  # read first, or another thread might see a conversation that is newer than our snapshot
        with self._store.transaction(write=write) as db:
            head = self._head(db, write=write)
            if head.serial != seen:
                self._seen = head.serial
                if seen:
                    raise DeletedError(f"The conversation {self._id!r} was deleted.")
            yield db, head

    def _head(self, db: Transaction, *, write: bool) -> _Head:
        lock = db.row_lock if write else ""
        rows = db.run(f"SELECT serial, records, passages FROM conversations WHERE key = ? {lock}", self._key)
        return _Head(*rows[0]) if rows else _Head()

    def _rows(self, db: Transaction, columns: str, table: str, serial: int, positions: range) -> list[Any]:
        if not positions:
            return []
        rows = db.run(
            f"SELECT {columns} FROM {table} "
            "WHERE conversation = ? AND position >= ? AND position < ? ORDER BY position",
            *(serial, positions.start, positions.stop),
        )
        if len(rows) != len(positions):
            raise self._store.damaged(f"some of a conversation's {table} are missing")
        return rows


def _vector_shape(db: Transaction, serial: int, model: str) -> tuple[int, int]:
    db.require_vectors()
    rows = db.run("SELECT vectors, width FROM embedders WHERE conversation = ? AND model = ?", serial, model)
    return rows[0] if rows else (0, 0)


def _dump_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def _load_time(stored: str | datetime) -> datetime:
    return (datetime.fromisoformat(stored) if isinstance(stored, str) else stored).astimezone(UTC)
